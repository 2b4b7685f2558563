"""Harmonized Landsat and Sentinel-2 (HLS), version 2. L30 comes from Landsat, and S30 from Sentinel-2."""

import re
from functools import partial

from forestmass.imagery.scene import QualityRule, Scene
from forestmass.imagery.sources.files import File
from forestmass.imagery.sources.source import (
    UNUSED,
    FileRole,
    Hints,
    Product,
    SensorFamily,
    dates_by_day_of_year,
    key_of,
    overpass_of,
)
from forestmass.imagery.sources.stack import bands_of, calibrated
from forestmass.imagery.sources.values import TEN_THOUSANDTHS, scaled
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
_DAY = re.compile(r"(?:\.|doy)(?P<year>(?:19|20)\d\d)(?P<day>[0-3]\d\d)(?:T\d{6}|(?!\d))")
_dates = partial(dates_by_day_of_year, _DAY)
_UNUSED_FILE = re.compile(
    r".*HLS\.[LS]30\.T\w{5}\.\d{7}T\d{6}\.v\d\.\d[._]"
    r"([SV][AZ]A|coastal-aerosol|water-vapor|cirrus|tir[12])(\.subset)?\.tiff?",
    re.IGNORECASE,
)
_APPEEARS_FILE = re.compile(
    r"(?P<name>HLS[LS]30\.\d{3})_(?P<label>[^_]+)(?P<tail>_doy\d{7}.*)\.tiff?", re.IGNORECASE
)


def _l30_or_s30(name: str) -> str | None:
    return found[1].upper() if (found := _PRODUCT.search(name)) else None


def _role_of(file: File) -> FileRole | None:
    if found := _APPEEARS_FILE.fullmatch(file.name):
        return FileRole(found["name"] + found["tail"], file.folder, "", found["label"])
    return UNUSED if _UNUSED_FILE.fullmatch(file.name) else None


def _uses(name: str, key: str) -> bool:
    if (variant := _l30_or_s30(name)) and re.fullmatch(r"b\d+a?", key):
        return key in map(key_of, _NUMBERS[variant].values())
    return True


def _scene(product: Product, hints: Hints) -> Scene:
    name, item = product.name, product.item
    by_bands = "S30" if {"b8a", "b12"} & set(product.keys) else "L30"
    variant = _l30_or_s30(item.description if item else name) or by_bands
    quality = ((flags, FMASK),) if (flags := product.flags("fmask")) else ()
    bands = bands_of(product, _NUMBERS[variant], quality, hints)
    red = bands["red"].raster
    if (item or red.is_remote) and red.dtype == "int16" and not product.is_stack:  # as NASA delivers it
        bands = scaled(bands, TEN_THOUSANDTHS)
    else:
        bands = calibrated(product, bands, quality, hints, TEN_THOUSANDTHS)
    dates = (item.dates if item else None) or _dates(name)
    return Scene(
        name=name,
        grid=red.grid,
        bands=bands,
        quality=quality,
        kind="surface",
        sensor=f"HLS-{variant}",
        dates=dates,
        overpass=overpass_of(variant, dates),
    )


HLS = SensorFamily(
    "HLS",
    ("HLS-L30", "HLS-S30"),
    lambda name, keys: bool(_l30_or_s30(name)) or "fmask" in keys,
    _scene,
    _role_of,
    _uses,
    _dates,
    flags=("Fmask",),
    cloud_rule=FMASK,
)
