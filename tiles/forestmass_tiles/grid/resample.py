"""Reading a source onto another grid.

GDAL's warper approximates the transform per window, so its results depend on the tiling, and it repeats that work for
each file. Here positions are interpolated from a lattice that is fixed to the grid, once for all bands.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from forestmass_tiles.compiled import F32, Number, clip, formula, kernel
from forestmass_tiles.grid import LONLAT, Array, Grid, around, offset_of, overlap, padded, shifted
from forestmass_tiles.grid.lattice import nodes, spread

Reader = Callable[[Window], Array]
MAX_SOURCE_PIXELS = 4_000_000  # a finer source is read in parts, to bound memory
_BATCH = 1000  # pixels that are interpolated together, within the first-level cache
_FAR = 1e7  # pixels: stands in for infinite positions, which cannot be interpolated
_MAX_FLOAT32_PIXELS = 1 << 15  # from the origin: float32 rounds a position within it by under 1/1000 pixel
_MAX_OUTLINE_DEGREES = 30  # the outline of a wider source may fold over in another CRS


@lru_cache(maxsize=1024)
def _origin(source: Grid, grid: Grid) -> tuple[int, int]:
    """A source pixel near the grid. Positions relative to it keep their precision in float32."""
    cols, rows = np.nan_to_num(source.pixels(*grid.world(grid.width / 2, grid.height / 2), grid.crs))
    return int(np.clip(cols, 0, source.width)), int(np.clip(rows, 0, source.height))


@lru_cache(maxsize=1024)
def _position_type(source: Grid, grid: Grid) -> type:
    """float64 where both are so large, as a country's mosaic is, that float32 would misplace pixels."""
    half_grid = max(grid.width, grid.height) * max(fineness(source, grid)) / 2
    return F32 if min(max(source.width, source.height), half_grid) <= _MAX_FLOAT32_PIXELS else np.float64


@lru_cache(maxsize=1024)
def _footprint(source: Grid, grid: Grid) -> Window | None:
    """The window of `grid` that the source can reach; None for a source too wide to outline."""
    cols, rows = grid.pixels(*source.outline(grid.crs))
    if not np.isfinite(cols + rows).all() or np.ptp(source.outline(LONLAT)[0]) > _MAX_OUTLINE_DEGREES:
        return None
    box = around(cols, rows)
    return padded(box, 2 + max(box.width, box.height) // 100)


def reaches(source: Grid, grid: Grid, window: Window) -> bool:
    """False if the source surely has no pixel in the window."""
    footprint = _footprint(source, grid)
    return footprint is None or overlap(footprint, window) is not None


class WindowIndex:
    """Many windows, of which those that overlap another are found without a loop. None stands for everywhere."""

    def __init__(self, windows: Iterable[Window | None]) -> None:
        edges = [window.toranges() if window else [(-np.inf, np.inf)] * 2 for window in windows]
        self._edges = np.array(edges, float).reshape(-1, 4).T.copy()

    @classmethod
    def of(cls, sources: Sequence[Grid], grid: Grid) -> "WindowIndex":
        """The windows of a grid that these sources may reach, as `reaches` judges it."""
        footprints = {source: _footprint(source, grid) for source in set(sources)}
        return cls(map(footprints.get, sources))

    def reaching(self, window: Window) -> list[int]:
        """The indices of those that overlap a window, in order."""
        (top, bottom), (left, right) = window.toranges()
        tops, bottoms, lefts, rights = self._edges
        found: list[int] = np.flatnonzero(
            (tops < bottom) & (bottoms > top) & (lefts < right) & (rights > left)
        ).tolist()
        return found


def reached(sources: list[Grid], grid: Grid, window: Window, size: int) -> Array:
    """Whether any source may have a pixel in each of a window's squares of `size` pixels, as (row, column)."""
    found = np.zeros((-(-window.height // size), -(-window.width // size)), bool)
    for source in dict.fromkeys(sources):
        if shared := overlap(_footprint(source, grid) or window, window):
            left, top, width, height = shifted(shared, -window.col_off, -window.row_off).flatten()
            found[top // size : -(-(top + height) // size), left // size : -(-(left + width) // size)] = True
    return found


class _Places(NamedTuple):
    """Where a window's pixels lie in a source. All but `part` are relative to `_origin`."""

    part: Window  # of the source: all that is needed, and a column and a row more
    cols: Array
    rows: Array
    left: int  # of `part`
    top: int


def _locate(source: Grid, grid: Grid, window: Window, shift: float) -> _Places:
    origin, positions, spans = _origin(source, grid), [], []
    dtype = _position_type(source, grid)
    at_nodes = source.pixels(*grid.world(*nodes(window)), grid.crs)
    for position, start, size in zip(at_nodes, origin, (source.width, source.height), strict=True):
        positions.append(spread(np.fmax(np.fmin(position - start - shift, _FAR), -_FAR), window, dtype))
        # All that lies beyond the edge reads one blank border.
        ends = positions[-1].min(), positions[-1].max()
        low, high = (min(max(math.floor(end), -2 - start), size - start) for end in ends)
        spans.append((low, high - low + 2))
    (left, width), (top, height) = spans
    return _Places(
        Window(origin[0] + left, origin[1] + top, width, height), positions[0], positions[1], left, top
    )


@formula
def _cell(position: Number, first: int, size: int) -> tuple[Number, Number]:
    """The source pixel at a position, counted from `first`, and how far past its start the position is."""
    whole = np.floor(position)
    return np.int32(clip(whole - F32(first), F32(0), F32(size - 2))), position - whole


@kernel
def _flat_indices(cols: Array, rows: Array, left: int, top: int, width: int, height: int, out: Array) -> None:
    for at in range(len(out)):
        out[at] = _cell(rows[at], top, height)[0] * width + _cell(cols[at], left, width)[0]


def halves(window: Window) -> tuple[tuple[Window, Window], int]:
    """The window cut across its longer side, and the axis along which their arrays join."""
    col, row, width, height = window.flatten()
    if width > height:
        half = width // 2
        return (Window(col, row, half, height), Window(col + half, row, width - half, height)), -1
    half = height // 2
    return (Window(col, row, width, half), Window(col, row + half, width, height - half)), -2


def _in_halves(read: Reader, window: Window) -> Array:
    parts, axis = halves(window)
    return np.concatenate([read(part) for part in parts], axis)


def nearest(source: Grid, grid: Grid, window: Window) -> Callable[[Reader], Array]:
    """A function that reads any file on the `source` grid at the centre of each pixel of the window."""
    if (same := aligned(source, grid, window)) is not None:
        return lambda read: read(same)
    part, cols, rows, left, top = _locate(source, grid, window, 0)
    if part.width * part.height > MAX_SOURCE_PIXELS:
        return lambda read: _in_halves(lambda half: nearest(source, grid, half)(read), window)
    index = np.empty(cols.shape, np.intp)
    _flat_indices(cols.ravel(), rows.ravel(), left, top, part.width, part.height, index.ravel())
    return lambda read: read(part).reshape(-1, part.width * part.height).take(index, axis=1, mode="wrap")


def aligned(source: Grid, grid: Grid, window: Window) -> Window | None:
    """The same pixels as a window of the source, if the two grids' pixels line up."""
    offset = offset_of(grid, source)
    return None if offset is None else shifted(window, *offset)


def source_window(source: Grid, grid: Grid, window: Window) -> Window:
    """A window of the source that holds what resampling will read, for fetching it ahead."""
    if (same := aligned(source, grid, window)) is not None:
        return same
    cols, rows = np.nan_to_num(source.pixels(*grid.crop(window).outline(), grid.crs), posinf=0, neginf=0)
    return padded(around(cols, rows), 1 + math.ceil(max(fineness(source, grid))))


def smooth(read: Reader, source: Grid, grid: Grid, window: Window) -> Array:
    """Float values, interpolated bilinearly; a source at least twice as fine is averaged in blocks first."""
    if (same := aligned(source, grid, window)) is not None:
        return read(same)
    across, down = (max(int(ratio + 0.01), 1) for ratio in fineness(source, grid))
    part, cols, rows, left, top = _locate(_coarsened(source, across, down), grid, window, 0.5)
    if part.width * part.height * across * down > MAX_SOURCE_PIXELS and window.width * window.height > 1:
        return _in_halves(lambda half: smooth(read, source, grid, half), window)
    values = np.ascontiguousarray(read(scaled(part, across, down)), F32)
    if across * down > 1:
        values = block_mean(values, across, down)
    out = np.empty((len(values), *cols.shape), F32)
    corners, near = np.empty(_BATCH, np.uint32), np.empty((4, _BATCH), F32)
    frame = left, top, part.width, part.height
    for plane, result in zip(values, out, strict=True):
        _bilinear(plane.ravel(), cols.ravel(), rows.ravel(), frame, corners, near, result.ravel())
    return out


_coarsened = lru_cache(maxsize=1024)(Grid.coarsen)


def scaled(window: Window, across: int, down: int) -> Window:
    """The same ground on a grid that is `across` by `down` times finer."""
    return Window(window.col_off * across, window.row_off * down, window.width * across, window.height * down)


@lru_cache(maxsize=1024)
def fineness(source: Grid, grid: Grid) -> tuple[float, float]:
    """How many source pixels fit across and down one pixel of the grid: at its centre, or as near as the source comes.

    Thousands of kilometres from a source, its projection has quite another scale.
    """
    col, row = grid.width // 2, grid.height // 2
    if footprint := _footprint(source, grid):
        rows, cols = footprint.toranges()
        col, row = np.clip(col, *cols), np.clip(row, *rows)
    centre = grid.world(col + np.array([0, 1, 0]), row + np.array([0, 0, 1]))
    across, down = (np.hypot(*(p[1:] - p[0])) for p in source.pixels(*centre, grid.crs))
    return (float(across), float(down)) if np.isfinite(across + down) else (1.0, 1.0)


def block_mean(values: Array, across: int, down: int, nodata: float = np.nan) -> Array:
    """For (band, row, column), the mean of the values in each block; `nodata` where there is none."""
    bands, height, width = values.shape
    out = np.empty((bands, -(-height // down), -(-width // across)), F32)
    columns = np.zeros((2, out.shape[2] * across), F32)
    _block_mean(np.ascontiguousarray(values, F32), across, down, F32(nodata), columns[0], columns[1], out)
    return out


@kernel
def _block_mean(
    values: Array, across: int, down: int, nodata: Number, sums: Array, counts: Array, out: Array
) -> None:
    for band in range(len(out)):
        for row in range(out.shape[1]):
            for col in range(len(sums)):
                sums[col] = counts[col] = 0
            for inner in range(row * down, min((row + 1) * down, values.shape[1])):
                line = values[band, inner]
                for col in range(len(line)):
                    known = (line[col] != nodata) & (line[col] == line[col])
                    sums[col] += line[col] if known else F32(0)
                    counts[col] += F32(known)
            for col in range(out.shape[2]):
                total = count = F32(0)
                for inner in range(across):
                    at = np.uintp(col * across + inner)
                    total, count = total + sums[at], count + counts[at]
                out[band, row, col] = total / count if count else nodata


@formula
def _between(start: Number, end: Number, share: Number) -> Number:
    """Linear interpolation, in the form that gives exactly `start` where both ends are equal."""
    return start + share * (end - start)


@formula
def _beside_gap(source: Array, corner: int, width: int, right: Number, below: Number) -> Number:
    """If the nearest of four source pixels has a value, the weighted mean of those that have one."""
    total = weights = 0.0
    for row in range(2):
        for col in range(2):
            value = source[corner + row * width + col]
            weight = (right if col else 1 - right) * (below if row else 1 - below)
            if value == value:
                total, weights = total + weight * value, weights + weight
            elif col == (right >= 0.5) and row == (below >= 0.5):
                return np.nan
    return total / weights


@kernel
def _bilinear(
    source: Array,
    cols: Array,
    rows: Array,
    frame: tuple[int, int, int, int],
    corners: Array,
    near: Array,
    out: Array,
) -> None:
    """In batches. Only the loop that fetches each pixel's four neighbours cannot use SIMD, so it does nothing else."""
    left, top, width, height = frame
    east, south, south_east = source[1:], source[width:], source[width + 1 :]
    a, b, c, d = near[0], near[1], near[2], near[3]
    for start in range(0, len(out), len(corners)):
        part, across, down, gaps = out[start : start + len(corners)], cols[start:], rows[start:], False
        for at in range(len(part)):
            corners[at] = _cell(down[at], top, height)[0] * width + _cell(across[at], left, width)[0]
        for at in range(len(part)):
            corner = corners[at]
            a[at], b[at], c[at], d[at] = source[corner], east[corner], south[corner], south_east[corner]
        for at in range(len(part)):
            right, below = _cell(across[at], left, width)[1], _cell(down[at], top, height)[1]
            part[at] = _between(_between(a[at], b[at], right), _between(c[at], d[at], right), below)
            gaps |= np.isnan(part[at])
        for at in range(len(part) if gaps else 0):
            if np.isnan(part[at]):
                right, below = _cell(across[at], left, width)[1], _cell(down[at], top, height)[1]
                part[at] = _beside_gap(source, corners[at], width, right, below)
