"""A tree measured twice is one tree: the censuses of a list, and trees that come twice in one."""

import re
from dataclasses import dataclass

import numpy as np

from forestmass.errors import InputError
from forestmass.field.plots.dates import parse_year
from forestmass.field.trees import columns
from forestmass.field.trees.columns import Indices, Labels, Rows
from forestmass.field.trees.keys import TreePlots, loose
from forestmass.options.marks import split
from forestmass.options.trees import TreeOptions
from forestmass.tables import Table, units
from forestmass.tables.numeric import Floats
from forestmass.tables.table import quoted

_CENSUS = (
    r"\b(year|yr|invyr|measyear|date|census|visit|cycle|campaign|round|remeasurement)\b"
    r"|^(survey|inventory|measurement|period)( (id|no|number))?$|年份|年度|日期|调查时间|期次|调查期"
)
_OTHER_DATES = r"plant(ed|ing)|establ|germin|birth|mort|death|died|prev|modif|creat|updat|enter|造林|栽|录入"
_NUMBERED = r" ?(id|no|nr|num|number|tag|code)?$"
_TREE_ID = rf"^(tree|individual|ind|tag|stem|arbre|arbol|baum){_NUMBERED}|^(样木|立木|树木?|单木|每木|标牌|挂牌)编?号$"
_PART = (
    rf"^(sub ?plot|subp|quadrat|quad|transect|fork|trunk){_NUMBERED}|^(子样地|小?样方|分枝|分叉|茎干?)编?号?$"
)
_DATE_OR_YEAR = re.compile(r"(19[5-9]|20[0-4])\d(\.0|[-/.年]\d\d?[-/.月].*)?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d")
_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
# Days further apart than this are two visits. Where each tree has its id, a repeat would show in those.
VISIT_YEARS, VISIT_YEARS_WITH_IDS = 60 / 365, 0.99


@dataclass(frozen=True)
class CensusColumn:
    """The census of each row. `order` is its year where `dated`, or else its number; NaN if it has neither."""

    header: str
    labels: Labels
    order: Floats
    dated: bool

    def rows_of(self, census: str) -> Rows:
        """The rows that have this label, or a date in this year."""
        rows = self.labels.rows_where([loose(name) == loose(census) for name in self.labels.names])
        rows |= self.dated & (np.floor(self.order) == columns.number_in(census))
        if not rows.any():
            raise InputError(
                f"--census {census}: column '{self.header}' holds {quoted(sorted(self.labels.names)[:10])}. "
                "Choose among those, or set --census-column."
            )
        return rows

    def visits(self, plots: Labels, gap_years: float = VISIT_YEARS) -> Indices:
        """The number of each row's visit to its plot, from 0. A row with no census belongs to the first."""
        named = self.labels.rows_where([bool(name) for name in self.labels.names])
        ranks = np.argsort(np.argsort(self.labels.names))[self.labels.of_row]
        when = self.order if np.isfinite(self.order[named]).all() else ranks
        rows = np.flatnonzero(named)[np.lexsort((when[named], plots.of_row[named]))]
        starts = np.diff(plots.of_row[rows], prepend=-1) != 0
        steps = np.cumsum((np.diff(when[rows], prepend=0) > gap_years * self.dated) & ~starts)
        visits = np.zeros(len(named), dtype=np.intp)
        visits[rows] = steps - np.maximum.accumulate(np.where(starts, steps, 0))
        return visits


def read_census(table: Table, header: str) -> CensusColumn:
    """A column of censuses, years or dates."""
    labels = columns.read_labels(table, header)
    years = [parse_year(name) if name else np.nan for name in labels.names]
    values = years if None not in years else list(map(columns.number_in, labels.names))
    return CensusColumn(header, labels, np.array(values, dtype=float)[labels.of_row], None not in years)


def census_columns(table: Table, codes: dict[str, set[str]], chosen: str | None) -> list[str]:
    """The columns that may tell surveys apart, by their headers or because they hold dates. Dates come last."""
    if chosen is not None:
        return [] if chosen == "none" else [table.column(chosen)]
    found = [
        header
        for header, cells in codes.items()
        if (columns.header_says(header, _CENSUS) or _holds_dates(header, cells, len(table)))
        and not columns.header_says(header, _OTHER_DATES)
    ]
    return sorted(found, key=lambda header: (len(codes[header]), header))


def _holds_dates(header: str, cells: set[str], rows: int) -> bool:
    measured = columns.header_says(header, _TREE_ID) or units.split_header(header).unit
    serial = columns.header_says(header, "measur|survey|time|when|day")  # as Excel counts days
    if not measured and all(
        re.fullmatch(r"[34]\d{4}" if serial and len(min(cells)) == 5 else _COMPACT_DATE, cell)
        for cell in cells
    ):
        return True
    whole_years = all(columns.number_in(cell) for cell in cells)
    if measured or (whole_years and len(cells) > min(10, rows / 2)):
        return False
    return all(map(_DATE_OR_YEAR.fullmatch, cells))


def id_columns(table: Table, chosen: str | None) -> list[str]:
    """The columns that tell a plot's stems apart: the tree's number, with its subplot and its stem."""
    if chosen is not None:
        return [] if chosen == "none" else [table.column(name) for name in split(chosen)]
    ids = [header for header in table.headers if columns.header_says(header, _TREE_ID)]
    # A column "tree" may hold species, and a column "stem" alone counts within each tree.
    ids = [header for header in ids if any(map(str.isdigit, "".join(table.text(header)[:1000])))]
    if all(units.key(header) == "stem" for header in ids):
        return []
    return [*(header for header in table.headers if columns.header_says(header, _PART)), *ids]


def several_visits(table: Table, plots: Labels, headers: list[str], gap_years: float) -> CensusColumn | None:
    """The first of these columns by which some plot was visited more than once."""
    candidates = (read_census(table, header) for header in headers)
    return next((census for census in candidates if census.visits(plots, gap_years).any()), None)


def one_census(table: Table, plots: Labels, headers: list[str], options: TreeOptions) -> Rows:
    """The rows of the census that --census names. Without that flag, there must be only one."""
    gap_years = VISIT_YEARS_WITH_IDS if id_columns(table, options.tree_id) else VISIT_YEARS
    census = several_visits(table, plots, headers, VISIT_YEARS if options.census else gap_years)
    if options.census is None:
        if census:
            table.refuse(
                census.header,
                census.visits(plots, gap_years) > 0,
                "is a second survey of its plot, whose trees would count twice. Choose one with --census "
                "(a year, or last), or set --census-column none if each tree comes once.",
            )
        return np.ones(len(table), dtype=bool)
    if not headers:
        raise InputError(f"{table.path}: --census needs a column of censuses. Name it with --census-column.")
    census = census or read_census(table, headers[0])
    refuse_undated(table, census, in_order=options.census == "last")
    if options.census != "last":
        return np.asarray(np.any([census.rows_of(name) for name in split(options.census)], axis=0))
    visits = census.visits(plots)
    return np.asarray(visits == last_visits(visits, plots))


def last_visits(visits: Indices, plots: Labels) -> Indices:
    """For each row, the number of the last visit to its plot."""
    last = np.zeros(len(plots.names), dtype=np.intp)
    np.maximum.at(last, plots.of_row, visits)
    return last[plots.of_row]


def refuse_undated(table: Table, census: CensusColumn, *, in_order: bool) -> None:
    """Stop at a row with no census or, where their order matters, with one that is no date or number."""
    blank = census.labels.rows_where([not name for name in census.labels.names])
    table.refuse(census.header, blank, "names no census. Fill it in.")
    cause = "does not say which census is the later. Name them with --census."
    table.refuse(census.header, np.isnan(census.order) & in_order, cause)


def refuse_repeated_trees(table: Table, plots: TreePlots, counted: Rows, chosen: str | None) -> None:
    """Stop if two counted rows of a plot have the same id or, with no ids, if its rows come in pairs."""
    if chosen == "none":
        return
    advice = (
        "If each row is a stem of its own, set --tree-id to the columns that tell them apart, or to none."
    )
    if ids := [header for header in id_columns(table, chosen) if header not in plots.key]:
        stems = plots.labels.pairs(_rows_as_labels(table, ids))
        last = columns.read_labels(table, ids[-1])
        numbered = counted & last.rows_where([bool(name) for name in last.names])
        found, times = np.unique(stems[numbered], return_counts=True)
        cause = "comes twice in its plot. Keep one row for each stem, or choose one survey with --census."
        table.refuse(ids[-1], numbered & np.isin(stems, found[times > 1]), f"{cause} {advice}")
        return
    pasted = _in_pairs(_rows_as_labels(table, table.headers), plots.labels, counted)
    table.refuse(plots.key[-1], pasted, f"has every tree twice. Remove the copies. {advice}")
    # Two surveys of the same trees share a column, such as their numbers, whatever it is called.
    for header in table.headers:
        paired = _in_pairs(_rows_as_labels(table, [header]), plots.labels, counted)
        cause = "comes twice in its plot, as nearly every value there does. Keep one row for each stem."
        table.refuse(header, paired & (2 * paired.sum() > counted.sum()), f"{cause} {advice}")


def _rows_as_labels(table: Table, headers: list[str]) -> Labels:
    places: dict[tuple[str, ...], int] = {}
    of_row = [places.setdefault(row, len(places)) for row in zip(*map(table.text, headers), strict=True)]
    return Labels([",".join(row) for row in places], np.array(of_row, dtype=np.intp))


def _in_pairs(values: Labels, plots: Labels, counted: Rows) -> Rows:
    """The rows of plots on which each value comes an even number of times, and six come twice: that is no chance."""
    pairs, times = np.unique(plots.pairs(values)[counted], return_counts=True)
    odd, twins = (
        np.bincount(pairs // len(values.names), of, len(plots.names)) for of in (times % 2, times == 2)
    )
    return np.asarray(counted & ((odd == 0) & (twins >= 6))[plots.of_row])
