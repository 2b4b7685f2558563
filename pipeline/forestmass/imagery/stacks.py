"""Imagery with no MTL: which band is which, and what its numbers mean. Nothing doubtful is guessed."""

import logging
import re
from collections.abc import Sequence
from itertools import chain

import numpy as np

from forestmass.errors import InputError
from forestmass.imagery.products import BANDS, LEVEL2_OFFSET, LEVEL2_SCALE, OLI, QUALITY, RADSAT, TM, Sensor
from forestmass.imagery.scene import Band
from forestmass_tiles.grid import Array

log = logging.getLogger(__name__)
_ALIASES = {"nir08": "nir", "swir16": "swir1", "swir22": "swir2", "swir_1": "swir1", "swir_2": "swir2"}
_NUMBERED = re.compile(r"(sr_)?b(\d+)(?:_[a-z]+)?")  # Earth Engine's reducers add _median and the like
_LEVEL2_LEAST = 5000  # a count of reflectance -0.06: real Level-2 pixels are seldom darker


def _plain(label: str) -> str:
    label = label.strip().lower()
    return _ALIASES.get(label, label)


def quality_bands(labels: Sequence[str]) -> dict[str, int]:
    """The positions of the quality bands."""
    return {label.upper(): at for at, label in enumerate(labels) if label.upper() in (*QUALITY, RADSAT)}


def is_level2(labels: Sequence[str]) -> bool:
    """Whether the bands have the names of Collection 2 surface reflectance."""
    return any(_plain(label).startswith("sr_b") for label in labels)


def named_bands(
    name: str, labels: Sequence[str], sensor: Sensor | None
) -> tuple[list[int], Sensor | None] | None:
    """The positions of the six bands, and the sensor, if the labels tell them."""
    plain = [_plain(label) for label in labels]
    numbers = {int(found[2]): at for at, label in enumerate(plain) if (found := _NUMBERED.fullmatch(label))}
    if set(plain) & set(BANDS):
        positions = [plain.index(band) if band in plain else None for band in BANDS]
    elif numbers and (sensor := sensor or _sensor_of(set(numbers), is_level2(labels))):
        positions = [numbers.get(number) for number in sensor.numbers]
    else:
        return None
    if missing := [at for at, position in enumerate(positions) if position is None]:
        lacking = [BANDS[at] + (f" (B{sensor.numbers[at]})" if sensor else "") for at in missing]
        raise InputError(f"{name}: missing band {', '.join(lacking)}. All of {', '.join(BANDS)} are needed.")
    return [position for position in positions if position is not None], sensor


def _sensor_of(numbers: set[int], level2: bool) -> Sensor | None:
    if numbers == set(TM.numbers):
        return TM
    # B1 to B7 could be either sensor, or just a count of the bands; B12 is Sentinel-2's.
    counted = numbers == set(range(1, len(numbers) + 1)) and len(numbers) < 9
    return OLI if (level2 or not counted) and 12 not in numbers and (level2 or 7 in numbers) else None


def look_at(bands: Sequence[Band]) -> Array:
    """(band, pixel): a sample of the stored values, without fill. Empty for an empty raster."""
    first = bands[0][0]
    found: list[Array] = [np.empty((len(bands), 0))]
    patches = first.patches()
    for index, window in enumerate(chain(patches, first.grid.tiles(512))):
        if index >= len(patches) and sum(part.shape[1] for part in found):
            break
        values = np.array([raster.read(window, [band]).ravel() for raster, band in bands], float)
        fill = (np.abs(values) > 1e30) | np.isnan(values) | (values <= -9999) | (values == first.nodata)
        found.append(values[:, ~fill.any(axis=0) & (values.max(axis=0) > 0)])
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
    if not (0.005 < high * scale + offset < 1.7) or (like_level2 and offset == 0 and middle < 20_000):
        raise InputError(
            f"{name}: with scale {scale:g} and offset {offset:g}, its reflectance would run from "
            f"{low * scale + offset:.3g} to {high * scale + offset:.3g}, which land's does not. Likely: {likely}."
        )
    return stated
