"""The study site: its grid, boundaries and predictors, their checks, and where the plots lie on it."""

from dataclasses import dataclass

from forestmass.predictors.stack import Stack
from forestmass.site.boundaries import Boundaries
from forestmass.site.ground import Ground
from forestmass_tiles.grid import Grid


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
