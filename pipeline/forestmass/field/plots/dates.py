"""Survey dates as years."""

import re
from datetime import date, timedelta

import numpy as np

from forestmass.tables import Table
from forestmass.tables.cells import is_blank, tidy
from forestmass.tables.numeric import Floats

YearSpan = tuple[float, float]  # the first and last decimal year of a period
_YEAR = r"((?:19|20)\d\d)"
_YEAR_FIRST = re.compile(rf"{_YEAR}(?:[-/.年] ?(\d\d?)(?:[-/.月] ?(\d\d?))?|(\d\d)(\d\d))(?!\d)")
_EXCEL_EPOCH = date(1899, 12, 30)


def read_years(table: Table, header: str) -> Floats:
    """A column of dates as years with their fraction, NaN where blank."""
    years = [np.nan if is_blank(cell) else parse_year(cell) for cell in table.text(header)]
    table.refuse(header, [year is None for year in years], "is not a date. Write it as 2020-05-31 or 2020.")
    return np.array(years, dtype=np.float64)


def parse_year(cell: str) -> float | None:
    """A date as a year with its fraction. Where only the year is certain (2020, 01/02/2020), its middle.

    >>> parse_year("2021年1月1日"), parse_year("01/02/2020")
    (2021.0, 2020.5)
    """
    text = tidy(cell)
    if re.fullmatch(r"[2-5]\d{4}(\.\d+)?", text):  # Excel's serial number of a day
        return decimal_year(_EXCEL_EPOCH + timedelta(float(text)))
    if re.fullmatch(rf"{_YEAR}\.\d+", text):
        return float(text) if float(text) % 1 else float(text) + 0.5
    if match := _YEAR_FIRST.match(text):
        year, month, day, *_ = [int(part) for part in match.groups() if part] + [15]  # or mid-month
        try:
            return decimal_year(date(year, month, day))
        except ValueError:
            return None
    years = re.findall(rf"(?<!\d){_YEAR}(?!\d)", text)
    return int(years[0]) + 0.5 if len(years) == 1 else None


def decimal_year(day: date) -> float:
    """A day as its year with a fraction."""
    return day.year + (day - date(day.year, 1, 1)).days / 366


def years_outside(years: Floats, span: YearSpan) -> Floats:
    """How far each year lies outside a period. Those inside get tiny negative values, least at its middle."""
    beyond = np.maximum(span[0] - years, years - span[1])
    return np.where(beyond > 0, beyond, beyond / 1000)
