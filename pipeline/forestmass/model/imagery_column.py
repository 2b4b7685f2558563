"""The column in which a table of plots names its imagery, so that a model trained on the table knows it."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from forestmass.errors import InputError
from forestmass.imagery.scene import Scene
from forestmass.imagery.selection import describe
from forestmass.tables import Table
from forestmass.tables.cells import is_blank

HEADER = "sampled_from"


class _Record(BaseModel):
    kind: Literal["surface", "toa"] | None
    topographic_correction: bool
    sensors: list[str]
    months: list[int]


def imagery_column(scenes: Sequence[Scene], rows: int) -> dict[str, list[str]]:
    """Every row holds the record, so that it survives sorting, filtering and joining."""
    return {HEADER: [json.dumps(_Record(**describe(scenes)).model_dump())] * rows} if scenes else {}


def recorded_imagery(table: Table) -> dict[str, Any] | None:
    """What the rows were sampled from, if they say. Imagery of two kinds cannot train one model."""
    cells = set(table.text(HEADER)) if HEADER in table.headers else ()
    try:
        records = [_Record.model_validate_json("".join(cell.split())) for cell in cells if not is_blank(cell)]
    except ValidationError as error:
        raise InputError(
            f"{table.path}: column '{HEADER}' was changed. Sample again, or delete it."
        ) from error
    if len({(record.kind, record.topographic_correction) for record in records}) > 1:
        raise InputError(
            f"{table.path}: its rows differ in their kind of reflectance or topographic correction "
            f"(column '{HEADER}'). Sample them all alike."
        )
    if not records:
        return None
    return records[0].model_dump() | {
        key: sorted({item for record in records for item in getattr(record, key)})
        for key in ("sensors", "months")
    }
