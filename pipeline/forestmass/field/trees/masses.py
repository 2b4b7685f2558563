"""A tree list's own column of biomass, which needs no equation."""

from dataclasses import dataclass, replace

from forestmass.errors import InputError
from forestmass.field.trees import columns
from forestmass.field.trees.readings import AmbiguousError, unit_readings
from forestmass.notices import assume, warn
from forestmass.options.trees import TreeOptions
from forestmass.tables import Table, units
from forestmass.tables.numeric import Floats

_MASS = replace(columns.MASS, flag="--tree-mass", synonyms=(*columns.MASS.synonyms, "drybio_ag"))


@dataclass(frozen=True)
class TreeMasses:
    """Each row's dry mass, NaN where blank. `pool` is what the header says was weighed."""

    header: str
    kg: Floats
    pool: str | None


def find_mass(table: Table, options: TreeOptions) -> str:
    """The header of the masses."""
    if options.tree_mass is None and not table.candidates(_MASS):
        raise InputError(
            f"{table.path}: no column is named as each tree's biomass. Give --equation, or name the column "
            "with --tree-mass."
        )
    return table.find(_MASS, options.tree_mass)


def fia_unit(table: Table, header: str, mass: str) -> str | None:
    """The unit of a column in the tree table of the US Forest Inventory and Analysis, known by its masses' name."""
    unit = "lb" if header == mass else "in" if units.key(header) == "dia" else None
    if unit and units.key(mass).startswith("drybio") and not table.given_unit(header):
        assume("trees.fia_unit", file=table.path.name, column=header, unit=unit)
        return unit
    return None


def read_masses(
    table: Table, header: str, dbh: str | None, dbh_cm: Floats, options: TreeOptions
) -> TreeMasses:
    """With no unit stated, they are kg only if diameters in cm bear that out: pounds would be 2.2 times as many."""
    if columns.header_says(header, "carbon|co2|^(agc|c)\\b|碳"):
        raise InputError(
            f"{table.path}: column '{header}' is not dry biomass. Set --tree-mass to one that is."
        )
    unit = options.tree_mass_unit or fia_unit(table, header, header)
    kg = table.quantity(header, "kg", unit)
    table.refuse(header, kg < 0, "is negative. Correct it, or leave it empty.")
    ratio = columns.mass_against_usual(kg, dbh_cm)
    if not columns.is_stated(table, header, unit):
        if not 0.3 < ratio < 1.6:
            cause = f"{table.path}: column '{header}' does not say its unit."
            raise AmbiguousError(cause, unit_readings("tree_mass_unit", "kg g t lb"))
        columns.assume_unit(table, header, None, "kg")
    elif ratio > 5 or ratio < 0.05:
        if not (options.tree_mass_unit and options.dbh_unit and 0.005 < ratio < 20):
            raise InputError(
                f"{table.path}: a median mass of {columns.median(kg):.4g} kg ('{header}') does not fit a DBH of "
                f"{columns.median(dbh_cm):.4g} cm ('{dbh}'), at which a tree has about "
                f"{columns.median(kg) / (ratio or 1):.3g}. Correct --tree-mass-unit or --dbh-unit."
            )
        warn("trees.doubtful_unit", file=table.path.name, column=header, unit=unit)
    return TreeMasses(header, kg, columns.pool_of(table, header))
