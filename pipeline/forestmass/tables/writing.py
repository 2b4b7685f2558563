"""Writes tables that spreadsheets open as they are meant."""

import csv
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from forestmass.errors import InputError
from forestmass.tables.cells import escape

Column = Sequence[Any] | NDArray[Any]
_SHEET_ROWS = 1_048_576
# Leading zeros and more than 15 digits mark an id, which a number would spoil.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")


def write_table(path: str | Path, columns: Mapping[str, Column]) -> None:
    """Write columns of one length as xlsx, TSV or else CSV, by the suffix. NaN and None are left blank."""
    path = Path(path)
    values = [_values(column) for column in columns.values()]
    if path.suffix.lower() == ".xlsx":
        _write_workbook(path, list(columns), values)
        return
    if path.suffix.lower() in (".xls", ".ods"):
        raise InputError(f"{path.name}: tables are written as .csv or .xlsx. Change the suffix in --out.")
    texts = list(columns)
    for column, cells in zip(columns.values(), values, strict=True):
        if not is_numeric(column):
            texts += (cell for cell in cells if isinstance(cell, str))
            cells[:] = (escape(cell) if isinstance(cell, str) else cell for cell in cells)
    # Excel needs the byte order mark to see UTF-8; other programs are better off without it.
    with path.open(
        "w", encoding="utf-8" if all(map(str.isascii, texts)) else "utf-8-sig", newline=""
    ) as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerow(map(escape, columns))
        writer.writerows(zip(*values, strict=True))


def is_numeric(column: Column) -> TypeGuard[NDArray[Any]]:
    """Whether it is an array of numbers, whose cells need not be checked one by one."""
    return isinstance(column, np.ndarray) and column.dtype.kind in "biuf"


def _values(column: Column) -> list[Any]:
    if is_numeric(column):
        # By way of text, so that a float32 0.1 is not written as 0.10000000149011612.
        numbers = column.astype(str).astype(float) if column.dtype == np.float32 else column
        return list(np.where(np.isfinite(numbers), numbers, np.array(None)).tolist())
    plain = (cell.item() if isinstance(cell, np.generic) else cell for cell in column)
    return [None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in plain]


def _write_workbook(path: Path, headers: list[str], values: list[list[Any]]) -> None:
    from xlsxwriter import Workbook

    if any(len(column) >= _SHEET_ROWS for column in values):
        raise InputError(f"{path.name}: a sheet holds {_SHEET_ROWS:,} rows at most. Write a .csv instead.")
    with Workbook(path, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for place, header in enumerate(headers):
            sheet.set_column(place, place, max(12, len(header) + 4))
        for row, cells in enumerate([headers, *zip(*map(_typed, values), strict=True)]):
            for place, cell in enumerate(cells):
                if isinstance(cell, str):
                    sheet.write_string(row, place, cell)
                elif cell is not None:
                    sheet.write(row, place, cell)


def _typed(column: list[Any]) -> list[Any]:
    """A column as numbers if it is text that holds only plain numbers, as those copied from an input are."""
    if all(isinstance(cell, str) and (not cell or _PLAIN_NUMBER.fullmatch(cell)) for cell in column):
        numbers = [float(cell) if cell else None for cell in column]
        # Plots 1.1 and 1.10 must stay apart.
        if len(set(numbers)) == len(set(column)):
            return numbers
    return column
