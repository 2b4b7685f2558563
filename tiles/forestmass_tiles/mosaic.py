"""Raster tiles read as one surface."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from rasterio.windows import Window, union

from forestmass_tiles.grid import Array, Grid, on_any, overlap, shifted, within
from forestmass_tiles.raster import Raster
from forestmass_tiles.resample import nearest, reaches, smooth

Values = Callable[[Raster, Window], Array]


@dataclass(frozen=True)
class _Sheet:
    """Files on one lattice of pixels, each with its place."""

    grid: Grid
    parts: tuple[tuple[Raster, Window], ...]

    def read(self, values: Values, window: Window) -> Array:
        if len(self.parts) == 1:
            return values(self.parts[0][0], window)
        result = np.full((len(self.parts[0][0].names), window.height, window.width), np.nan, np.float32)
        for raster, place in self.parts:
            if shared := overlap(place, window):
                target = result[within(shared, window)]
                found = values(raster, shifted(shared, -place.col_off, -place.row_off))
                np.copyto(target, found, where=np.isnan(target))
        return result


@dataclass(frozen=True)
class Mosaic:
    """Files on one lattice are joined before resampling, so no seam shows. In overlaps the first wins."""

    rasters: tuple[Raster, ...]

    @cached_property
    def _sheets(self) -> list[_Sheet]:
        groups: list[list[tuple[Raster, Window]]] = []
        for raster in self.rasters:
            for group in groups:
                if (offset := raster.grid.offset_in(group[0][0].grid)) is not None:
                    group.append((raster, shifted(raster.grid.window, *offset)))
                    break
            else:
                groups.append([(raster, raster.grid.window)])
        return [_join(group) for group in groups]

    def read(self, values: Values, grid: Grid, window: Window, *, classes: bool = False) -> Array:
        """What `values` reads from the files, as (band, row, column) on `grid`; NaN where there is none."""
        result = None
        for sheet in self._sheets:
            if reaches(sheet.grid, grid, window):
                read = partial(sheet.read, values)
                found = (
                    nearest(sheet.grid, grid, window)(read)
                    if classes
                    else smooth(read, sheet.grid, grid, window)
                )
                result = found if result is None else np.where(np.isnan(result), found, result)
        if result is None:
            return np.full((len(self.rasters[0].names), window.height, window.width), np.nan, np.float32)
        return result

    def covers(self, easting: Array, northing: Array, crs: str) -> Array:
        """Whether each place lies within some file."""
        return on_any([raster.grid for raster in self.rasters], easting, northing, crs)


def _join(group: list[tuple[Raster, Window]]) -> _Sheet:
    whole = Window(*map(int, union(*(place for _, place in group)).flatten()))
    parts = tuple((raster, shifted(place, -whole.col_off, -whole.row_off)) for raster, place in group)
    return _Sheet(group[0][0].grid.crop(whole), parts)
