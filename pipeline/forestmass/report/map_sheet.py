"""A map as a figure: one panel or several, each with its scale bar and north arrow, and a legend.

Everything is placed in dots from the figure's lower left corner, so that the picture is never resampled.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon, Rectangle
from matplotlib.text import Text
from matplotlib.transforms import IdentityTransform
from rasterio.windows import Window

from forestmass.report.canvas import DOTS_PER_INCH, GREY, Destination, blank_figure
from forestmass.report.map_parts import place_of
from forestmass.report.words import Words
from forestmass_tiles.grid import LONLAT, Array, Grid
from forestmass_tiles.grid.ground import central_pixel

PAD, FOOT, LINE, SWATCH, RAMP_HEIGHT = 6, 52, 25, 18, 150
GAP = 18  # between panels
MIN_HEIGHT = 400  # the longest legend
LABEL_EM = 15  # dots: the size of names on the map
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


class _Picture(Artist):
    """Colours copied dot for dot, at a tenth of the cost of Matplotlib's own images."""

    def __init__(self, x: int, y: int, rgba: Array) -> None:
        super().__init__()
        self.x, self.y, self.rgba = x, y, rgba

    def draw(self, renderer: RendererBase) -> None:
        renderer.draw_image(renderer.new_gc(), self.x, self.y, self.rgba[::-1])


class _Drawing:
    """Marks on a figure."""

    figure: Figure

    def _add(self, artist: Artist) -> None:
        artist.set_transform(IdentityTransform())
        self.figure.add_artist(artist)

    def text(self, x: float, y: float, text: str) -> None:
        """A label, centred on the height `y`."""
        self._add(Text(x, y, text, verticalalignment="center_baseline", fontsize=8.5))

    def box(self, x: float, y: float, width: float, height: float, fill: str = "none") -> None:
        """An outlined rectangle."""
        self._add(Rectangle((x, y), width, height, facecolor=fill, edgecolor=GREY, linewidth=0.6))

    def picture(self, x: int, top: int, rgba: Array) -> None:
        """An outlined image."""
        height, width = rgba.shape[:2]
        self._add(_Picture(x, top - height, rgba))
        self.box(x, top - height, width, height)


class Legend(_Drawing):
    """Entries run down the right of the figure, in the order that they are added."""

    def __init__(self, figure: Figure, left: int, top: int) -> None:
        self.figure, self.left, self.next = figure, left, top
        self._heights: dict[str, float] = {}

    def ramp(self, title: str, colours: Array, labels: dict[float, str]) -> None:
        """A colour scale, with labels at shares of its height."""
        self.text(self.left, self.next - 10, title)
        top = self.next - 36
        shades = colours[np.linspace(len(colours) - 1, 0, RAMP_HEIGHT).round().astype(int)]
        self.picture(self.left, top, np.repeat(shades[:, None], SWATCH, axis=1))
        for share, label in labels.items():
            self.text(self.left + SWATCH, top - RAMP_HEIGHT * (1 - share), f"– {label}")
        self.next = top - RAMP_HEIGHT - 18

    def swatch(self, colour: str, label: str) -> None:
        """A class of the legend."""
        self.box(self.left, self.entry(label) - 7, SWATCH, 14, colour)

    def entry(self, label: str) -> float:
        """The height of a label's line, which is added unless another panel has done so."""
        if label not in self._heights:
            self.next -= LINE
            self._heights[label] = self.next + LINE / 2
            self.text(self.left + SWATCH + 8, self._heights[label], label)
        return self._heights[label]


class Panel(_Drawing):
    """One picture of a map, and what is drawn on it."""

    def __init__(self, legend: Legend, frame: MapFrame, left: int, top: int) -> None:
        self.figure, self.legend, self.frame, self.left, self.top = legend.figure, legend, frame, left, top

    def points(self, lon: Array, lat: Array, label: str, **style: Any) -> None:
        """The places that lie on the map and, if any do, their entry in the legend."""
        frame, grid = self.frame, self.frame.grid
        cols, rows = grid.pixels(lon, lat, LONLAT)
        if (inside := grid.holds(cols, rows)).any():
            x = self.left + cols[inside] * frame.width / grid.width
            y = self.top - rows[inside] * frame.height / grid.height
            key = self.legend.left + SWATCH / 2, self.legend.entry(label)
            self._add(Line2D([*x, key[0]], [*y, key[1]], linestyle="", **style))

    def outlines(self, lines: list[Array], label: str, *, thin: bool) -> None:
        """Lines through (column, row) dots of the picture, and their entry in the legend."""
        left, height = self.legend.left, self.legend.entry(label)
        lines = [*map(self._placed, lines), np.array([[left, height], [left + SWATCH, height]])]
        for colour, width in [("black", 0.3)] if thin else [("white", 1.7), ("black", 0.8)]:
            self._add(LineCollection(lines, colors=colour, linewidths=width, zorder=1.5))

    def label(self, place: Array, text: str, points_to: Array | None) -> None:
        """A name centred on a dot of the picture, with a leader line to another if that is given."""
        if points_to is not None:
            x, y = self._placed(np.array([points_to, place])).T
            self._add(Line2D(x, y, color="black", linewidth=0.6, marker="s", markersize=2, markevery=[0]))
        plate = {"facecolor": "white", "alpha": 0.85 if points_to is None else 1, "linewidth": 0, "pad": 1.5}
        x, y = self._placed(place)
        self._add(Text(x, y, text, ha="center", va="center", size=LABEL_EM * 72 / DOTS_PER_INCH, bbox=plate))

    def _placed(self, dots: Array) -> Array:
        return np.asarray(dots * [1, -1] + [self.left, self.top])

    def scale_and_north(self, words: Words, most_dots: float) -> None:
        """Both stand under the map, and hold at its centre. The arrow points to true north."""
        frame, base = self.frame, self.top - self.frame.height - 32
        metres = round_length(frame.dot_m * most_dots)
        dots = metres / frame.dot_m
        self.box(self.left + 60, base, dots, 7, "white")
        self.box(self.left + 60, base, dots / 2, 7, "black")
        self.text(
            self.left + 68 + dots, base + 4, f"{metres / 1000:,g} km" if metres >= 1000 else f"{metres:g} m"
        )
        turn = np.exp(1j * np.radians(central_pixel(frame.grid).north))
        arrow = np.array([16j, 8 - 14j, -7j, -8 - 14j]) * turn + complex(self.left + 14, base + 4)
        self._add(Polygon(np.column_stack([arrow.real, arrow.imag]), color="black", linewidth=0))
        self.text(self.left + 26, base + 4, words("figure.north"))


@contextmanager
def map_sheet(
    path: Destination, frames: Sequence[MapFrame], pictures: Sequence[Array], width: int, words: Words
) -> Iterator[tuple[Legend, list[Panel]]]:
    """A sheet that shows the pictures and awaits its legend. It is saved as a PNG if the block ends well."""
    columns, rows = _layout(len(frames))
    head = LINE * (len(frames) > 1)
    across = max(300 * (columns == 1), 198, *(frame.width for frame in frames)) + GAP  # a scale bar fits
    down = head + max(frame.height for frame in frames) + FOOT
    height = max(PAD + rows * down, MIN_HEIGHT)
    with blank_figure(path, (width / DOTS_PER_INCH, height / DOTS_PER_INCH)) as figure:
        legend, panels = Legend(figure, 2 * PAD + columns * across, height - PAD), []
        for at, (frame, rgba) in enumerate(zip(frames, pictures, strict=True)):
            row, column = divmod(at, columns)
            panels.append(
                panel := Panel(legend, frame, PAD + column * across, height - PAD - row * down - head)
            )
            panel.picture(panel.left, panel.top, rgba)
            panel.scale_and_north(words, 200 if columns == 1 else across - 150)
            if head:
                panel.text(panel.left, panel.top + LINE / 2, place_of(frame.grid, words))
        yield legend, panels
