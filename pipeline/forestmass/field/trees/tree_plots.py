"""Which plot each tree of a list stands on."""

import logging
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from forestmass.errors import InputError
from forestmass.field.trees import tree_columns as columns
from forestmass.field.trees.tree_columns import Indices, Labels
from forestmass.tables import Table
from forestmass.tables.cells import tidy
from forestmass.tables.table import quoted

log = logging.getLogger(__name__)

PLOT = columns.role(
    "plot id",
    "--tree-plot-id",
    "plot plot_no plot_number plot_name plot_code plt_cn stand stand_id 样地 样地号 样地编号 样地名称 "
    "标准地号 标准地编号 样方号",
)
_SURVEY = columns.role("survey year", "", "year invyr census 年份 年度 调查年份 调查年度")


def read_plots(table: Table, header: str) -> Labels:
    """The plot of every row."""
    plots = columns.read_labels(table, header)
    blank = plots.rows_where([not name for name in plots.names])
    table.refuse(header, blank, "names no plot. Fill in the plot of every row, merged cells too.")
    for survey in table.candidates(_SURVEY):
        years = columns.read_labels(table, survey)
        dated = years.rows_where([bool(name) for name in years.names])
        of_plot = np.zeros(len(plots.names), dtype=np.intp)
        of_plot[plots.of_row[dated][::-1]] = years.of_row[dated][::-1]
        table.refuse(
            survey,
            dated & (of_plot[plots.of_row] != years.of_row),
            "is a second survey of its plot, whose trees would count twice. Keep one survey of each plot.",
        )
    return plots


def loose(plot_id: str) -> str:
    """An id without what typing and spreadsheets change: case, spaces, leading zeros and a final .0.

    >>> loose("P 007"), loose("12.0"), loose("1.05")
    ('p7', '12', '1.05')
    """
    return re.sub(r"(?<![\d.])0+(?=\d)|\.0$|\s", "", tidy(plot_id))


def refuse_near_twins(table: Table, plots: Labels) -> None:
    """With no roster to tell, two spellings could be one plot or two."""
    counts = Counter(map(loose, plots.names))
    if twins := sorted((name for name in plots.names if counts[loose(name)] > 1), key=loose):
        raise InputError(
            f"{table.path}: the plot ids {quoted(twins)} differ only in case, spaces or leading zeros. "
            "Spell each plot one way, or list the plots in --plots."
        )


def place_on_roster(table: Table, plots: Labels, roster: Table, ids: Sequence[str], *, skip: bool) -> Indices:
    """Each row's place on the roster; -1 for a plot that is not on it, if such plots are to be skipped."""
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise InputError(
            f"{roster.path}: more than one plot has the id {quoted(repeated)}, so the trees cannot be told "
            "apart. Give each plot its own id, or set --plot-id."
        )
    exact = {name: place for place, name in enumerate(ids)}
    keys = list(map(loose, ids))
    counts = Counter(keys)
    near = {key: place for place, key in enumerate(keys) if counts[key] == 1}
    places = {name: exact.get(name, near.get(loose(name), -1)) for name in plots.names}
    if respelt := [name for name, place in places.items() if place >= 0 and name not in exact]:
        log.warning(
            "%s: the plots %s are taken to be %s of %s",
            *(
                table.path.name,
                quoted(respelt[:5]),
                quoted([ids[places[n]] for n in respelt[:5]]),
                roster.path.name,
            ),
        )
    strays = [name for name, place in places.items() if place < 0]
    if strays and (not skip or len(strays) == len(places)):
        raise InputError(
            f"{table.path}: the plots {quoted(strays[:10])} ({len(strays)} in all) are not in "
            f"{roster.path.name}, whose ids are like {quoted(ids[:3])}. Correct the ids, check "
            "--tree-plot-id and --plot-id, or set --skip-other-plots."
        )
    return np.array(list(places.values()), dtype=np.intp)[plots.of_row]
