"""Numbers and dates as the page prints them."""

import math
from datetime import date, timedelta

MISSING = "–"


def number(value: float | None, decimals: int = 0, sign: str = "") -> str:
    """Thousands are grouped, and a value that is not known is a dash.

    >>> number(804415.99), number(-0.04, 1), number(-2.96, 1), number(0.5, 1, "+"), number(float("nan"))
    ('804,416', '0.0', '−3.0', '+0.5', '–')
    """
    if value is None or not math.isfinite(value):
        return MISSING
    return f"{value:{sign}z,.{decimals}f}".replace("-", "−")


def percent(part: float | None, whole: float = 1) -> str:
    """A share. One that is small, but not nothing, never reads as nothing.

    >>> percent(1, 3), percent(1e-5), percent(0), percent(1, 0)
    ('33.3%', '<0.1%', '0.0%', '–')
    """
    share = 100 * part / whole if part is not None and whole else math.nan
    return MISSING if math.isnan(share) else "<0.1%" if 0 < share < 0.05 else f"{number(share, 1)}%"


def decimals_for(size: float | None) -> int:
    """The decimals that show three significant figures of a value of this size.

    >>> [decimals_for(size) for size in (804416, 24.3, 0.052, 0)]
    [0, 1, 4, 0]
    """
    return max(2 - math.floor(math.log10(abs(size))), 0) if size and math.isfinite(size) else 0


def round_ticks(low: float, high: float, *, whole: bool = False) -> list[float]:
    """Round, evenly spaced values that span a range, in the finest step of which six would cover it.

    >>> round_ticks(71, 238), round_ticks(0.1, 0.38), round_ticks(0, 2, whole=True)
    ([50.0, 100.0, 150.0, 200.0, 250.0], [0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4], [0.0, 1.0, 2.0])
    """
    least = max((high - low) / 6, whole) or 1
    steps = (each * 10.0 ** math.floor(math.log10(least)) for each in (1, 2, 2.5, 5, 10))
    step = next(step for step in steps if step >= least and not (whole and step % 1))
    first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
    return [float(f"{count * step:.12g}") for count in range(first, max(last, first + 1) + 1)]


def tick_label(tick: float) -> str:
    """One of `round_ticks`, in full.

    >>> tick_label(-2.5), tick_label(2e6)
    ('−2.5', '2,000,000')
    """
    return f"{tick:z,.12g}".replace("-", "−")


def survey_date(year: float) -> str:
    """The month of a decimal year; or the year alone, for which its middle stands.

    >>> survey_date(2014 + 304 / 366), survey_date(2014.5)
    ('2014-11', '2014')
    """
    whole, part = divmod(year, 1)
    day = date(int(whole), 1, 1) + timedelta(min(round(366 * part), 364))
    return f"{whole:.0f}" if part == 0.5 else f"{day:%Y-%m}"


def rounded(
    value: float, step: float, size: float, scales: str, sign: str = "", *, down: bool = False
) -> str:
    """A value rounded, or rounded `down`, to the power of ten at or under `step`. Only zero reads as zero.

    It takes the word that suits `size`, from a language's `scales`: "POWER:WORD ..." in rising order.

    >>> rounded(24_937_173, 1.4e6, 25e6, "6:million"), rounded(-31, 5000, 800, "6:million")
    ('25 million', '−30')
    >>> rounded(6_916, 1000, 12_000, "4:万 8:亿", "+", down=True)
    '+0.6 万'
    """
    if not (value and math.isfinite(value)):
        return number(value)
    power = math.floor(math.log10(min(step or math.inf, abs(value))))
    value = (math.floor if down else round)(value / 10**power) * 10**power
    for scale, word in (each.split(":") for each in reversed(scales.split())):
        if size >= 10 ** int(scale):
            return f"{number(value / 10 ** int(scale), max(int(scale) - power, 0), sign)} {word}"
    return number(value, max(-power, 0), sign)
