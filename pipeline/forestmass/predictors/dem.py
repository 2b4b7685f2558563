"""Elevation models: tiles in any CRS and unit, as metres."""

import re
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from forestmass.predictors.terrain import Terrain
from forestmass_tiles.grid import Array, Grid, padded, within
from forestmass_tiles.grid.ground import central_pixel
from forestmass_tiles.read.fill import as_typed, grown, is_value
from forestmass_tiles.read.mosaic import Mosaic
from forestmass_tiles.read.raster import Raster

LOWEST_M, HIGHEST_M = -500, 9000  # beyond the Dead Sea's shore and Everest
METRES = {"m": 1, "ft": 0.3048, "dm": 0.1, "cm": 0.01, "mm": 0.001}
_SPELLINGS = {
    "ft": "ft|foot|feet",
    "dm": "^dm|^deci",
    "cm": "^cm|^centi",
    "mm": "^mm|^milli",
    "m": "^m$|^met",
}
FEATHER = 8  # pixels: the widest rim of values that resampling has blended with fill
MIN_WALL_M = 20  # a smaller drop between neighbouring pixels may be real ground


@dataclass(frozen=True)
class Dem:
    """A DEM's files. `fills`, `all_real` and `unit` come from --dem-nodata and --dem-unit."""

    mosaic: Mosaic
    fills: tuple[float, ...] = ()
    all_real: bool = False  # the user says that it has no fill but `fills`
    unit: str | None = None

    def terrain(self, grid: Grid, window: Window) -> Terrain:
        """Elevation and gradients on a window of the output grid."""
        return Terrain.of(self.mosaic.read(self.metres, grid, padded(window, 1))[0], grid, window)

    def unit_of(self, raster: Raster) -> str | None:
        """The unit that the user or the file states."""
        written = raster.units[0].lower()
        stated = (unit for unit, spelling in _SPELLINGS.items() if re.search(spelling, written))
        return self.unit or next(stated, None)

    def nodata_flag(self, value: str) -> str:
        """The flag that adds a fill value. It can be given only once, so it repeats those already named."""
        return f"--dem-nodata {as_typed(self.fills)}{',' * bool(self.fills)}{value}"

    def metres(self, raster: Raster, window: Window) -> Array:
        """Elevations from one file, NaN where it has none or an impossible one."""
        values = self.as_stated(raster, window)
        if np.fmin.reduce(values, None) < LOWEST_M or np.fmax.reduce(values, None) > HIGHEST_M:
            values[(values < LOWEST_M) | (values > HIGHEST_M)] = np.nan
        return values

    def as_stated(self, raster: Raster, window: Window) -> Array:
        """A file's values in metres, less the fill that the user names and the rim that is blended with it."""
        size = METRES[self.unit_of(raster) or "m"]
        if not self.fills:
            values = raster.values(window)
            return values if size == 1 else values * size
        wider = padded(window, FEATHER * len(self.fills) + 1)
        values = raster.values(wider)
        fills = [fill * raster.scales[0] + raster.offsets[0] for fill in self.fills]
        for fill in fills:
            values[is_value(values, fill)] = np.nan
        values *= size
        for fill in fills:
            trim_feather(values[0], fill * size, raster.grid)
        return np.ascontiguousarray(values[within(window, wider)])


def trim_feather(metres: Array, fill_m: float, grid: Grid) -> None:
    """Widen the voids over pixels that fall towards the fill value more steeply than ground can."""
    wall_m = max(2 * float(central_pixel(grid).height), MIN_WALL_M)
    void = np.isnan(metres)
    for ring in range(FEATHER if void.any() else 0):
        rows, cols = np.nonzero((grown(void) & ~np.isnan(metres))[1:-1, 1:-1])
        neighbours = metres[rows + np.arange(3)[:, None, None], cols + np.arange(3)[:, None]]  # 3 x 3 each
        away = np.abs(neighbours - np.float64(fill_m))
        farthest = np.fmax.reduce(away, axis=(0, 1))
        # A blended rim spans FEATHER pixels at most, so its first step is a large part of the whole rise.
        blended = farthest - away[1, 1] > np.maximum(wall_m, 0 if ring else farthest / (2 * FEATHER))
        if not blended.any():
            return
        void = np.zeros_like(void)
        void[rows[blended] + 1, cols[blended] + 1] = True
        metres[void] = np.nan
