"""Spans of days, as users write them and as names give them."""

import re
from calendar import monthrange
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from forestmass.errors import InputError
from forestmass.options.imagery import ImageryOptions

Period = tuple[date, date]
DATED_BAND = re.compile(r"(?P<name>.+)_(?P<day>\d{4}-\d\d-\d\d(?:T\d{6})?)", re.IGNORECASE)  # a step in time
_WRITTEN = re.compile(r"(\d{4})(?:[-.]?(\d\d?)(?:[-.]?(\d\d?))?)?")
_DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?!\d)")
_YEAR = re.compile(r"(?<![a-zA-Z\d])(19[89]\d|20[0-4]\d)(?![a-zA-Z\d])")


class When(NamedTuple):
    """The date and the season of a composite. Either is empty where there is only one."""

    date: str = ""
    season: str = ""

    @property
    def flag(self) -> str:
        """The start of the flag that gives its period."""
        return f"--season {self.season}=" if self.season else f"--{self.date or 'dates'} "


def parse_period(text: str, flag: str = "--dates") -> Period:
    """FROM/TO, each a day, a month or a year; or one of them alone.

    >>> parse_period("2015/2016-03-31")
    (datetime.date(2015, 1, 1), datetime.date(2016, 3, 31))
    >>> parse_period("2016-02")
    (datetime.date(2016, 2, 1), datetime.date(2016, 2, 29))
    """
    with suppress(ValueError):
        spans = [_span(part.strip()) for part in text.split("/")]
        if len(spans) <= 2 and spans[0][0] <= spans[-1][1]:
            return spans[0][0], spans[-1][1]
    raise InputError(f"{flag} {text}: write the first and the last day, as in 2015-01-01/2015-03-31.")


def _span(text: str) -> Period:
    if not (found := _WRITTEN.fullmatch(text)):
        raise ValueError(text)
    year, month, day = found.groups()
    first, last_month = date(int(year), int(month or 1), int(day or 1)), int(month or 12)
    return first, date(first.year, last_month, int(day or monthrange(first.year, last_month)[1]))


def date_periods(options: ImageryOptions) -> dict[str, Period | None]:
    """The period of each date, where one is given. They must follow one another."""
    periods = {
        date: parse_period(text, f"--{date or 'dates'}") if text else None
        for date, text in options.periods.items()
    }
    for (earlier, first), (later, second) in pairwise(periods.items()):
        if first and second and first[1] >= second[0]:
            raise InputError(
                f"--{earlier} {options.periods[earlier]} must end before --{later} {options.periods[later]} begins."
            )
    return periods


def periods_of(options: ImageryOptions) -> dict[When, Period | None]:
    """The period of each composite. Every date has every season."""
    dates = date_periods(options)
    known, seasons = [period for period in dates.values() if period], _seasons(options.season, len(dates))
    if len(dates) > 1 and not known:
        raise InputError("--before and --after are needed, to choose each date's scenes from --imagery.")
    if not seasons:
        return {When(date): period for date, period in dates.items()}
    if len(dates) > 1:
        return {
            When(date, name): _season_at(name, given, period, known)
            for date, period in zip(dates, known, strict=True)
            for name, given in seasons.items()
        }
    for name, [(first, last)] in seasons.items():
        if known and not known[0][0] <= first <= last <= known[0][1]:
            raise InputError(
                f"--season {name}: it reaches beyond --dates {options.dates}. Leave out --dates."
            )
    return {When(season=name): given[0] for name, given in seasons.items()}


def _season_at(name: str, given: list[Period], period: Period, of_all_dates: list[Period]) -> Period:
    """A season within one date's period. If it is given only once, it is moved there by whole years."""
    if len(given) == 1:
        start = next((other for other in of_all_dates if in_period(given[0], other)), given[0])
        years = round(((period[0] - start[0]) + (period[1] - start[1])).days / 2 / 365.25)
        given = [(_moved(given[0][0], years), _moved(given[0][1], years))]
    if len(own := [each for each in given if in_period(each, period)]) != 1:
        raise InputError(
            f"--season {name}: it must lie once in {period[0]}/{period[1]}. Widen --before and --after, "
            f"or give --season {name}=FROM/TO once for each."
        )
    return own[0]


def _moved(day: date, years: int) -> date:
    year = day.year + years
    return date(year, day.month, min(day.day, monthrange(year, day.month)[1]))


def last_year(period: Period | None) -> int | None:
    """The year in which a period ends."""
    return period[1].year if period else None


def _seasons(texts: Sequence[str], dates: int) -> dict[str, list[Period]]:
    """The periods of `--season NAME=FROM/TO`, in the order of their names. A name may come once for each date."""
    seasons: dict[str, list[Period]] = {}
    for text in texts:
        name, _, period = (part.strip() for part in text.partition("="))
        if not (period and re.fullmatch(r"\w+", name)):
            raise InputError(
                f"--season {text}: write one word and its days, as in dry=2024-01-01/2024-04-30."
            )
        own = seasons.setdefault(next((each for each in seasons if each.lower() == name.lower()), name), [])
        if len(own) == dates:
            raise InputError(f"--season {text}: the name {name} is given twice. Give each season its own.")
        own.append(parse_period(period, f"--season {name}:"))
    return dict(sorted(seasons.items()))


def in_period(dates: Period | None, period: Period | None) -> bool:
    """False only for imagery that is known to lie outside the period."""
    return not (dates and period and (dates[1] < period[0] or dates[0] > period[1]))


def dates_in(name: str) -> Period | None:
    """The first and last day that a name allows: its days, or else its years.

    >>> dates_in("composite_2008.tif")
    (datetime.date(2008, 1, 1), datetime.date(2008, 12, 31))
    """
    if found := _DAY.search(name):
        with suppress(ValueError):
            day = date(*map(int, found.groups()))
            return day, day
    years = [int(year) for year in _YEAR.findall(name)]
    return (date(min(years), 1, 1), date(max(years), 12, 31)) if years else None
