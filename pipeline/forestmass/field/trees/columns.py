"""The measurements of trees in a table: found by name, in cm, m, kg and g/cm³, and checked for sense."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from forestmass.field.trees.readings import AmbiguousError, Flags, unit_readings
from forestmass.notices import Phrase, assume, phrase, warn
from forestmass.tables import Role, Table, units
from forestmass.tables.cells import is_blank
from forestmass.tables.numeric import Floats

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
MASS = role(
    "dry mass",
    "--mass",
    "w mass weight biomass agb dry_weight dry_biomass above_ground above_ground_biomass above_ground_mass "
    "above_ground_dry_mass dry_total_agb total_biomass total_mass whole_tree whole_tree_biomass tree_biomass "
    "生物量 生物量w 干重 干质量 地上生物量 地上部分生物量 地上干重 单木生物量 单株生物量 总生物量 "
    "全株生物量 全树生物量",
    "mass",
)
_POOLS = {
    "above-ground": "above|agb|drybioag|地上",
    "whole-tree": "whole|^total(bio|dry)?mass|全株|全树|整株|^总生物量",
}
MAX_CODES = 2000
MAX_DBH_CM, MAX_HEIGHT_M = 1200, 120


@dataclass(frozen=True)
class Labels:
    """A column of names: the distinct ones in order of appearance, and each row's place among them."""

    names: list[str]
    of_row: Indices

    @property
    def filled(self) -> Rows:
        return self.rows_where([bool(name) for name in self.names])

    def used_by(self, rows: Rows) -> list[str]:
        return [self.names[index] for index in np.unique(self.of_row[rows])]

    def rows_where(self, of_name: Sequence[bool]) -> Rows:
        return np.array(of_name, dtype=bool)[self.of_row]

    def take(self, rows: Rows) -> "Labels":
        return Labels(self.names, self.of_row[rows])

    def pairs(self, other: "Labels") -> Indices:
        """For each row, a number that stands for its name together with its name in `other`."""
        return self.of_row * len(other.names) + other.of_row


def read_labels(table: Table, header: str | None, key: Callable[[str], str] = str) -> Labels:
    """A column as labels, one for all spellings with the same `key`. Blanks, or no column, give ""."""
    if header is None:
        return Labels([""], np.zeros(len(table), dtype=np.intp))
    return as_labels(table.labels(header), key)


def as_labels(cells: Sequence[str], key: Callable[[str], str] = str) -> Labels:
    """Cells as labels, likewise."""
    keys = {cell: "" if is_blank(cell) else key(cell) for cell in dict.fromkeys(cells)}
    places = {same: place for place, same in enumerate(dict.fromkeys(keys.values()))}
    spellings = {same: cell if same else "" for cell, same in reversed(keys.items())}
    of_cell = {cell: places[same] for cell, same in keys.items()}
    of_row = np.fromiter(map(of_cell.__getitem__, cells), np.intp, len(cells))
    return Labels([spellings[same] for same in places], of_row)


def codes_by_column(table: Table) -> dict[str, set[str]]:
    """The distinct cells of each column that has few enough to be codes, words or dates."""
    distinct = ((header, set(table.text(header))) for header in table.headers)
    return {header: cells for header, cells in distinct if len(cells) <= MAX_CODES}


def header_says(header: str, pattern: str) -> bool:
    """Whether a pattern is found in a header's words, which spaces separate; Chinese stays joined.

    >>> header_says("isDead_2021", "is dead"), header_says("是否枯死", "枯死")
    (True, True)
    """
    return (
        re.search(pattern, re.sub(r"(?<=[^\x00-\x7f]) (?=[^\x00-\x7f])", "", " ".join(units.words(header))))
        is not None
    )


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
    if height:
        _check_same_system(table, dbh, height, dbh_unit, height_unit)
    _check_units(table, dbh, height, dbh_cm, height_m, stated=(dbh_unit, height_unit))
    table.refuse(dbh, dbh_cm > MAX_DBH_CM, "is wider than any tree. Correct it, or set --dbh-unit.")
    if height:
        table.refuse(
            height, height_m > MAX_HEIGHT_M, "is taller than any tree. Correct it, or set --height-unit."
        )
    odd = (dbh_cm > 30) & (height_m / dbh_cm < 0.1) | (height_m > 15) & (height_m / dbh_cm > 4)
    if odd.any():
        warn("trees.odd_shape", file=table.path.name, rows=name_rows(table, odd))
    for header, stated, unit in ((dbh, dbh_unit, "cm"), (height, height_unit, "m")):
        if header:
            assume_unit(table, header, stated, unit)
    return dbh_cm, height_m


def is_stated(table: Table, header: str, flag: str | None) -> bool:
    """Whether a flag or the header gives a column's unit."""
    return bool(flag or table.given_unit(header))


def assume_unit(table: Table, header: str, flag: str | None, unit: str) -> None:
    """Say that a column is taken in `unit`, if nothing states one."""
    if not is_stated(table, header, flag):
        assume("trees.unit", file=table.path.name, column=header, unit=unit)


def doubt_unit(table: Table, header: str, stated: str | None, cause: str, readings: dict[str, Flags]) -> None:
    """Values that do not fit their unit: ask for it or, where a flag has stated it, warn."""
    if not stated:
        raise AmbiguousError(f"{table.path}: {cause}", readings)
    warn("trees.doubtful_unit", file=table.path.name, column=header, unit=stated)


def _check_same_system(
    table: Table, dbh: str, height: str, dbh_unit: str | None, height_unit: str | None
) -> None:
    """Feet go with inches, so beside either the other's unit is not assumed."""
    of_dbh, of_height = table.given_unit(dbh, dbh_unit), table.given_unit(height, height_unit)
    if of_dbh is None and of_height == units.lookup("ft"):
        cause = f"heights are in feet, and column '{dbh}' states no unit."
        doubt_unit(table, dbh, None, cause, unit_readings("dbh_unit", "in cm"))
    if of_height is None and of_dbh == units.lookup("in"):
        cause = f"diameters are in inches, and column '{height}' states no unit."
        doubt_unit(table, height, None, cause, unit_readings("height_unit", "ft m"))


def _check_units(
    table: Table,
    dbh: str,
    height: str | None,
    dbh_cm: Floats,
    height_m: Floats,
    *,
    stated: tuple[str | None, str | None],
) -> None:
    """A forest tree is 0.4 to 1.5 m tall for each cm of DBH, and a sapling or a bamboo may be twice that."""
    dbh_unit, height_unit = stated
    typical_dbh, typical_height, slenderness = map(median, (dbh_cm, height_m, height_m / dbh_cm))
    if height and (
        typical_height > 60 or (slenderness > (2.2 if typical_dbh > 12 else 3.5) and typical_dbh >= 1)
    ):
        readings = unit_readings("height_unit", "m dm cm ft")
        if not is_stated(table, dbh, dbh_unit):
            readings["in ft"] = {"height_unit": "ft", "dbh_unit": "cm"}
            readings["in ft, beside inches"] = {"height_unit": "ft", "dbh_unit": "in"}
        cause = (
            f"column '{height}' gives a median height of {typical_height:.4g} m beside a DBH of "
            f"{typical_dbh:.4g} cm, which is too tall."
        )
        doubt_unit(table, height, height_unit, cause, readings)
    stout = slenderness < 0.2 or (np.isnan(slenderness) and typical_dbh > 60)
    if stout or typical_dbh < 1:
        beside = f" beside a height of {typical_height:.4g} m" if typical_height > 0 else ""
        cause = f"column '{dbh}' gives a median DBH of {typical_dbh:.4g} cm{beside}."
        doubt_unit(table, dbh, dbh_unit, cause, unit_readings("dbh_unit", "mm cm" if stout else "m cm"))


def read_mass(table: Table, header: str, unit: str | None, dbh_cm: Floats) -> Floats:
    """The mass of weighed trees in kg, NaN where blank or 0."""
    mass_kg = _positive(table, header, "kg", unit)
    ratio = mass_against_usual(mass_kg, dbh_cm)
    if ratio > 20 or ratio < 0.005:  # leaves alone weigh some hundredths of a tree
        cause = (
            f"column '{header}' gives a median mass of {median(mass_kg):.4g} kg at a DBH of {median(dbh_cm):.4g} "
            f"cm, where a whole tree has about {median(mass_kg) / ratio:.3g}. Check --dbh-unit too."
        )
        doubt_unit(table, header, unit, cause, unit_readings("mass_unit", "g kg" if ratio > 1 else "t kg"))
    assume_unit(table, header, unit, "kg")
    return mass_kg


def mass_against_usual(mass_kg: Floats, dbh_cm: Floats) -> float:
    """The median ratio of these masses to 0.1·D^2.4 kg, which is roughly what trees of every kind weigh."""
    return median(mass_kg / (0.1 * dbh_cm**2.4))


def pool_of(table: Table, header: str) -> str | None:
    """What a column of masses weighs, if its header says."""
    if re.search("fresh|green|wet|鲜", units.key(header)):
        warn("trees.fresh_mass", file=table.path.name, column=header)
    return next((pool for pool, words in _POOLS.items() if re.search(words, units.key(header))), None)


def read_wood_density(table: Table, header: str) -> Floats:
    """Wood density in g/cm³. No wood is over 1.5 g/cm³ or under 50 kg/m³, so the values tell their unit."""
    density = _positive(table, header, "g/cm3", None)
    if median(density) > 50:
        assume("trees.unit", file=table.path.name, column=header, unit="kg/m3")
        density = density / 1000
    table.refuse(header, (density < 0.05) | (density > 1.5), "is no density of wood. Give 0.05 to 1.5 g/cm3.")
    return density


def _positive(table: Table, header: str, unit: str, stated: str | None) -> Floats:
    values = table.quantity(header, unit, stated)
    table.refuse(header, values < 0, "is negative. Correct it, or leave it empty.")
    return np.where(values > 0, values, np.nan)


def name_rows(table: Table, rows: Rows, limit: int = 10) -> Phrase:
    """Rows as a spreadsheet numbers them, for a message."""
    indices = np.flatnonzero(rows)
    code = "trees.many_rows" if len(indices) > limit else "trees.rows" if len(indices) > 1 else "trees.row"
    return phrase(
        code, rows=[table.row_number(index) for index in indices[:limit]], more=len(indices) - limit
    )
