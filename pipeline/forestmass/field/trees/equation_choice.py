"""What `--equation` names (a fitted model, weighed trees or coefficients), and which equation each tree gets."""

import logging
import re
from pathlib import Path

import numpy as np

from forestmass.errors import InputError
from forestmass.field.trees import columns, weighed
from forestmass.field.trees.allometry import GENERAL, KIND, Allometry
from forestmass.field.trees.equation import FORMS, Equation
from forestmass.field.trees.rows import TreeList
from forestmass.notices import warn
from forestmass.options.trees import WeighedOptions
from forestmass.stored import read_model
from forestmass.tables import Table, read_table, units
from forestmass.tables.numeric import RowMask
from forestmass.tables.table import quoted

log = logging.getLogger(__name__)

USUAL_TREE, USUAL_KG = np.array([[20.0, 16.0, 0.5]]), 130  # a tree of 20 cm, 16 m and 0.5 g/cm³, and its mass
_POSSIBLE_KG = (10, 1500)  # for that tree: beyond these, the coefficients are for other units
_INLINE = re.compile(r"\s*(m|n|r|q|form)\s*=", re.IGNORECASE)
_OTHER_SPECIES = {"other", "others", "all", "default", "其他", "其它", "通用"}
_POOLS = {
    "aboveground": "above-ground",
    "地上": "above-ground",
    "wholetree": "whole-tree",
    "全株": "whole-tree",
}


def load_allometry(equation: Path | str) -> Allometry:
    """A fitted model, its equations.csv, a table of weighed trees, or coefficients in a table or in line."""
    if _INLINE.match(str(equation)):
        return _parse_inline(str(equation))
    path = Path(equation)
    if path.is_dir() or path.suffix.lower() == ".json":
        return read_model(path, KIND, Allometry.from_dict)
    table = read_table(path)
    if {"m", "n"} <= set(map(units.key, table.headers)):
        return _with_covariance(table, _read_coefficients(table))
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
    """For an unedited equations.csv, the model.json beside it, which has the covariances too; or else `own`."""
    if "held_out_log_rmse" not in table.headers:
        return own
    if table.path.with_name("model.json").is_file():
        fitted = read_model(table.path.with_name("model.json"), KIND, Allometry.from_dict)
        theirs, ours = ({s: e.formula for s, e in source.chosen().items()} for source in (own, fitted))
        if theirs == ours:
            return fitted
    warn("trees.no_covariance", file=table.path.name)
    return own


def _parse_inline(text: str) -> Allometry:
    """An equation such as "m=0.05,n=2.1,r=0.5".

    >>> _parse_inline("m=0.03, n=0.9, form=D2H").chosen()["*"].formula
    'W = 0.03·D^1.8000·H^0.9000'
    """
    pairs = [part.partition("=") for part in re.split("[,，;]", text) if part.strip()]
    cells = {name.strip().lower(): [value] for name, _, value in pairs}
    if len(cells) < len(pairs) or not {"m", "n"} <= set(cells) <= {*"mnrq", "form"}:
        raise InputError(f"--equation {text}: write it as m=0.05,n=2.1,r=0.5, for m·D^n·H^r in kg, cm and m.")
    return _read_coefficients(Table(Path("--equation"), cells, [1]))


def _read_coefficients(table: Table) -> Allometry:
    """One equation a row. Where a column `best` marks some rows, those come first."""
    headers = {units.key(header): header for header in table.headers}
    blank = np.full(len(table), np.nan)
    values = np.column_stack([table.numbers(headers[name]) if name in headers else blank for name in "mnrq"])
    for place, name in enumerate("mn"):
        table.refuse(headers[name], ~(values[:, place] > 0), "must be a number above 0.")
    forms, pools, best = (
        list(map(units.key, table.text(headers[name]))) if name in headers else [""] * len(table)
        for name in ("form", "pool", "best")
    )
    named = columns.read_labels(table, table.find(columns.SPECIES, required=False), units.key)
    # "Other" is the general equation, unless a blank or a * is that already.
    general = {""} if "" in named.names else _OTHER_SPECIES
    species = [GENERAL if units.key(name) in general else name for name in named.names]
    equations: dict[str, list[Equation]] = {}
    for row in sorted(range(len(table)), key=lambda row: best[row] != "yes"):
        where = f"{table.path}: row {table.row_number(row)}" if len(table) > 1 else str(table.path)
        others = equations.setdefault(species[named.of_row[row]], [])
        if others and best[row] != "no":
            raise InputError(f"{where} is a second equation for the same trees. Keep one row a species.")
        others.append(_equation(where, forms[row].upper(), *values[row].tolist()))
    if len(stated := set(pools) - {""}) > 1:
        raise InputError(
            f"{table.path}: the equations weigh different pools, which cannot be added. Keep one."
        )
    return Allometry(equations, _POOLS.get(min(stated, default="")), fitted=False)


def _equation(where: str, form: str, m: float, n: float, r: float, q: float) -> Equation:
    if form and form not in FORMS:
        raise InputError(f"{where}: '{form}' is not a form. Write one of {', '.join(FORMS)}, or none.")
    if form == "D2H" and np.isnan(r):
        n, r = 2 * n, n
    r, q = np.nan_to_num([r, q]).tolist()
    if (form == "D2H" and not np.isclose(n, 2 * r, rtol=0.01)) or (form == "D" and r):
        raise InputError(
            f"{where}: n = {n:g} and r = {r:g} do not fit the form {form}. For m·D^n·H^r, leave out the form."
        )
    equation = Equation(form or ("DH" if r else "D"), m, n, r, q)
    with np.errstate(over="ignore"):
        usual = equation.mass_kg(USUAL_TREE)[0]
    if not _POSSIBLE_KG[0] < usual < _POSSIBLE_KG[1]:
        raise InputError(
            f"{where}: {equation.formula} gives {usual:.3g} kg for a tree of 20 cm and 16 m, where about "
            f"{USUAL_KG} is usual. Give the coefficients for kg, cm and m; for m·(D²H)^n, add form=D2H."
        )
    return equation


def assign_equations(
    trees: TreeList, allometry: Allometry, form: str | None, *, general: bool
) -> list[tuple[str, Equation, RowMask]]:
    """(species, equation, the counted rows that take it) for each equation in use."""
    chosen = allometry.chosen(form)
    if not chosen:
        raise InputError(f"--form {form}: --equation has none of this form. Leave out --form.")
    by_key = {units.key(species): species for species in chosen}
    # A fitted equation for all trees needs --general-equation; a * row in the user's own table does not.
    may_share = GENERAL in chosen and (general or len(allometry.equations) == 1 or not allometry.fitted)
    takes = [by_key.get(units.key(name), GENERAL) for name in trees.species.names]
    sharing = trees.species.rows_where([species == GENERAL for species in takes]) & trees.counted
    if sharing.any() and not may_share:
        fix = "set --general-equation" if allometry.fitted else "add a row for the species * to --equation"
        without = [name or "(blank)" for name in trees.species.names_in(sharing)]
        raise InputError(
            f"{trees.table.path}: the species {quoted(without)} have no equation; there are equations for "
            f"{quoted([name for name in chosen if name != GENERAL])}. Correct the names, check --species, "
            f"or {fix}."
        )
    if len(mixed := trees.species.names_in(sharing)) > 1:
        log.info("%d species share one equation", len(mixed))
    place = {species: index for index, species in enumerate(chosen)}
    of_row = np.array([place.get(species, -1) for species in takes])[trees.species.of_row[trees.counted]]
    used = set(np.unique(of_row).tolist())
    return [(species, chosen[species], of_row == index) for species, index in place.items() if index in used]
