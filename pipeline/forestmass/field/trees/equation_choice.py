"""What `--equation` names, and which of its equations each tree gets."""

import logging
from pathlib import Path

import numpy as np

from forestmass.errors import InputError
from forestmass.field.trees import own_equations, weighed
from forestmass.field.trees.allometry import GENERAL, KIND, Allometry
from forestmass.field.trees.columns import Rows
from forestmass.field.trees.equation import Equation
from forestmass.field.trees.rows import TreeList
from forestmass.notices import warn
from forestmass.options.trees import WeighedOptions
from forestmass.stored import read_model
from forestmass.tables import Table, read_table, units
from forestmass.tables.table import quoted

log = logging.getLogger(__name__)


def load_allometry(equation: Path | str) -> Allometry:
    """A fitted model, its equations.csv, a table of weighed trees, or coefficients in a table or in line."""
    if own_equations.is_inline(str(equation)):
        return own_equations.parse_inline(str(equation))
    path = Path(equation)
    if path.is_dir() or path.suffix.lower() == ".json":
        return read_model(path, KIND, Allometry.from_dict)
    table = read_table(path)
    if own_equations.holds_coefficients(table):
        return _with_covariance(table, own_equations.read_coefficients(table))
    try:
        trees = weighed.read_weighed_trees(table, WeighedOptions())
        return weighed.as_allometry(trees, weighed.fit_species(trees))
    except InputError as error:
        if " --" not in str(error):
            raise
        raise InputError(
            f"{error} These are flags of `forestmass allometry fit`: run that first, and give its folder as "
            "--equation. A table of coefficients needs the columns m and n."
        ) from error


def _with_covariance(table: Table, own: Allometry) -> Allometry:
    """The model beside an equations.csv, unless the table's best equations have been changed since."""
    if "held_out_log_rmse" not in table.headers:
        return own
    if table.path.with_name("model.json").is_file():
        fitted = read_model(table.path.with_name("model.json"), KIND, Allometry.from_dict)
        theirs, ours = ({s: e.formula for s, e in source.chosen().items()} for source in (own, fitted))
        if theirs == ours:
            return fitted
    warn("trees.no_covariance", file=table.path.name)
    return own


def assign_equations(
    trees: TreeList, allometry: Allometry, form: str | None, *, general: bool
) -> list[tuple[str, Equation, Rows]]:
    """Each equation in use, after its species, with the counted rows that take it."""
    chosen = allometry.chosen(form)
    if not chosen:
        raise InputError(f"--form {form}: --equation has none of this form. Leave out --form.")
    by_key = {units.key(species): species for species in chosen}
    # A row for other species in the user's own table is there to be used.
    may_share = GENERAL in chosen and (general or len(allometry.equations) == 1 or not allometry.fitted)
    takes = [by_key.get(units.key(name), GENERAL) for name in trees.species.names]
    sharing = trees.species.rows_where([species == GENERAL for species in takes]) & trees.counted
    if sharing.any() and not may_share:
        fix = "set --general-equation" if allometry.fitted else "add a row for the species * to --equation"
        without = [name or "(blank)" for name in trees.species.used_by(sharing)]
        raise InputError(
            f"{trees.table.path}: the species {quoted(without)} have no equation; there are equations for "
            f"{quoted([name for name in chosen if name != GENERAL])}. Correct the names, check --species, "
            f"or {fix}."
        )
    if len(mixed := trees.species.used_by(sharing)) > 1:
        log.info("%d species share one equation", len(mixed))
    place = {species: index for index, species in enumerate(chosen)}
    of_row = np.array([place.get(species, -1) for species in takes])[trees.species.of_row[trees.counted]]
    used = set(np.unique(of_row).tolist())
    return [(species, chosen[species], of_row == index) for species, index in place.items() if index in used]
