"""Text files and workbooks as rows of text."""

import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from forestmass.errors import InputError
from forestmass.tables.cells import is_number
from forestmass.tables.files import check_file, check_rows, check_sheet_extents

log = logging.getLogger(__name__)

Row = Sequence[str]
# Latin-1 stands for Windows-1252, under which some short UTF-8 files read as well as they do in UTF-8.
ENCODINGS = ["utf_8", "utf_16", "gb18030", "latin_1"]
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".et"}
_DELIMITERS = "\t;|,，"
_SPACES = " "
_SAMPLE_ROWS = 60
stated_encoding: ContextVar[str | None] = ContextVar("encoding", default=None)


@contextmanager
def reading_as(encoding: str | None) -> Iterator[None]:
    """The `--encoding` of the text files that the block reads."""
    token = stated_encoding.set(encoding)
    try:
        yield
    finally:
        stated_encoding.reset(token)


def read_rows(path: Path, sheet: str | None) -> list[Row]:
    """Every row of a file, the empty ones too, so that messages can count rows as a spreadsheet does."""
    if path.suffix.lower() in WORKBOOKS:
        return _workbook_rows(path, sheet)
    text = read_text(path)
    check_rows(path, max(text.count("\n"), text.count("\r")) - 1)
    rows: list[Row] = []
    try:
        # Tuples of strings leave the garbage collector's care, which makes long files much quicker.
        rows.extend(map(tuple, _split(text, _delimiter(text[:200_000]))))
    except csv.Error as error:
        raise InputError(
            f"{path}: row {len(rows) + 1}: a quotation mark is out of place ({error}). Close or remove it."
        ) from error
    return rows


def read_text(path: Path) -> str:
    """The text of a file that a user has saved, in any of `ENCODINGS`."""
    check_file(path)
    return decode(path.read_bytes(), path)


def decode(content: bytes, path: Path) -> str:
    """Bytes as text, in the first of `ENCODINGS` that they are valid in."""
    # A table is no prose. Left to score how it reads, the library takes UTF-8 with many accents for GBK,
    # so it is given nothing to score.
    match = from_bytes(content, steps=1, chunk_size=0, cp_isolation=ENCODINGS).best()
    if match is None or "\0" in str(match):
        raise InputError(
            f"{path}: this is not text in a known encoding. Save it as UTF-8, or a table as .xlsx."
        )
    return str(match)


def _split(text: str, delimiter: str) -> Iterator[Row]:
    lines: Iterable[str] = io.StringIO(text.rstrip("\x1a"), newline=None)
    if delimiter == _SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    elif '" ' in text:  # the reader allows spaces before a quoted cell, but not after one
        lines = (re.sub(rf'(?<!")" +(?=[{delimiter}\n]|$)', '"', line) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _delimiter(text: str) -> str:
    """Of the delimiters that split most rows, the one that sets the most numbers free."""
    scores: dict[str, int] = {}
    for delimiter in _DELIMITERS + _SPACES:
        rows: list[Row] = []
        with suppress(csv.Error):
            rows.extend(islice(filter(None, _split(text, delimiter)), _SAMPLE_ROWS))
        split = [row for row in rows if len(row) > 1]
        if split and 3 * len(split) >= len(rows) and (delimiter != _SPACES or _spaced(split, scores)):
            scores[delimiter] = sum(is_number(cell) for row in split for cell in row)
    return max(scores, key=scores.__getitem__, default=",")


def _spaced(rows: list[Row], rivals: Iterable[str]) -> bool:
    """Spaces also stand inside cells: they separate only in even rows, and beside tabs only with no header."""
    if not rivals:
        return len({len(row) for row in rows[1:][-5:]}) <= 1
    return set(rivals) == {"\t"} and len(set(map(len, rows))) == 1 and any(map(is_number, rows[0]))


def _workbook_rows(path: Path, sheet: str | None) -> list[Row]:
    check_file(path)
    check_sheet_extents(path)
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())) as book:
            names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            names = names if sheet is None else [named_sheet(path, book.sheet_names, sheet)]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in names
            }
    except CalamineError as error:
        raise InputError(
            f"{path}: this cannot be read as a workbook ({error}). "
            "Open it and save it as .xlsx with no password, or name it .csv if it is text."
        ) from error
    return [tuple(map(as_text, row)) for row in sheets[_only_table(path, sheets)]]


def named_sheet(path: Path, names: Sequence[str], sheet: str) -> str:
    """The sheet or layer that the user means, by its name or its position from 1."""
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    known = by_position | {name.strip().casefold(): name for name in names}
    if found := known.get(str(sheet).strip().casefold()):
        return found
    raise InputError(f"{path}: nothing in it is named '{sheet}'. Set --sheet to one of: {', '.join(names)}.")


def _only_table(path: Path, sheets: Mapping[str, Sequence[Sequence[object]]]) -> str:
    filled = [name for name, rows in sheets.items() if rows]
    tables = [name for name in filled if _holds_numbers(sheets[name])] or filled
    if not tables:
        raise InputError(f"{path}: the sheet is empty. Check the file, or set --sheet.")
    if len(tables) > 1:
        raise InputError(
            f"{path}: several sheets hold tables ({', '.join(tables)}). Choose one with --sheet."
        )
    if len(filled) > 1:
        log.info("%s: reading sheet '%s', the only one with a table of numbers", path.name, tables[0])
    return tables[0]


def _holds_numbers(rows: Sequence[Sequence[object]]) -> bool:
    texts = ([text for cell in row if (text := as_text(cell))] for row in rows[:_SAMPLE_ROWS])
    return sum(len(row) > 1 and any(map(is_number, row)) for row in texts) > 1


def as_text(value: object) -> str:
    """A typed cell as a spreadsheet shows it: the id 7 is stored as 7.0, and a day as its midnight.

    >>> as_text(7.0), as_text(0.1), as_text(None)
    ('7', '0.1', '')
    """
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    return str(value).removesuffix(".0").removesuffix(" 00:00:00")
