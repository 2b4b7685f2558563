"""The forms of the QGIS plugin, as data made from the commands' options."""

import re
from typing import Any

from forestmass.options.commands import AssessOptions, ChangeOptions, RunOptions
from forestmass.options.marks import (
    USUAL,
    ColumnOf,
    Mark,
    Option,
    SheetOf,
    by_heading,
    flag,
    options_of,
)
from forestmass.planning.files import SUFFIXES
from forestmass.planning.options import PlanOptions

_TITLES: dict[Any, str] = {
    RunOptions: "Run: map biomass and estimate its total",
    PlanOptions: "Plan: draw field plots",
    AssessOptions: "Assess: check a ready-made map",
    ChangeOptions: "Change: gain or loss between two dates",
}
_LAYERS = (Mark.RASTER, Mark.VECTOR, Mark.TABLE)


def forms() -> list[dict[str, Any]]:
    """A form for each command that the plugin offers."""
    return [
        {
            "command": group.command,
            "title": title,
            "help": group.__doc__,
            "fields": [
                _field(option, heading)
                for heading, options in by_heading(group).items()
                for option in options
                if option.name != "out"
            ],
            "out": _out(options_of(group)),
        }
        for group, title in _TITLES.items()
    ]


def _out(known: dict[str, Option]) -> dict[str, Any]:
    is_folder = Mark.FOLDER in known["out"].marks
    return {
        "is_folder": is_folder,
        "from_config": is_folder and known["config"].positional,
        "suffixes": [] if is_folder else sorted(SUFFIXES, key=lambda suffix: suffix != ".gpkg"),
    }


def _field(option: Option, heading: str) -> dict[str, Any]:
    words = option.name.replace("_", " ").capitalize()
    label = re.sub(r"(?i)\b(crs|dem|dbh|gb|sd)\b", lambda found: found[0].upper(), words)
    return {
        "name": option.name,
        "flag": flag(option.name),
        "label": label if heading == USUAL else f"{heading} › {label}",
        "help": option.explanation.removesuffix(" Repeats."),
        "advanced": heading != USUAL,
        "kind": _kind(option),
        "repeats": option.repeats,
        "joined_by": option.separator,
        "choices": option.choices,
        "layers": [mark.name.lower() for mark in _LAYERS if mark in option.marks],
        "column_of": option.mark(ColumnOf),
        "sheet_of": option.mark(SheetOf),
    }


def _kind(option: Option) -> str:
    is_layer = any(mark in option.marks for mark in _LAYERS)
    kinds = {
        "switch": option.kind is bool,
        "choice": option.choices,
        "number": option.is_number,
        "column": option.mark(ColumnOf),
        "crs": Mark.CRS in option.marks,
        "features": is_layer and option.is_path,
        "layer": is_layer,  # or an address, a formula or a name
        "folder": Mark.FOLDER in option.marks,
        "file": option.is_path,
    }
    return next((kind for kind, holds in kinds.items() if holds), "text")
