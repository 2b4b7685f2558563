"""The user's own coefficients, from a small table or typed in line."""

import re
from pathlib import Path

import numpy as np

from forestmass.errors import InputError
from forestmass.field.trees import columns
from forestmass.field.trees.allometry import GENERAL, Allometry
from forestmass.field.trees.equation import FORMS, Equation
from forestmass.tables import Table, units

_INLINE = re.compile(r"\s*(m|n|r|q|form)\s*=", re.IGNORECASE)
_OTHERS = {"other", "others", "all", "default", "其他", "其它", "通用"}
_POOLS = {
    "aboveground": "above-ground",
    "地上": "above-ground",
    "wholetree": "whole-tree",
    "全株": "whole-tree",
}
USUAL_TREE, USUAL_KG = np.array([[20.0, 16.0, 0.5]]), 130


def is_inline(text: str) -> bool:
    """Whether `--equation` holds coefficients, not a path."""
    return _INLINE.match(text) is not None


def parse_inline(text: str) -> Allometry:
    """An equation such as "m=0.05,n=2.1,r=0.5".

    >>> parse_inline("m=0.03, n=0.9, form=D2H").chosen()["*"].formula
    'W = 0.03·D^1.8000·H^0.9000'
    """
    pairs = [part.partition("=") for part in re.split("[,，;]", text) if part.strip()]
    cells = {name.strip().lower(): [value] for name, _, value in pairs}
    if len(cells) < len(pairs) or not {"m", "n"} <= set(cells) <= {*"mnrq", "form"}:
        raise InputError(f"--equation {text}: write it as m=0.05,n=2.1,r=0.5, for m·D^n·H^r in kg, cm and m.")
    return read_coefficients(Table(Path("--equation"), cells, [1]))


def holds_coefficients(table: Table) -> bool:
    """Whether a table is one of coefficients, not of weighed trees."""
    return {"m", "n"} <= set(map(units.key, table.headers))


def read_coefficients(table: Table) -> Allometry:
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
    # Beside a blank or a *, "other" is a group of species like any.
    general = {""} if "" in named.names else _OTHERS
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
    if not 10 < usual < 1500:
        raise InputError(
            f"{where}: {equation.formula} gives {usual:.3g} kg for a tree of 20 cm and 16 m, where about "
            f"{USUAL_KG} is usual. Give the coefficients for kg, cm and m; for m·(D²H)^n, add form=D2H."
        )
    return equation
