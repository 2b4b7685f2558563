"""The `sampled_from` column, in which `sample` records the imagery, features and units for `train` to read."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from pydantic_core import ValidationError

from forestmass.errors import InputError
from forestmass.field.plots.reading import Plots
from forestmass.imagery.scene import Scene
from forestmass.imagery.selection import describe
from forestmass.tables import Table, units
from forestmass.tables.cells import is_blank

if TYPE_CHECKING:
    from forestmass.model.schema import Sampled

HEADER = "sampled_from"
_IMAGERY_KEYS = {"kind", "topographic_correction", "views", "sensors", "months"}


@dataclass(frozen=True)
class Provenance:
    """What `sample` wrote: the features (None if unrecorded), and the unit of each column of the target."""

    imagery: dict[str, Any] | None = None
    features: list[str] | None = None
    units: dict[str, str] = field(default_factory=dict)  # by `units.key` of the header
    quantity: Literal["biomass", "carbon", "co2e"] | None = None


def provenance_column(
    scenes: Sequence[Scene], features: Iterable[str], plots: Plots, headers: Sequence[str] = ("observed",)
) -> dict[str, list[str]]:
    """The column to write. Every row holds the record, so that it survives sorting, filtering and joining.

    `headers` are the columns that hold the plots' values.
    """
    record = {key: value for key, value in describe(scenes).items() if key in _IMAGERY_KEYS} if scenes else {}
    record["features"] = list(features)
    if plots.target:
        record |= {"units": dict.fromkeys(headers, plots.unit), "quantity": plots.quantity}
    return {HEADER: [json.dumps(record)] * len(plots.ids)}


def read_provenance(table: Table) -> Provenance:
    """The rows' records, merged. Rows that differ in their kind of imagery or of target are refused."""
    from forestmass.model.schema import Sampled

    headers = [header for header in table.headers if units.key(header) == units.key(HEADER)]
    cells = sorted({cell for header in headers for cell in table.text(header) if not is_blank(cell)})
    try:
        records = [Sampled.model_validate_json(" ".join(cell.split())) for cell in cells]
    except ValidationError as error:
        raise InputError(
            f"{table.path}: column '{HEADER}' was changed. Sample again, or delete it."
        ) from error
    imaged = [record for record in records if "kind" in record.model_fields_set]
    if len({(record.kind, record.topographic_correction) for record in imaged}) > 1:
        raise InputError(
            f"{table.path}: its rows differ in their kind of reflectance or topographic correction "
            f"(column '{HEADER}'). Sample them all alike."
        )
    measured = {(unit, record.quantity) for record in records for unit in record.units.values()}
    if len(measured) > 1:
        raise InputError(
            f"{table.path}: its rows differ in the target's unit or quantity (column '{HEADER}'). "
            "Sample them all alike."
        )
    listed = [record.features for record in records if record.features is not None]
    return Provenance(
        _merged(imaged) if imaged else None,
        list(dict.fromkeys(name for names in listed for name in names)) if listed else None,
        {units.key(header): unit for record in records for header, unit in record.units.items()},
        measured.pop()[1] if measured else None,
    )


def _merged(records: Sequence["Sampled"]) -> dict[str, Any]:
    fullest = max(records, key=lambda record: math.inf if record.views == "all" else record.views)
    return fullest.model_dump(include=_IMAGERY_KEYS) | {
        key: sorted({item for record in records for item in getattr(record, key)})
        for key in ("sensors", "months")
    }
