"""Samples of the DEM, the layers and the rasters of classes, judged once. No sample depends on the tiling."""

from collections.abc import Callable
from functools import partial

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError, Problems
from forestmass.field.survey import Survey
from forestmass.notices import warn
from forestmass.predictors.dem import Dem
from forestmass.predictors.dem_checks import check_dem
from forestmass.predictors.layer_checks import BandSample, check_layer
from forestmass.predictors.layers import ClassLayer, ExtraLayer
from forestmass.reasons import MAPPED
from forestmass.site import Site
from forestmass.site.grid import pixel_m
from forestmass.site.overlaps import check_overlaps
from forestmass_tiles.grid import LONLAT, Array, Grid, around, overlap, padded, scattered
from forestmass_tiles.read.classes import ClassWindow, RasterClasses
from forestmass_tiles.read.fill import is_sure_fill
from forestmass_tiles.read.mosaic import Masked
from forestmass_tiles.read.raster import Raster
from forestmass_tiles.run.runner import on_threads

PATCH = 64
DEM_PATCHES, LAYER_PATCHES, CLASS_PATCHES = 25, 144, 25
THOROUGH = 9  # times as many
MAX_BLANK = 0.01  # of the forest
MAX_WITNESSES = 300  # plots


def check_values(
    site: Site, problems: Problems, survey: Survey | None = None, *, thorough: bool = False
) -> None:
    """Refuse undeclared fill, impossible terrain, codes given as quantities, and tiles that are none."""
    times = THOROUGH if thorough else 1
    if dem := site.stack.dem:
        with problems.gather():
            _check_dem(site, dem, DEM_PATCHES * times)
            check_overlaps(dem.mosaic, dem.metres, site.grid, finer_wins=True)
    for classes in (*(mask.classes for mask in site.ground.masks), site.ground.zones, site.ground.strata):
        if isinstance(classes, RasterClasses):
            with problems.gather():
                check_overlaps(classes.mosaic, _codes, site.grid, of_classes=True)
    if site.stack.layers:
        windows = scattered(site.grid.window, PATCH, LAYER_PATCHES * times)
        with problems.gather():
            forest = np.array(
                on_threads(lambda at: site.ground.reasons(at)[0] == MAPPED, windows, site.workers)
            )
            for layer in site.stack.layers:
                with problems.gather():
                    _check_layer(site, layer, windows, forest, survey)
                    check_overlaps(
                        layer.mosaic, layer.values, site.grid, of_classes=isinstance(layer, ClassLayer)
                    )


def _codes(raster: Raster, window: Window) -> Array:
    stored, valid = raster.read_valid(window)
    return np.where(valid & ~is_sure_fill(stored), stored * raster.scales[0] + raster.offsets[0], np.nan)


def _check_dem(site: Site, dem: Dem, most: int) -> None:
    parts = {raster: part for raster in dem.mosaic.rasters if (part := _part_in(raster.grid, site.grid))}
    pixels = sum(part.width * part.height for part in parts.values())
    for raster, part in parts.items():
        windows = scattered(part, 2 * PATCH, max(most * part.width * part.height // pixels, 4))
        check_dem(
            dem, raster, np.concatenate(on_threads(partial(dem.as_stated, raster), windows, site.workers))
        )


def _part_in(source: Grid, grid: Grid) -> Window | None:
    cols, rows = np.clip(np.nan_to_num(source.pixels(*grid.outline(), grid.crs)), -1e9, 1e9)
    return overlap(padded(around(cols, rows), 2), source.window)


def _check_layer(
    site: Site, layer: ExtraLayer, windows: list[Window], forest: Array, survey: Survey | None
) -> None:
    grid, mosaic = site.grid, layer.mosaic
    read = partial(mosaic.pick, layer.stored, mosaic.dtype, grid)
    values, valid = (
        np.stack(part, axis=1) for part in zip(*on_threads(read, windows, site.workers), strict=True)
    )
    at_plots, observed = np.empty((len(values), 0)), np.empty(0)
    if survey and not isinstance(layer, ClassLayer):
        witnesses = np.s_[:: 1 + len(survey.lon) // MAX_WITNESSES]
        found, known = at_places(site, read, survey.lon[witnesses], survey.lat[witnesses])
        at_plots, observed = np.where(known, found, np.nan), survey.plots.observed[witnesses]
    border = np.array([_border(grid, window) for window in windows])
    source_pixels = grid.width * grid.height * (pixel_m(grid) / pixel_m(mosaic.rasters[0].grid)) ** 2
    for plane, known, witness in zip(values, valid, at_plots, strict=True):
        check_layer(layer, BandSample(plane, known, forest, border, witness, observed), source_pixels)
    is_footprint = layer is site.stack.layers[0] and not (site.stack.bounded or site.stack.scenes)
    if (
        is_footprint
        and (site.ground.masks or layer.fills)
        and (share := (forest & ~valid.any(axis=0)).sum() / max(forest.sum(), 1)) > MAX_BLANK
    ):
        warn("rasters.blank_is_outside", file=mosaic.rasters[0].name, share=float(share))
    if isinstance(layer, ClassLayer) and not (layer.classes or survey) and (values[valid] > 2**24).any():
        warn("rasters.large_codes", name=layer.name)


def _border(grid: Grid, window: Window) -> Array:
    rows, cols = np.ogrid[
        window.row_off : window.row_off + window.height, window.col_off : window.col_off + window.width
    ]
    return np.isin(rows, (0, grid.height - 1)) | np.isin(cols, (0, grid.width - 1))


def at_places(site: Site, read: Callable[[Window], Masked], lon: Array, lat: Array) -> Masked:
    """What `read` gives at the pixel of each place, as (band, place), and where that is valid."""
    cols, rows = site.grid.pixels(lon, lat, LONLAT)
    placed = np.flatnonzero(np.abs(cols) + np.abs(rows) < 1e7)
    groups: dict[tuple[float, float], list[int]] = {}
    for place in placed.tolist():
        groups.setdefault((rows[place] // 256, cols[place] // 256), []).append(place)

    def pick(group: list[int]) -> Masked:
        col, row = np.floor(cols[group]).astype(int), np.floor(rows[group]).astype(int)
        values, valid = read(around(np.r_[col, col + 1], np.r_[row, row + 1]))
        at = np.s_[:, row - row.min(), col - col.min()]
        return values[at], valid[at]

    like = read(Window(0, 0, 1, 1))[0]
    values, valid = np.zeros((len(like), len(lon)), like.dtype), np.zeros((len(like), len(lon)), bool)
    ordered = [group for _, group in sorted(groups.items())]
    for group, found in zip(ordered, on_threads(pick, ordered, site.workers), strict=True):
        values[:, group], valid[:, group] = found
    return values, valid


def sample_classes(site: Site, read: Callable[[Window], ClassWindow]) -> tuple[Array, Array]:
    """The distinct classes in a sample of the grid, and their counts."""
    found = on_threads(read, scattered(site.grid.window, PATCH, CLASS_PATCHES), site.workers)
    return np.unique(np.concatenate([window.codes[window.known] for window in found]), return_counts=True)


def check_whole(site: Site, classes: RasterClasses, flag: str) -> None:
    """Zones and strata are numbered: a raster of a quantity would make one of each value."""
    codes, _ = sample_classes(site, classes.read)
    if len(broken := codes[codes % 1 > 0]):
        raise InputError(
            f"{classes.mosaic.rasters[0].path}: it holds values such as {broken[0]:g}, and {flag} needs whole "
            "numbers. Give polygons, or a raster of classes that was resampled by nearest neighbour."
        )
