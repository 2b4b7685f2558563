"""Two visits as two rows of one plot."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray

from forestmass.errors import InputError
from forestmass.field.plots.dates import YearSpan, years_outside
from forestmass.field.plots.reading import Plots
from forestmass.field.visits.columns import visit_of, year_in
from forestmass.notices import assume, warn
from forestmass.tables import Role
from forestmass.tables.numeric import Floats

RowPairs = NDArray[np.intp]
NO_ROW = -1
SAME_PLACE_M, MAX_MOVE_M = 15, 200  # two fixes of one plot by GPS: as a rule, and at worst
_VISIT = Role(
    "visit", "--survey-date", ("census", "period", "time", "occasion", "survey", "期次", "调查期", "时期")
)


def periods_of_rows(plots: Plots) -> list[YearSpan]:
    """The periods of the two surveys, where the rows' dates fall into two groups with a longer gap between them."""
    if plots.years is None:
        return []
    years = np.unique(plots.years[np.isfinite(plots.years + plots.observed)])
    if len(years) > 1:
        earlier, later = np.split(years, [np.diff(years).argmax() + 1])
        if later[0] - earlier[-1] > max(np.ptp(earlier), np.ptp(later)):
            assume("plots.two_periods", file=plots.path.name, last=int(earlier[-1]), first=int(later[0]))
            return [(earlier[0], earlier[-1]), (later[0], later[-1])]
    raise InputError(
        f"{plots.path}: its dates do not fall into two surveys. Give their periods as --before and --after."
    )


def dated(plots: Plots, spans: Sequence[YearSpan]) -> tuple[NDArray[np.bool_], Floats]:
    """Whether each row is nearer to the later period than to the earlier; and its decimal year, if known."""
    table, years = plots.table, plots.years
    if spans and years is None and (year := year_in(plots.target)):
        years = np.full(len(table), year)
    if years is not None:
        table.refuse(
            plots.target,
            np.isnan(years) & ~np.isnan(plots.observed),
            "has no date, so it could be of either period. Fill in its date.",
        )
        return years_outside(years, spans[1]) < years_outside(years, spans[0]), years
    for header in table.candidates(_VISIT):
        ranks = np.array([visit_of(cell) for cell in table.text(header)], float)
        if len(np.unique(ranks)) == 2 and not np.isnan(ranks).any():
            return ranks == ranks.max(), np.full(len(table), np.nan)
    raise InputError(
        f"{table.path}: nothing says when column '{plots.target}' was measured. Set --survey-date to a column "
        "of dates or years, or name the column as --target-before or --target-after."
    )


def one_row_each(plots: Plots) -> Plots:
    """A list of plots without the rows that repeat a plot's id and position for another visit."""
    places = np.nan_to_num([plots.easting, plots.northing]).tolist()
    rows = {plot: row for row, plot in enumerate(zip(plots.ids, *places, strict=True))}
    return plots.take(sorted(rows.values()))


def pair_rows(
    plots: Plots, later: NDArray[np.bool_], years: Floats, spans: Sequence[YearSpan], positions_m: Floats
) -> RowPairs:
    """(plot, 2): each plot's earlier and later row, or NO_ROW. Rows pair by their key, or else by position."""
    by_plot: dict[object, list[int]] = defaultdict(list)
    for row, name in enumerate(plots.ids):
        placed = np.isfinite(positions_m[row]).all()
        by_plot[tuple(positions_m[row]) if placed and not plots.key else name].append(row)
    off = np.where(later, years_outside(years, spans[1]), years_outside(years, spans[0])) if spans else years
    pairs = np.array(
        [
            [_nearest(plots, [row for row in rows if later[row] == side], off) for side in (False, True)]
            for rows in by_plot.values()
        ]
    )
    unused = np.setdiff1d(np.flatnonzero(~np.isnan(plots.observed)), pairs)
    if len(unused):
        warn("plots.other_visits", file=plots.path.name, count=len(unused))
    return _by_position(plots, _without_namesakes(plots, pairs, positions_m), positions_m)


def _nearest(plots: Plots, rows: list[int], years_off: Floats) -> int:
    """Of a plot's rows in one period, the measured one that is nearest to it."""
    measured = sorted((row for row in rows if not np.isnan(plots.observed[row])), key=years_off.__getitem__)
    if len(measured) > 1 and not years_off[measured[0]] < years_off[measured[1]]:
        first, second = sorted(map(plots.table.row_number, measured[:2]))
        raise InputError(
            f"{plots.path}: rows {first} and {second} are two visits of one plot in one period. "
            "Keep one, or set --plot-id to the columns that tell plots apart."
        )
    return next(iter(measured or rows), NO_ROW)


def _without_namesakes(plots: Plots, pairs: RowPairs, positions_m: Floats) -> RowPairs:
    """Two independent samples may both be numbered from 1."""
    both = (pairs != NO_ROW).all(axis=1)
    moved_m = np.where(both, np.linalg.norm(positions_m[pairs[:, 0]] - positions_m[pairs[:, 1]], axis=1), 0)
    apart = moved_m > MAX_MOVE_M
    if not apart.any():
        return pairs
    if 2 * apart.sum() <= both.sum():
        first, second = map(plots.table.row_number, pairs[apart.argmax()])
        raise InputError(
            f"{plots.path}: rows {first} and {second} are both plot {plots.ids[pairs[apart.argmax(), 0]]}, and "
            f"lie {moved_m[apart][0]:,.0f} m apart. Correct a position, give a new plot a new id, or set --plot-id."
        )
    assume("plots.namesakes", file=plots.path.name, count=int(apart.sum()))
    alone = [np.where(keep, pairs[both], NO_ROW) for keep in ((True, False), (False, True))]
    return np.concatenate([pairs[~both], *alone])


def _by_position(plots: Plots, pairs: RowPairs, positions_m: Floats) -> RowPairs:
    """Join single visits of the two periods that are each other's nearest, and at one place."""
    placed = np.isfinite(positions_m[pairs.max(axis=1)]).all(axis=1)
    early, late = (np.flatnonzero(placed & (pairs[:, other] == NO_ROW)) for other in (1, 0))
    here, there = positions_m[pairs[early, 0]], positions_m[pairs[late, 1]]
    near = shapely.STRtree(shapely.points(there)).query(shapely.points(here), "dwithin", SAME_PLACE_M)
    apart_m = np.linalg.norm(here[near[0]] - there[near[1]], axis=1)
    near = near[:, np.argsort(apart_m, kind="stable")[: np.count_nonzero(apart_m <= SAME_PLACE_M)]]
    of_early, of_late = (np.unique(side, return_index=True)[1] for side in near)
    mutual = near[:, np.intersect1d(of_early, of_late)]
    if mutual.size:
        assume("plots.paired_by_place", file=plots.path.name, count=mutual.shape[1], metres=SAME_PLACE_M)
    pairs[early[mutual[0]], 1] = pairs[late[mutual[1]], 1]
    return np.delete(pairs, late[mutual[1]], axis=0)
