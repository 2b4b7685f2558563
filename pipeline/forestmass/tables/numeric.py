"""A whole column of text as numbers or angles. One decimal mark holds for all of its cells."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from forestmass.tables.cells import BLANKS, is_blank, parse_angle, tidy, unescape, values_by_mark

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
RowMask = NDArray[np.bool_]  # true for each row that is selected
Refuse = Callable[[list[bool], str], None]  # raises an error that names the wrong cells, if there are any


def parse_numbers(cells: Sequence[str], marks: set[str], refuse: Refuse, *, percent: bool) -> Floats:
    """NaN for blanks. `marks` are the table's decimal marks; with `percent`, 35% is 35 and not 0.35."""
    commas, joined = marks == {","}, "".join(cells)
    # A fast path for clean columns. Not with underscores, as Python would read 1_0 as 10.
    if "_" not in joined and not (commas and "." in joined):
        plain = (cell.replace(",", ".") for cell in cells) if commas else cells
        with suppress(ValueError):
            return np.array([np.nan if cell in ("", "NA") else float(cell) for cell in plain])
    texts = {cell: tidy(unescape(cell)) for cell in set(cells)}
    blank = dict.fromkeys(".,", np.nan)
    options = {
        cell: blank if text in BLANKS else values_by_mark(text.removesuffix("%").strip())
        for cell, text in texts.items()
    }
    refuse([not options[cell] for cell in cells], "is not a number. Correct it, or leave it empty.")
    marks = {mark for found in options.values() if len(found) == 1 for mark in found} or marks
    values = {cell: _choose(found, marks, texts[cell]) for cell, found in options.items()}
    refuse(
        [values[cell] is None for cell in cells],
        "could have a decimal mark or a thousands separator. Save the numbers with no thousands "
        "separator and with a decimal point.",
    )
    # A spreadsheet holds 35% as 0.35, and the CSV that it saves must read the same.
    divisors = [100 if texts[cell].endswith("%") and not percent else 1 for cell in cells]
    return np.array([values[cell] for cell in cells], np.float64) / np.array(divisors, np.float64)


def _choose(options: dict[str, float], marks: set[str], text: str) -> float | None:
    """The one reading of a cell that fits the decimal marks in use, if there is one."""
    if len(set(options.values())) == 1:
        return next(iter(options.values()))
    if len(marks) == 1:
        return options[next(iter(marks))]
    return options["."] if "." in text and not marks else None


def parse_angles(cells: Sequence[str], sides: str, refuse: Refuse) -> Floats:
    """Decimal degrees, NaN for blanks. `sides` holds the hemispheres that a cell may name."""
    parsed = [(np.nan, "") if is_blank(cell) else parse_angle(cell) for cell in cells]
    refuse(
        [angle is None for angle in parsed],
        "is not a coordinate. Write it as 22.7867 or as 22°47′12″N, with minutes and seconds under 60. "
        "If it looks garbled here, set --encoding, such as cp1252 or gbk.",
    )
    angles = [angle for angle in parsed if angle]
    refuse(
        [side not in sides for _, side in angles],
        f"must lie {' or '.join(sides)}: the two coordinates are swapped. Exchange the columns.",
    )
    return np.array([value for value, _ in angles])
