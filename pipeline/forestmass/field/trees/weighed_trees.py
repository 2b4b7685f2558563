"""Felled and weighed trees, and the equations fitted to them."""

import logging
import re
from dataclasses import dataclass

import numpy as np

from forestmass.errors import InputError
from forestmass.field.trees import tree_columns as columns
from forestmass.field.trees.allometry import GENERAL, Allometry
from forestmass.field.trees.tree_columns import Labels, Rows
from forestmass.field.trees.tree_equation import FORMS, EquationFit, Floats, fit_equation, tree_sizes
from forestmass.tables import Table, units

log = logging.getLogger(__name__)

MASS = columns.role(
    "dry mass",
    "--mass",
    "w mass weight biomass agb dry_weight dry_biomass above_ground above_ground_biomass above_ground_mass "
    "above_ground_dry_mass dry_total_agb total_biomass total_mass whole_tree whole_tree_biomass tree_biomass "
    "生物量 生物量w 干重 干质量 地上生物量 地上部分生物量 地上干重 单木生物量 单株生物量 总生物量 "
    "全株生物量 全树生物量",
    "mass",
)
_POOLS = {
    "above-ground": "above|agb|地上",
    "whole-tree": "whole|^total(bio|dry)?mass|全株|全树|整株|^总生物量",
}
MIN_TREES = 6
MIN_TREES_OF_SPECIES = 10


@dataclass(frozen=True)
class WeighedTrees:
    """The complete rows of a table of weighed trees."""

    table: Table
    rows: Rows
    sizes: Floats
    mass_kg: Floats
    species: Labels  # of these rows alone
    pool: str | None
    with_height: bool
    with_density: bool

    def of_species(self, name: str) -> Rows:
        """Which of the trees an equation for `name` is fitted to."""
        return self.species.rows_where([name in (GENERAL, other) for other in self.species.names])


def read_weighed_trees(
    table: Table,
    *,
    dbh: str | None = None,
    height: str | None = None,
    mass: str | None = None,
    dbh_unit: str | None = None,
    height_unit: str | None = None,
    mass_unit: str | None = None,
    wood_density: str | None = None,
    species: str | None = None,
    min_dbh: float | None = None,
    pool: str | None = None,
) -> WeighedTrees:
    """Read the trees. Wood density and species are used only where their columns are named."""
    dbh, mass = table.find(columns.DBH, dbh), table.find(MASS, mass)
    height = columns.find_optional(table, columns.HEIGHT, height)
    if len({dbh, height, mass}) < 3:
        raise InputError(f"{table.path}: --dbh, --height and --mass must name three different columns.")
    dbh_cm, height_m = columns.read_sizes(table, dbh, height, dbh_unit=dbh_unit, height_unit=height_unit)
    mass_kg = columns.read_mass(table, mass, mass_unit, dbh_cm)
    density = columns.read_wood_density(table, table.column(wood_density)) if wood_density else None
    sizes = tree_sizes(dbh_cm, height_m if height else None, density)
    incomplete = np.isnan(sizes).any(axis=1) | np.isnan(mass_kg)
    if incomplete.any():
        log.warning(
            "%s: %d trees with a blank or 0 measurement are left out (%s)",
            *(table.path.name, incomplete.sum(), columns.name_rows(table, incomplete, 5)),
        )
    rows = ~incomplete & (dbh_cm >= (min_dbh or 0))
    if rows.sum() < MIN_TREES:
        raise InputError(
            f"{table.path}: {rows.sum()} trees are complete and large enough, and an equation needs "
            f"{MIN_TREES}. Add trees, lower --min-dbh, or set --height none to do without heights."
        )
    named = columns.read_labels(table, table.column(species) if species else None, units.key)
    labels = Labels(named.names, named.of_row[rows])
    for role, chosen in ((columns.WOOD_DENSITY, wood_density), (columns.SPECIES, species)):
        if chosen is None and (found := table.candidates(role)):
            log.info(
                "%s: column '%s' is not used; `allometry fit %s` would", table.path.name, found[0], role.flag
            )
    pool = _pool_of(table, mass) if pool is None else pool
    return WeighedTrees(
        table, rows, sizes[rows], mass_kg[rows], labels, pool, bool(height), bool(wood_density)
    )


def _pool_of(table: Table, header: str) -> str | None:
    if re.search("fresh|green|wet|鲜", units.key(header)):
        log.warning("%s: column '%s' seems to hold fresh mass, and biomass is dry", table.path.name, header)
    return next((pool for pool, words in _POOLS.items() if re.search(words, units.key(header))), None)


def fit_species(trees: WeighedTrees) -> dict[str, list[EquationFit]]:
    """Every form, best first by held-out error: for all trees, and for each species that has enough."""
    fits = {GENERAL: _fit_forms(trees, trees.of_species(GENERAL))}
    if not fits[GENERAL]:
        raise InputError(f"{trees.table.path}: the trees are too much alike. Weigh trees of many sizes.")
    counts = zip(trees.species.names, np.bincount(trees.species.of_row), strict=False)
    species = {name: count for name, count in counts if name and count}
    for name, count in species.items():
        if count >= MIN_TREES_OF_SPECIES and (forms := _fit_forms(trees, trees.of_species(name))):
            fits[name] = forms
    if without := len(species.keys() - fits.keys()):
        log.warning(
            "%d species have under %d trees, or trees too much alike, and get no equation of their own",
            *(without, MIN_TREES_OF_SPECIES),
        )
    _warn_of_outliers(trees, fits[GENERAL][0])
    return fits


def _fit_forms(trees: WeighedTrees, rows: Rows) -> list[EquationFit]:
    forms = FORMS if trees.with_height else ["D"]
    sizes, mass_kg = trees.sizes[rows], trees.mass_kg[rows]
    fits = (fit_equation(form, sizes, mass_kg, with_density=trees.with_density) for form in forms)
    return sorted(filter(None, fits), key=lambda fit: fit.held_out_log_rmse)


def _warn_of_outliers(trees: WeighedTrees, fit: EquationFit) -> None:
    """One mistyped mass moves m for every tree, since m follows the sum."""
    errors = np.log(trees.mass_kg / fit.equation.mass_kg(trees.sizes))
    errors = np.abs(errors - np.median(errors))
    far = np.zeros_like(trees.rows)
    far[trees.rows] = errors > max(np.log(3), 7.5 * np.median(errors))
    if far.any():
        log.warning(
            "%s: the mass in %s differs over threefold from that of like trees. It is kept: check it.",
            *(trees.table.path.name, columns.name_rows(trees.table, far)),
        )


def as_allometry(trees: WeighedTrees, fits: dict[str, list[EquationFit]]) -> Allometry:
    """The fitted equations, without the record of their fit."""
    equations = {species: [fit.equation for fit in forms] for species, forms in fits.items()}
    return Allometry(equations, trees.pool, fitted=True)
