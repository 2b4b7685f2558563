"""A tile's pixels as compressed GeoTIFF blocks, with its share of the overviews and statistics."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from isal import isal_zlib

from forestmass_tiles.compiled import F32, Number, kernel
from forestmass_tiles.grid import Array
from forestmass_tiles.grid.resample import block_mean

MAX_BLOCK = 512  # pixels along a GeoTIFF block, as in GDAL's COGs
FIRST_OVERVIEW = 4  # a level at 2 would add a quarter to the time and the size, and no viewer needs it
_STRIP_BYTES = 1 << 20  # a block is compressed in strips of this size, which fit the CPU's cache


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

    def _padded(self, array: Array, height: int, width: int) -> Array:
        """The array, padded to a size with nodata."""
        if array.shape[1:] == (height, width):
            return array
        result = self.blank(height, width)
        result[:, : array.shape[1], : array.shape[2]] = array
        return result

    def reduce(self, array: Array, factor: int) -> Array:
        """An overview: means of floats, a sample of classes."""
        if self.dtype != "float32":
            return array[:, ::factor, ::factor]
        return block_mean(array, factor, factor, self.nodata)

    def compress(self, array: Array, size: int) -> bytes:
        """One DEFLATE block, with the bands of a pixel side by side."""
        pixels = self._padded(array, size, size)
        if self.dtype != "float32":
            return isal_zlib.compress(np.ascontiguousarray(pixels.transpose(1, 2, 0)).data, 1)
        bits, line = (
            np.ascontiguousarray(pixels, F32).view(np.uint32),
            np.empty(size * len(pixels), np.uint32),
        )
        steps = np.empty((min(size, max(_STRIP_BYTES // line.nbytes, 1)), 4, len(line)), np.uint8)
        stream, parts = isal_zlib.compressobj(1), []
        for top in range(0, size, len(steps)):
            _float_predictor(bits, top, line, strip := steps[: size - top])
            parts.append(stream.compress(strip.data))
        return b"".join([*parts, stream.flush()])

    def moments(self, array: Array) -> Array:
        """Per band: count, sum, sum of squares, minimum and maximum of the valid pixels."""
        bands, _, width = array.shape
        sums, extremes = np.zeros((bands, 3, width)), np.empty((bands, 2, width), F32)
        extremes[:, 0], extremes[:, 1] = np.inf, -np.inf
        _column_moments(np.ascontiguousarray(array, self.dtype), F32(self.nodata), sums, extremes)
        return merged_moments(np.concatenate([sums, extremes], axis=1).transpose(2, 0, 1))


def merged_moments(moments: Array) -> Array:
    """(band, moment) of a whole, from (part, band, moment)."""
    return np.column_stack(
        [moments[..., :3].sum(axis=0), moments[..., 3].min(axis=0), moments[..., 4].max(axis=0)]
    )


def value_range(moments: Array) -> tuple[float, float]:
    """The least and the greatest value of the first band, from (part, band, moment)."""
    return (moments[:, 0, 3].min(), moments[:, 0, 4].max()) if len(moments) else (0, 1)


@kernel
def _float_predictor(bits: Array, top: int, line: Array, out: Array) -> None:
    """TIFF's predictor 3: a row's bytes in four planes, high first, each less that of the pixel before."""
    bands = len(bits)
    for row in range(len(out)):
        for band in range(bands):
            values = bits[band, top + row]
            for col in range(len(values)):
                line[np.uintp(col * bands + band)] = values[col]
        for plane in range(4):
            shift, steps = np.uint32(24 - 8 * plane), out[row, plane]
            for band in range(bands):  # before a plane's first pixel comes the last of the plane above
                before = line[len(line) - bands + band] >> (shift + 8) if plane else 0
                steps[band] = np.uint8(line[band] >> shift) - np.uint8(before)
            later, rest = line[bands:], steps[bands:]
            for at in range(len(rest)):
                rest[at] = np.uint8(later[at] >> shift) - np.uint8(line[at] >> shift)


@kernel
def _column_moments(pixels: Array, nodata: Number, sums: Array, extremes: Array) -> None:
    """Add each column's valid pixels to its count, sum and sum of squares, and to its minimum and maximum.

    With Python's `min` and `max` in place of NumPy's, the compiled loop is over twice as slow.
    """
    for band in range(len(pixels)):
        count, total, squares = sums[band, 0], sums[band, 1], sums[band, 2]
        least, most = extremes[band, 0], extremes[band, 1]
        for row in range(pixels.shape[1]):
            line = pixels[band, row]
            for col in range(len(line)):
                known = line[col] != nodata
                value = np.float64(F32(line[col]) if known else F32(0))
                count[col] += np.float64(known)
                total[col] += value
                squares[col] += value * value
            for col in range(len(line)):
                known = line[col] != nodata
                least[col] = np.minimum(least[col], F32(line[col]) if known else F32(np.inf))
                most[col] = np.maximum(most[col], F32(line[col]) if known else F32(-np.inf))


def legal_tile_size(size: int) -> int:
    """The next size up that whole GeoTIFF blocks can fill.

    >>> [legal_tile_size(size) for size in (1, 100, 512, 600)]
    [16, 112, 512, 1024]
    """
    step = 16 if size <= MAX_BLOCK else MAX_BLOCK
    return -(-size // step) * step
