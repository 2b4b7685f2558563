"""The scale, offset and band order of imagery, checked against a sample of its pixels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import shapely
from rasterio.windows import Window

from forestmass.decision import decide
from forestmass.errors import InputError
from forestmass.field.region import Region
from forestmass.imagery.scene import BANDS, Asset, Quality
from forestmass.imagery.sources.source import Hints, Product
from forestmass.reasons import MAPPED
from forestmass_tiles.grid import Array, Grid, around, overlap
from forestmass_tiles.grid.patches import patches_from_centre, window_around
from forestmass_tiles.read.fill import BRIGHT_FILLS, is_sure_fill
from forestmass_tiles.read.raster import Want, fetch_ahead

Factors = tuple[float, float]  # (scale, offset): reflectance = stored value x scale + offset
AS_IS, TEN_THOUSANDTHS, LEVEL2, SENTINEL_OFFSET = (1.0, 0.0), (1e-4, 0.0), (2.75e-5, -0.2), (1e-4, -0.1)
_LEVEL1 = (2e-5, -0.1)
_USUAL = {  # in the order that they are suggested
    AS_IS: "reflectance on 0-1",
    TEN_THOUSANDTHS: "reflectance x 10000",
    (1e-3, 0.0): "reflectance x 1000",
    SENTINEL_OFFSET: "Sentinel-2 from baseline 04.00",
    _LEVEL1: "Landsat 8 or 9 Level-1 counts; better, keep their MTL file beside them",
    LEVEL2: "Landsat Collection 2 Level-2",
    (1.0, -0.1): "Sentinel-2 with its offset left in",
    (1.0, -0.2): "Landsat Level-2 with its offset left out",
    (1e-4, -0.2): "Landsat Level-2 with its offset left out, x 10000",
    (0.275, -0.2): "Landsat Level-2 counts that were divided by 10000",
    (1.0, 0.1): "Sentinel-2 with its offset taken off twice",
    (1e-4, 0.1): "Sentinel-2 with its offset taken off twice, x 10000",
}
_USUAL_ORDERS = (
    list(reversed(BANDS)),
    sorted(BANDS),
    ["nir", "red", "green", "blue", "swir1", "swir2"],
    ["blue", "green", "red", "nir", "swir2", "swir1"],
)
MIN_SAMPLE_PIXELS = 500  # pixels to judge a raster by
_MIN_SHAPED_SHARE = 0.4  # of pixels with the spectrum of land or plants; the rest may be water or cloud
_MIN_COUNTS = 2.5  # values whose 90th percentile is above this are integer counts, not reflectance
_MAX_TEN_THOUSANDTHS_DARK = 5000  # no scene's darkest pixels have a reflectance of 0.5
# Limits of reflectance.
_BRIGHTEST = (0.005, 1.7)  # 90th percentile of the pixels' brightest band: dark water to sunlit snow
_MIN_RED, _MIN_LEAF_RED = -0.02, -0.01  # medians: atmospheric correction overshoots, but by less
_DARKEST_LEAVES = 0.1  # among a landscape's plants, some are darker than this in some band
_LUSH_NIR_OVER_RED = 0.12  # the difference in a green canopy
_MIN_LEAF_NIR = 0.1  # the 90th percentile of plants, even in shade


def patches(grid: Grid, region: Region | None = None, count: int = 5, size: int = 32) -> list[Window]:
    """Small windows spread over a grid, or over its part in a region, from the middle outwards."""
    if not region:
        return patches_from_centre(grid.window, count, size)

    def within(outline: Any) -> list[Window]:
        easting, northing = shapely.get_coordinates(outline).T
        part = overlap(window_around(grid, easting, northing, region.crs), grid.window) or grid.window
        return [each for each in patches_from_centre(part, count, size) if region.touches(grid.crop(each))]

    if windows := within(region.hull):
        return windows
    parts = region.parts_on(grid)  # they all fell between its parts, or beyond a border
    return within(max(parts, key=shapely.area)) if len(parts) else []


def stored_at(asset: Asset, grid: Grid, window: Window) -> Array:
    """A band's stored values at the pixels of a window, of its own grid or another."""
    raster = asset.raster
    if raster.grid == grid:
        return np.asarray(raster.read(window, [asset.band])[0])
    down, across = np.indices((window.height, window.width)) + 0.5
    cols, rows = np.floor(raster.grid.pixels(*grid.crop(window).world(across, down), grid.crs)).astype(int)
    part = Window(int(cols.min()), int(rows.min()), int(np.ptp(cols)) + 1, int(np.ptp(rows)) + 1)
    return np.asarray(raster.read(part, [asset.band])[0][rows - part.row_off, cols - part.col_off])


def prefetch(assets: Iterable[Asset], grid: Grid, windows: Sequence[Window]) -> None:
    """Fetch at once what `stored_at` will read of remote files."""
    fetch_ahead(
        Want(
            asset.raster,
            [asset.band],
            around(*asset.raster.grid.pixels(*grid.crop(window).outline(), grid.crs)),
        )
        for asset in assets
        if asset.raster.is_remote
        for window in windows
    )


def stored_in(asset: Asset, grid: Grid, windows: Sequence[Window]) -> Array:
    """A band's stored values in several windows, as one row."""
    prefetch([asset], grid, windows)
    return np.concatenate([stored_at(asset, grid, window).ravel() for window in windows])


def clear_values(
    bands: Sequence[Asset], quality: Quality, grid: Grid, windows: Iterable[Window]
) -> Iterator[Array]:
    """For each window, (band, pixel): the stored values of its pixels that are neither masked nor fill."""
    for window in windows:
        clear = np.ones((window.height, window.width), bool)
        for asset, rule in quality:
            if rule.tests and clear.any():
                clear &= rule.reasons(stored_at(asset, grid, window)) == MAPPED
        if not clear.any():
            yield np.empty((len(bands), 0))
            continue
        prefetch(bands, grid, [window])
        values = np.array([stored_at(asset, grid, window)[clear] for asset in bands], float)
        fill = is_sure_fill(values) | (values == bands[0].raster.nodata)
        glare = np.isin(values, BRIGHT_FILLS).all(axis=0)
        yield values[:, ~fill.any(axis=0) & ~glare & (values.max(axis=0) > 0)]


def sample_bands(
    bands: Mapping[str, Asset], quality: Quality, hints: Hints, *, briefly: bool = False
) -> Array:
    """(band, pixel): a sample of the six bands' clear pixels, maybe empty. `briefly` tries only a few patches."""
    assets = [bands.get(name, bands["red"]) for name in BANDS]
    grid = assets[0].raster.grid
    region = hints.region if assets[0].raster.is_remote else None
    first = patches(grid, region, 2 if briefly else 5)
    rest = (
        tile for tile in ([] if briefly else grid.tiles(512)) if not region or region.touches(grid.crop(tile))
    )
    found = [np.empty((len(BANDS), 0))]
    for index, part in enumerate(clear_values(assets, quality, grid, chain(first, rest)), 1):
        found.append(part)
        if (briefly or index >= len(first)) and sum(each.shape[1] for each in found) >= MIN_SAMPLE_PIXELS:
            break
    return np.hstack(found)


def looks_like_land(sample: Array) -> bool:
    """Whether six bands, taken in the order blue to SWIR2, have the spectrum of land."""
    blue, green, red, nir, swir1, swir2 = sample
    is_land = (nir > red) & (nir > green) & (nir > blue) & (swir1 > swir2)
    return not nir.size or is_land.mean() > _MIN_SHAPED_SHARE


def fitting_order(sample: Array) -> list[str] | None:
    """The names of six bands in another usual order, if in that one they mostly show plants."""
    for order in _USUAL_ORDERS:
        blue, green, red, nir, swir1, swir2 = (sample[order.index(band)] for band in BANDS)
        visible = np.max([blue, green, red], axis=0)
        if nir.size and ((nir > swir1) & (swir1 > swir2) & (swir1 > visible)).mean() > _MIN_SHAPED_SHARE:
            return order
    return None


def is_out_of_order(sample: Array) -> bool:
    """Whether six bands have a spectrum that neither land, water, cloud nor snow has."""
    _, _, red, nir, swir1, swir2 = sample
    rising = (swir2 > 1.05 * swir1) & (swir2 > nir) & (swir2 > 1.5 * red)
    return bool(nir.size and (rising | ((red > 1.5 * nir) & (swir1 > 1.2 * nir))).mean() > 0.5)


def reflectance_fault(sample: Array, factors: Factors) -> str | None:
    """What makes the reflectance that these factors give impossible, if anything does."""
    if not sample.size:
        return None
    values = sample * factors[0] + factors[1]
    _, green, red, nir, swir1, _ = values
    brightest = np.quantile(values.max(axis=0), 0.9)
    if not _BRIGHTEST[0] < brightest < _BRIGHTEST[1]:
        return f"its reflectance would run to {brightest:.3g}"
    if np.median(red) < _MIN_RED:
        return f"its red reflectance would be about {np.median(red):.2g}"
    if factors[0] > 1e-3 and _BRIGHTEST[1] < sample.max() <= 255 and not (sample % 1).any():
        return None  # 8-bit counts are not calibrated, so nothing more is known of them
    plants = (red - green < 0.2 * (nir - red)) & (nir > swir1)  # a wrong offset does not change differences
    least = max(20, 0.02 * red.size)  # pixels of plants to judge by
    if (lush := plants & (nir - red > _LUSH_NIR_OVER_RED)).sum() > least:
        darkest = np.quantile(values[:, lush].min(axis=0), 0.02)
        if darkest > _DARKEST_LEAVES:
            return f"none of its plants would be darker than {darkest:.2g} in any band, as when an offset is left out"
        if np.median(red[lush]) < _MIN_LEAF_RED:
            return f"its plants' red reflectance would be {np.median(red[lush]):.2g}"
    elif len(dim := nir[plants & (nir > 3 * red)]) > red.size / 2 and np.quantile(dim, 0.9) < _MIN_LEAF_NIR:
        return f"its plants' NIR reflectance would be only {np.median(dim):.2g}"
    return None


def likely(sample: Array) -> str:
    """The flags that would give a sample a possible reflectance."""
    low, high = np.quantile(sample, [0.02, 0.9])
    if _MIN_COUNTS < high <= 255:
        return "--scale 0.004 (8-bit counts), or 0.01 for percentages"
    hazy = np.median(sample[0] - sample[1]) > 0  # without atmospheric correction, blue is brighter than green
    for (scale, offset), what in _USUAL.items():
        too_high = scale == 1e-4 and low > _MAX_TEN_THOUSANDTHS_DARK
        unlikely = too_high or (offset > 0 and low >= 0) or ((scale, offset) == _LEVEL1 and not hazy)
        if not unlikely and not reflectance_fault(sample, (scale, offset)):
            return f"--scale {scale:g}{f' --offset {offset:g}' * bool(offset)} ({what})"
    return "none of the usual ones. Look up the product's, and set --scale and --offset"


def stated_factors(name: str, bands: Mapping[str, Asset], hints: Hints) -> Factors | None:
    """The scale and offset of --scale and --offset, or else of the files' metadata, if either gives any."""
    if hints.scale is not None:
        return hints.scale, hints.offset or 0.0
    tagged = {(asset.scale, asset.offset) for band, asset in bands.items() if band in BANDS}
    if len(tagged) > 1:
        raise InputError(
            f"{name}: its bands state different scales. Save them as reflectance, or all with one scale."
        )
    return None if tagged == {AS_IS} else tagged.pop()


def decide_factors(
    product: Product, sample: Array, stated: Factors | None, own: Factors | None = None
) -> Factors:
    """The stated factors; or else the product's `own` for counts, and none for reflectance. The pixels must fit."""
    high = np.quantile(sample, 0.9) if sample.size and not stated else np.inf
    factors = decide(stated, None, own if own and high > _MIN_COUNTS else AS_IS)
    scale, offset = factors.value
    if wrong := reflectance_fault(sample, factors.value):
        if factors.is_assumed:
            cause = f"its values run to {high:g}" if high > _MIN_COUNTS else f"as it is, {wrong}"
            cause += ", and no scale or offset is stated"
        else:
            cause = f"with scale {scale:g} and offset {offset:g}, {wrong}"
        raise InputError(f"{product.name}: {cause}. Likely: {likely(sample)}.")
    if sample.size and (product.is_stack or factors.value != own):
        factors.assume("imagery.factors", scene=product.name, scale=scale, offset=offset)
    return factors.value


def scaled(bands: Mapping[str, Asset], factors: Factors) -> dict[str, Asset]:
    """The bands with these factors."""
    return {name: replace(asset, scale=factors[0], offset=factors[1]) for name, asset in bands.items()}
