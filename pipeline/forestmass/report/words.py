"""The texts of wording/ in one language, for pages, figures and styles."""

import re
from dataclasses import dataclass

from forestmass.estimate.interval import Quantity
from forestmass.notices import Phrase, phrase, wording
from forestmass.tables.headers import is_height

_KIND_OF_UNIT = {"m3/ha": "volume", "m2/ha": "basal_area", "stems/ha": "stems"}


@dataclass(frozen=True)
class Words:
    """Plain text in one language: whatever shows it must escape it.

    >>> Words("zh")("page.region", name="普洱")
    '区域：普洱'
    """

    language: str
    # A file of wording/, such as "alone", whose FILE_KEY takes the place of FILE.KEY.
    variant: str | None = None

    def __call__(self, code: str, /, **values: object) -> str:
        """The entry with this code, filled in."""
        if self.variant and (key := code.replace(".", "_")) in wording(self.variant):
            code = f"{self.variant}.{key}"
        return Phrase(code, values).text(self.language)

    def text(self, name: Phrase | str) -> str:
        """A phrase in this language. Plain text is the user's own, and stays as it is."""
        return name if isinstance(name, str) else self(name.code, **name.values)

    def heading(self, name: Phrase | str) -> str:
        """Like `text`, but a phrase begins with a capital letter."""
        text = self.text(name)
        return text if isinstance(name, str) else text[:1].upper() + text[1:]

    def unit(self, unit: str) -> str:
        """A unit, with the hectare as this language writes it."""
        return re.sub(r"/ha\b", "/" + self("page.hectare"), unit)

    def longitude(self, degrees: float, decimals: int = 3) -> str:
        """Degrees east or west, however many turns are added.

        >>> Words("en").longitude(181.5, 1), Words("zh").latitude(22.8)
        ('178.5°W', '北纬 22.800°')
        """
        east = (degrees + 180) % 360 - 180
        return self(
            "page.degrees_east" if east >= 0 else "page.degrees_west", value=f"{abs(east):.{decimals}f}"
        )

    def latitude(self, north: float, decimals: int = 3) -> str:
        """Degrees north or south."""
        return self(
            "page.degrees_north" if north >= 0 else "page.degrees_south", value=f"{abs(north):.{decimals}f}"
        )

    def titled(self, name: Phrase | str, unit: str) -> str:
        """A heading with its unit."""
        return with_unit(self.heading(name), self.unit(unit))


def label(key: str, value: str) -> Phrase | str:
    """The words for a key's value in a summary or a model. A value that this release lacks stays as it is.

    >>> Words("zh").heading(label("pool", "whole-tree")), label("pool", "litter")
    ('全株（含根）', 'litter')
    """
    code = re.sub(r"\W+", "_", f"{key} {value}").strip("_")
    return phrase(f"label.{code}") if code in wording("label") else value


def quantity_name(quantity: Quantity, target: str) -> Phrase | str:
    """What is mapped, for titles. The target's header is the last resort, as it may name the unit before conversion.

    >>> quantity_name(Quantity("m3/ha"), "vol_cuft_acre").text(), quantity_name(Quantity("%"), "cover")
    ('volume', 'cover')
    """
    kind = quantity.kind or (
        "height" if quantity.unit == "m" and is_height(target) else _KIND_OF_UNIT.get(quantity.unit)
    )
    return label("quantity", kind) if kind else target


def with_unit(label: str, unit: str) -> str:
    """A heading with its unit in brackets, unless there is none or the heading has it already."""
    return label if not unit or label.endswith(f"({unit})") else f"{label} ({unit})"
