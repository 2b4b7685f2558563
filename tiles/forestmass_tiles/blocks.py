"""A tile's pixels as compressed GeoTIFF blocks, with its share of the overviews and statistics."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from isal import isal_zlib

from forestmass_tiles.grid import Array
from forestmass_tiles.resample import block_mean

MAX_BLOCK = 512
FIRST_OVERVIEW = 4  # a level at 2 would add a quarter to the time and the size, and no viewer needs it


@dataclass(frozen=True)
class RasterSpec:
    """An output raster: float32, or uint8 classes."""

    bands: tuple[str, ...]
    unit: str = ""
    dtype: str = "float32"
    nodata: float = -9999
    colours: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)

    def blank(self, height: int, width: int) -> Array:
        """An array of nodata, as (band, row, column)."""
        return np.full((len(self.bands), height, width), self.nodata, self.dtype)

    def fitted(self, array: Array, height: int, width: int) -> Array:
        """The array, filled out to a size with nodata."""
        if array.shape[1:] == (height, width):
            return array
        result = self.blank(height, width)
        result[:, : array.shape[1], : array.shape[2]] = array
        return result

    def reduce(self, array: Array, factor: int) -> Array:
        """An overview: means of floats, a sample of classes."""
        if self.dtype != "float32":
            return array[:, ::factor, ::factor]
        array = self.fitted(array, *(-(-size // factor) * factor for size in array.shape[1:]))
        mean = block_mean(array, array != self.nodata, factor, factor)
        return np.where(np.isnan(mean), np.float32(self.nodata), mean)

    def compress(self, array: Array, size: int) -> bytes:
        """One DEFLATE block. Floats take TIFF's predictor 3: byte planes, high first, then differences."""
        pixels = self.fitted(array, size, size).transpose(1, 2, 0)
        if self.dtype != "float32":
            return isal_zlib.compress(np.ascontiguousarray(pixels).data, 1)
        count = len(self.bands)
        planes = np.empty((size, 4, size, count), np.uint8)
        for band, plane in np.ndindex(count, 4):
            planes[:, plane, :, band] = pixels[..., band].view(np.uint32) >> 8 * (3 - plane)
        rows = planes.reshape(size, -1)
        steps = np.empty_like(rows)
        steps[:, :count] = rows[:, :count]
        np.subtract(rows[:, count:], rows[:, :-count], out=steps[:, count:])
        return isal_zlib.compress(steps.data, 1)

    def moments(self, array: Array) -> Array:
        """Per band: count, sum, sum of squares, minimum and maximum of the valid pixels."""
        result = []
        for plane in array:
            values = plane[plane != self.nodata].astype(float)
            extremes = values.min(initial=np.inf), values.max(initial=-np.inf)
            result.append([values.size, values.sum(), values @ values, *extremes])
        return np.array(result)


def legal_tile_size(size: int) -> int:
    """The next size up that whole GeoTIFF blocks can fill.

    >>> [legal_tile_size(size) for size in (1, 100, 512, 600)]
    [16, 112, 512, 1024]
    """
    step = 16 if size <= MAX_BLOCK else MAX_BLOCK
    return -(-size // step) * step
