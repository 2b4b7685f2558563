"""Columns that divide a plot number into several plots, told from those that describe its trees."""

import re
from collections.abc import Sequence

import numpy as np

from forestmass.field.trees import columns, keys, tags
from forestmass.field.trees.columns import Indices, Labels
from forestmass.field.trees.keys import TreePlots
from forestmass.field.trees.readings import AmbiguousError
from forestmass.notices import assume
from forestmass.tables import Table

_BINOMIAL = re.compile(r"[A-Z][a-z]+(us|um|is|ix|ies|ia|ea|ula)[ _][a-z]{2}")
_NUMBER = re.compile(r"[^.,]*\d[a-z]?")  # 17, T17 or 3-17a, and no measurement
# Of ten trees or more on a plot, species stand alone a fifth of the time or more, as at SCBI and at
# Nouragues. Whole plots seldom have one tree.
_FEWEST_TREES, _ALONE_SHARE = 10, 0.2


def refuse_hidden_sites(
    table: Table, plots: TreePlots, ids: list[str], stems: Indices, unexplained: Sequence[str]
) -> None:
    """Stop at a column that may divide each plot number into several plots, or several surveys.

    It has a site's name; or the tags (`stems`, read from the columns `ids`) start again with each of its values;
    or it groups the rows as the wider part of a key does, and nothing shows that it describes the trees.
    """
    labels, sites = plots.labels, [*keys.site_headers(table, plots.key), *table.candidates(keys.PLOT)]
    species = columns.read_labels(table, next(iter(table.candidates(columns.SPECIES)), None))
    twice = tags.repeated(stems)
    most_twice, recur = (
        2 * twice.sum() > len(table),
        len(labels.names) < _runs(labels.of_row) <= len(table) / 1.2,
    )
    for header in unexplained:
        before = table.headers.index(header) < table.headers.index(plots.key[-1])
        if header in plots.key or not (header in sites or before or recur or most_twice):
            continue
        if not keys.divides(table, header, labels):
            continue
        values = columns.as_labels(table.text(header), keys.loose)
        pairs = labels.pairs(values)
        parts = len(np.unique(pairs))
        restart = most_twice and not tags.repeated((stems * len(values.names) + values.of_row)[twice]).any()
        if header not in sites:
            in_turn = recur and _runs(pairs) == parts and _runs(values.of_row) == len(values.names)
            # A site holds several plots, and several trees of each. It is no measure, and no trait of species.
            groups = values.filled.all() and 2 * len(values.names) <= parts <= len(table) / 1.2
            trait = _follows(values, species) or any(map(keys.FRACTION.fullmatch, values.names))
            if trait or not groups or not (before or in_turn or restart):
                continue
            if not restart and _describes_trees(table, labels, values, unexplained=[*ids, *unexplained]):
                assume("trees.no_site", file=table.path.name, column=header)
                continue
        one_plot = {"unique_plot_ids": True} | ({"tree_id": ",".join([header, *ids])} if restart else {})
        raise AmbiguousError(
            f"{table.path}: one plot id has several values in column '{header}'.",
            {
                "those are different plots": {"tree_plot_id": ",".join([header, *plots.key])},
                "they are parts of one plot, or kinds of trees": one_plot,
                "they are different surveys": {"census_column": header},
            },
        )


def _describes_trees(table: Table, plots: Labels, values: Labels, *, unexplained: Sequence[str]) -> bool:
    """Whether the values are Latin names, or often stand for one tree of many, or share their plot's numbering."""
    if 2 * sum(bool(_BINOMIAL.match(name)) for name in values.names) >= len(values.names):
        return True
    trees = np.unique(plots.pairs(values), return_counts=True)[1]
    if np.median(np.bincount(plots.of_row)) >= _FEWEST_TREES and np.mean(trees == 1) >= _ALONE_SHARE:
        return True
    return any(_numbers_each_plot(columns.as_labels(table.text(other)), plots) for other in unexplained)


def _numbers_each_plot(numbers: Labels, plots: Labels) -> bool:
    """Whether a column numbers each plot's trees once: anew in each plot, or on from one plot to the next."""
    rows = len(plots.of_row)
    if rows < _FEWEST_TREES or len(np.unique(plots.pairs(numbers))) < rows:
        return False
    if not all(map(_NUMBER.fullmatch, numbers.names)):
        return False
    padded = np.array([re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in numbers.names])
    in_order = plots.of_row[np.argsort(padded[numbers.of_row], kind="stable")]
    # Mere row numbers would run on in the order of the file.
    runs_on = _runs(in_order) == len(plots.names) < _runs(plots.of_row)
    return runs_on or (2 * len(numbers.names) <= rows and all(map(str.isdecimal, numbers.names)))


def _follows(values: Labels, others: Labels) -> bool:
    """Whether each of the others has one value."""
    return len(np.unique(others.pairs(values))) == len(others.names)


def _runs(values: Indices) -> int:
    return int(np.count_nonzero(np.diff(values))) + 1
