"""Two visits as two columns of one row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from forestmass.errors import InputError, Problems
from forestmass.field.plots.dates import YearSpan, read_years, years_outside
from forestmass.field.plots.reading import DATE
from forestmass.field.plots.sizes import Extent
from forestmass.field.plots.target import Target, read_target, target_columns
from forestmass.notices import assume
from forestmass.options.plots import VisitOptions
from forestmass.tables import Table, units
from forestmass.tables.numeric import Floats
from forestmass.tables.table import quoted

Pair = tuple[str | None, str | None]
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
# Of a header's words, joined by spaces. t1 is the earlier beside t2, and the later beside t0.
_EARLIER = re.compile(
    r"\b(before|pre|prev|previous|first|initial|start|old|baseline)\b|[前上] 期|期 初|初 [查测]"
)
_LATER = re.compile(r"\b(after|post|curr|current|second|final|end|new|last)\b|[后本] 期|期 末|复 [查测]")
_NUMBERED = re.compile(r"(?<!\d)(?:\b[tv] ?)?([012])$")
_DERIVED = re.compile(r"change|delta|diff|growth|gain|loss|increment|变化|增量|差值|生长")


@dataclass(frozen=True)
class Visit:
    """What each row measured at one date, and in which decimal year. Either may be NaN."""

    target: Target
    years: Floats


def visit_of(text: str) -> float | None:
    """What a header or a cell says of its visit, as a number that is larger for a later one.

    >>> visit_of("agb_before") < visit_of("AGB after"), visit_of("agb_t_ha_2"), visit_of("agb")
    (True, 2, None)
    """
    words = " ".join(units.words(text))
    if _EARLIER.search(words) or _LATER.search(words):
        return -np.inf if _EARLIER.search(words) else np.inf
    number = _NUMBERED.search(" ".join(units.words(re.sub(r"[(（\[].*", "", text))))
    return int(number[1]) if number else None


def find_columns(table: Table, options: VisitOptions, spans: Sequence[YearSpan]) -> Pair | None:
    """The columns of the earlier and the later values. None if the table has one column for both."""
    named = options.target_before, options.target_after
    if any(named):
        before, after = (name and table.column(name) for name in named)
        if before == after:
            raise InputError(f"{table.path}: --target-before and --target-after are both '{before}'.")
        return before, after
    if options.target:
        return None
    found = [h for h in target_columns(table, options.quantity) if not _DERIVED.search(units.key(h))]
    if len(found) < 2:
        return None
    if (pair := _earlier_and_later(found, spans)) is None:
        raise InputError(
            f"{table.path}: the columns {quoted(found)} could each be the biomass at one date. "
            "Set --target-before and --target-after, or --target if the visits are rows."
        )
    assume("plots.two_columns", file=table.path.name, before=pair[0], after=pair[1])
    return pair


def _earlier_and_later(headers: list[str], spans: Sequence[YearSpan]) -> tuple[str, str] | None:
    years = {header: year for header in headers if (year := year_in(header))}
    if len(headers) < 2:
        return None
    if len(years) == len(set(years.values())) == len(headers):
        dated = sorted(years, key=years.__getitem__)
        if len(dated) == 2:
            return dated[0], dated[1]
        if not spans:
            return None
        before, after = (dated[years_outside(np.array([years[h] for h in dated]), s).argmin()] for s in spans)
        return None if before == after else (before, after)
    ranks = {header: rank for header in headers if (rank := visit_of(header)) is not None}
    if len(headers) == len(set(ranks.values())) == 2:
        before, after = sorted(ranks, key=ranks.__getitem__)
        return before, after
    return None


def year_in(header: str) -> float | None:
    """The middle of the one year that a header names."""
    years = _YEAR.findall(header)
    return int(years[0]) + 0.5 if len(years) == 1 else None


def read_columns(
    table: Table, pair: Pair, options: VisitOptions, spans: Sequence[YearSpan], extent: Extent
) -> tuple[Visit, Visit]:
    """Both visits. One that has no column is all NaN."""
    problems, targets, blank = Problems(), {}, np.full(len(table), np.nan)
    for name in filter(None, pair):
        with problems.gather():
            targets[name] = read_target(table, name, options.unit, options.quantity, extent)
    problems.raise_any()
    if len({(target.unit, target.quantity) for target in targets.values()}) > 1:
        kinds = " and ".join(f"{target.quantity or 'values'} in {target.unit}" for target in targets.values())
        raise InputError(
            f"{table.path}: the columns {quoted(list(targets))} hold {kinds}. "
            "Give the same at both dates, or set --unit and --quantity."
        )
    visits, absent = [], replace(next(iter(targets.values())), values=blank)
    for header, dates in zip(pair, _date_columns(table, pair, options, spans), strict=True):
        years = read_years(table, dates) if dates else np.full(len(table), year_in(header or "") or np.nan)
        target = targets[header] if header else absent
        visits.append(Visit(target, np.where(np.isnan(target.values), np.nan, years)))
    table.refuse(
        pair[1] or "",
        visits[1].years < visits[0].years,
        f"was measured before '{pair[0]}'. Check --target-before, --target-after and the dates.",
    )
    return visits[0], visits[1]


def _date_columns(table: Table, pair: Pair, options: VisitOptions, spans: Sequence[YearSpan]) -> Pair:
    named = options.date_before, options.date_after
    if not all(pair) and not any(named):
        single = table.find(DATE, options.survey_date, required=False)
        return pair[0] and single, pair[1] and single
    marked = [
        header for header in table.headers if DATE.matches(_unmarked(header)) and not DATE.matches(header)
    ]
    found = _earlier_and_later(marked, spans) or (None, None)
    before, after = (table.column(name) if name else each for name, each in zip(named, found, strict=True))
    return before, after


def _unmarked(header: str) -> str:
    words = " ".join(units.words(_YEAR.sub(" ", header)))
    return _NUMBERED.sub("", _LATER.sub("", _EARLIER.sub("", words)))
