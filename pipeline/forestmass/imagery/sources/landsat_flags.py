"""Landsat's quality bands."""

import numpy as np

from forestmass.errors import InputError
from forestmass.imagery.periods import dates_in
from forestmass.imagery.scene import Asset, QualityRule
from forestmass.imagery.sources.source import Layers, key_of
from forestmass.imagery.sources.values import patches, stored_in
from forestmass.notices import warn
from forestmass.reasons import Reason
from forestmass_tiles.grid import Array

OLD_BQA = "BQA before Collection 1"  # the same file name, with other bits
# (reason, bits that must all be set), and the first that matches counts.
# QA_PIXEL's own "clear" bit is set on shadows too, so it is not used.
_BITS: dict[str, tuple[tuple[Reason, int], ...]] = {
    "QA_PIXEL": (
        (Reason.CLOUD, 1 << 1),  # dilated
        (Reason.CLOUD, 1 << 2),  # cirrus
        (Reason.CLOUD, 1 << 3),
        (Reason.SHADOW, 1 << 4),
        (Reason.SNOW, 1 << 5),
        (Reason.WATER, 1 << 7),
    ),
    "pixel_qa": (  # Collection 1 surface reflectance
        (Reason.CLOUD, 1 << 5),
        (Reason.CLOUD, 3 << 8),  # cirrus
        (Reason.SHADOW, 1 << 3),
        (Reason.SNOW, 1 << 4),
        (Reason.WATER, 1 << 2),
        (Reason.MISSING_BAND, 1 << 10),
    ),
    "BQA": (
        (Reason.CLOUD, 1 << 4),
        (Reason.CLOUD, 3 << 11),  # cirrus, shadow and snow count at high confidence
        (Reason.SHADOW, 3 << 7),
        (Reason.SNOW, 3 << 9),
        (Reason.SATURATED, 1 << 2),
        (Reason.SATURATED, 1 << 3),
        (Reason.MISSING_BAND, 1 << 1),
    ),
    OLD_BQA: (
        (Reason.CLOUD, 3 << 14),
        (Reason.CLOUD, 3 << 12),  # cirrus
        (Reason.SNOW, 3 << 10),
        (Reason.WATER, 2 << 4),  # USGS marked it at medium confidence, and never higher
        (Reason.MISSING_BAND, 1 << 1),
        (Reason.MISSING_BAND, 1 << 2),
    ),
}
_AEROSOL = ("SR_QA_AEROSOL", "sr_aerosol")
LABELS = ("QA_PIXEL", "pixel_qa", "BQA", "QA_RADSAT", "radsat_qa", *_AEROSOL)
_WATER = 1 << 7
_MANY = 12  # impossible values: more than a hand that edits flags would write


def quality_of(
    layers: Layers, saturation_bits: int, *, before_collections: bool
) -> list[tuple[Asset, QualityRule]]:
    """The quality bands that hold flags, with their rules. `saturation_bits` are QA_RADSAT's for the six bands."""
    found = {label: asset for label in LABELS if (asset := layers.flags(key_of(label)))}
    if "pixel_qa" in found:
        found.pop("BQA", None)
    for label, asset in found.items():
        if label in _BITS and not _is_as_delivered(layers, asset) and _is_averaged(layers, label, asset):
            if not layers.is_stack:
                raise InputError(
                    f"{asset.raster.path}: its values are averages, and no longer flags. "
                    "Resample quality bands by nearest neighbour, or give the files as USGS delivers them."
                )
            warn("imagery.averaged_flags", scene=layers.name, band=label)
            return []
    return [
        (asset, _rule(OLD_BQA if label == "BQA" and before_collections else label, saturation_bits))
        for label, asset in found.items()
    ]


def _rule(label: str, saturation_bits: int) -> QualityRule:
    if label in _AEROSOL:
        return QualityRule(label, (), hazy=(3 << 6, 3 << 6))
    if label in _BITS:  # no product's flags are zero, which exports write as fill
        fill = (Reason.NO_SCENE, 0xFFFF, 0), (Reason.NO_SCENE, 1, 1)
        return QualityRule(label, (*fill, *((why, bits, bits) for why, bits in _BITS[label])))
    used = saturation_bits if label == "QA_RADSAT" else (saturation_bits & 0x7F) << 1
    return QualityRule(label, tuple((Reason.SATURATED, 1 << n, 1 << n) for n in range(16) if used >> n & 1))


QA_PIXEL = _rule("QA_PIXEL", 0)


def _is_as_delivered(layers: Layers, asset: Asset) -> bool:
    """USGS's pixels are 30 m, with their edges at 15 m past a multiple of 30."""
    corner = asset.raster.grid.transform
    on_lattice = (corner.a, corner.c % 30, corner.f % 30) == (30, 15, 15)
    return not layers.is_stack and asset.raster.dtype == "uint16" and (on_lattice or layers.item is not None)


def _is_averaged(layers: Layers, label: str, asset: Asset) -> bool:
    grid = asset.raster.grid
    values = np.unique(stored_in(asset, grid, patches(grid, size=128)))
    values = values[(values > 1) & (values < 0xFFFF)]
    if (values % 1).any():
        return True
    if label != "QA_PIXEL":
        return False
    codes = values.astype(int)
    impossible = codes[~_is_possible(codes)]
    if len(impossible) >= _MANY or any(
        np.isin(2 * code - codes[codes < code], codes).any() for code in impossible
    ):
        return True
    # The median of two clear values, 21824 and 22080, is the value of water.
    dates = dates_in(layers.name)
    return (not dates or dates[0] != dates[1] or 22080 in codes) and _has_green_water(layers, asset)


def _is_possible(codes: Array) -> Array:
    """Cloud, shadow and snow are flagged just where their confidence is high, and no confidence is unset."""
    agree = [(codes >> flag & 1 == 1) == (codes >> at & 3 == 3) for flag, at in ((3, 8), (4, 10), (5, 12))]
    return np.asarray(np.all([*agree, codes >> 8 & 3 > 0, codes >> 10 & 3 > 0, codes & 1 == 0], axis=0))


def _has_green_water(layers: Layers, flags: Asset) -> bool:
    """Whether much of what is flagged as water is as bright in NIR, against red, as only plants are."""
    numbers = ("b4", "b5") if "b6" in layers.keys else ("b3", "b4")
    red, nir = (
        layers.find(word) or layers.find(number) for word, number in zip(("red", "nir"), numbers, strict=True)
    )
    if not (red and nir and layers.is_stack):
        return False
    grid = flags.raster.grid
    codes, reds, nirs = (
        np.nan_to_num(stored_in(a, grid, patches(grid, size=128)).astype(float)) for a in (flags, red, nir)
    )
    water = (codes > 1) & (codes // _WATER % 2 == 1)
    return bool(water.any() and (nirs[water] > 1.6 * reds[water].clip(0.05)).mean() > 0.2)
