"""Reading a source onto another grid.

GDAL's warper moves a pixel with the shape of the window, and finds its source anew for each file. Here
positions come from the grid's own lattice, once for all bands, so results do not depend on the tiling.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from rasterio.windows import Window

from forestmass_tiles.grid import LONLAT, Array, Grid, around, overlap, padded, shifted
from forestmass_tiles.lattice import nodes, spread

Reader = Callable[[Window], Array]
MAX_SOURCE_PIXELS = 4_000_000  # a finer source is read in parts, to bound memory
_FAR = 1e7


@lru_cache(maxsize=1024)
def _offset(source: Grid, grid: Grid) -> tuple[int, int] | None:
    return grid.offset_in(source)


@lru_cache(maxsize=1024)
def _origin(source: Grid, grid: Grid) -> tuple[int, int]:
    """A source pixel near the grid. Positions relative to it keep their precision in float32."""
    cols, rows = np.nan_to_num(source.pixels(*grid.world(grid.width / 2, grid.height / 2), grid.crs))
    return int(np.clip(cols, 0, source.width)), int(np.clip(rows, 0, source.height))


@lru_cache(maxsize=1024)
def _footprint(source: Grid, grid: Grid) -> Window | None:
    """The window of `grid` that the source can reach; None for a source too wide to outline."""
    cols, rows = grid.pixels(*source.outline(grid.crs))
    if not np.isfinite(cols + rows).all() or np.ptp(source.outline(LONLAT)[0]) > 30:
        return None
    box = around(cols, rows)
    return padded(box, 2 + max(box.width, box.height) // 100)


def reaches(source: Grid, grid: Grid, window: Window) -> bool:
    """False if the source surely has no pixel in the window."""
    footprint = _footprint(source, grid)
    return footprint is None or overlap(footprint, window) is not None


def _locate(source: Grid, grid: Grid, window: Window, shift: float) -> tuple[Window, Array, Array, Array]:
    """The source window to read, each pixel's flat index in it, and its position past that index."""
    origin = _origin(source, grid)
    wholes, parts, spans = [], [], []
    at_nodes = source.pixels(*grid.world(*nodes(window)), grid.crs)
    for position, start, size in zip(at_nodes, origin, (source.width, source.height), strict=True):
        part = spread(np.nan_to_num(position - start - shift, nan=_FAR, posinf=_FAR, neginf=-_FAR), window)
        whole = np.floor(part)
        part -= whole
        low, high = int(whole.min()), int(whole.max())
        if low < -2 - start or high > size - start:  # all that lies beyond the edge reads one blank border
            low, high = (int(np.clip(end, -2 - start, size - start)) for end in (low, high))
            np.clip(whole, low, high, out=whole)
        whole -= low
        wholes.append(whole)
        parts.append(part)
        spans.append((start + low, high - low + 2))
    (left, width), (top, height) = spans
    index = wholes[1]
    index *= width  # exact in float32 below MAX_SOURCE_PIXELS
    index += wholes[0]
    return Window(left, top, width, height), index.astype(np.intp), parts[0], parts[1]


def _in_halves(read: Reader, window: Window) -> Array:
    col, row, width, height = window.flatten()
    if width > height:
        halves = (
            Window(col, row, width // 2, height),
            Window(col + width // 2, row, width - width // 2, height),
        )
    else:
        halves = (
            Window(col, row, width, height // 2),
            Window(col, row + height // 2, width, height - height // 2),
        )
    return np.concatenate([read(half) for half in halves], axis=-1 if width > height else -2)


def nearest(source: Grid, grid: Grid, window: Window) -> Callable[[Reader], Array]:
    """A function that reads any file on the `source` grid at the centre of each pixel of the window."""
    if (offset := _offset(source, grid)) is not None:
        return lambda read: read(shifted(window, *offset))
    part, index, _, _ = _locate(source, grid, window, 0)
    if part.width * part.height > MAX_SOURCE_PIXELS:
        return lambda read: _in_halves(lambda half: nearest(source, grid, half)(read), window)
    return lambda read: read(part).reshape(-1, part.width * part.height).take(index, axis=1, mode="wrap")


def smooth(read: Reader, source: Grid, grid: Grid, window: Window) -> Array:
    """Float values, interpolated bilinearly; a source at least twice as fine is averaged in blocks first."""
    if (offset := _offset(source, grid)) is not None:
        return read(shifted(window, *offset))
    across, down = _fineness(source, grid)
    part, index, right, below = _locate(source.coarsen(across, down), grid, window, 0.5)
    if part.width * part.height * across * down > MAX_SOURCE_PIXELS and window.width * window.height > 1:
        return _in_halves(lambda half: smooth(read, source, grid, half), window)
    values = read(part) if across * down == 1 else _block_means(read, part, across, down)
    return np.stack([_bilinear(plane, index, right, below) for plane in values])


@lru_cache(maxsize=1024)
def _fineness(source: Grid, grid: Grid) -> tuple[int, int]:
    """How many whole source pixels fit across and down one pixel of the grid."""
    centre = grid.world(grid.width // 2 + np.array([0, 1, 0]), grid.height // 2 + np.array([0, 0, 1]))
    across, down = (np.hypot(*(p[1:] - p[0])) for p in source.pixels(*centre, grid.crs))
    return max(int(np.nan_to_num(across) + 0.01), 1), max(int(np.nan_to_num(down) + 0.01), 1)


def _block_means(read: Reader, part: Window, across: int, down: int) -> Array:
    fine = read(Window(part.col_off * across, part.row_off * down, part.width * across, part.height * down))
    return block_mean(fine, np.isfinite(fine), across, down)


def block_mean(values: Array, valid: Array, across: int, down: int) -> Array:
    """Mean of the valid values in each block of the last two axes; NaN where there is none."""

    def total(array: Array) -> Array:
        lines = sum((array[..., row::down, :] for row in range(1, down)), array[..., ::down, :])
        result: Array = sum((lines[..., col::across] for col in range(1, across)), lines[..., ::across])
        return result

    if valid.all():
        return total(values) / np.float32(across * down)
    known = values.copy()
    known[~valid] = 0
    counts = total(valid.astype(np.min_scalar_type(across * down))).astype(np.float32)
    with np.errstate(invalid="ignore"):
        mean: Array = total(known) / counts
    return mean


def _bilinear(plane: Array, index: Array, right: Array, below: Array) -> Array:
    flat, steps = plane.ravel(), (0, 1, plane.shape[1], plane.shape[1] + 1)
    top, top_right, bottom, bottom_right = (flat[step:].take(index, mode="wrap") for step in steps)
    # As start + share x difference, level ground stays exactly level.
    for start, end, share in ((top, top_right, right), (bottom, bottom_right, right), (top, bottom, below)):
        end -= start
        end *= share
        start += end
    gaps = np.flatnonzero(np.isnan(top))
    if gaps.size:
        # Beside a gap, a pixel whose nearest source pixel has a value takes the mean of those that have one.
        at, u, v = index.ravel()[gaps], right.ravel()[gaps], below.ravel()[gaps]
        rim = np.isfinite(flat[at + (u >= 0.5) + steps[2] * (v >= 0.5)])
        at, u, v = at[rim], u[rim].astype(float), v[rim].astype(float)
        corners = np.stack([flat[at + step] for step in steps])
        weights = np.stack([(1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v]) * np.isfinite(corners)
        top.ravel()[gaps[rim]] = np.nansum(corners * weights, axis=0) / weights.sum(axis=0)
    return top
