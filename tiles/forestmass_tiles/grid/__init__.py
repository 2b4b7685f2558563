"""A raster grid as one value, and its windows."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike, NDArray
from pyproj import CRS, Transformer
from rasterio.windows import Window

Array = NDArray[Any]
Bounds = tuple[float, float, float, float]
LONLAT = "EPSG:4326"
_SNAP = 1e-3  # pixels: an offset under this is rounding error


@lru_cache(maxsize=256)
def same_crs(first: str, second: str) -> bool:
    """Whether two CRSs give a place the same coordinates."""
    return first == second or CRS(first).equals(second, ignore_axis_order=True)


@lru_cache(maxsize=256)
def _transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def reproject(source: str, target: str, easting: ArrayLike, northing: ArrayLike) -> tuple[Array, Array]:
    """Coordinates in another CRS; infinite where it has none."""
    easting, northing = np.asarray(easting, float), np.asarray(northing, float)
    if not same_crs(source, target):
        easting, northing = _transformer(source, target).transform(easting, northing)
    return np.asarray(easting), np.asarray(northing)


@lru_cache(maxsize=256)
def is_geographic(crs: str) -> bool:
    """Whether a CRS is in degrees."""
    return CRS(crs).is_geographic


def _apply(t: Affine, first: Array, second: Array) -> tuple[Array, Array]:
    return t.a * first + t.b * second + t.c, t.d * first + t.e * second + t.f


@dataclass(frozen=True)
class Grid:
    """Pixels on the ground. Columns and rows count from the corner, so a pixel's centre is at +0.5."""

    crs: str
    transform: Affine
    width: int
    height: int

    @property
    def window(self) -> Window:
        """The whole grid."""
        return Window(0, 0, self.width, self.height)

    def world(self, cols: ArrayLike, rows: ArrayLike, crs: str | None = None) -> tuple[Array, Array]:
        """Eastings and northings of pixel positions, in the grid's CRS or in `crs`."""
        easting, northing = _apply(self.transform, np.asarray(cols, float), np.asarray(rows, float))
        return reproject(self.crs, crs or self.crs, easting, northing)

    def pixels(self, easting: ArrayLike, northing: ArrayLike, crs: str | None = None) -> tuple[Array, Array]:
        """Columns and rows of places given in the grid's CRS or in `crs`."""
        easting, northing = reproject(crs or self.crs, self.crs, easting, northing)
        with np.errstate(invalid="ignore"):
            if is_geographic(self.crs):  # the same meridian has many longitudes: take the nearest
                middle = (self.transform @ (self.width / 2, self.height / 2))[0]
                easting = easting - 360 * np.round((easting - middle) / 360)
            return _apply(~self.transform, easting, northing)

    def holds(self, cols: Array, rows: Array) -> Array:
        """Whether pixel positions lie on the grid."""
        return (cols >= 0) & (cols < self.width) & (rows >= 0) & (rows < self.height)

    def outline(self, crs: str | None = None) -> tuple[Array, Array]:
        """Points around the edge, dense enough to follow it in another CRS."""
        rise = np.linspace(0, 1, 16, endpoint=False)
        across = np.concatenate([rise, np.ones(16), 1 - rise, np.zeros(16)])
        return self.world(across * self.width, np.roll(across, 16) * self.height, crs)

    @property
    def bounds(self) -> Bounds:
        """West, south, east, north."""
        easting, northing = self.outline()
        return easting.min(), northing.min(), easting.max(), northing.max()

    def crop(self, window: Window) -> "Grid":
        """The grid of a window, which may reach past this one."""
        shift = Affine.translation(window.col_off, window.row_off)
        return Grid(self.crs, self.transform @ shift, window.width, window.height)

    def coarsen(self, across: int, down: int) -> "Grid":
        """The grid whose pixels are blocks of this one's."""
        transform = self.transform @ Affine.scale(across, down)
        return Grid(self.crs, transform, math.ceil(self.width / across), math.ceil(self.height / down))

    def north_up(self) -> "Grid":
        """The same ground with north at the top: flipped if south-up, straightened if rotated."""
        t = self.transform
        west, _, _, north = self.bounds
        upright = replace(
            self, transform=Affine(math.hypot(t.a, t.d), 0, west, 0, -math.hypot(t.b, t.e), north)
        )
        return upright.crop(around(*upright.pixels(*self.outline())))

    def offset_in(self, other: "Grid") -> tuple[int, int] | None:
        """Column and row of this grid's corner in `other`, if their pixels line up."""
        if not same_crs(self.crs, other.crs):
            return None
        corners = np.array([[0, self.width, 0], [0, 0, self.height]])
        shift = np.array(other.pixels(*self.world(*corners))) - corners
        whole = np.round(shift[:, :1])
        return (int(whole[0, 0]), int(whole[1, 0])) if np.abs(shift - whole).max() < _SNAP else None

    def tiles(self, size: int) -> list[Window]:
        """Windows that hold every pixel once, row by row."""
        return squares(self.window, size)


def squares(window: Window, size: int, chosen: Array | None = None) -> list[Window]:
    """A window cut into squares, row by row: all of them, or those that are `chosen` by (row, column).

    >>> [square.flatten() for square in squares(Window(10, 0, 5, 2), 3)]
    [(10, 0, 3, 2), (13, 0, 2, 2)]
    """
    left, top, width, height = window.flatten()
    chosen = np.ones((-(-height // size), -(-width // size)), bool) if chosen is None else chosen
    return [
        Window(left + col, top + row, min(size, width - col), min(size, height - row))
        for row, col in (np.argwhere(chosen) * size).tolist()
    ]


@lru_cache(maxsize=1024)
def offset_of(grid: Grid, other: Grid) -> tuple[int, int] | None:
    """`Grid.offset_in`, cached, as every tile asks for it."""
    return grid.offset_in(other)


def on_any(grids: list[Grid], easting: Array, northing: Array, crs: str) -> Array:
    """Whether each place lies on one of the grids."""
    return np.asarray(np.any([grid.holds(*grid.pixels(easting, northing, crs)) for grid in grids], axis=0))


def around(cols: Array, rows: Array) -> Window:
    """The smallest window of whole pixels that holds these positions."""
    left, top = math.floor(cols.min() + _SNAP), math.floor(rows.min() + _SNAP)
    right, bottom = math.ceil(cols.max() - _SNAP), math.ceil(rows.max() - _SNAP)
    return Window(left, top, max(right - left, 1), max(bottom - top, 1))


def shifted(window: Window, cols: int, rows: int) -> Window:
    """The window moved right and down."""
    return Window(window.col_off + cols, window.row_off + rows, window.width, window.height)


def padded(window: Window, margin: int) -> Window:
    """The window with a margin all round."""
    col, row, width, height = window.flatten()
    return Window(col - margin, row - margin, width + 2 * margin, height + 2 * margin)


def overlap(first: Window, second: Window) -> Window | None:
    """The pixels that two windows share."""
    left, top = max(first.col_off, second.col_off), max(first.row_off, second.row_off)
    right = min(first.col_off + first.width, second.col_off + second.width)
    bottom = min(first.row_off + first.height, second.row_off + second.height)
    return Window(left, top, right - left, bottom - top) if right > left and bottom > top else None


def within(part: Window, whole: Window) -> tuple[Any, slice, slice]:
    """The index of `part` in an array whose last two axes cover `whole`."""
    col, row = part.col_off - whole.col_off, part.row_off - whole.row_off
    return ..., slice(row, row + part.height), slice(col, col + part.width)
