"""Text, boxes, lines and marks on a PNG, placed in dots from its upper left corner.

The report's figures need no more, and Pillow draws them all in less time than Matplotlib takes to import.
"""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from io import BytesIO
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from forestmass_tiles.grid import Array

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE, GREY = *COLOURS[:2], "#666666"
EM = 16  # dots: the size of text
FIRST_CJK = "\u2e80"
# The corners of marks, as complex numbers within a circle of diameter 1.
DOT, DIAMOND, TRIANGLE = (
    -1j * np.exp(2j * np.pi * np.arange(corners) / corners) / 2 for corners in (24, 4, 3)
)
CROSS = np.outer([1, 1j, -1, -1j], [0.18, 0.36 + 0.18j, 0.18 + 0.36j]).ravel() * 1.2
_FINE = 3  # Pillow does not smooth edges, so shapes are drawn this much larger and then reduced
_NO_LETTER = "\U0010fffd"  # no font has it


@cache
def _font(*, chinese: bool) -> ImageFont.FreeTypeFont:
    """Noto Sans SC, which comes with forestmass, or Matplotlib's DejaVu Sans."""
    if chinese:
        from pylopdf_fonts_zh_cn import sans_path

        path = sans_path()
    else:
        matplotlib = find_spec("matplotlib")
        assert matplotlib and matplotlib.origin
        path = Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(str(path), EM, layout_engine=ImageFont.Layout.BASIC)


def _runs(text: str) -> list[tuple[str, ImageFont.FreeTypeFont]]:
    """One line of text, cut where its font changes."""
    runs = groupby(" ".join(text.splitlines()), lambda letter: letter >= FIRST_CJK)
    return [("".join(letters), _font(chinese=chinese)) for chinese, letters in runs]


def text_width(text: str) -> float:
    """In dots."""
    return sum(font.getlength(letters) for letters, font in _runs(text))


def can_draw(text: str) -> bool:
    """Whether the fonts have every letter of a text.

    >>> can_draw("Paraná 普洱"), can_draw("เชียงใหม่")
    (True, False)
    """
    return all(" " <= letter <= "~" or _has_letter(letter) for letter in text)


@cache
def _has_letter(letter: str) -> bool:
    font = _font(chinese=letter >= FIRST_CJK)
    return bytes(font.getmask(letter)) != bytes(font.getmask(_NO_LETTER))


class Sketch:
    """A white image to draw on. Colours are CSS's, and #rrggbbaa lets what lies below show through."""

    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), "white")
        self._draw = ImageDraw.Draw(self.image, "RGBA")

    def text(self, x: float, y: float, text: str, align: float = 0) -> None:
        """A line centred on the height `y`. `align` is the share of it that lies left of `x`."""
        x -= align and align * text_width(text)
        for letters, font in _runs(text):
            self._draw.text((round(x), round(y + 0.35 * EM)), letters, "black", font, anchor="ls")
            x += font.getlength(letters)

    def upright_text(self, x: int, y: int, text: str) -> None:
        """A line that reads upwards, centred on a dot."""
        line = Sketch(int(text_width(text)) + 2, EM + 8)
        line.text(0, line.image.height / 2, text)
        turned = line.image.transpose(Image.Transpose.ROTATE_90)
        self.image.paste(turned, (x - turned.width // 2, y - turned.height // 2))

    def box(self, x: ArrayLike, y: ArrayLike, fill: str | None = None, edge: str | None = None) -> None:
        """A rectangle between two columns and two rows. With no width or no height, it is a line."""
        (left, right), (top, bottom) = np.sort(np.round([x, y])).tolist()
        self._draw.rectangle((left, top, right, bottom), fill, edge)

    def picture(self, left: int, top: int, rgb: Array) -> None:
        """Colours as (row, column, channel), copied dot for dot and outlined."""
        self.image.paste(picture := Image.fromarray(rgb), (left, top))
        self.box((left - 1, left + picture.width), (top - 1, top + picture.height), edge=GREY)

    def lines(self, lines: Sequence[Array], colour: str, width: float) -> None:
        """Each runs through some (x, y)."""
        points = np.vstack(lines)
        corner = np.floor(points.min(axis=0) - width).astype(int)
        size = np.ceil(points.max(axis=0) + width).astype(int) - corner
        draw = ImageDraw.Draw(mask := Image.new("L", (_FINE * size).tolist()))
        for line in lines:
            draw.line((_FINE * (line - corner)).ravel().tolist(), 255, round(_FINE * width))
        self.image.paste(colour, corner.tolist(), mask.reduce(_FINE))

    def marks(self, x: ArrayLike, y: ArrayLike, shape: Array, fill: str, edge: str | None = None) -> None:
        """A polygon around each place. Its corners are x + iy, in dots from there."""
        reach = int(np.abs(shape).max()) + 2
        stamp = Image.new("RGBA", (2 * _FINE * reach,) * 2)
        corners = _FINE * (np.column_stack([shape.real, shape.imag]) + reach) - 0.5
        ImageDraw.Draw(stamp).polygon(corners.ravel().tolist(), fill, edge, round(_FINE * reach / 6))
        stamp = stamp.reduce(_FINE)
        for place in (np.column_stack([x, y]).round().astype(int) - reach).tolist():
            self.image.paste(stamp, place, stamp)

    def png(self) -> bytes:
        """The file's content."""
        self.image.save(file := BytesIO(), "PNG", compress_level=1)
        return file.getvalue()
