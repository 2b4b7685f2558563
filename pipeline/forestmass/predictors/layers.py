"""The user's own rasters of predictors: radar, lidar, climate."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.mosaic import Mosaic
from forestmass_tiles.raster import Raster

FILLS = (-9999, -32767, -32768)


@dataclass(frozen=True)
class ExtraLayer:
    """A raster, and the feature name of each band."""

    mosaic: Mosaic
    names: tuple[str, ...]

    def read(self, grid: Grid, window: Window) -> Array:
        """(band, row, column), NaN where there is no value."""
        return self.mosaic.read(_without_fill, grid, window)


def band_names(raster: Raster, stem: str, taken: Collection[str]) -> tuple[str, ...]:
    """The bands' own names where they say something and are free; else the file's, numbered."""
    own = tuple(name.strip() for name in raster.names)
    generic = any(re.fullmatch(r"(?i)((band|layer|lyr|b)[ _.]?\d*)?", name) or "," in name for name in own)
    if generic or len(set(own)) < len(own):
        return (stem,) if len(own) == 1 else tuple(f"{stem}_{band}" for band in range(1, len(own) + 1))
    return tuple(f"{stem}_{name}" for name in own) if set(own) & set(taken) else own


def _without_fill(raster: Raster, window: Window) -> Array:
    """Values, less the fill that files often fail to declare."""
    values = raster.values(window, range(1, len(raster.names) + 1))
    if np.fmin.reduce(values, None) <= max(FILLS) or np.fmax.reduce(values, None) > 1e30:
        values[np.isin(values, FILLS) | (np.abs(values) > 1e30)] = np.nan
    if raster.nodata is None and len(values) >= 3:
        values[:, ~values.any(axis=0)] = np.nan
    return values
