"""The limits on users' files, checked before any is parsed."""

import zipfile
from pathlib import Path

from forestmass.errors import InputError

MAX_BYTES = 500_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
MAX_ROWS = 5_000_000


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


def check_rows(path: Path, count: int) -> None:
    """Refuse a table with too many rows."""
    if count > MAX_ROWS:
        raise InputError(f"{path}: {count:,} rows, over the limit of {MAX_ROWS:,}. Split the table.")
