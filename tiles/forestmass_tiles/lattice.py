"""Smooth functions of position, computed on a sparse lattice and interpolated to every pixel.

The lattice is anchored to the grid, so a pixel gets the same bits whichever window it is read in.
"""

import numpy as np
from rasterio.windows import Window

from forestmass_tiles.grid import Array

STEP = 64  # at 30 m, linear interpolation misplaces a reprojected pixel by under 0.1 m


def nodes(window: Window) -> tuple[Array, Array]:
    """Columns and rows of the pixel centres, every `STEP`, that enclose a window."""
    cols = np.arange(window.col_off // STEP, (window.col_off + window.width - 1) // STEP + 2)
    rows = np.arange(window.row_off // STEP, (window.row_off + window.height - 1) // STEP + 2)
    across, down = np.meshgrid(cols * STEP + 0.5, rows * STEP + 0.5)
    return across, down


def spread(values: Array, window: Window) -> Array:
    """Values at `nodes(window)`, interpolated to each of its pixels as float32."""
    cell, part = np.divmod(np.arange(window.width) + window.col_off % STEP, STEP)
    lines = values[:, cell] + part / STEP * np.diff(values, axis=1)[:, cell]
    cell, part = np.divmod(np.arange(window.height) + window.row_off % STEP, STEP)
    result: Array = np.diff(lines, axis=0).astype(np.float32, order="C")[cell]
    result *= (part / STEP).astype(np.float32)[:, None]
    result += lines.astype(np.float32, order="C")[cell]
    return result
