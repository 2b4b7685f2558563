"""Samples of a grid, as patches or points spread over it. None depends on the tile size or on the workers."""

import numpy as np
from rasterio.windows import Window

from forestmass_tiles.grid import Array, Grid, around, overlap

PATCH = 64  # pixels a side
_FAR = 1e9  # pixels: where a place is put that has no position in a grid's CRS


def scattered(part: Window, size: int, most: int) -> list[Window]:
    """Squares spread evenly over a window, corners included, about `most` of them. A small one is covered."""
    across, down = -(-part.width // size), -(-part.height // size)
    columns = min(across, most, max(round((most * across / down) ** 0.5), 2))
    width, height = min(size, part.width), min(size, part.height)
    lefts = np.linspace(0, part.width - width, columns).round().astype(int).tolist()
    tops = (
        np.linspace(0, part.height - height, min(down, max(most // columns, 2))).round().astype(int).tolist()
    )
    return [Window(part.col_off + left, part.row_off + top, width, height) for top in tops for left in lefts]


def patches_from_centre(part: Window, across: int, size: int) -> list[Window]:
    """Up to `across` x `across` squares in a window, the central ones first, for a search that may stop early.

    They start at multiples of `size`, so that each lies within one block of a tiled file.

    >>> [patch.col_off for patch in patches_from_centre(Window(0, 0, 900, 100), 3, 128)]
    [384, 128, 640]
    """
    steps = sorted((np.arange(across) + 0.5) / across, key=lambda step: abs(step - 0.5))
    cols = dict.fromkeys(int(part.col_off + step * part.width) // size * size for step in steps)
    rows = dict.fromkeys(int(part.row_off + step * part.height) // size * size for step in steps)
    return [patch for row in rows for col in cols if (patch := overlap(Window(col, row, size, size), part))]


def spread_points(grid: Grid, across: int) -> tuple[Array, Array]:
    """The columns and rows of `across` x `across` evenly spaced points, each as a square array."""
    steps = (np.arange(across) + 0.5) / across
    cols, rows = np.meshgrid(steps * grid.width, steps * grid.height)
    return cols, rows


def window_around(grid: Grid, easting: Array, northing: Array, crs: str) -> Window:
    """The smallest window that holds some places. It may reach beyond the grid."""
    return around(*np.clip(np.nan_to_num(grid.pixels(easting, northing, crs)), -_FAR, _FAR))
