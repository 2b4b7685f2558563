"""Elevation models: tiles in any CRS, with fill that they fail to declare caught."""

import re
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.predictors.terrain import Terrain
from forestmass_tiles.grid import Array, Grid, padded
from forestmass_tiles.mosaic import Mosaic
from forestmass_tiles.raster import Raster

LOWEST_M, HIGHEST_M = -500, 9000
FOOT_M = 0.3048
CLIFF_M = 150  # a shore is not this high along most of its length, but the edge of a clipped DEM is


@dataclass(frozen=True)
class Dem:
    """`nodata` and `unit` are the user's word, where the files do not say."""

    mosaic: Mosaic
    nodata: float | None = None
    unit: str | None = None

    def terrain(self, grid: Grid, window: Window) -> Terrain:
        """Elevation and gradients on a window of the output grid."""
        return Terrain.of(self.mosaic.read(self.metres, grid, padded(window, 1))[0], grid, window)

    def metres(self, raster: Raster, window: Window) -> Array:
        """Elevations from one file, NaN where it has none."""
        values = raster.values(window)
        if self.nodata is not None:
            values[np.isclose(values, self.nodata)] = np.nan
        size = FOOT_M if re.search("ft|foot|feet", (self.unit or raster.unit).lower()) else 1
        if size != 1:
            values *= size
        low, high = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
        fill = (high if high > HIGHEST_M else low) / size  # as the file has it
        if low < LOWEST_M or high > HIGHEST_M:
            raise InputError(
                f"{raster.path}: the DEM holds {fill:g}, which is no elevation in metres: it looks like fill "
                f"that is not declared as nodata. Set --dem-nodata {fill:g}, or --dem-unit ft if it is in feet."
            )
        if low <= 0 and self.nodata is None and _is_fill(values[0], low):
            raise InputError(
                f"{raster.path}: the DEM drops from high ground straight to {fill:g}, which looks like fill that "
                f"is not declared as nodata. Set --dem-nodata {fill:g}, or --dem-nodata nan if these are sea cliffs."
            )
        return values


def _is_fill(plane: Array, value: float) -> bool:
    """Whether the pixels with this value are walled in by cliffs."""
    level = plane == value
    steps = [np.abs(np.diff(plane, axis=axis))[np.diff(level, axis=axis)] for axis in (0, 1)]
    rim = np.concatenate(steps)
    rim = rim[np.isfinite(rim)]
    return len(rim) >= 4 and bool(np.quantile(rim, 0.25) > CLIFF_M)
