"""A form's values as the command's flags."""

from __future__ import annotations

import os
import re
from hashlib import sha256
from pathlib import Path
from typing import Any

from qgis.core import (
    NULL,
    QgsCoordinateReferenceSystem,
    QgsMapLayer,
    QgsProcessingException,
    QgsProcessingUtils,
    QgsProperty,
    QgsRasterLayer,
)

from .layers import crs_text, find_layer, raster_file, vector_file

SEPARATOR = ";"  # between several values in one field, as elsewhere in Processing
_SWITCHES = {"true": "", "yes": "", "1": "", "false": "no-", "no": "no-", "0": "no-"}


def flags(
    fields: list[dict[str, Any]], parameters: dict[str, Any], out: Path | None, context: Any, feedback: Any
) -> list[str]:
    """A flag for each value that is given. Layers that differ from their files are saved first."""
    # A cancelled run resumes only if its inputs keep their paths.
    scratch = Path(QgsProcessingUtils.tempFolder(), sha256(os.fsencode(out or "")).hexdigest()[:12])
    words, sheets = [], {field["sheet_of"]: field["flag"] for field in fields if field["sheet_of"]}
    for field in fields:
        for index, value in enumerate(_items(field, parameters.get(field["name"]), context)):
            name, value = _named(value) if field["repeats"] else ("", value)
            layer = find_layer(value, context) if field["layers"] else None
            folder, sheet_flag = scratch / f"{field['name']}-{index + 1}", sheets.get(field["name"])
            if layer is None:
                words.append(_plain_flag(field, name, value, context))
            elif isinstance(layer, QgsRasterLayer):
                words.append(f"{field['flag']}={name}{raster_file(layer, folder, feedback)}")
            else:
                path, sheet = vector_file(layer, value, folder, context, takes_sheet=bool(sheet_flag))
                words.append(f"{field['flag']}={path}")
                if sheet_flag and (sheet or parameters.get("config")):
                    # A config's sheet is of another file. This flag goes first, so that the form's own wins.
                    words.insert(0, f"{sheet_flag}={sheet}")
    return words + [f"--out={out}"] * bool(out)


def _plain_flag(field: dict[str, Any], name: str, value: Any, context: Any) -> str:
    """The flag of a value that is no layer."""
    if field["kind"] == "crs" and value == "ProjectCrs" and context.project():
        value = context.project().crs()
    text = as_text(value)
    if field["kind"] != "switch":
        numbered = {
            str(number): choice for number, choice in enumerate(field["choices"])
        }  # as qgis_process lists them
        return f"{field['flag']}={name}{numbered.get(text, text)}"
    if text.lower() not in _SWITCHES:
        raise QgsProcessingException(f"{field['name']}: give true or false, and not {text}.")
    return f"--{_SWITCHES[text.lower()]}{field['flag'][2:]}"


def is_given(value: Any) -> bool:
    """Whether a field was filled in."""
    if isinstance(value, QgsCoordinateReferenceSystem):
        return bool(value.isValid())
    return not any(type(value) is type(blank) and value == blank for blank in (None, NULL, ""))


def as_text(value: Any) -> str:
    """A value as it would be typed."""
    if isinstance(value, QgsCoordinateReferenceSystem):
        return crs_text(value)
    if isinstance(value, QgsMapLayer):
        return str(value.id())
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _items(field: dict[str, Any], value: Any, context: Any) -> list[Any]:
    if isinstance(value, QgsProperty):
        value = value.value(context.expressionContext())[0]
    items = list(filter(is_given, value if isinstance(value, (list, tuple)) else [value]))
    if len(items) > 1 and not field["repeats"]:
        if field["kind"] not in ("text", "column"):
            raise QgsProcessingException(f"{field['name']}: give one value, and not {len(items)}.")
        return [field["joined_by"].join(map(as_text, items))]
    if field["repeats"] and isinstance(value, str) and not os.path.exists(value):  # noqa: PTH110 (it may be a long URL)
        return [part.strip() for part in value.split(SEPARATOR) if part.strip()]
    return items


def _named(value: Any) -> tuple[str, Any]:
    """NAME= and the rest of NAME=LAYER."""
    found = re.fullmatch(r"(\w+=)(.+)", value) if isinstance(value, str) else None
    return (found[1], found[2]) if found else ("", value)
