"""Where on a grid a region lies, so that samples can follow it in time that does not grow with the grid."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rasterio.windows import Window

from forestmass_tiles.grid import Array, Grid, overlap, padded, squares
from forestmass_tiles.grid.patches import PATCH, scattered, spread_points, window_around
from forestmass_tiles.grid.resample import fineness, reached, reaches

MAX_CELLS = 4_000_000
MIN_SHARE, MAX_PIXELS = 0.05, 2_000_000_000


def is_sparse(grid: Grid, share: float) -> bool:
    """Whether a region with this share of a grid is sampled by its own cells, as any on a very large grid is."""
    return share < MIN_SHARE or grid.width * grid.height > MAX_PIXELS


@dataclass(frozen=True)
class Coverage:
    """The squares of `size` pixels that hold some of a region. With no `cells`, the whole grid stands for it."""

    grid: Grid
    size: int = PATCH
    cells: Array | None = None

    @classmethod
    def of(cls, grid: Grid, touched: Callable[[int], Array]) -> "Coverage":
        """From a function that says which squares of a given size the region reaches."""
        size = PATCH * math.ceil(math.sqrt(grid.width * grid.height / MAX_CELLS) / PATCH)
        cells = touched(size)
        return cls(grid, size, cells if cells.any() and is_sparse(grid, float(cells.mean())) else None)

    @property
    def is_sparse(self) -> bool:
        """Whether samples follow the cells."""
        return self.cells is not None

    @cached_property
    def pixels(self) -> int:
        """How many the samples are drawn from."""
        return (
            self.grid.width * self.grid.height if self.cells is None else int(self.cells.sum()) * self.size**2
        )

    def patches(self, count: int) -> list[Window]:
        """About `count` squares of `PATCH` pixels, from all over the region."""
        if self.cells is None:
            return scattered(self.grid.window, PATCH, count)
        return self.patches_of(self.grid, count, PATCH)

    def points(self, across: int) -> tuple[Array, Array]:
        """The columns and rows of `across`² pixels, which sample the region and a margin with equal chances."""
        if self.cells is None:
            cols, rows = np.floor(spread_points(self.grid, across)).reshape(2, -1).astype(int)
            return cols, rows
        rng, count = np.random.default_rng(0), across**2
        cells = np.divmod(rng.choice(np.flatnonzero(self.cells), count), self.cells.shape[1])
        rows, cols = np.array(cells) * self.size + rng.integers(self.size, size=(2, count))
        return cols[self.grid.holds(cols, rows)], rows[self.grid.holds(cols, rows)]

    def tiles(self, size: int, sources: list[Grid]) -> list[Window]:
        """The grid's squares that some source reaches, less those far from a sparse region."""
        chosen = reached(sources, self.grid, self.grid.window, size)
        if self.cells is not None:
            near, firsts = np.zeros_like(chosen), np.argwhere(self.cells) * self.size
            for corner in ((0, 0), (0, 1), (1, 0), (1, 1)):
                at = np.minimum(
                    (firsts + np.multiply(corner, self.size - 1)) // size, np.subtract(near.shape, 1)
                )
                near[tuple(at.T)] = True
            chosen &= near
        return squares(self.grid.window, size, chosen)

    def part_of(self, source: Grid) -> Window | None:
        """The window of a file that lies on the grid."""
        around = padded(window_around(source, *self.grid.outline(), self.grid.crs), 2)
        return overlap(around, source.window) if reaches(source, self.grid, self.grid.window) else None

    def patches_of(self, source: Grid, count: int, size: int) -> list[Window]:
        """About `count` windows of a file, all of one size, from where it meets the region."""
        if self.cells is None:
            return scattered(part, size, count) if (part := self.part_of(source)) else []
        width, height = min(size, source.width), min(size, source.height)
        corners = _some(self._corners_in(source, size, count), count)
        corners = np.minimum(corners, [source.height - height, source.width - width])
        return [Window(col, row, width, height) for row, col in corners.tolist()]

    def tiles_of(self, source: Grid, size: int) -> list[Window]:
        """Squares of a file that hold all of it that lies in the region, row by row."""
        if self.cells is None:
            return squares(part, size) if (part := self.part_of(source)) else []
        return [
            Window(col, row, min(size, source.width - col), min(size, source.height - row))
            for row, col in self._corners_in(source, size, MAX_CELLS).tolist()
        ]

    def _corners_in(self, source: Grid, size: int, most_cells: int) -> Array:
        """The first row and column of a file's squares that meet the region's cells, or a sample of those cells."""
        assert self.cells is not None
        near = self.cells & reached([source], self.grid, self.grid.window, self.size)
        rows, cols = np.divmod(_some(np.flatnonzero(near), most_cells), near.shape[1])
        steps = np.linspace(
            0.5, self.size - 0.5, math.ceil(self.size * max(fineness(source, self.grid)) / size) + 1
        )
        across, down = (each.ravel() for each in np.meshgrid(steps, steps))
        places = self.grid.world(cols[:, None] * self.size + across, rows[:, None] * self.size + down)
        cols, rows = source.pixels(*places, self.grid.crs)
        inside = source.holds(cols, rows)
        found = np.unique(rows[inside] // size * source.width + cols[inside] // size).astype(int)
        return np.asarray(np.column_stack(np.divmod(found, source.width)) * size)


def _some(items: Array, most: int) -> Array:
    """A fixed random sample, in the items' order."""
    if len(items) <= most:
        return items
    return np.asarray(items[np.sort(np.random.default_rng(0).choice(len(items), most, replace=False))])
