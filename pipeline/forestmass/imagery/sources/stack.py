"""Multi-band rasters of no known sensor, and the checks of bands and scale that all sensors share with them."""

from dataclasses import replace

from forestmass.errors import InputError
from forestmass.imagery.periods import dates_in
from forestmass.imagery.scene import BANDS, Asset, Quality, Scene
from forestmass.imagery.sources.source import Hints, Product, SensorFamily, key_of
from forestmass.imagery.sources.values import (
    Factors,
    decide_factors,
    fitting_order,
    is_out_of_order,
    looks_like_land,
    sample_bands,
    scaled,
    stated_factors,
    stored_in,
)
from forestmass.notices import assume, warn
from forestmass_tiles.grid import Array
from forestmass_tiles.grid.patches import patches_from_centre


def bands_of(product: Product, numbers: dict[str, str], quality: Quality, hints: Hints) -> dict[str, Asset]:
    """The bands by their common names or a sensor's `numbers`; or six unnamed ones, if their spectrum is land's."""
    keys = set(product.keys)
    if keys & {*BANDS, *map(key_of, numbers.values())} or (numbers and not product.is_stack):
        return product.bands(numbers)
    if len(product.labels) == len(BANDS) and not quality and not keys & {"b8", "b11"}:
        bands = replace(product, labels=BANDS).bands({})
        if looks_like_land(sample_bands(bands, quality, hints)):
            assume("imagery.band_order", scene=product.name, bands=list(BANDS))
            return bands
    raise _unnamed_bands(product)


def _unnamed_bands(product: Product) -> InputError:
    return InputError(
        f"{product.name}: which of its {len(product.labels)} bands is which is not stated, and Landsat and "
        f"Sentinel-2 number theirs differently. Name them all in order, as in --bands {','.join(BANDS)} "
        "(any other word skips a band); or give it as --layer. In a change, give two dates of a layer as "
        "--layer-before and --layer-after."
    )


def checked_sample(product: Product, bands: dict[str, Asset], quality: Quality, hints: Hints) -> Array:
    """A sample of the clear pixels, after checking the bands' order: other software may have mislabelled them."""
    sample = sample_bands(bands, quality, hints)
    if hints.bands and not looks_like_land(sample) and (order := fitting_order(sample)):
        raise InputError(
            f"{product.name}: in the order of --bands, its values do not look like land. They would if "
            f"{','.join(BANDS)} were {','.join(order)}. Look up its order, and correct --bands."
        )
    is_impossible = is_out_of_order(sample)
    if is_impossible and not (hints.bands or set(product.keys) & set(BANDS)):
        raise _unnamed_bands(product)
    if is_impossible or (hints.bands and not looks_like_land(sample)):
        warn("imagery.odd_order", scene=product.name)
    return sample


def calibrated(
    product: Product, bands: dict[str, Asset], quality: Quality, hints: Hints, usual: Factors | None = None
) -> dict[str, Asset]:
    """The bands with the stated scale and offset, or else the sensor's `usual` ones, checked against the pixels."""
    sample = checked_sample(product, bands, quality, hints)
    return scaled(bands, decide_factors(product, sample, stated_factors(product.name, bands, hints), usual))


def stored_sample(asset: Asset) -> Array:
    """A band's stored values in patches spread over its file, with nothing masked."""
    grid = asset.raster.grid
    return stored_in(asset, grid, patches_from_centre(grid.window, across=5, size=128))


def _scene(product: Product, hints: Hints) -> Scene:
    bands = calibrated(product, bands_of(product, {}, (), hints), (), hints)
    return Scene(product.name, bands["red"].raster.grid, bands, kind=hints.kind, dates=dates_in(product.name))


STACK = SensorFamily("stack", (), claims=lambda *_: False, scene=_scene)
