"""The study site: its grid, boundaries and predictors, their checks, and where the plots lie on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
from rasterio.windows import Window

from forestmass.predictors.stack import Stack
from forestmass.site.boundaries import Boundaries
from forestmass.site.ground import Ground
from forestmass_tiles.grid import Array, Grid, squares
from forestmass_tiles.grid.coverage import Coverage, is_sparse
from forestmass_tiles.grid.resample import reached
from forestmass_tiles.run.runner import on_threads

T = TypeVar("T")


@dataclass(frozen=True)
class Site:
    """The predictors and the ground on one grid."""

    stack: Stack
    ground: Ground
    boundaries: Boundaries
    sources: list[Grid]  # the grids of the main rasters, whose footprint is the region if none is given
    workers: int | None

    @property
    def grid(self) -> Grid:
        """The output grid."""
        return self.stack.grid

    def squares(self, size: int, part: Window | None = None) -> list[Window]:
        """The squares of the grid, or of a part of it, that may hold some of the region, row by row."""
        part = part or self.grid.window
        return squares(part, size, self._touched(part, size))

    def _touched(self, part: Window, size: int) -> Array:
        region = self.ground.region
        chosen = region.touched(part, size) if region else np.True_
        if not (region and self.stack.bounded):
            chosen = chosen & reached(self.sources, self.grid, part, size)
        return np.asarray(chosen)

    @cached_property
    def coverage(self) -> Coverage:
        """Where the region lies, for samples of it."""
        grid, region = self.grid, self.ground.region
        if region and self.stack.bounded and not is_sparse(grid, region.area / (grid.width * grid.height)):
            return Coverage(grid)
        return Coverage.of(self.grid, partial(self._touched, self.grid.window))

    def sample(self, read: Callable[[Window], T], count: int) -> list[T]:
        """What `read` gives for about `count` patches from all over the region. They are the same at each call."""
        return on_threads(read, self.coverage.patches(count), self.workers)
