"""Samples the DEM, the layers and the rasters of classes, and checks their values before mapping."""

from collections.abc import Callable
from functools import partial

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError, Problems
from forestmass.estimate.change import DATES
from forestmass.field.survey import Survey
from forestmass.notices import warn
from forestmass.predictors.dem import Dem
from forestmass.predictors.dem_checks import check_dem
from forestmass.predictors.layer_checks import BandSample, check_layer
from forestmass.predictors.layers import ClassLayer, ExtraLayer
from forestmass.predictors.radar import RadarLayer
from forestmass.reasons import MAPPED
from forestmass.site import Site
from forestmass.site.grid import pixel_m
from forestmass.site.overlaps import check_overlaps
from forestmass.site.points import at_places
from forestmass_tiles.grid import Array, padded
from forestmass_tiles.grid.patches import PATCH
from forestmass_tiles.read.classes import ClassWindow, RasterClasses
from forestmass_tiles.read.fill import grown, is_sure_fill
from forestmass_tiles.read.raster import Raster
from forestmass_tiles.run.runner import on_threads

DEM_PATCHES, LAYER_PATCHES, CLASS_PATCHES = 25, 144, 25
THOROUGH = 9  # times as many patches, for `check`
MAX_BLANK = 0.01  # of the forest: more nodata in the layer that defines the region draws a warning
MAX_PLOTS = 300  # at which a layer is read, to tell clear-cuts from fill


def check_values(
    site: Site, problems: Problems, survey: Survey | None = None, *, thorough: bool = False
) -> None:
    """Refuse undeclared fill, impossible terrain, codes given as quantities, and tiles that contradict each other."""
    times = THOROUGH if thorough else 1
    if dem := site.stack.dem:
        with problems.gather():
            _check_dem(site, dem, DEM_PATCHES * times)
            check_overlaps(dem.mosaic, dem.metres, site, finer_wins=True)
    for classes in (*(mask.classes for mask in site.ground.masks), site.ground.zones, site.ground.strata):
        if isinstance(classes, RasterClasses):
            with problems.gather():
                check_overlaps(classes.mosaic, _codes, site, of_classes=True)
    # A radar product's fill and mask are known, and its passes are meant to overlap.
    if layers := [layer for layer in site.stack.layers if not isinstance(layer, RadarLayer)]:
        with problems.gather():
            count = LAYER_PATCHES * times
            ground = site.sample(partial(_forest_and_border, site), count)
            for layer in layers:
                with problems.gather():
                    _check_layer(site, layer, count, np.stack(ground, axis=1), survey)
                    check_overlaps(layer.mosaic, layer.values, site, of_classes=isinstance(layer, ClassLayer))


def _codes(raster: Raster, window: Window) -> Array:
    stored, valid = raster.read_valid(window)
    return np.where(valid & ~is_sure_fill(stored), stored * raster.scales[0] + raster.offsets[0], np.nan)


def _check_dem(site: Site, dem: Dem, count: int) -> None:
    """Each file has its share of the patches, by its area on the grid."""
    parts = {raster: part for raster in dem.mosaic.rasters if (part := site.coverage.part_of(raster.grid))}
    pixels = sum(part.width * part.height for part in parts.values())
    for raster, part in parts.items():
        own_count = max(count * part.width * part.height // pixels, 4)
        if patches := site.coverage.patches_of(raster.grid, own_count, 2 * PATCH):
            check_dem(
                dem, raster, np.concatenate(on_threads(partial(dem.as_stated, raster), patches, site.workers))
            )


def _check_layer(site: Site, layer: ExtraLayer, count: int, ground: Array, survey: Survey | None) -> None:
    """`ground` is `_forest_and_border` in the same `count` patches."""
    grid, mosaic, (forest, border) = site.grid, layer.mosaic, ground
    read = partial(mosaic.pick, layer.stored, mosaic.dtype, grid)
    values, valid = (np.stack(part, axis=1) for part in zip(*site.sample(read, count), strict=True))
    if site.coverage.is_sparse and not site.ground.region:
        border = grown(np.asarray(~valid.any(axis=0)))
    at_plots, observed = np.empty((len(values), 0)), np.empty(0)
    if survey and not isinstance(layer, ClassLayer):
        some = np.s_[:: 1 + len(survey.lon) // MAX_PLOTS]
        measured = survey.observed[:, DATES.index(layer.date)] if layer.date else survey.plots.observed
        at_plots, observed = at_places(site, read, survey.lon[some], survey.lat[some]), measured[some]
    source_pixels = site.coverage.pixels * (pixel_m(grid) / pixel_m(mosaic.rasters[0].grid)) ** 2
    for band, known, band_at_plots in zip(values, valid, at_plots, strict=True):
        check_layer(layer, BandSample(band, known, forest, border, band_at_plots, observed), source_pixels)
    defines_region = layer is site.stack.layers[0] and not (
        site.stack.bounded or site.stack.scenes or layer.date
    )
    blank = float((forest & ~valid.any(axis=0)).sum() / max(forest.sum(), 1))
    if defines_region and (site.ground.masks or layer.fills) and blank > MAX_BLANK:
        warn("rasters.blank_is_outside", file=mosaic.rasters[0].name, share=blank)
    # float32 holds whole numbers exactly up to 2**24.
    if isinstance(layer, ClassLayer) and not (layer.classes or survey) and (values[valid] > 2**24).any():
        warn("rasters.large_codes", name=layer.name)


def _forest_and_border(site: Site, window: Window) -> tuple[Array, Array]:
    """Which pixels of a window are forest, and which lie on the grid's edge, or that of a region far smaller."""
    rows, cols = np.ogrid[window.toslices()]
    border = np.isin(rows, (0, site.grid.height - 1)) | np.isin(cols, (0, site.grid.width - 1))
    if site.coverage.is_sparse and site.ground.region:
        border = grown(~site.ground.region.inside(padded(window, 1)))[1:-1, 1:-1]
    return site.ground.reasons(window)[0] == MAPPED, border


def sample_classes(site: Site, read: Callable[[Window], ClassWindow]) -> tuple[Array, Array]:
    """The distinct classes in a sample of the region, and their counts."""
    found = site.sample(read, CLASS_PATCHES)
    return np.unique(np.concatenate([window.codes[window.known] for window in found]), return_counts=True)


def check_whole_numbers(site: Site, classes: RasterClasses, flag: str) -> None:
    """Refuse zones or strata with fractional values: each distinct value would become a zone of its own."""
    codes, _ = sample_classes(site, classes.read)
    if len(fractions := codes[codes % 1 > 0]):
        raise InputError(
            f"{classes.mosaic.rasters[0].path}: it holds values such as {fractions[0]:g}, and {flag} needs whole "
            "numbers. Give polygons, or a raster of classes that was resampled by nearest neighbour."
        )
