"""Stands from a user's table: mean DBH (stem diameter at breast height), mean height, density and volume."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from forestmass.apps.timber.model import REMAINDER
from forestmass.apps.timber.options import StandOptions
from forestmass.errors import InputError, Problems
from forestmass.notices import warn
from forestmass.options.marks import split
from forestmass.tables import Role, Table, read_table, units
from forestmass.tables.headers import TREE_HEIGHT
from forestmass.tables.numeric import Floats
from forestmass.tables.results import named_or_as_fitted


@dataclass(frozen=True)
class Variable:
    """One input of the model: how its column is found, its unit, and the most that a real stand has."""

    role: Role
    unit: str
    most: float


def _variable(name: str, synonyms: str, unit: str, most: float) -> Variable:
    return Variable(Role.of(name, f"--{name}", synonyms, units.parse(unit).kind), unit, most)


VARIABLES = {
    "dbh": _variable(
        "dbh", "mean_dbh dbh_mean qmd dg d diameter mean_diameter 平均胸径 胸径 平均直径", "cm", 300
    ),
    "height": _variable("height", " ".join(TREE_HEIGHT.synonyms), "m", 120),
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
FORM_FACTOR = 0.45  # a typical stem's volume over that of a cylinder of its DBH and height
VOLUME_MISMATCH = 4.0  # volumes this many times off are probably in another unit


@dataclass(frozen=True)
class Stands:
    """`inputs` [n, 4] are per hectare, NaN where blank. `volume` is in the table's own unit, perhaps a total."""

    table: Table
    headers: dict[str, str]
    inputs: Floats
    volume: Floats

    @property
    def complete(self) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite(self.inputs).all(axis=1))


def read_stands(path: Path, options: StandOptions, fitted_from: Mapping[str, str]) -> Stands:
    """Read the inputs. A column that no flag names is the one in `fitted_from`, or else has a usual name."""
    table = read_table(path, sheet=options.sheet)
    chosen, volume_unit = named_or_as_fitted(table, asdict(options), fitted_from), options.volume_unit
    if "area" in fitted_from and not (chosen["area"] or volume_unit):
        raise InputError(
            f"{path}: the model was fitted from stand totals, and there is no column '{fitted_from['area']}'. "
            "Set --area, or --volume-unit m3/ha if these volumes are per hectare."
        )
    problems, headers = Problems(), {}
    for name, variable in VARIABLES.items():
        with problems.gather():
            headers[name] = table.find(variable.role, chosen[name])
    problems.raise_any()
    area_ha = None
    if chosen["area"]:
        headers["area"] = table.column(chosen["area"])
        area_ha = table.quantity(headers["area"], "ha")
        table.refuse(headers["area"], area_ha <= 0, "is not above zero. Correct it.")
    inputs = {name: _read(table, headers[name], name, area_ha) for name in ("dbh", "height", "density")}
    inputs["volume"] = _volume_per_ha(table, headers["volume"], area_ha, volume_unit)
    stands = Stands(table, headers, np.column_stack(list(inputs.values())), table.numbers(headers["volume"]))
    _check_stands(stands)
    return stands


def assortment_headers(stands: Stands, assortments: str | None) -> dict[str, str]:
    """The header of each assortment that --assortments names."""
    table = stands.table
    names = split(assortments)
    headers = {name: table.column(name) for name in names}
    if not names or len(set(headers.values()) - set(stands.headers.values())) < len(names):
        raise InputError(
            f"{table.path}: in --assortments, name each column once, and none of the four inputs."
        )
    if REMAINDER in names:
        raise InputError(f"Leave '{REMAINDER}' out of --assortments: it is what the others leave.")
    return headers


def _read(table: Table, header: str, name: str, area_ha: Floats | None) -> Floats:
    variable = VARIABLES[name]
    if name == "density" and area_ha is not None and table.unit(header) == units.parse("stems"):
        values = table.numbers(header) / area_ha
    else:
        values = table.quantity(header, variable.unit)
    table.refuse(
        header,
        (values < 0) | (values > variable.most),
        f"is out of range for a stand's {name} in {variable.unit}. Correct it, or put the unit in the header.",
    )
    return values


def _volume_per_ha(table: Table, header: str, area_ha: Floats | None, stated: str | None) -> Floats:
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
        warn("timber.incomplete", file=table.path.name, count=int(sum(~complete)), row=row)
    dbh, height, density, volume = stands.inputs[(stands.inputs > 0).all(axis=1)].T
    implied = density * np.pi * (dbh / 200) ** 2 * height * FORM_FACTOR
    ratio = np.median(volume / implied) if len(volume) else 1.0
    if not 1 / VOLUME_MISMATCH < ratio < VOLUME_MISMATCH:
        warn("timber.odd_volumes", file=table.path.name, ratio=float(ratio))
