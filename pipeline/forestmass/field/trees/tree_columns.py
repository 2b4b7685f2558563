"""The measurements of trees in a table: found by name, in cm, m, kg and g/cm³, and checked for sense."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from forestmass.errors import InputError
from forestmass.field.trees.tree_equation import Floats
from forestmass.tables import Role, Table, units
from forestmass.tables.cells import is_blank

log = logging.getLogger(__name__)

Indices = NDArray[np.intp]
Rows = NDArray[np.bool_]


def role(name: str, flag: str, synonyms: str, kind: str | None = None) -> Role:
    """A role whose synonyms are separated by spaces."""
    return Role(name, flag, tuple(synonyms.split()), kind)


QUADRATIC_MEAN = role(
    "quadratic mean DBH",
    "--dbh",
    "qmd dq dg quadratic_mean_diameter quadratic_dbh 平方平均胸径 平方平均直径 断面积平均胸径 断面积平均直径",
)
ARITHMETIC_MEAN = role("arithmetic mean DBH", "--dbh", "arithmetic_mean_diameter 算术平均胸径 算术平均直径")
SOME_MEAN = role(
    "mean DBH",
    "--dbh",
    "dbh_mean mean_d d_mean mean_diameter avg_dbh dbh_avg average_dbh average_diameter stand_dbh "
    "平均胸径 平均直径 林分平均胸径 林分平均直径",
)
MEANS = (QUADRATIC_MEAN, ARITHMETIC_MEAN, SOME_MEAN)
DBH = role(
    "DBH",
    "--dbh",
    "d d13 d130 dia diam diameter trunk_diameter stem_diameter tree_dbh diameter_at_breast_height "
    "dbh_class dap bhd 胸径 胸径d 胸高直径 直径 径阶",
    "length",
)
DBH_OR_MEAN = replace(DBH, synonyms=DBH.synonyms + tuple(n for r in MEANS for n in (r.name, *r.synonyms)))
HEIGHT = role(
    "tree height",
    "--height",
    "h ht height total_height mean_height height_mean mean_h h_mean avg_height average_height lorey_height "
    "树高 树高h 全高 平均高 平均树高 林分平均高",
    "length",
)
SPECIES = role("species", "--species", "sp spp spcd species_code taxon latin_binomial 树种 树种名称 树种代码")
WOOD_DENSITY = role(
    "wood density",
    "--wood-density",
    "wd wsg rho ρ wood_specific_gravity basic_density 木材密度 基本密度 木材基本密度",
    "wood density",
)
MAX_DBH_CM, MAX_HEIGHT_M = 1200, 120


@dataclass(frozen=True)
class Labels:
    """A column of names: the distinct ones in order of appearance, and each row's place among them."""

    names: list[str]
    of_row: Indices

    def used_by(self, rows: Rows) -> list[str]:
        return [self.names[index] for index in np.unique(self.of_row[rows])]

    def rows_where(self, of_name: Sequence[bool]) -> Rows:
        return np.array(of_name, dtype=bool)[self.of_row]


def read_labels(table: Table, header: str | None, key: Callable[[str], str] = str) -> Labels:
    """A column as labels, one for all spellings with the same `key`. Blanks, or no column, give ""."""
    if header is None:
        return Labels([""], np.zeros(len(table), dtype=np.intp))
    cells = table.text(header)
    keys = {cell: "" if is_blank(cell) else key(cell) for cell in dict.fromkeys(cells)}
    places = {same: place for place, same in enumerate(dict.fromkeys(keys.values()))}
    spellings = {same: cell if same else "" for cell, same in reversed(keys.items())}
    of_cell = {cell: places[same] for cell, same in keys.items()}
    of_row = np.fromiter(map(of_cell.__getitem__, cells), np.intp, len(cells))
    return Labels([spellings[same] for same in places], of_row)


def find_optional(table: Table, wanted: Role, chosen: str | None) -> str | None:
    """A column that need not be there. Choosing "none" sets aside one that has a misleading name."""
    return None if chosen == "none" else table.find(wanted, chosen, required=False)


def number_in(text: str) -> float | None:
    """The number in an option that takes a number or a column."""
    try:
        return float(text)
    except ValueError:
        return None


def median(values: Floats) -> float:
    """The median of what is known; NaN, which fails every comparison, if nothing is."""
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan


def read_sizes(
    table: Table, dbh: str, height: str | None, *, dbh_unit: str | None, height_unit: str | None
) -> tuple[Floats, Floats]:
    """DBH in cm and height in m, NaN where blank or 0. Values plainly in another unit are refused."""
    dbh_cm = _positive(table, dbh, "cm", dbh_unit)
    height_m = _positive(table, height, "m", height_unit) if height else np.full(len(table), np.nan)
    in_feet = height and table.given_unit(height, height_unit) == units.lookup("ft")
    if in_feet and table.given_unit(dbh, dbh_unit) is None:
        raise InputError(f"{table.path}: heights are in feet. Is '{dbh}' in inches? Set --dbh-unit in or cm.")
    _check_units(table, dbh, height, dbh_cm, height_m, stated=(bool(dbh_unit), bool(height_unit)))
    table.refuse(dbh, dbh_cm > MAX_DBH_CM, "is wider than any tree. Correct it, or set --dbh-unit.")
    if height:
        table.refuse(
            height, height_m > MAX_HEIGHT_M, "is taller than any tree. Correct it, or set --height-unit."
        )
    odd = (dbh_cm > 30) & (height_m / dbh_cm < 0.1) | (height_m > 15) & (height_m / dbh_cm > 4)
    if odd.any():
        log.warning(
            "%s: DBH and height do not fit together in %s. Is a decimal point misplaced?",
            *(table.path.name, name_rows(table, odd)),
        )
    return dbh_cm, height_m


def _check_units(
    table: Table, dbh: str, height: str | None, dbh_cm: Floats, height_m: Floats, *, stated: tuple[bool, bool]
) -> None:
    """A unit that a flag has stated is trusted."""
    dbh_unit, height_unit = stated
    typical_dbh, typical_height, slenderness = map(median, (dbh_cm, height_m, height_m / dbh_cm))
    if height and not height_unit and (typical_height > 60 or (slenderness > 3.5 and typical_dbh >= 1)):
        raise InputError(
            f"{table.path}: column '{height}' gives a median height of {typical_height:.4g} m beside a DBH "
            f"of {typical_dbh:.4g} cm, which is too tall. Set --height-unit (cm, dm, ft or m), and check "
            "--dbh-unit."
        )
    # A forest tree is 0.4 to 1.5 m tall for each cm of DBH; with mm taken for cm, a tenth of that.
    stout = slenderness < 0.2 or (np.isnan(slenderness) and typical_dbh > 60)
    if not dbh_unit and (stout or typical_dbh < 1):
        beside = f" beside a height of {typical_height:.4g} m" if typical_height > 0 else ""
        raise InputError(
            f"{table.path}: column '{dbh}' gives a median DBH of {typical_dbh:.4g} cm{beside}. Is it in "
            f"{'mm' if stout else 'm'}? Set --dbh-unit {'mm' if stout else 'm'}, or --dbh-unit cm if it is "
            "right."
        )


def read_mass(table: Table, header: str, unit: str | None, dbh_cm: Floats) -> Floats:
    """Mass in kg, NaN where blank or 0."""
    mass_kg = _positive(table, header, "kg", unit)
    # Trees of every kind weigh about 0.1·D^2.4 kg, and their leaves alone some hundredths of that.
    ratio = median(mass_kg / (0.1 * dbh_cm**2.4))
    if not unit and (ratio > 20 or ratio < 0.005):
        raise InputError(
            f"{table.path}: column '{header}' gives a median mass of {median(mass_kg):.4g} kg at a DBH of "
            f"{median(dbh_cm):.4g} cm. Is it in {'g' if ratio > 1 else 't'}? Set --mass-unit (g, t or kg), "
            "and check --dbh-unit."
        )
    return mass_kg


def read_wood_density(table: Table, header: str) -> Floats:
    """Wood density in g/cm³. No wood is over 1.5 g/cm³ or under 50 kg/m³, so the values tell their unit."""
    density = _positive(table, header, "g/cm3", None)
    if median(density) > 50:
        log.info("%s: column '%s' is converted from kg/m3 to g/cm3", table.path.name, header)
        density = density / 1000
    table.refuse(header, (density < 0.05) | (density > 1.5), "is no density of wood. Give 0.05 to 1.5 g/cm3.")
    return density


def _positive(table: Table, header: str, unit: str, stated: str | None) -> Floats:
    values = table.quantity(header, unit, stated)
    table.refuse(header, values < 0, "is negative. Correct it, or leave it empty.")
    return np.where(values > 0, values, np.nan)


def name_rows(table: Table, rows: Rows, limit: int = 10) -> str:
    """Rows as a spreadsheet numbers them, for a message."""
    indices = np.flatnonzero(rows)
    more = f" and {len(indices) - limit:,} more" if len(indices) > limit else ""
    numbers = ", ".join(str(table.row_number(index)) for index in indices[:limit])
    return f"row{'s' * (len(indices) > 1)} {numbers}{more}"
