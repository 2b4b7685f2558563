"""A map as a figure: one panel or several, each with its scale bar and north arrow, and a legend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.windows import Window

from forestmass.report.map_parts import place_of
from forestmass.report.sketch import DIAMOND, EM, GREY, Sketch, text_width
from forestmass.report.words import Words
from forestmass_tiles.grid import LONLAT, Array, Grid
from forestmass_tiles.grid.ground import central_pixel

PAD, FOOT, LINE, SWATCH, RAMP_HEIGHT = 6, 52, 25, 18, 150
GAP = 18  # between panels
MIN_HEIGHT = 400  # the longest legend
LEADING = 1.25 * EM  # between the lines of a name
_ARROW = np.array([-16j, 8 + 14j, 7j, -8 + 14j])
_ENLARGE = 1.5  # an overview may be this much coarser than the picture


@dataclass(frozen=True)
class MapFrame:
    """A window of the rasters drawn as `width` x `height` dots, with the same scale across and down."""

    window: Window
    grid: Grid  # of the window
    width: int
    height: int

    @classmethod
    def fit(cls, whole: Grid, window: Window, most: int) -> "MapFrame":
        """The largest frame within a square. Pixels in degrees are not square on the ground."""
        pixel = central_pixel(grid := whole.crop(window))
        sides = np.array([grid.width * pixel.width, grid.height * pixel.height])
        width, height = np.maximum(sides * most / sides.max(), 1).round().astype(int).tolist()
        return cls(window, grid, width, height)

    @property
    def dot_m(self) -> float:
        """Ground metres to a dot, along the middle row."""
        return float(central_pixel(self.grid).width * self.grid.width / self.width)

    @property
    def dots(self) -> Grid:
        """The grid whose pixels are the picture's dots."""
        scale = Affine.scale(self.grid.width / self.width, self.grid.height / self.height)
        return Grid(self.grid.crs, self.grid.transform @ scale, self.width, self.height)

    def read(self, path: Path) -> np.ma.MaskedArray:
        """A raster at the frame's size, as (band, row, column), from the coarsest overview that will do."""
        with rasterio.Env(GDAL_OVERVIEW_OVERSAMPLING_THRESHOLD=_ENLARGE), rasterio.open(path) as file:
            pixels = file.read(window=self.window, out_shape=(file.count, self.height, self.width))
            return np.ma.MaskedArray(pixels, pixels == file.nodata)


def frames_of(grid: Grid, parts: Sequence[Window], most: int) -> list[MapFrame]:
    """A frame for each part, so that the panels together take no more room than one of `most` dots."""
    columns, rows = _layout(len(parts))
    side = min((most + GAP) // columns - GAP, (most + FOOT + LINE) // rows - FOOT - LINE)
    return [MapFrame.fit(grid, part, side) for part in parts]


def _layout(panels: int) -> tuple[int, int]:
    columns = math.ceil(panels**0.5)
    return columns, math.ceil(panels / columns)


def round_length(most_m: float) -> float:
    """The longest of 1, 2 and 5 times a power of ten that fits.

    >>> round_length(3400), round_length(999)
    (2000, 500)
    """
    power: float = 10 ** math.floor(math.log10(most_m))
    return max(step * power for step in (1, 2, 5) if step * power <= most_m)


class Legend:
    """Entries run down the right of the figure, in the order that they are added."""

    def __init__(self, sketch: Sketch, left: int) -> None:
        self.sketch, self.left, self.next = sketch, left, PAD
        self._heights: dict[str, float] = {}

    def fits(self, text: str) -> bool:
        """Whether there is room for a title."""
        return self.left + text_width(text) < self.sketch.image.width

    def ramp(self, title: str, colours: Array, labels: list[str]) -> None:
        """A colour scale, with labels evenly spaced from its foot to its top."""
        self.sketch.text(self.left, self.next + 10, title)
        top = self.next + 36
        shades = colours[np.linspace(len(colours) - 1, 0, RAMP_HEIGHT).round().astype(int)]
        self.sketch.picture(self.left, top, np.repeat(shades[:, None], SWATCH, axis=1))
        for y, label in zip(np.linspace(top + RAMP_HEIGHT, top - 1, len(labels)), labels, strict=True):
            self.sketch.box((self.left + SWATCH, self.left + SWATCH + 6), (y, y), GREY)
            self.sketch.text(self.left + SWATCH + 12, y, label)
        self.next = top + RAMP_HEIGHT + 18

    def swatch(self, colour: str, label: str) -> None:
        """A class of the legend."""
        y = self.entry(label)
        self.sketch.box((self.left, self.left + SWATCH), (y - 7, y + 7), colour, GREY)

    def entry(self, label: str) -> float:
        """The height of a label's line, which is added unless another panel has done so."""
        if label not in self._heights:
            self._heights[label] = self.next + LINE // 2
            self.sketch.text(self.left + SWATCH + 8, self._heights[label], label)
            self.next += LINE
        return self._heights[label]


class Panel:
    """One picture of a map, and what is drawn on it."""

    def __init__(self, legend: Legend, frame: MapFrame, left: int, top: int) -> None:
        self.sketch, self.legend, self.frame, self.left, self.top = legend.sketch, legend, frame, left, top

    def points(self, lon: Array, lat: Array, label: str, shape: Array, fill: str, edge: str) -> None:
        """The places that lie on the map and, if any do, their entry in the legend."""
        cols, rows = self.frame.dots.pixels(lon, lat, LONLAT)
        if (inside := self.frame.dots.holds(cols, rows)).any():
            x = [*(self.left + cols[inside]), self.legend.left + SWATCH / 2]
            self.sketch.marks(x, [*(self.top + rows[inside]), self.legend.entry(label)], shape, fill, edge)

    def outlines(self, lines: list[Array], label: str, *, thin: bool) -> None:
        """Lines through (column, row) dots of the picture, and their entry in the legend."""
        left, y = self.legend.left, self.legend.entry(label)
        lines = [*map(self._placed, lines), np.array([[left, y], [left + SWATCH, y]])]
        for colour, width in [("black", 0.6)] if thin else [("white", 3), ("black", 1.6)]:
            self.sketch.lines(lines, colour, width)

    def label(self, place: Array, text: str, points_to: Array | None) -> None:
        """A name centred on a dot of the picture, with a leader line to another if that is given."""
        if points_to is not None:
            self.sketch.lines([ends := self._placed(np.array([points_to, place]))], "black", 1)
            self.sketch.marks(ends[0, 0], ends[0, 1], 7 * DIAMOND, "black")
        (x, y), (across, down), lines = self._placed(place), half_label(text) - 1, text.split("\n")
        plate = "#ffffffd9" if points_to is None else "white"
        self.sketch.box((x - across, x + across), (y - down, y + down), plate)
        for at, line in enumerate(lines):
            self.sketch.text(x, y + LEADING * (at - (len(lines) - 1) / 2), line, 0.5)

    def _placed(self, dots: Array) -> Array:
        return np.asarray(np.add(dots, (self.left, self.top)))

    def scale_and_north(self, words: Words, most_dots: float) -> None:
        """Both stand under the map, and hold at its centre. The arrow points to true north."""
        sketch, frame, x, y = self.sketch, self.frame, self.left + 60, self.top + self.frame.height + 28
        metres = round_length(frame.dot_m * most_dots)
        dots = metres / frame.dot_m
        sketch.box((x, x + dots), (y - 4, y + 4), "white", GREY)
        sketch.box((x, x + dots / 2), (y - 4, y + 4), "black", GREY)
        sketch.text(x + dots + 8, y, f"{metres / 1000:,g} km" if metres >= 1000 else f"{metres:g} m")
        turn = np.exp(-1j * np.radians(central_pixel(frame.grid).north))
        sketch.marks(self.left + 14, y, _ARROW * turn, "black")
        sketch.text(self.left + 26, y, words("figure.north"))


def half_label(text: str) -> Array:
    """Half the width and the height that a name takes on a map."""
    lines = text.split("\n")
    return np.array([max(map(text_width, lines)) / 2 + 4, LEADING * len(lines) / 2 + 2])


def map_sheet(
    frames: Sequence[MapFrame], pictures: Sequence[Array], width: int, words: Words
) -> tuple[Legend, list[Panel]]:
    """A sheet that shows the pictures, and awaits its legend."""
    columns, rows = _layout(len(frames))
    head = LINE * (len(frames) > 1)
    across = max(300 if columns == 1 else 198, *(frame.width for frame in frames)) + GAP  # a scale bar fits
    down = head + max(frame.height for frame in frames) + FOOT
    sketch = Sketch(width, max(PAD + rows * down, MIN_HEIGHT))
    legend, panels = Legend(sketch, 2 * PAD + columns * across), []
    for at, (frame, rgb) in enumerate(zip(frames, pictures, strict=True)):
        row, column = divmod(at, columns)
        panels.append(panel := Panel(legend, frame, PAD + column * across, PAD + row * down + head))
        sketch.picture(panel.left, panel.top, rgb)
        panel.scale_and_north(words, 200 if columns == 1 else across - 150)
        if head:
            sketch.text(panel.left, panel.top - LINE / 2, place_of(frame.grid, words))
    return legend, panels
