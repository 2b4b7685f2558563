"""Maps of classes, from a raster or from polygons."""

from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.mosaic import Mosaic
from forestmass_tiles.raster import Raster
from forestmass_tiles.shapes import Shapes


@dataclass(frozen=True)
class ClassWindow:
    """The class of each pixel of a window, where it is `known`."""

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

    def read(self, window: Window) -> ClassWindow:
        """The class of each pixel."""
        result: Array = self.mosaic.read(Raster.values, self.grid, window, classes=True)[0]
        return ClassWindow(result, ~np.isnan(result))

    def name(self, code: float) -> str:
        """What the user calls a class."""
        return f"{code:.7g}"


@dataclass(frozen=True)
class PolygonClasses:
    """A class is a position in `names`, counted from 1. In overlaps the later class wins."""

    shapes: Shapes
    codes: Array
    names: tuple[str, ...]

    @classmethod
    def of(cls, shapes: Shapes, labels: list[str]) -> "PolygonClasses":
        """From each polygon's label."""
        names, codes = np.unique(labels, return_inverse=True)
        return cls(shapes, codes + 1, tuple(names.tolist()))

    def read(self, window: Window) -> ClassWindow:
        """The class of each pixel."""
        result = np.zeros((window.height, window.width), np.int32)
        near = self.shapes.near(window)
        for code in np.unique(self.codes[near]):
            result[self.shapes.inside(window, near[self.codes[near] == code])] = code
        return ClassWindow(result, result > 0)

    def name(self, code: float) -> str:
        """What the user calls a class."""
        return self.names[int(code) - 1]


Classes = RasterClasses | PolygonClasses
