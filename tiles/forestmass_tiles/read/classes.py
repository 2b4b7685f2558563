"""Maps of classes, from a raster or from polygons."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rasterio.windows import Window

from forestmass_tiles.grid import Array, Grid, around, overlap, padded, within
from forestmass_tiles.grid.shapes import Shapes
from forestmass_tiles.read.fill import is_sure_fill
from forestmass_tiles.read.mosaic import Masked, Mosaic
from forestmass_tiles.read.raster import Raster


@dataclass(frozen=True)
class ClassWindow:
    """The class of each pixel of a window, in the file's own type. It means nothing unless `known`."""

    codes: Array
    known: Array

    def equals(self, code: float) -> Array:
        """Where the class is this one."""
        result: Array = self.known & (self.codes == code)
        return result


@dataclass(frozen=True)
class RasterClasses:
    """A class is the raster's value at the pixel's centre."""

    mosaic: Mosaic
    grid: Grid

    @cached_property
    def _is_scaled(self) -> bool:
        return any((raster.scales[0], raster.offsets[0]) != (1, 0) for raster in self.mosaic.rasters)

    @property
    def dtype(self) -> np.dtype:
        """The type of the codes."""
        return np.dtype(np.float32) if self._is_scaled else self.mosaic.dtype

    def read(self, window: Window) -> ClassWindow:
        """The class of each pixel."""
        codes, known = self.mosaic.pick(_scaled if self._is_scaled else _codes, self.dtype, self.grid, window)
        return ClassWindow(codes[0], known[0])

    def name(self, code: float) -> str:
        """What the user calls a class."""
        return str(int(code)) if float(code).is_integer() else f"{code:.7g}"


def _codes(raster: Raster, window: Window) -> Masked:
    stored, valid = raster.read_valid(window)
    return stored, valid if stored.dtype.kind == "u" else valid & ~is_sure_fill(stored)


def _scaled(raster: Raster, window: Window) -> Masked:
    values = raster.values(window)
    return values, ~np.isnan(values)


@dataclass(frozen=True)
class PolygonClasses:
    """A class is a position in `names`, counted from 1. In overlaps the later class wins."""

    shapes: Shapes
    codes: Array
    names: tuple[str, ...]

    @classmethod
    def of(cls, shapes: Shapes, labels: list[str]) -> "PolygonClasses":
        """The classes of polygons that have these labels, one each."""
        names, codes = np.unique(labels, return_inverse=True)
        return cls(shapes, codes + 1, tuple(names.tolist()))

    def read(self, window: Window) -> ClassWindow:
        """The class of each pixel."""
        result = np.zeros((window.height, window.width), np.min_scalar_type(len(self.names)))
        near = self.shapes.near(window)
        for code in np.unique(self.codes[near]).tolist():
            polygons = near[self.codes[near] == code]
            box = self.shapes.bounds[:, polygons]
            if part := overlap(padded(around(box[0::2], box[1::2]), 1), window):
                np.putmask(result[within(part, window)], self.shapes.inside(part, polygons), code)
        return ClassWindow(result, result > 0)

    def name(self, code: float) -> str:
        """What the user calls a class."""
        return self.names[int(code) - 1]


Classes = RasterClasses | PolygonClasses
