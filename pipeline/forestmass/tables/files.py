"""The limits on users' files, checked before any is parsed."""

import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from forestmass.errors import InputError

MAX_BYTES = 500_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
MAX_ROWS = 5_000_000
MAX_SHEET_CELLS = 50_000_000


def check_file(path: Path) -> None:
    """Refuse a file that is missing, empty or too large, packed or unpacked."""
    if not path.is_file():
        cause = "this is a folder, not a file" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {cause}. Check the path.")
    size = path.stat().st_size
    if size == 0:
        raise InputError(f"{path}: the file is empty. Save or copy it again.")
    _check_size(path, "it holds", size, MAX_BYTES)
    if zipfile.is_zipfile(path):
        _check_size(
            path, "it unpacks to", sum(entry.file_size for entry in members(path)), MAX_UNPACKED_BYTES
        )


def members(path: Path) -> list[zipfile.ZipInfo]:
    """The entries of a zip archive."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.infolist()
    except (zipfile.BadZipFile, UnicodeDecodeError) as error:
        raise InputError(f"{path}: the archive is damaged ({error}). Save or copy it again.") from error


def _check_size(path: Path, verb: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{path}: {verb} {size / 1e6:,.0f} MB, over the limit of {limit / 1e6:,.0f} MB. "
            "Keep only the rows and columns that are needed."
        )


def check_sheet_extents(path: Path) -> None:
    """Refuse an xlsx with a stray cell far out: the reader would allocate every cell up to it, and abort."""
    # A damaged workbook is reported when it is read, and an .xls is not a zip archive.
    with suppress(zipfile.BadZipFile, zlib.error, RuntimeError), zipfile.ZipFile(path) as book:
        for name in (name for name in book.namelist() if name.startswith("xl/worksheets/")):
            with book.open(name) as sheet:
                start = sheet.read(4096)
                # The stated extent includes cells that are only formatted, so a large one is measured again.
                if _extent(re.findall(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', start)) <= MAX_SHEET_CELLS:
                    continue
                cells = _extent(re.findall(rb'<c r="([A-Z]+)(\d+)"[^>/]*><[fvi]', start + sheet.read()))
            if cells > MAX_SHEET_CELLS:
                raise InputError(
                    f"{path}: a sheet spans {cells:,} cells, over the limit of {MAX_SHEET_CELLS:,}. "
                    "Delete any stray cell (Ctrl+End finds it), or save the table as CSV."
                )


def _extent(cells: list[tuple[bytes, bytes]]) -> int:
    """The number of cells from A1 to the last column and row of these."""
    letters = max((column for column, _ in cells), key=lambda column: (len(column), column), default=b"")
    width: int = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    return width * max((int(row) for _, row in cells), default=0)


def check_rows(path: Path, count: int) -> None:
    """Refuse a table with too many rows."""
    if count > MAX_ROWS:
        raise InputError(f"{path}: {count:,} rows, over the limit of {MAX_ROWS:,}. Split the table.")
