"""Stands from a user's table: mean DBH, mean height, density and volume."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from forestmass.errors import InputError, Problems
from forestmass.network.layers import Array
from forestmass.tables import Role, Table, units

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Variable:
    """One input of the model: how its column is found, its unit, and the most that a real stand has."""

    role: Role
    unit: str
    most: float


def _variable(name: str, synonyms: str, unit: str, most: float) -> Variable:
    return Variable(Role(name, f"--{name}", tuple(synonyms.split()), units.parse(unit).kind), unit, most)


VARIABLES = {
    "dbh": _variable(
        "dbh", "mean_dbh dbh_mean qmd dg d diameter mean_diameter 平均胸径 胸径 平均直径", "cm", 300
    ),
    "height": _variable("height", "mean_height height_mean h ht 平均树高 平均高 树高", "m", 120),
    "density": _variable(
        "density",
        "stems_ha trees_ha stems trees stand_density retained_density tph sph 密度 保留密度 林分密度 株数",
        "stems/ha",
        np.inf,
    ),
    "volume": _variable(
        "volume", "stand_volume standing_volume vol v 蓄积 蓄积量 林分蓄积 单位蓄积", "m3/ha", np.inf
    ),
}
FORM_FACTOR = 0.45
VOLUME_MISMATCH = 4.0


@dataclass(frozen=True)
class Stands:
    """`inputs` [n, 4] are per hectare, NaN where blank. `volume` is as the table has it, totals included."""

    table: Table
    headers: dict[str, str]
    inputs: Array
    volume: Array

    @property
    def complete(self) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite(self.inputs).all(axis=1))


def read_stands(table: Table, chosen: Mapping[str, str | None], volume_unit: str | None) -> Stands:
    """Read the inputs. `chosen` names their columns, and that of the `area` if the volumes are totals."""
    problems, headers = Problems(), {}
    for name, variable in VARIABLES.items():
        with problems.gather():
            headers[name] = table.find(variable.role, chosen[name])
    problems.raise_any()
    area_ha = None
    if chosen["area"]:
        headers["area"] = table.column(chosen["area"])
        area_ha = table.quantity(headers["area"], "ha")
        table.refuse(headers["area"], area_ha <= 0, "is not a stand's area. Correct it.")
    inputs = {name: _read(table, headers[name], name, area_ha) for name in ("dbh", "height", "density")}
    inputs["volume"] = _volume_per_ha(table, headers["volume"], area_ha, volume_unit)
    stands = Stands(table, headers, np.column_stack(list(inputs.values())), table.numbers(headers["volume"]))
    _check_stands(stands)
    return stands


def _read(table: Table, header: str, name: str, area_ha: Array | None) -> Array:
    variable = VARIABLES[name]
    if name == "density" and area_ha is not None and table.unit(header) == units.parse("stems"):
        values = table.numbers(header) / area_ha
    else:
        values = table.quantity(header, variable.unit)
    table.refuse(
        header,
        (values < 0) | (values > variable.most),
        f"is no stand's {name} in {variable.unit}. Correct it, or put the unit in the header.",
    )
    return values


def _volume_per_ha(table: Table, header: str, area_ha: Array | None, stated: str | None) -> Array:
    table.refuse(header, table.numbers(header) < 0, "is negative. Correct it.")
    if area_ha is not None:
        return table.quantity(header, "m3", stated) / area_ha
    if (unit := table.given_unit(header, stated)) and unit.kind == "volume":
        raise InputError(
            f"{table.path}: column '{header}' is in {unit.name}. For totals of whole stands, name the column "
            "of their areas with --area; for volumes per hectare, set --volume-unit m3/ha."
        )
    return table.quantity(header, "m3/ha", stated)


def _check_stands(stands: Stands) -> None:
    """Warn of blanks, and of volumes far from those that the trees hold: basal area × height × form factor."""
    table, complete = stands.table, stands.complete
    if not complete.any():
        raise InputError(f"{table.path}: no row has all of {', '.join(VARIABLES)}. Fill them in.")
    if not complete.all():
        row = table.row_number(int(complete.argmin()))
        log.warning(
            "%s: %d rows lack an input and are skipped (first: row %d)", table.path.name, sum(~complete), row
        )
    dbh, height, density, volume = stands.inputs[(stands.inputs > 0).all(axis=1)].T
    implied = density * np.pi * (dbh / 200) ** 2 * height * FORM_FACTOR
    ratio = np.median(volume / implied) if len(volume) else 1.0
    if not 1 / VOLUME_MISMATCH < ratio < VOLUME_MISMATCH:
        log.warning(
            "%s: the volumes are %.2g times what DBH, height and density imply per hectare. Check the units; "
            "if they are totals of whole stands, set --area",
            table.path.name, ratio,
        )  # fmt: skip
