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
        out, columns = np.empty((len(array), 5)), np.empty((5, array.shape[2]))
        _moments(np.ascontiguousarray(array, F32), F32(self.nodata), columns, out)
        return out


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
def _moments(pixels: Array, nodata: Number, columns: Array, out: Array) -> None:
    count, total, squares, least, most = columns[0], columns[1], columns[2], columns[3], columns[4]
    for band in range(len(pixels)):
        for col in range(len(count)):
            count[col], total[col], squares[col], least[col], most[col] = 0, 0, 0, np.inf, -np.inf
        for row in range(pixels.shape[1]):
            line = pixels[band, row]
            for col in range(len(line)):
                known = line[col] != nodata
                value = np.float64(line[col]) if known else 0.0
                count[col] += 1.0 if known else 0.0
                total[col] += value
                squares[col] += value * value
            for col in range(len(line)):
                known = line[col] != nodata
                least[col] = min(least[col], np.float64(line[col]) if known else np.inf)
                most[col] = max(most[col], np.float64(line[col]) if known else -np.inf)
        n, first, second, low, high = 0.0, 0.0, 0.0, np.inf, -np.inf
        for col in range(len(count)):
            n, first, second = n + count[col], first + total[col], second + squares[col]
            low, high = min(low, least[col]), max(high, most[col])
        out[band, 0], out[band, 1], out[band, 2], out[band, 3], out[band, 4] = n, first, second, low, high


def legal_tile_size(size: int) -> int:
    """The next size up that whole GeoTIFF blocks can fill.

    >>> [legal_tile_size(size) for size in (1, 100, 512, 600)]
    [16, 112, 512, 1024]
    """
    step = 16 if size <= MAX_BLOCK else MAX_BLOCK
    return -(-size // step) * step
