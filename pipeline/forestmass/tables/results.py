"""Choosing a table's columns for a fitted model, and writing its results beside them."""

from collections.abc import Mapping, Sequence
from typing import Any

from forestmass.notices import warn
from forestmass.tables import Table
from forestmass.tables.writing import Column


def named_or_as_fitted(
    table: Table, flags: Mapping[str, Any], fitted_from: Mapping[str, str]
) -> dict[str, Any]:
    """Each input's column: the one that its flag names, or else the one with the header used in fitting, if any."""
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
