"""Harmonized Landsat and Sentinel-2, version 2: L30 and S30 are one family."""

import re
from datetime import date, timedelta

from forestmass.imagery.periods import Period, dates_in
from forestmass.imagery.scene import QualityRule, Scene
from forestmass.imagery.sources.files import File
from forestmass.imagery.sources.source import UNUSED, Hints, Layers, Place, Source, key_of
from forestmass.imagery.sources.stack import bands_of, checked_sample
from forestmass.imagery.sources.values import TEN_THOUSANDTHS, scaled, settle, stated_factors
from forestmass.reasons import Reason

_VISIBLE = {"blue": "B02", "green": "B03", "red": "B04"}
# S30 has a B05 to B07 too, and L30 a B11, so a mix-up would raise no error.
_NUMBERS = {
    "L30": _VISIBLE | {"nir": "B05", "swir1": "B06", "swir2": "B07"},
    "S30": _VISIBLE
    | {"nir": "B8A", "swir1": "B11", "swir2": "B12", "rededge1": "B05", "rededge2": "B06", "rededge3": "B07"},
}
FMASK = QualityRule(
    "Fmask",
    (
        (Reason.NO_SCENE, 0xFFFF, 255),
        (Reason.CLOUD, 1 << 1, 1 << 1),
        (Reason.SHADOW, 1 << 3, 1 << 3),
        (Reason.CLOUD, 1 << 2, 1 << 2),  # beside cloud or shadow
        (Reason.SNOW, 1 << 4, 1 << 4),
        (Reason.WATER, 1 << 5, 1 << 5),
    ),
    hazy=(3 << 6, 3 << 6),
)
_PRODUCT = re.compile(r"(?<![a-z])HLS2?[._-]?([LS]30)", re.IGNORECASE)
_DAY = re.compile(r"(?:\.|doy)((?:19|20)\d\d)([0-3]\d\d)(?:T\d{6}|(?!\d))")
_UNUSED_FILE = re.compile(
    r".*HLS\.[LS]30\.T\w{5}\.\d{7}T\d{6}\.v\d\.\d[._]"
    r"([SV][AZ]A|coastal-aerosol|water-vapor|cirrus|tir[12])(\.subset)?\.tiff?",
    re.IGNORECASE,
)
_APPEEARS_FILE = re.compile(
    r"(?P<name>HLS[LS]30\.\d{3})_(?P<label>[^_]+)(?P<tail>_doy\d{7}.*)\.tiff?", re.IGNORECASE
)


def _product(name: str) -> str | None:
    return found[1].upper() if (found := _PRODUCT.search(name)) else None


def _place(file: File) -> Place | None:
    if found := _APPEEARS_FILE.fullmatch(file.name):
        return Place(found["name"] + found["tail"], file.folder, "", found["label"])
    return UNUSED if _UNUSED_FILE.fullmatch(file.name) else None


def _uses(name: str, key: str) -> bool:
    product = _product(name)
    return not (product and re.fullmatch(r"b\d+a?", key)) or key in map(
        key_of, _NUMBERS[product or ""].values()
    )


def _dates(name: str) -> Period | None:
    if found := _DAY.search(name):
        day = date(int(found[1]), 1, 1) + timedelta(int(found[2]) - 1)
        return day, day
    return dates_in(name)


def _scene(layers: Layers, hints: Hints) -> Scene:
    name, item = layers.name, layers.item
    product = _product(item.description if item else name) or (
        "S30" if {"b8a", "b12"} & set(layers.keys) else "L30"
    )
    quality = ((flags, FMASK),) if (flags := layers.flags("fmask")) else ()
    bands = bands_of(layers, _NUMBERS[product], quality, hints)
    red = bands["red"].raster
    if (item or red.is_remote) and red.dtype == "int16" and not layers.is_stack:
        factors = TEN_THOUSANDTHS
    else:
        sample = checked_sample(layers, bands, quality, hints)
        factors = settle(layers, sample, stated_factors(name, bands, hints), TEN_THOUSANDTHS)
    dates = (item.dates if item else None) or _dates(name)
    return Scene(
        name=name,
        grid=red.grid,
        bands=scaled(bands, factors),
        quality=quality,
        kind="surface",
        sensor=f"HLS-{product}",
        dates=dates,
        overpass=f"{product} {dates[0]}" if dates and dates[0] == dates[1] else None,
    )


HLS = Source(
    "HLS",
    ("HLS-L30", "HLS-S30"),
    lambda name, keys: bool(_product(name)) or "fmask" in keys,
    _scene,
    _place,
    _uses,
    _dates,
    flags=("Fmask",),
    cloud_rule=FMASK,
)
