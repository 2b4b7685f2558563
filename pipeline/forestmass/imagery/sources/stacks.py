"""Imagery with no MTL: which band is which, and what its numbers mean. Nothing doubtful is guessed."""

import logging
import re
from collections.abc import Sequence
from itertools import chain

import numpy as np

from forestmass.errors import InputError
from forestmass.imagery.scene import BANDS, Asset, QualityRule
from forestmass.imagery.sources.products import (
    ETM,
    LEVEL2_OFFSET,
    LEVEL2_SCALE,
    OLI,
    QUALITY_LABELS,
    TM,
    Sensor,
)
from forestmass.reasons import MAPPED
from forestmass_tiles.grid import Array
from forestmass_tiles.raster import Raster

log = logging.getLogger(__name__)
Band = tuple[Raster, int]
_ALIASES = {"nir08": "nir", "nearinfrared": "nir", "swir16": "swir1", "swir22": "swir2"}
_REDUCER = re.compile(r"_(median|mean|min|max|mode|first|last|p\d+)$")  # Earth Engine adds these to names
_NUMBERED = re.compile(r"(sr)?b(\d+)")
_LEVEL2_LEAST = 5000  # a count of reflectance -0.06: real Level-2 pixels are seldom darker
_BRIGHT_FILLS = (255, 9999, 32767, 65535)
_ENOUGH = 500  # pixels to judge a raster by


def _plain(label: str) -> str:
    label = re.sub(r"[\s_-]", "", _REDUCER.sub("", label.strip().lower()))
    return _ALIASES.get(label, label)


def quality_bands(labels: Sequence[str]) -> dict[str, int]:
    """The positions of the quality bands."""
    return {label.upper(): at for at, label in enumerate(labels) if label.upper() in QUALITY_LABELS}


def is_level2(labels: Sequence[str]) -> bool:
    """Whether the bands have the names of Collection 2 surface reflectance."""
    return any((found := _NUMBERED.fullmatch(_plain(label))) and found[1] for label in labels)


def names_all_bands(labels: Sequence[str]) -> bool:
    """Whether the labels are words for all six bands."""
    return set(BANDS) <= set(map(_plain, labels))


def named_bands(
    name: str, labels: Sequence[str], sensor: Sensor | None
) -> tuple[list[int], Sensor | None] | None:
    """The positions of the six bands, and the sensor, if the labels tell them."""
    plain = [_plain(label) for label in labels]
    keys = [f"B{int(found[2])}" if (found := _NUMBERED.fullmatch(label)) else label for label in plain]
    numbers = {int(found[2]) for label in plain if (found := _NUMBERED.fullmatch(label))}
    if set(plain) & set(BANDS):
        wanted = list(BANDS)
    elif (numbers or len(labels) < len(BANDS)) and (sensor := sensor or _sensor_of(numbers, plain)):
        wanted = [f"B{number}" for number in sensor.numbers]
    else:
        return None
    if twice := [key for key in (*wanted, *map(_plain, QUALITY_LABELS)) if keys.count(key) > 1]:
        both = " and ".join(label for label, key in zip(labels, keys, strict=True) if key == twice[0])
        raise InputError(f"{name}: it has a band twice ({both}). Keep one, or put them in two folders.")
    lacking = [
        b if b == key else f"{b} ({key})" for b, key in zip(BANDS, wanted, strict=True) if key not in keys
    ]
    if lacking:
        raise InputError(f"{name}: missing band {', '.join(lacking)}. All of {', '.join(BANDS)} are needed.")
    return [keys.index(key) for key in wanted], sensor


def _sensor_of(numbers: set[int], plain: list[str]) -> Sensor | None:
    """None where the numbers could be another satellite's, or just a count of the bands."""
    if "b6vcid1" in plain:
        return ETM
    if 12 in numbers or "b8a" in plain:  # Sentinel-2
        return None
    if numbers == set(TM.numbers) and "srqaaerosol" not in plain:
        return TM
    if is_level2(plain) or numbers == set(OLI.numbers) or (set(OLI.numbers) < numbers and max(numbers) > 8):
        return OLI
    return None


def look_at(bands: Sequence[Band], quality: Sequence[tuple[Asset, QualityRule]]) -> Array:
    """(band, pixel): a sample of the stored values of clear pixels. Empty where there are none."""
    first = bands[0][0]
    found: list[Array] = [np.empty((len(bands), 0))]
    patches = first.patches()
    for index, window in enumerate(chain(patches, first.grid.tiles(512))):
        if index >= len(patches) and sum(part.shape[1] for part in found) >= _ENOUGH:
            break
        clear = np.ones((window.height, window.width), bool)
        for asset, rule in quality:
            clear &= rule.reasons(asset.raster.read(window, [asset.band])[0]) == MAPPED
        if clear.any():
            values = np.array([raster.read(window, [band])[0][clear] for raster, band in bands], float)
            fill = (np.abs(values) > 1e30) | np.isnan(values) | (values <= -9999) | (values == first.nodata)
            glare = np.isin(values, _BRIGHT_FILLS).all(axis=0)
            found.append(values[:, ~fill.any(axis=0) & ~glare & (values.max(axis=0) > 0)])
    return np.hstack(found)


def confirm_order(name: str, count: int, sample: Array) -> None:
    """Accept six unnamed bands as blue to SWIR2 only where their values have the shape of land's."""
    if count == len(BANDS):
        blue, green, red, nir, swir1, swir2 = sample
        if not len(nir) or ((nir > red) & (nir > green) & (nir > blue) & (swir1 > swir2)).mean() > 0.4:
            log.info("%s: its six unnamed bands are taken as %s", name, ", ".join(BANDS))
            return
    raise InputError(
        f"{name}: which of its {count} bands is which is not stated. Name them all in order, as in "
        f"--bands {','.join(BANDS)} (any other word skips a band); or give it as --layer."
    )


def scale_of(
    name: str, sample: Array, stated: tuple[float, float] | None, level2: bool
) -> tuple[float, float]:
    """Scale and offset to reflectance: as stated, or those of Level-2 counts, or none for values on 0-1."""
    if not sample.size:
        return stated or (1.0, 0.0)
    low, middle, high = np.quantile(sample, [0.02, 0.5, 0.9])
    like_level2 = low > _LEVEL2_LEAST
    if stated is None and level2 and like_level2:
        return LEVEL2_SCALE, LEVEL2_OFFSET
    if stated is None and high <= 1.5:
        return 1.0, 0.0
    if like_level2:
        likely = f"--scale {LEVEL2_SCALE} --offset {LEVEL2_OFFSET} (Landsat Collection 2 Level-2)"
    elif high > 255:
        likely = "--scale 0.0001 (reflectance x 10000)"
    else:
        likely = "--scale 1" if high <= 1.5 else "--scale 0.004 (8-bit counts), or 0.01 for percentages"
    if stated is None:
        raise InputError(
            f"{name}: its values run to {high:g}, and no scale to 0-1 is stated. Likely: {likely}."
        )
    scale, offset = stated
    if not (0.005 < high * scale + offset < 1.7) or (like_level2 and offset >= 0 and middle < 20_000):
        raise InputError(
            f"{name}: with scale {scale:g} and offset {offset:g}, its reflectance would run from "
            f"{low * scale + offset:.3g} to {high * scale + offset:.3g}, which land's does not. Likely: {likely}."
        )
    return stated
