"""Angles as surveyors write them."""

import re

from forestmass.tables.cells import tidy

_PART = r"(\d+(?:[.,]\d+)?)"
_SIDE = r"(北纬|南纬|东经|西经|[nsew北南东西])?"
_ANGLE = re.compile(
    rf"{_SIDE} ?([+-])? ?{_PART} ?(?:(?:[°度od:-]|deg| \u030a|(?<= )) ?"
    rf"(?:{_PART} ?(?:(?:['′‘`分:-]| \u0301|(?<= )) ?(?:{_PART} ?(?:′′|''|[\"”“秒])?)?)?)?)? ?{_SIDE}"
)
_SIDES = {"n": "N", "北": "N", "s": "S", "南": "S", "e": "E", "东": "E", "w": "W", "西": "W"}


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
