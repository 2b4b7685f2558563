"""Columns on their way into a fitted model, and out beside its results."""

from collections.abc import Mapping, Sequence
from typing import Any

from forestmass.notices import warn
from forestmass.tables import Table
from forestmass.tables.writing import Column


def named_or_as_fitted(
    table: Table, flags: Mapping[str, Any], fitted_from: Mapping[str, str]
) -> dict[str, Any]:
    """A column that no flag names is the one that the model was fitted from, if this table has it too."""
    known = {name: header for name, header in fitted_from.items() if header in table.headers}
    return {name: value or known.get(name) for name, value in flags.items()}


def with_results(table: Table, results: Mapping[str, Column]) -> dict[str, Column]:
    """The table's columns, then `results`. A column that has a result's name is kept as NAME_input."""
    taken = {name.casefold() for name in results}
    columns: dict[str, Column] = {}
    for header, cells in table.columns().items():
        name = header
        while name.casefold() in taken or (name != header and name in table.headers):
            name += "_input"
        if name != header:
            warn("tables.own_column", file=table.path.name, column=header, name=name)
        columns[name] = cells
    return columns | dict(results)


def as_columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, Column]:
    """Records that share their keys, as the columns of a table."""
    return {key: [row[key] for row in rows] for key in rows[0]}
