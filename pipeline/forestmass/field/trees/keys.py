"""Which plot each tree of a list stands on. A plot is its whole key: its site or cluster, and its number."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from forestmass.errors import InputError
from forestmass.field.plots.keys import CLUSTER, read_key, site_columns
from forestmass.field.trees import columns
from forestmass.field.trees.columns import Indices, Labels
from forestmass.notices import assume, warn
from forestmass.options.marks import split
from forestmass.options.trees import TreeOptions
from forestmass.tables import Table, units
from forestmass.tables.cells import is_blank, tidy
from forestmass.tables.table import quoted

PLOT = columns.role(
    "plot id",
    "--tree-plot-id",
    "plot plot_no plot_number plot_name plot_code plt_cn stand stand_id 样地 样地号 样地编号 样地名称 "
    "标准地号 标准地编号 样方号",
)
# Sites of these names may as well be parts of a plot, so they are asked about.
_MAY_LIE_WITHIN = r"^(transect|line|block|location|stratum|stand|unit|样带|样线)"
_NO_PLACES = r"^(area|state|unit)\b(?! ?(id|no|number|code|cd|name))"
_FRACTION = re.compile(r"\d+\.\d*[1-9]\d*")
_ENDING = re.compile(r"(id|no|number|code|cd|name|编号|号|名称|名|代码)$")


@dataclass(frozen=True)
class Roster:
    """The table of all plots. Each id joins the row's cells in the columns `key`."""

    table: Table
    ids: list[str]
    key: tuple[str, ...] = ()


@dataclass(frozen=True)
class TreePlots:
    """The plot of each row of a tree list, named by its cells in the columns `key`."""

    labels: Labels
    key: list[str]


def read_roster(table: Table, chosen: str | None) -> Roster:
    """The plots that a table lists, one in each row."""
    own = replace(PLOT, flag="--plot-id")
    key, ids = read_key(table, chosen or table.find(own, required=False), None)
    return Roster(table, ids, key or (table.find(own),))


def own_roster(table: Table, plots: TreePlots) -> Roster:
    """The plots that a tree list names. With one row a plot, it is its own roster, coordinates and all."""
    names = plots.labels.names
    counts = Counter(map(loose, names))
    if twins := sorted((name for name in names if counts[loose(name)] > 1), key=loose):
        raise InputError(
            f"{table.path}: the plot ids {quoted(twins)} differ only in case, spaces or leading zeros. "
            "Spell each plot one way, or list the plots in --plots."
        )
    if len(names) == len(table):
        return Roster(table, names)
    assume("trees.no_roster", file=table.path.name)
    firsts = table.take(np.unique(plots.labels.of_row, return_index=True)[1].tolist())
    cells = {header: firsts.text(header) for header in plots.key} if plots.key[1:] else {"plot_id": names}
    return Roster(Table(table.path, cells, range(len(names))), names)


def read_plots(table: Table, roster: Roster | None, options: TreeOptions) -> TreePlots:
    """The plot of every row. Where plot numbers start again in each site, the site is part of the key."""
    key = _key_columns(table, roster, options.tree_plot_id)
    plots = _labels(table, key)
    for site in () if options.unique_plot_ids else _sites(table, key):
        if not columns.header_says(site, _MAY_LIE_WITHIN) and divides(table, site, plots):
            assume("trees.whole_key", file=table.path.name, site=site, plot=key[-1])
            key = [*key[:-1], site, key[-1]]
            plots = _labels(table, key)
    return TreePlots(plots, key)


def _key_columns(table: Table, roster: Roster | None, chosen: str | None) -> list[str]:
    """The columns named, or else those that are called as the roster's are."""
    if chosen and chosen not in table.headers and split(chosen)[1:]:
        return [table.column(name) for name in split(chosen)]
    twins = [_namesake(table, header) for header in roster.key] if roster and roster.key[1:] else []
    if twins and all(twins) and (chosen is None or table.column(chosen) in twins):
        return list(filter(None, twins))
    own = table.find(PLOT, chosen)
    return [twin or own for twin in twins] if twins.count(None) == 1 and own not in twins else [own]


def _namesake(table: Table, header: str) -> str | None:
    """The column with this name, or with it but for an ending such as "id"."""
    same = [other for other in table.headers if units.key(other) == units.key(header)]
    stem = _ENDING.sub("", units.key(header))
    return next(
        iter(same or [other for other in table.headers if _ENDING.sub("", units.key(other)) == stem]), None
    )


def _sites(table: Table, key: Sequence[str]) -> list[str]:
    found = (*table.candidates(CLUSTER), *site_columns(table))
    return [header for header in found if header not in key and not columns.header_says(header, _NO_PLACES)]


def _labels(table: Table, key: Sequence[str]) -> Labels:
    for header in key:
        if blanks := set(filter(is_blank, set(cells := table.labels(header)))):
            cause = "names no plot. Fill in the plot of every row, merged cells too."
            table.refuse(header, [cell in blanks for cell in cells], cause)
    return columns.as_labels(list(map("-".join, zip(*map(table.text, key), strict=True))))


def divides(table: Table, header: str, plots: Labels) -> bool:
    """Whether a column has two values on some plot. Blanks are none."""
    values = columns.as_labels(table.text(header), loose)
    filled = values.rows_where([bool(name) for name in values.names])
    return len(np.unique(plots.pairs(values)[filled])) > len(np.unique(plots.of_row[filled]))


def refuse_hidden_sites(table: Table, plots: TreePlots, unexplained: Sequence[str]) -> None:
    """Stop at a column that seems to divide each plot number into several plots, or several surveys.

    It has a site's name; or it stands before the plot's column, as the wider part of a key does; or the
    plot numbers come round again whenever its value changes.
    """
    labels, sites = plots.labels, _sites(table, plots.key)
    species = columns.read_labels(table, next(iter(table.candidates(columns.SPECIES)), None))
    runs = _runs(labels.of_row)
    recur = len(labels.names) < runs <= len(table) / 1.2
    for header in unexplained:
        before = table.headers.index(header) < table.headers.index(plots.key[-1])
        if header in plots.key or not (header in sites or before or recur):
            continue
        values = columns.as_labels(table.text(header), loose)
        pairs = labels.pairs(values)
        parts = len(np.unique(pairs))
        # A site holds several plots, and several trees of each. It is no measure, and no trait of species.
        groups = "" not in values.names and 2 * len(values.names) <= parts <= len(table) / 1.2
        groups = groups and not _follows(values, species) and not any(map(_FRACTION.fullmatch, values.names))
        in_turn = recur and _runs(pairs) == parts and _runs(values.of_row) == len(values.names)
        if (header in sites or (groups and (before or in_turn))) and divides(table, header, labels):
            raise InputError(
                f"{table.path}: one plot id has several values in column '{header}'. If those are different "
                f"plots, set --tree-plot-id {','.join([header, *plots.key])}; if different surveys, "
                f"--census-column {header}; if parts of one plot, --unique-plot-ids."
            )


def _follows(values: Labels, others: Labels) -> bool:
    """Whether each of the others has one value."""
    return len(np.unique(others.pairs(values))) == len(others.names)


def _runs(values: Indices) -> int:
    return int(np.count_nonzero(np.diff(values))) + 1


def loose(plot_id: str) -> str:
    """An id without what typing and spreadsheets change: case, spaces, leading zeros and a final .0.

    >>> loose("P 007"), loose("12.0"), loose("1.05"), loose("3.0-02")
    ('p7', '12', '1.05', '3-2')
    """
    return re.sub(r"(?<![\d.])0+(?=\d)|\.0(?=-|$)|\s", "", tidy(plot_id))


def place_on_roster(table: Table, plots: TreePlots, roster: Roster, options: TreeOptions) -> Indices:
    """Each row's place on the roster; -1 for a plot that is not on it, if such plots are to be skipped."""
    labels, ids = _with_shared_sites(table, plots, roster, alone=options.unique_plot_ids)
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise InputError(
            f"{roster.table.path}: more than one plot has the id {quoted(repeated)}, so the trees cannot be "
            "told apart. Give each plot its own id, or set --plot-id."
        )
    exact = {name: place for place, name in enumerate(ids)}
    keys = list(map(loose, ids))
    counts = Counter(keys)
    near = {key: place for place, key in enumerate(keys) if counts[key] == 1}
    places = {name: exact.get(name, near.get(loose(name), -1)) for name in labels.names}
    if respelt := sorted(name for name, place in places.items() if place >= 0 and name not in exact)[:5]:
        spellings = {"plots": quoted(respelt), "listed": quoted([ids[places[name]] for name in respelt])}
        warn("trees.respelt", file=table.path.name, roster=roster.table.path.name, **spellings)
    strays = [name for name, place in places.items() if place < 0]
    if strays and (not options.skip_other_plots or len(strays) == len(places)):
        whole = f" (columns {quoted(plots.key)}; see --unique-plot-ids)" if plots.key[1:] else ""
        raise InputError(
            f"{table.path}: the plots {quoted(strays[:10])} ({len(strays)} in all){whole} are not in "
            f"{roster.table.path.name}, whose ids are like {quoted(ids[:3])}. Correct the ids, check "
            "--tree-plot-id and --plot-id, or set --skip-other-plots."
        )
    return np.array(list(places.values()), dtype=np.intp)[labels.of_row]


def _with_shared_sites(
    table: Table, plots: TreePlots, roster: Roster, *, alone: bool
) -> tuple[Labels, list[str]]:
    """Both tables' ids. Where the roster's numbers are unique, a site that both name must still agree."""
    if alone or len(roster.key) != 1:
        return plots.labels, roster.ids
    ours, theirs = [], []
    for site in dict.fromkeys([*plots.key[:-1], *_sites(table, plots.key)]):
        if twin := _namesake(roster.table, site):
            here, there = (
                {loose(cell) for cell in set(cells)} for cells in (table.text(site), roster.table.text(twin))
            )
            if site in plots.key or (
                here & there
                and not any(map(is_blank, here | there))
                and not divides(table, site, plots.labels)
            ):
                ours.append(site)
                theirs.append(roster.table.text(twin))
    if not ours or not set(plots.key[:-1]) <= set(ours):
        return plots.labels, roster.ids
    return _labels(table, [*ours, plots.key[-1]]), list(map("-".join, zip(*theirs, roster.ids, strict=True)))
