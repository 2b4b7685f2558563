"""Airborne lidar: a raster of height or biomass, whose cells on the output grid are the footprints."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from rasterio.windows import Window

from forestmass.decision import AmbiguousError
from forestmass.errors import InputError
from forestmass.lidar.footprints import Footprints, nothing_left
from forestmass.lidar.rasters import NODATA_FLAG, TILE, pixels_in_footprint, sample_windows, value_names
from forestmass.lidar.times import year_in_name
from forestmass.lidar.values import TARGETS, Measure, choose, is_impossible, not_found, unit_factor
from forestmass.options.lidar import LidarOptions
from forestmass.predictors.layer_checks import COLLAR_SHARE, BandSample, check_layer
from forestmass.predictors.layers import ExtraLayer
from forestmass.predictors.opening import parse_fills
from forestmass.tables.units import split_header
from forestmass_tiles.grid import LONLAT, Array, Grid, padded, within
from forestmass_tiles.grid.coverage import Coverage
from forestmass_tiles.grid.ground import central_pixel
from forestmass_tiles.grid.resample import fineness, scaled
from forestmass_tiles.read.fill import as_typed, grown
from forestmass_tiles.read.mosaic import Masked, Mosaic
from forestmass_tiles.read.raster import Raster
from forestmass_tiles.run.runner import on_threads

MAX_CELLS = 1_500_000  # past this, every second row and column is taken, and so on
MIN_COVER, COVER_POINTS = 0.75, 4  # the share of a cell that lidar must cover, judged at 4 x 4 points
PATCH_GAP_M = 100  # patches that only a road, a river or a mask parts were flown together
MAX_LABELLED = 25_000_000  # blocks of cells, for finding the patches
MAX_ZERO_SHARE = 0.5  # a raster with more zeros is asked about, wherever they lie
_TILES_AT_ONCE = 32


@dataclass(frozen=True)
class LidarLayer(ExtraLayer):
    """One band of lidar, which reads in the unit of its `target`."""

    target: str = "height"
    factor: float = 1.0
    zero_is_fill: bool = False

    def nodata_flag(self, value: str) -> str:
        """What the user types to name another fill value. This flag does not repeat, so it lists them all."""
        named = as_typed([*self.fills, *[0] * self.zero_is_fill])
        return f"{NODATA_FLAG} {named}{',' * bool(named)}{value}"

    def stored(self, raster: Raster, window: Window) -> Masked:
        """Where 0 is fill, only a solid square of it is: the zeros of a canopy's gaps count towards a cell's mean."""
        if not self.zero_is_fill:
            return super().stored(raster, window)
        from scipy import ndimage

        size = pixels_in_footprint(raster) // 2 * 2 + 1
        values, valid = super().stored(raster, wider := padded(window, size))
        valid &= ~ndimage.grey_opening((values == 0) | ~valid, (1, size, size))
        return values[within(window, wider)], valid[within(window, wider)]

    def cells(self, grid: Grid, window: Window) -> tuple[Array, dict[str, Array]]:
        """(1, row, column), NaN where there is no usable value; and the cells that lost theirs, by reason."""
        values, mosaic = super().read(grid, window) * np.float32(self.factor), self.mosaic.on(grid)
        is_partial, has_value = np.zeros(values.shape, bool), ~np.isnan(values)
        if has_value.any() and max(fineness(mosaic.rasters[0].grid, grid)) > 1.01:
            points, size = COVER_POINTS, 1 / COVER_POINTS
            fine = Grid(
                grid.crs,
                grid.transform @ grid.transform.scale(size),
                grid.width * points,
                grid.height * points,
            )
            _, valid = mosaic.pick(self.stored, mosaic.dtype, fine, scaled(window, points, points))
            cover = valid.reshape(1, window.height, points, window.width, points).mean(axis=(2, 4))
            is_partial = has_value & (cover < MIN_COVER)
        is_wrong = is_impossible(values, self.target) & ~is_partial
        usable = np.where(is_partial | is_wrong, np.float32("nan"), np.maximum(values, 0))
        return usable, {"partly_covered": is_partial, "impossible": is_wrong}

    def read(self, grid: Grid, window: Window) -> Array:
        """(1, row, column), NaN where there is no usable value."""
        return self.cells(grid, window)[0]


def read_strips(
    name: str, rasters: Sequence[Raster], options: LidarOptions, coverage: Coverage, workers: int | None
) -> Footprints:
    """The cells of a grid that the rasters cover. Each connected strip or patch is a pass."""
    layer, grid = _layer(name, rasters, options, coverage), coverage.grid
    files = layer.mosaic.rasters
    tiles = coverage.tiles(TILE, [file.grid for file in files])
    cols, rows, values, step = np.empty(0, int), np.empty(0, int), np.empty(0), 1
    counts: Counter[str] = Counter()
    for start in range(0, len(tiles), _TILES_AT_ONCE):
        found = on_threads(partial(_tile, layer, grid, step), tiles[start : start + _TILES_AT_ONCE], workers)
        counts = sum((each[1] for each in found), counts)
        cols, rows, values = map(
            np.concatenate, zip((cols, rows, values), *(each[0] for each in found), strict=True)
        )
        while len(values) > MAX_CELLS:
            step *= 2
            kept = (cols % step == 0) & (rows % step == 0)
            cols, rows, values = cols[kept], rows[kept], values[kept]
    counts["thinned"] = counts["cells"] - len(values)
    excluded = {key: counts[key] for key in ("partly_covered", "impossible", "thinned") if counts[key]}
    if not len(values):
        raise nothing_left(name, excluded)
    if not (layer.all_real or layer.zero_is_fill):
        _check_zeros(name, layer, counts)
    order = np.lexsort((cols, rows))
    cols, rows, values = cols[order], rows[order], values[order]
    lon, lat = grid.world(cols + 0.5, rows + 0.5, LONLAT)
    years = np.full(len(values), np.nan)
    for file in reversed(files):
        if not math.isnan(year := year_in_name(file.name)):
            years[file.grid.holds(*file.grid.pixels(lon, lat, LONLAT)) if len(files) > 1 else ...] = year
    passes, unit = _patches(cols, rows, step, grid), TARGETS[layer.target].unit
    cell_ha = float(central_pixel(grid).width * central_pixel(grid).height) * step**2 / 1e4
    return Footprints(
        name, layer.target, unit, lon, lat, values, passes, years, excluded, raster=layer, cell_ha=cell_ha
    )


def _layer(name: str, rasters: Sequence[Raster], options: LidarOptions, coverage: Coverage) -> LidarLayer:
    """The chosen band of each file as one layer, whose fill and unit are checked on a sample."""
    chosen: dict[Raster, Measure] = {}
    for raster in rasters:
        if not (measure := choose(raster.name, names := value_names(raster), options)):
            raise not_found(raster.name, names, options.lidar_value)
        band = raster.select([names.index(measure.name) + 1])
        chosen[replace(band, nodata=band.nodata or None)] = measure
    if len({(each.target, split_header(each.name).unit) for each in chosen.values()}) > 1:
        raise InputError(
            f"{name}: the rasters differ in what they measure, or in its unit. Give one product."
        )
    mosaic, (fills, all_real) = Mosaic(tuple(chosen)), parse_fills(options.lidar_nodata, NODATA_FLAG)
    measure, zero_is_fill = chosen[mosaic.rasters[0]], 0 in fills or any(each.nodata == 0 for each in rasters)
    layer = LidarLayer(
        *(
            mosaic if fills or zero_is_fill else mosaic.with_overviews(coverage.grid),
            (measure.target,),
            "lidar",
        ),
        fills=tuple(filter(None, fills)),
        all_real=all_real,
        continuous=True,
        target=measure.target,
        zero_is_fill=zero_is_fill,
    )
    if not (windows := sample_windows(mosaic.rasters, coverage)):
        return replace(layer, factor=unit_factor(name, measure, options.lidar_unit, np.empty(0)))
    stored, valid = map(np.concatenate, zip(*(layer.stored(*each) for each in windows), strict=True))
    everywhere, no_plots = np.ones(valid.shape, bool), np.empty(0)
    check_layer(
        layer, BandSample(stored, valid & (stored != 0), everywhere, ~everywhere, no_plots, no_plots), 0
    )
    values = np.concatenate([layer.values(*each) for each in windows])
    return replace(layer, factor=unit_factor(name, measure, options.lidar_unit, values))


def _tile(layer: LidarLayer, grid: Grid, step: int, tile: Window) -> tuple[tuple[Array, ...], Counter[str]]:
    """The columns, rows and values of a tile's cells on a lattice; and counts of all its cells."""
    (values,), dropped = layer.cells(grid, tile)
    rows, cols = np.ogrid[tile.toslices()]
    has_value, is_zero = ~np.isnan(values), values == 0
    rim = has_value & (
        grown(~has_value) | np.isin(rows, (0, grid.height - 1)) | np.isin(cols, (0, grid.width - 1))
    )
    masks = dropped | {"cells": has_value, "zeros": is_zero, "rim": rim, "rim_zeros": rim & is_zero}
    down, across = np.nonzero(has_value & (rows % step == 0) & (cols % step == 0))
    counts = Counter({key: int(np.count_nonzero(mask)) for key, mask in masks.items()})
    return (across + tile.col_off, down + tile.row_off, values[down, across]), counts


def _check_zeros(name: str, layer: LidarLayer, counts: Counter[str]) -> None:
    """Ask about zeros that lie around the lidar as fill does. Bare ground can look just the same."""
    share = counts["zeros"] / counts["cells"]
    if share > MAX_ZERO_SHARE or counts["rim_zeros"] > COLLAR_SHARE * counts["rim"]:
        cases = {"that ground was not flown": "0", "it is bare": "none"}
        readings = {
            case: {"lidar_nodata": layer.nodata_flag(text).split()[1]} for case, text in cases.items()
        }
        raise AmbiguousError(f"{name}: it is exactly 0 on {share:.0%} of its ground.", readings)


def _patches(cols: Array, rows: Array, step: int, grid: Grid) -> Array:
    """The connected patch of each cell, from 0."""
    from scipy import ndimage

    gap = round(PATCH_GAP_M / float(central_pixel(grid).height))
    block = max(step, gap)
    while (
        math.prod(shape := [at.max() + 1 for at in _closed_up(rows // block, cols // block)]) > MAX_LABELLED
    ):
        block *= 2
    covered, at = np.zeros(shape, bool), _closed_up(rows // block, cols // block)
    covered[at] = True
    return np.asarray(ndimage.label(covered, np.ones((3, 3)))[0][at] - 1, int)


def _closed_up(*axes: Array) -> tuple[Array, ...]:
    """Positions with each run of empty rows or columns cut to one, which still parts what it parted.

    >>> _closed_up(np.array([901, 5, 900]))
    (array([3, 0, 2]),)
    """
    found = (np.unique(axis, return_inverse=True) for axis in axes)
    return tuple(np.r_[0, np.diff(used).clip(max=2).cumsum()][which] for used, which in found)
