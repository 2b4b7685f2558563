"""What a cell's text means: nothing, or a number in one of the ways that people write them."""

import re
import unicodedata
from collections.abc import Iterable

BLANKS = {
    "", "na", "n/a", "n.a.", "n.a", "#n/a", "<na>", "nan", "-nan", "null", "<null>", "none", "nil", "nd",
    "n.d.", "missing", "nodata", "no data", "\\n", ".", "..", "...", "-", "--", "---", "—", "——", "/", "\\",
    "?", "无", "缺", "缺失", "缺测", "未测", "空", "<空>", "无数据",
}  # fmt: skip
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

_SIGNS = str.maketrans({"−": "-", "–": "-", "’": "'", "。": ".", "\u200b": None, "\ufeff": None})
# Excel's, in its main languages, and LibreOffice's. "#N/A" is how a sheet says that a value is missing.
_ERROR = re.compile(r"#[¡¿]?[a-zç/0_]{3,12}[!?]|#{4,}|err:\d{3}")
_NUMBER_LIKE = re.compile(r"[+-]?[.,]?\d[\d.,' ]*(e[+-]?\d+)? ?%?")
_FORMS = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+)([{mark}]\d*)?(?<![+-])(e[+-]?\d+)?")
    for mark, group in (".,", ",.")
}


def tidy(cell: str) -> str:
    """A cell in lower case, with plain digits, signs and spaces."""
    return unicodedata.normalize("NFKC", cell).translate(_SIGNS).strip().casefold()


def is_blank(cell: str) -> bool:
    """Whether a cell is empty or spells a missing value."""
    return tidy(cell) in BLANKS


def is_error(cell: str) -> bool:
    """Whether a cell holds a spreadsheet's error, such as #DIV/0!."""
    return _ERROR.fullmatch(cell.strip().lower()) is not None


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number, with either decimal mark."""
    return _NUMBER_LIKE.fullmatch(tidy(cell)) is not None


def readings(text: str) -> dict[str, float]:
    """The value of a tidy cell under each decimal mark that it could have been written with.

    >>> readings("1,234"), readings("1.234,5")
    ({'.': 1234.0, ',': 1.234}, {',': 1234.5})
    """
    if not _NUMBER_LIKE.fullmatch(text):
        return {}
    return {
        mark: float(re.sub(rf"[^\de+\-{mark}]", "", text).replace(",", "."))
        for mark, form in _FORMS.items()
        if form.fullmatch(text)
    }


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells prove to be in use: 1,5 proves the comma; 1,234 proves nothing."""
    found = (readings(tidy(cell)) for cell in set(cells) if "," in cell or "." in cell)
    return {mark for options in found if len(options) == 1 for mark in options}


def escape(text: str) -> str:
    """Text that a spreadsheet will not run as a formula: it gets a leading apostrophe where it must."""
    risky = text.lstrip("'").startswith(FORMULA_STARTS) and len(text) > 1 and not is_number(text)
    return f"'{text}" if risky else text


def unescape(text: str) -> str:
    """Undo `escape`, and the ="007" with which exports keep leading zeros."""
    if text.startswith('="') and text.endswith('"') and text.count('"') == 2:
        return text[2:-1]
    return text[1:] if text.startswith("'") and text.lstrip("'").startswith(FORMULA_STARTS) else text
