"""What a raster of lidar holds; and sparse rasters of GEDI's shots, such as Earth Engine exports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from forestmass.lidar.fields import Shots, find_fields, joined, on_grid, standard, taken, without_fill
from forestmass.lidar.times import year_in_name
from forestmass.lidar.values import Measure, unit_factor
from forestmass.options.lidar import LidarOptions
from forestmass.predictors.layers import band_names
from forestmass.predictors.opening import parse_fills
from forestmass_tiles.grid import LONLAT, Array, Grid
from forestmass_tiles.grid.coverage import Coverage
from forestmass_tiles.grid.ground import central_pixel
from forestmass_tiles.read.fill import is_sure_fill
from forestmass_tiles.read.raster import Raster

NODATA_FLAG = "--lidar-nodata"
TILE = 512
SAMPLE_TILE, SAMPLE_TILES = 256, 16
FOOTPRINT_M = 30  # a little over a shot's width, and half the way to the next
MAX_SPARSE_NEIGHBOURS = 0.35  # in a strip one pixel wide, half of the neighbours have a value too


def value_names(raster: Raster) -> list[str]:
    """The name of each band, or of the file where they have none, with the band's unit."""
    names = band_names(raster, Path(raster.name).stem, ())
    return [f"{name} ({unit})" if unit else name for name, unit in zip(names, raster.units, strict=True)]


def sample_windows(rasters: Sequence[Raster], coverage: Coverage) -> list[tuple[Raster, Window]]:
    """Squares of one size, from all over the region, in which the first band has several values."""
    tiles = [(raster, tile) for raster in rasters for tile in coverage.tiles_of(raster.grid, SAMPLE_TILE)]
    shuffled = (tiles[at] for at in np.random.default_rng(0).permutation(len(tiles)))
    squares = (
        (each, Window(tile.col_off, tile.row_off, SAMPLE_TILE, SAMPLE_TILE)) for each, tile in shuffled
    )
    return list(islice((each for each in squares if _stands_out(*each).any()), SAMPLE_TILES))


def _stands_out(raster: Raster, window: Window) -> Array:
    """The pixels with a value other than the commonest, which may be fill that is not declared."""
    (values,), (valid,) = raster.read_valid(window)
    valid &= ~is_sure_fill(values) & (values != 0)
    distinct, counts = np.unique(values[valid], return_counts=True)
    is_background = len(counts) and 2 * counts.max() > values.size
    return np.asarray(valid & (values != distinct[counts.argmax()]) if is_background else valid)


def are_sparse(rasters: Sequence[Raster], coverage: Coverage) -> bool:
    """Whether rasters hold lone shots in place of strips. One tile cannot tell: it may hold just a strip's corner."""
    pairs = count = 0
    for raster, window in sample_windows(rasters, coverage):
        lag = min(max(pixels_in_footprint(raster), 1), SAMPLE_TILE // 4)
        valued = _stands_out(raster, window)
        pairs += (valued[lag:] & valued[:-lag]).sum() + (valued[:, lag:] & valued[:, :-lag]).sum()
        count += valued.sum()
    return bool(pairs < MAX_SPARSE_NEIGHBOURS * 2 * count)


def pixels_in_footprint(raster: Raster) -> int:
    """The pixels across `FOOTPRINT_M`."""
    return round(FOOTPRINT_M / float(central_pixel(raster.grid).height))


@dataclass(frozen=True)
class SparseRaster:
    """A raster with a pixel for each shot, and a band for each field."""

    raster: Raster
    options: LidarOptions
    coverage: Coverage

    @property
    def name(self) -> str:
        return self.raster.name

    @property
    def names(self) -> list[str]:
        return value_names(self.raster)

    def read(self, measure: Measure | None, grid: Grid) -> Shots:
        """The shots on a grid, at their pixels' centres. A pixel that is 0 in every band holds none."""
        if measure is None:
            return Shots(joined([]), 0)
        raster = replace(self.raster, nodata=self.raster.nodata or None)  # a flag of 0 is no nodata
        bands = {"value": self.names.index(measure.name) + 1}
        bands |= {key: raster.names.index(name) + 1 for key, name in find_fields(raster.names).items()}
        bands.pop("stratum", None)
        fills, parts = parse_fills(self.options.lidar_nodata, NODATA_FLAG)[0], []
        for tile in self.coverage.tiles_of(raster.grid, TILE):
            planes = raster.values(tile, list(bands.values()))
            planes[0, np.isin(planes[0], fills)] = np.nan
            is_empty = np.isnan(without_fill(planes, np.float32)) | np.isin(planes, [0, *fills])
            rows, cols = np.nonzero(~is_empty.all(axis=0))
            lon, lat = raster.grid.world(tile.col_off + cols + 0.5, tile.row_off + rows + 0.5, LONLAT)
            parts.append(
                standard({"lon": lon, "lat": lat, **dict(zip(bands, planes[:, rows, cols], strict=True))})
            )
        fields = joined(parts)
        fields["value"] *= unit_factor(self.name, measure, self.options.lidar_unit, fields["value"])
        if "years" not in fields:
            fields["years"] = np.full(len(fields["lon"]), year_in_name(self.name))
        inside = on_grid(grid, fields["lon"], fields["lat"])
        return Shots(taken(fields, inside), int(np.count_nonzero(~inside)))
