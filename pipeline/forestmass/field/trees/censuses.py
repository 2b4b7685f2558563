"""The censuses (complete surveys of the plots) in a tree list.

A crew may need several trips to finish a plot. The trips of one census make one visit, and a later trip is a
new visit only if it measures the same trees again.
"""

import re
from dataclasses import dataclass, replace

import numpy as np

from forestmass.decision import AmbiguousError
from forestmass.errors import InputError
from forestmass.field.plots.dates import parse_year
from forestmass.field.trees import columns
from forestmass.field.trees.columns import Categorical
from forestmass.field.trees.keys import normal_id
from forestmass.field.trees.tags import NO_TAG, TREE_ID
from forestmass.notices import assume, warn
from forestmass.options.marks import split
from forestmass.tables import Table, units
from forestmass.tables.cells import as_number
from forestmass.tables.headers import has_words
from forestmass.tables.numeric import Floats, Indices, RowMask
from forestmass.tables.table import quoted

_CENSUS = (
    r"\b(year|yr|invyr|measyear|date|census|visit|cycle|campaign|round|remeasurement)\b"
    r"|^(survey|inventory|measurement|period)( (id|no|number))?$|年份|年度|日期|调查时间|期次|调查期"
)
_OTHER_DATES = r"plant(ed|ing)|establ|germin|birth|mort|death|died|prev|modif|creat|updat|enter|造林|栽|录入"
_DATE_OR_YEAR = re.compile(r"(19[5-9]|20[0-4])\d(\.0|[-/.年]\d\d?[-/.月].*)?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d")
_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"

TRIP_YEARS = 60 / 365  # days further apart than this are two trips to a plot
CENSUS_YEARS = 2.5  # the longest that one census takes: SCBI's first took two years
LATE_SHARE = 1 / 3  # of a plot's rows: with no tags, a smaller trip only adds trees that were missed
AGAIN_SHARE = 0.45  # of a plot's rows: a remeasurement within CENSUS_YEARS lists nearly every tree again
MAX_CENSUSES = 20  # a column with more distinct numbers counts days, as ForestGEO's does beside its dates
SLIGHT_SHARE = 0.05  # of the list's rows: so few repeated tags or late rows are no sign of a remeasurement
MOST_PLOTS, MORE_ROWS = 0.8, 1.5  # signs of one: the share of plots with two trips; their ratio of rows
MAX_YEARS = 10  # with more distinct numbers such as 2012, a column holds tags or measurements


@dataclass(frozen=True)
class CensusColumn:
    """The census of each row. `order` is its year where `dated`, or else its number; NaN if it has neither.

    `trips` and `visits` number each row's trip and visit to its plot, from 0. `once` says that no tree is listed
    on two visits.
    """

    header: str
    labels: Categorical
    order: Floats
    dated: bool
    plots: Categorical
    trips: Indices
    visits: Indices
    once: bool = False

    def rows_of(self, census: str) -> RowMask:
        """The rows that have this label, or that are of a visit with a date in this year."""
        rows = self.labels.rows_where([normal_id(name) == normal_id(census) for name in self.labels.names])
        rows |= self.dated & (np.floor(self.order) == as_number(census))
        if not rows.any():
            raise InputError(
                f"--census {census}: column '{self.header}' holds {quoted(sorted(self.labels.names)[:10])}. "
                "Choose among those, or set --census-column."
            )
        visits = self.plots.of_row * (self.visits.max() + 1) + self.visits
        return np.isin(visits, visits[rows])

    @property
    def last_visits(self) -> Indices:
        """For each row, the number of the last visit to its plot."""
        last = np.zeros(len(self.plots.names), dtype=np.intp)
        np.maximum.at(last, self.plots.of_row, self.visits)
        return last[self.plots.of_row]

    @property
    def late(self) -> RowMask:
        """The rows that are not of the largest trip to their plot."""
        return np.asarray(
            self.trips != _rows_by_trip(self.trips, self.plots).argmax(axis=1)[self.plots.of_row]
        )


def census_columns(table: Table, codes: dict[str, set[str]], chosen: str | None) -> list[str]:
    """The columns that may tell surveys apart, by their headers or because they hold dates. Dates come last."""
    if chosen is not None:
        return [] if chosen == "none" else [table.column(chosen)]
    found = [
        header
        for header, cells in codes.items()
        if (has_words(header, _CENSUS) or _holds_dates(header, cells, len(table)))
        and not has_words(header, _OTHER_DATES)
    ]
    return sorted(found, key=lambda header: (len(codes[header]), header))


def _holds_dates(header: str, cells: set[str], rows: int) -> bool:
    measured = has_words(header, TREE_ID) or units.split_header(header).unit
    serial = has_words(header, "measur|survey|time|when|day")  # as Excel counts days
    if not measured and all(
        re.fullmatch(r"[34]\d{4}" if serial and len(min(cells)) == 5 else _COMPACT_DATE, cell)
        for cell in cells
    ):
        return True
    whole_years = all(as_number(cell) for cell in cells)
    if measured or (whole_years and len(cells) > min(MAX_YEARS, rows / 2)):
        return False
    return all(map(_DATE_OR_YEAR.fullmatch, cells))


def read_censuses(table: Table, plots: Categorical, headers: list[str], tags: Indices) -> list[CensusColumn]:
    """Read the columns `headers`, of censuses, years or dates. `tags` comes from `read_tags`."""
    labels = {header: columns.read_labels(table, header) for header in headers}
    one_named = any(each.names != [""] and len(each.names) == 1 for each in labels.values())
    found = [_read(header, each, plots, tags, one_named=one_named) for header, each in labels.items()]
    dates = any(census.dated and census.labels.names[1:] for census in found)
    return [census for census in found if census.dated or not (dates and census.labels.names[MAX_CENSUSES:])]


def _read(
    header: str, labels: Categorical, plots: Categorical, tags: Indices, *, one_named: bool
) -> CensusColumn:
    """One such column. `one_named` says that some column gives every row the same census."""
    years = [parse_year(name) if name else np.nan for name in labels.names]
    dated = None not in years
    order = np.array(years if dated else list(map(as_number, labels.names)), float)[labels.of_row]
    trips = _trips(labels, order, plots, dated=dated)
    census = CensusColumn(header, labels, order, dated, plots, trips, trips)
    if not trips.any():
        return replace(census, once=True)
    tagged = tags != NO_TAG
    trust_tags, once = bool(2 * tagged.sum() > len(tags)), False
    of_trips = np.unique((tags * (trips.max() + 1) + trips)[tagged])
    if trust_tags and len(of_trips) < (1 + SLIGHT_SHARE) * len(np.unique(tags[tagged])):
        # Hardly any tag repeats: either no tree was measured again, or each census numbered the trees anew.
        trust_tags = not _seems_remeasured(census, 1 if one_named else AGAIN_SHARE)
        once = trust_tags and len(of_trips) == len(np.unique(tags[tagged]))
    visits = _join_trips(census, tags if trust_tags else None) if dated else trips
    return replace(census, visits=visits, once=once or not visits.any())


def _trips(labels: Categorical, order: Floats, plots: Categorical, *, dated: bool) -> Indices:
    """The number of each row's trip to its plot, from 0. A row with no census belongs to the first."""
    named = labels.filled
    when = order if np.isfinite(order[named]).all() else np.argsort(np.argsort(labels.names))[labels.of_row]
    rows = np.flatnonzero(named)[np.lexsort((when[named], plots.of_row[named]))]
    starts = np.diff(plots.of_row[rows], prepend=-1) != 0
    steps = np.cumsum((np.diff(when[rows], prepend=0) > TRIP_YEARS * dated) & ~starts)
    trips = np.zeros(len(named), dtype=np.intp)
    trips[rows] = steps - np.maximum.accumulate(np.where(starts, steps, 0))
    return trips


def _rows_by_trip(trips: Indices, plots: Categorical) -> Indices:
    counts = np.zeros((len(plots.names), trips.max() + 1), dtype=np.intp)
    np.add.at(counts, (plots.of_row, trips), 1)
    return counts


def _seems_remeasured(census: CensusColumn, share: float) -> bool:
    """Whether nearly all plots have a second trip, or those that do have far more rows than the others.

    Within CENSUS_YEARS, only a trip with over `share` of the plot's rows counts.
    """
    counts = _rows_by_trip(census.visits, census.plots)
    rows, late = counts.sum(axis=1), counts.sum(axis=1) - counts.max(axis=1)
    first, last = np.full((2, len(rows)), np.nan)
    np.fmin.at(first, census.plots.of_row, census.order)
    np.fmax.at(last, census.plots.of_row, census.order)
    again = late > share * rows * (census.dated & (last - first <= CENSUS_YEARS))
    if late[again].sum() <= SLIGHT_SHARE * rows.sum():
        return False
    return bool(again.mean() > MOST_PLOTS or np.median(rows[again]) > MORE_ROWS * np.median(rows[~again]))


def _join_trips(census: CensusColumn, tags: Indices | None) -> Indices:
    """Trips within CENSUS_YEARS are one visit if most tags are new or, with no tags, if one trip is small."""
    trips, plots, years = census.visits, census.plots.of_row, census.order
    rows = np.flatnonzero(census.last_visits > 0)
    rows = rows[np.lexsort((trips[rows], plots[rows]))]
    visits, visit = np.zeros_like(trips), rows[:0]
    for trip in np.split(rows, np.flatnonzero(np.diff(trips[rows])) + 1):
        if trips[trip[0]] == 0:
            visit = trip
            continue
        joins = bool(np.nanmin(years[trip]) - np.nanmin(years[visit]) <= CENSUS_YEARS)
        fewer = min(len(trip), len(visit))
        if joins and tags is not None and (known := tags[trip][tags[trip] != NO_TAG]).size:
            joins = 2 * int(np.isin(known, tags[visit]).sum()) < min(fewer, len(known))
        elif joins and fewer >= LATE_SHARE * (len(trip) + len(visit)):
            if tags is None:
                # This list remeasures within CENSUS_YEARS, so even a small trip may be one, after felling.
                return trips
            joins = False
        visits[trip] = visits[visit[0]] + (not joins)
        visit = np.concatenate([visit, trip]) if joins else trip
    return visits


def one_census(table: Table, censuses: list[CensusColumn], chosen: str | None) -> RowMask:
    """The rows of the census that --census names. Without that flag, there must be only one."""
    census = next((census for census in censuses if not census.once), None)
    if chosen is not None and not censuses:
        raise InputError(f"{table.path}: --census needs a column of censuses. Name it with --census-column.")
    if census is None and chosen in (None, "last"):
        if late := next((each for each in censuses if each.late.any()), None):
            assume("trees.late_stems", file=table.path.name, column=late.header, count=int(late.late.sum()))
        return np.ones(len(table), dtype=bool)
    census = census or censuses[0]
    if chosen is None:
        raise AmbiguousError(
            f"{table.path}: {columns.name_rows(table, census.visits > 0, 3).text()} may be of a second survey of "
            f"a plot, by column '{census.header}'.",
            {
                "the same trees were measured again": {"census": "last"},
                "they are other trees of one census": {"census_column": "none"},
            },
        )
    refuse_unlabelled(table, census, in_order=chosen == "last")
    if chosen == "last":
        rows = np.asarray(census.visits == census.last_visits)
    else:
        rows = np.asarray(np.any([census.rows_of(name) for name in split(chosen)], axis=0))
    check_one_visit(table, census, rows)
    return rows


def check_one_visit(table: Table, census: CensusColumn, rows: RowMask) -> None:
    """Stop if `rows` hold two visits to a plot. Warn of a visit with under half the rows of an earlier one."""
    kept = _rows_by_trip(census.visits[rows], census.plots.take(rows))
    twice = np.count_nonzero(kept, axis=1) > 1
    cause = "is one of two surveys of its plot that --census takes. Name one of them, or set --census last."
    table.refuse(census.header, rows & twice[census.plots.of_row] & (not census.once), cause)
    most = np.maximum.accumulate(_rows_by_trip(census.visits, census.plots), axis=1)
    short = np.asarray(((kept > 0) & (2 * kept < most[:, : kept.shape[1]])).any(axis=1))
    if names := sorted(census.plots.names_in(short[census.plots.of_row])):
        warn("trees.short_visits", file=table.path.name, count=len(names), plots=quoted(names[:10]))


def refuse_unlabelled(table: Table, census: CensusColumn, *, in_order: bool) -> None:
    """Stop at a row with no census or, where their order matters, with one that is no date or number."""
    table.refuse(census.header, ~census.labels.filled, "names no census. Fill it in.")
    cause = "does not say which census is the later. Name them with --census."
    table.refuse(census.header, np.isnan(census.order) & in_order, cause)
