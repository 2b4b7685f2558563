"""Landsat's quality bands."""

import numpy as np

from forestmass.errors import InputError
from forestmass.imagery.periods import dates_in
from forestmass.imagery.scene import Asset, QualityRule
from forestmass.imagery.sources.source import Product, key_of
from forestmass.imagery.sources.stack import stored_sample
from forestmass.notices import warn
from forestmass.reasons import Reason
from forestmass_tiles.grid import Array

OLD_BQA = "BQA before Collection 1"  # the same file name, with other bits
# Each band's tests, as (reason, bits that must all be set). The first that matches counts.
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
_CLEAR_WITH_MEDIUM_CLOUD = 22080  # QA_PIXEL. Its mean with plain clear, 21824, is 21952: the code for water
_MANY_IMPOSSIBLE = 12  # distinct codes: more than editing the flags by hand would leave
# Plants have NIR over this ratio times red (at least _DARK_RED). Real water has under this share of them.
_PLANT_RATIO, _DARK_RED, _PLANT_SHARE = 1.6, 0.05, 0.2


def quality_bands(
    product: Product, saturation_bits: int, *, before_collections: bool
) -> list[tuple[Asset, QualityRule]]:
    """The quality bands that hold flags, with their rules. `saturation_bits` are QA_RADSAT's for the six bands."""
    found = {label: asset for label in LABELS if (asset := product.flags(key_of(label)))}
    if "pixel_qa" in found:
        found.pop("BQA", None)
    for label, asset in found.items():
        if label in _BITS and not _is_as_delivered(product, asset) and _is_averaged(product, label, asset):
            if not product.is_stack:
                raise InputError(
                    f"{asset.raster.path}: its values are averages, and no longer flags. "
                    "Resample quality bands by nearest neighbour, or give the files as USGS delivers them."
                )
            warn("imagery.averaged_flags", scene=product.name, band=label)
            return []
    return [
        (asset, _rule(OLD_BQA if label == "BQA" and before_collections else label, saturation_bits))
        for label, asset in found.items()
    ]


def _rule(label: str, saturation_bits: int) -> QualityRule:
    if label in _AEROSOL:
        return QualityRule(label, (), hazy=(3 << 6, 3 << 6))
    if label in _BITS:  # 0 is no valid code: exports write it as fill
        fill = (Reason.NO_SCENE, 0xFFFF, 0), (Reason.NO_SCENE, 1, 1)
        return QualityRule(label, (*fill, *((why, bits, bits) for why, bits in _BITS[label])))
    used = saturation_bits if label == "QA_RADSAT" else (saturation_bits & 0x7F) << 1
    return QualityRule(label, tuple((Reason.SATURATED, 1 << n, 1 << n) for n in range(16) if used >> n & 1))


QA_PIXEL = _rule("QA_PIXEL", 0)


def _is_as_delivered(product: Product, asset: Asset) -> bool:
    """Whether a file is as USGS made it, whose pixels are 30 m, with their edges at 15 m past a multiple of 30."""
    corner = asset.raster.grid.transform
    on_lattice = (corner.a, corner.c % 30, corner.f % 30) == (30, 15, 15)
    return (
        not product.is_stack and asset.raster.dtype == "uint16" and (on_lattice or product.item is not None)
    )


def _is_averaged(product: Product, label: str, asset: Asset) -> bool:
    """Whether a quality band was interpolated or composited: its values are fractions, or impossible codes."""
    values = np.unique(stored_sample(asset))
    values = values[(values > 1) & (values < 0xFFFF)]
    if (values % 1).any():
        return True
    if label != "QA_PIXEL":
        return False
    codes = values.astype(int)
    impossible = codes[~_is_possible(codes)]
    is_mean_of_two = (np.isin(2 * code - codes[codes < code], codes).any() for code in impossible)
    if len(impossible) >= _MANY_IMPOSSIBLE or any(is_mean_of_two):
        return True
    dates = dates_in(product.name)
    may_be_composite = not dates or dates[0] != dates[1] or _CLEAR_WITH_MEDIUM_CLOUD in codes
    return may_be_composite and _has_green_water(product, asset)


def _is_possible(codes: Array) -> Array:
    """Which QA_PIXEL codes USGS can write: each flag is set exactly where its confidence is high."""
    agree = [(codes >> flag & 1 == 1) == (codes >> at & 3 == 3) for flag, at in ((3, 8), (4, 10), (5, 12))]
    return np.asarray(np.all([*agree, codes >> 8 & 3 > 0, codes >> 10 & 3 > 0, codes & 1 == 0], axis=0))


def _has_green_water(product: Product, flags: Asset) -> bool:
    """Whether much of what is flagged as water has the high ratio of NIR to red that only plants have."""
    red = product.find("red") or product.find("b4" if "b6" in product.keys else "b3")
    nir = product.find("nir") or product.find("b5" if "b6" in product.keys else "b4")
    if not (red and nir and product.is_stack):
        return False
    codes, reds, nirs = (np.nan_to_num(stored_sample(asset).astype(float)) for asset in (flags, red, nir))
    water = (codes > 1) & (codes // _WATER % 2 == 1)
    return bool(
        water.any() and (nirs[water] > _PLANT_RATIO * reds[water].clip(_DARK_RED)).mean() > _PLANT_SHARE
    )
