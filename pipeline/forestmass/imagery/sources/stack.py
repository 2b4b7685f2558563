"""Rasters of no known sensor, whose bands are named by words or not at all."""

from dataclasses import replace

from forestmass.errors import InputError
from forestmass.imagery.periods import dates_in
from forestmass.imagery.scene import BANDS, Asset, Quality, Scene
from forestmass.imagery.sources.source import Hints, Layers, Source, key_of
from forestmass.imagery.sources.values import (
    fitting_order,
    is_out_of_order,
    look_at,
    looks_like_land,
    scaled,
    settle,
    stated_factors,
)
from forestmass.notices import assume, warn
from forestmass_tiles.grid import Array


def bands_of(layers: Layers, numbers: dict[str, str], quality: Quality, hints: Hints) -> dict[str, Asset]:
    """The bands by their words or a sensor's `numbers`; or six unnamed ones, if they have land's shape."""
    keys = set(layers.keys)
    if keys & {*BANDS, *map(key_of, numbers.values())} or (numbers and not layers.is_stack):
        return layers.bands(numbers)
    if len(layers.labels) == len(BANDS) and not quality and not keys & {"b8", "b11"}:
        bands = replace(layers, labels=BANDS).bands({})
        if looks_like_land(look_at(bands, quality, hints)):
            assume("imagery.band_order", scene=layers.name, bands=list(BANDS))
            return bands
    raise unnamed(layers)


def unnamed(layers: Layers) -> InputError:
    """The refusal of bands that could be those of several sensors."""
    return InputError(
        f"{layers.name}: which of its {len(layers.labels)} bands is which is not stated, and Landsat and "
        f"Sentinel-2 number theirs differently. Name them all in order, as in --bands {','.join(BANDS)} "
        "(any other word skips a band); or give it as --layer."
    )


def checked_sample(layers: Layers, bands: dict[str, Asset], quality: Quality, hints: Hints) -> Array:
    """A sample of bands that have been through other software, and so may be other than their labels say."""
    sample = look_at(bands, quality, hints)
    if hints.bands and not looks_like_land(sample) and (order := fitting_order(sample)):
        raise InputError(
            f"{layers.name}: in the order of --bands, its values do not have the shape of land's. They would if "
            f"{','.join(BANDS)} were {','.join(order)}. Look up its order, and mend --bands."
        )
    if is_out_of_order(sample):
        if not (hints.bands or set(layers.keys) & set(BANDS)):
            raise unnamed(layers)
        warn("imagery.odd_order", scene=layers.name)
    elif hints.bands and not looks_like_land(sample):
        warn("imagery.odd_order", scene=layers.name)
    return sample


def _scene(layers: Layers, hints: Hints) -> Scene:
    bands = bands_of(layers, {}, (), hints)
    factors = settle(
        layers, checked_sample(layers, bands, (), hints), stated_factors(layers.name, bands, hints)
    )
    return Scene(
        layers.name,
        bands["red"].raster.grid,
        scaled(bands, factors),
        kind=hints.kind,
        dates=dates_in(layers.name),
    )


STACK = Source("stack", (), claims=lambda *_: False, scene=_scene)
