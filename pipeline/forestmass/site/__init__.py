"""The study site: its grid, boundaries and predictors, their checks, and where the plots lie on it."""

from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from forestmass.predictors.stack import Stack
from forestmass.site.boundaries import Boundaries
from forestmass.site.ground import Ground
from forestmass_tiles.grid import Grid, squares
from forestmass_tiles.grid.resample import reached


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
        part, region = part or self.grid.window, self.ground.region
        chosen = region.touched(part, size) if region else np.True_
        if not (region and self.stack.bounded):
            chosen = chosen & reached(self.sources, self.grid, part, size)
        return squares(part, size, np.asarray(chosen))
