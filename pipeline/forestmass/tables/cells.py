"""What a cell's text means: nothing, a number or an angle, in any of the ways that people write them."""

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
# A valid number by its decimal mark. The other mark, an apostrophe or a space may separate thousands.
_FORMS = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+)([{mark}]\d*)?(?<![+-])(e[+-]?\d+)?")
    for mark, group in (".,", ",.")
}
_PART = r"(\d+(?:[.,]\d+)?)"
_SIDE = r"(北纬|南纬|东经|西经|[nsew北南东西])?"
_ANGLE = re.compile(
    rf"{_SIDE} ?([+-])? ?{_PART} ?(?:(?:[°度od:-]|deg| \u030a|(?<= )) ?"
    rf"(?:{_PART} ?(?:(?:['′‘`分:-]| \u0301|(?<= )) ?(?:{_PART} ?(?:′′|''|[\"”“秒])?)?)?)?)? ?{_SIDE}"
)
_SIDES = {"n": "N", "北": "N", "s": "S", "南": "S", "e": "E", "东": "E", "w": "W", "西": "W"}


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


def as_number(text: str) -> float | None:
    """The number that plain text spells, as in an option that takes a number or a column's name."""
    try:
        return float(text)
    except ValueError:
        return None


def values_by_mark(text: str) -> dict[str, float]:
    """The value of a tidy cell under each decimal mark that it could have been written with.

    >>> values_by_mark("1,234"), values_by_mark("1.234,5")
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
    found = (values_by_mark(tidy(cell)) for cell in set(cells) if "," in cell or "." in cell)
    return {mark for options in found if len(options) == 1 for mark in options}


def parse_angle(cell: str) -> tuple[float, str] | None:
    """Signed decimal degrees and the hemisphere ("N", "S", "E", "W" or ""), or None if this is no angle.

    >>> parse_angle("22°47′15″S")
    (-22.7875, 'S')
    """
    match = _ANGLE.fullmatch(" ".join(tidy(cell).split()))
    if not match:
        return None
    before, sign, *texts, after = match.groups()
    texts = [text.replace(",", ".") for text in texts if text]
    side = _SIDES[(before or after)[0]] if before or after else ""
    parts = [float(text) for text in texts]
    contradictory = (before and after) or (sign == "-" and side in ("N", "E"))
    if contradictory or "." in "".join(texts[:-1]) or parts[0] > 360 or any(part > 60 for part in parts[1:]):
        return None
    degrees = sum(part / 60**place for place, part in enumerate(parts))
    return -degrees if sign == "-" or side in ("S", "W") else degrees, side


def escape(text: str) -> str:
    """Text that a spreadsheet will not run as a formula: it gets a leading apostrophe where it must."""
    risky = text.lstrip("'").startswith(FORMULA_STARTS) and len(text) > 1 and not is_number(text)
    return f"'{text}" if risky else text


def unescape(text: str) -> str:
    """Undo `escape`, and the ="007" with which exports keep leading zeros."""
    if text.startswith('="') and text.endswith('"') and text.count('"') == 2:
        return text[2:-1]
    return text[1:] if text.startswith("'") and text.lstrip("'").startswith(FORMULA_STARTS) else text
