"""Smooth functions of position, computed on a sparse lattice and interpolated to every pixel.

The lattice is anchored to the grid, so a pixel gets exactly the same value whichever window it is read in.
"""

import numpy as np
from rasterio.windows import Window

from forestmass_tiles.compiled import F32, kernel
from forestmass_tiles.grid import Array

STEP = 64  # at 30 m, linear interpolation misplaces a reprojected pixel by under 0.1 m


def nodes(window: Window) -> tuple[Array, Array]:
    """Columns and rows of the pixel centres, every `STEP`, that enclose a window."""
    cols = np.arange(window.col_off // STEP, (window.col_off + window.width - 1) // STEP + 2)
    rows = np.arange(window.row_off // STEP, (window.row_off + window.height - 1) // STEP + 2)
    places = np.empty((2, len(rows), len(cols)))
    places[0], places[1] = cols * STEP + 0.5, rows[:, None] * STEP + 0.5
    return places[0], places[1]


def spread(values: Array, window: Window, dtype: type = F32) -> Array:
    """Values at `nodes(window)`, interpolated to each of its pixels."""
    out, lines = np.empty((window.height, window.width), dtype), np.empty((2, window.width), dtype)
    _spread(np.ascontiguousarray(values, float), window.col_off % STEP, window.row_off % STEP, lines, out)
    return out


@kernel
def _spread(values: Array, left: int, top: int, lines: Array, out: Array) -> None:
    start, change = lines[0], lines[1]
    for row in range(len(out)):
        cell, part = (top + row) // STEP, (top + row) % STEP
        if row == 0 or part == 0:
            upper, lower = values[cell], values[cell + 1]
            for col in range(len(start)):
                node, along = (left + col) // STEP, (left + col) % STEP / STEP
                above = upper[node] + along * (upper[node + 1] - upper[node])
                below = lower[node] + along * (lower[node + 1] - lower[node])
                start[col], change[col] = above, below - above
        line, down = out[row], F32(part / STEP)
        for col in range(len(line)):
            line[col] = start[col] + down * change[col]
