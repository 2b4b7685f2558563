"""Landsat 4 to 9: USGS products of all collections, ESPA orders, and stacks made from them."""

import re
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from forestmass.errors import InputError
from forestmass.imagery.periods import Period, dates_in
from forestmass.imagery.scene import BANDS, Asset, Quality, Scene
from forestmass.imagery.sources import landsat_flags
from forestmass.imagery.sources.files import File
from forestmass.imagery.sources.mtl import MTL, Mtl
from forestmass.imagery.sources.source import METADATA, UNUSED, Hints, Layers, Place, Source, key_of
from forestmass.imagery.sources.stack import bands_of, checked_sample
from forestmass.imagery.sources.values import (
    AS_IS,
    LEVEL2,
    TEN_THOUSANDTHS,
    fault,
    look_at,
    scaled,
    settle,
    stated_factors,
)
from forestmass.notices import assume


@dataclass(frozen=True)
class Sensor:
    """`radsat` holds the QA_RADSAT bits of the six bands, and that of hidden terrain or dropped pixels."""

    name: str
    numbers: tuple[int, ...]
    radsat: int


OLI = Sensor("OLI", (2, 3, 4, 5, 6, 7), 0b1000_0111_1110)
ETM = Sensor("ETM+", (1, 2, 3, 4, 5, 7), 0b0010_0101_1111)
TM = Sensor("TM", ETM.numbers, ETM.radsat)
SENSORS = {4: TM, 5: TM, 7: ETM, 8: OLI, 9: OLI}

_PRODUCT_ID = re.compile(  # catalogues leave out the day of processing
    r"L[COTEM]0(?P<satellite>\d)_(?P<level>L[12][A-Z]{2})_\d{6}_\d{8}(?:_\d{8})?_(?P<collection>\d\d)_\w\w",
    re.IGNORECASE,
)
_SCENE_ID = re.compile(
    r"L[COTEM](?P<satellite>\d)\d{6}(?P<year>(?:19|20)\d\d)(?P<day>\d{3})[A-Z]{3}\d\d", re.IGNORECASE
)
_OTHER_ID = re.compile(
    r"(?:L[COTE]0(?=\d_\d{6}_\d{8}(?!\d))|landsat[-_](?=[45789]\b))(?P<satellite>\d)", re.IGNORECASE
)
_NOT_REFLECTIVE = re.compile(
    r"_(GM|ST|BT)_|_B6_VCID|_(SR_(CLOUD|ATMOS)|[SV][AZ]A\.)|_(SOLAR|SENSOR)_", re.IGNORECASE
)
_TENFOLD = {"b20", "b30", "b40", "b50", "b70"}  # TM's and ETM+'s bands as they were named until 2012
_FLAG_KEYS = set(map(key_of, landsat_flags.LABELS))


@dataclass(frozen=True)
class Product:
    """What a USGS product id says. Ids from before the collections give no level."""

    id: str
    satellite: int
    level: str = ""
    collection: int = 0

    @property
    def sensor(self) -> Sensor | None:
        """None for MSS, which Landsat 4 and 5 carried too."""
        return None if self.id[1] in "Mm" else SENSORS.get(self.satellite)


def product_of(name: str) -> Product | None:
    """The product whose id is in a file's name.

    >>> product_of("LC09_L2SP_010065_20220129_20220131_02_T1_SR_B4.TIF").satellite
    9
    """
    if found := _PRODUCT_ID.search(name):
        return Product(found[0], int(found["satellite"]), found["level"].upper(), int(found["collection"]))
    return Product(found[0], int(found["satellite"])) if (found := _SCENE_ID.search(name)) else None


def files_beside(address: str) -> list[File]:
    """The files of the product that a remote folder, MTL or band belongs to: servers do not list their folders."""
    folder, _, name = address.rstrip("/").rpartition("/")
    product = product_of(name)
    if "?" in address or not product or not re.fullmatch(rf"{product.id}(_MTL\.\w+|(_SR)?_B\d\.TIF)?", name):
        return []
    folder = f"{folder}/{name}" if name == product.id else folder
    prefix = "SR_" if product.level.startswith("L2") else ""
    labels = [f"{prefix}B{n}" for n in (product.sensor.numbers if product.sensor else [1])]
    quality = (
        ["QA_PIXEL", "QA_RADSAT", *["SR_QA_AEROSOL"] * bool(prefix)] if product.collection > 1 else ["BQA"]
    )
    needed = [f"{product.id}_{label}.TIF" for label in labels]
    others = [
        *(f"{product.id}_{label}.TIF" for label in quality),
        name if MTL.search(name) else f"{product.id}_MTL.txt",
    ]
    return [
        File(file, folder, f"{folder}/{file}", optional=file not in (*needed, name))
        for file in needed + others
    ]


def stem_of(name: str, file: File) -> str:
    """What a file's MTL is named after."""
    return product.id if (product := product_of(name)) else name or Path(file.folder).name


def _place(file: File) -> Place | None:
    if found := MTL.search(file.name):
        stem = stem_of(file.name[: found.start()], file)
        return Place(stem, file.folder, stem, METADATA)
    return UNUSED if product_of(file.name) and _NOT_REFLECTIVE.search(file.name) else None


def _dates(name: str) -> Period | None:
    if found := _SCENE_ID.search(name):
        day = date(int(found["year"]), 1, 1) + timedelta(int(found["day"]) - 1)
        return day, day
    return dates_in(name)


def _satellite(name: str) -> int | None:
    found = _PRODUCT_ID.search(name) or _SCENE_ID.search(name) or _OTHER_ID.search(name)
    return int(found["satellite"]) if found else None


def _claims(name: str, keys: set[str]) -> bool:
    return bool(
        _satellite(name) or keys & (_FLAG_KEYS | _TENFOLD) or any(re.fullmatch(r"b\d+", key) for key in keys)
    )


def _uses(name: str, key: str) -> bool:
    sensor = product.sensor if (product := product_of(name)) else None
    return not (
        sensor and re.fullmatch(r"b\d\d?", key) and key not in _TENFOLD and int(key[1:]) not in sensor.numbers
    )


def _sensor_of(layers: Layers, level2: bool) -> Sensor | None:
    """None where the numbers could be Sentinel-2's, or just a count of the bands."""
    keys = set(layers.keys)
    numbers = {int(key[1:]) for key in keys if re.fullmatch(r"b\d+", key)}
    if "b6vcid1" in keys:
        return ETM
    if not numbers:
        return None
    if numbers == set(TM.numbers) and not keys & {"srqaaerosol", "sraerosol"}:
        return TM
    has_thermal = 10 in numbers and (11 in numbers or 8 not in numbers)  # Sentinel-2's Level-2A has no B10
    told = has_thermal or (max(numbers) > 7 and keys & _FLAG_KEYS)
    return OLI if level2 or numbers == set(OLI.numbers) or (set(OLI.numbers) < numbers and told) else None


def _scene(layers: Layers, hints: Hints) -> Scene:
    name = layers.name
    if set(layers.keys) & _TENFOLD and not layers.is_stack:
        raise InputError(
            f"{name}: a product of this age has no reflectance factors. "
            "Fetch this scene's Collection 2 version from USGS."
        )
    mtl = Mtl.parse(layers.metadata[0].name, layers.metadata[0].read()) if layers.metadata else None
    product = _product(name, mtl)
    if product and not product.sensor:
        raise InputError(f"{name}: MSS has no blue or SWIR band. Use TM, ETM+ or OLI (Landsat 4 to 9).")
    layers, espa_kind = _espa_bands(layers)
    level2 = not espa_kind and (
        any(re.match(r"sr_?b\d", label, re.IGNORECASE) for label in layers.labels)
        or bool(product and product.level.startswith("L2"))
        or bool(
            layers.item and "L2" in (layers.item.get("landsat:correction") or layers.item.collection.upper())
        )
    )
    if mtl and level2 and not mtl.is_surface:
        raise InputError(f"{mtl.name}: this is a Level-1 MTL, beside Level-2 bands. Use their own, or none.")
    satellite = product.satellite if product else _satellite(layers.item.description if layers.item else name)
    sensor = SENSORS.get(satellite or 0) or _sensor_of(layers, level2 or bool(espa_kind))
    quality = landsat_flags.quality_of(
        layers,
        sensor.radsat if sensor else 0xFFFF,
        before_collections=bool(product and not product.collection),
    )
    numbers = {band: f"B{n}" for band, n in zip(BANDS, sensor.numbers, strict=True)} if sensor else {}
    bands = bands_of(layers, numbers, quality, hints)
    if espa_kind:
        sample = checked_sample(layers, bands, quality, hints)
        bands = scaled(bands, settle(layers, sample, stated_factors(name, bands, hints), TEN_THOUSANDTHS))
    else:
        bands = _calibrated(
            layers, bands, quality, hints, mtl, sensor, level2=level2, is_product=bool(product)
        )
    surface = level2 or bool(mtl and mtl.is_surface)
    usual = "surface" if "pixelqa" in layers.keys else "toa" if product else None
    dates = _dates(product.id if product else name)
    day = (layers.item.dates if layers.item else None) or dates
    return Scene(
        name=name,
        grid=bands["red"].raster.grid,
        bands=bands,
        quality=tuple(quality),
        kind=espa_kind or ("surface" if surface else hints.kind or usual),
        sensor=sensor.name if sensor else None,
        dates=dates,
        overpass=f"{satellite} {day[0]}" if satellite and day and day[0] == day[1] else None,
        sun=mtl.sun if mtl else None,
    )


def _product(name: str, mtl: Mtl | None) -> Product | None:
    """The id of a collection comes first: archives keep the older scene id as a name."""
    names = [name, *(mtl.get(key) or "" for key in ("LANDSAT_PRODUCT_ID", "LANDSAT_SCENE_ID") if mtl)]
    return min(filter(None, map(product_of, names)), key=lambda product: not product.collection, default=None)


def _espa_bands(layers: Layers) -> tuple[Layers, str | None]:
    """An ESPA order's best bands alone, and their kind. It may hold counts and both kinds of reflectance."""
    for prefix, kind in (("sr_band", "surface"), ("toa_band", "toa")):
        if any(label.lower().startswith(prefix) for label in layers.labels):
            keep = [
                label.lower().startswith(prefix) or key_of(label) in _FLAG_KEYS for label in layers.labels
            ]
            return replace(
                layers, labels=[label * kept for label, kept in zip(layers.labels, keep, strict=True)]
            ), kind
    return layers, None


def _calibrated(
    layers: Layers,
    bands: dict[str, Asset],
    quality: Quality,
    hints: Hints,
    mtl: Mtl | None,
    sensor: Sensor | None,
    *,
    level2: bool,
    is_product: bool,
) -> dict[str, Asset]:
    """The bands with the MTL's factors, or Level 2's, or stated ones: the first that the pixels bear out."""
    name, red = layers.name, bands["red"]
    as_delivered = not layers.is_stack and red.raster.dtype.startswith("uint")
    if (
        level2
        and as_delivered
        and (layers.item or red.raster.is_remote)
        and (red.scale, red.offset) in (AS_IS, LEVEL2)
    ):
        return scaled(bands, LEVEL2)
    if mtl and sensor and as_delivered:
        own = _with_factors(bands, mtl, sensor)
        reds = look_at(bands, quality, hints, briefly=True)[2] * own["red"].scale + own["red"].offset
        if not reds.size or np.median(reds) > -0.05:
            return own
    sample, stated = checked_sample(layers, bands, quality, hints), stated_factors(name, bands, hints)
    if is_product and not level2 and not stated and sample.size and np.median(sample) > 1.5:
        if mtl and sensor:
            own = _with_factors(bands, mtl, sensor)
            factors = np.array([(own[band].scale, own[band].offset) for band in BANDS])
            if not fault(sample * factors[:, :1] + factors[:, 1:], AS_IS):
                assume("imagery.level1_counts", scene=name)
                return own
        raise InputError(
            f"{name}: {'its values are not the counts that its MTL describes' if mtl else _NEEDS_MTL}. "
            "If these are reflectance already, set --scale."
        )
    return scaled(bands, settle(layers, sample, stated, LEVEL2 if level2 else None))


_NEEDS_MTL = "Level-1 counts need the scene's MTL file beside them"


def _with_factors(bands: dict[str, Asset], mtl: Mtl, sensor: Sensor) -> dict[str, Asset]:
    return {
        band: Asset(bands[band].raster, bands[band].band, *mtl.factors(number))
        for band, number in zip(BANDS, sensor.numbers, strict=True)
    }


LANDSAT = Source(
    "Landsat",
    (TM.name, ETM.name, OLI.name),
    _claims,
    _scene,
    _place,
    _uses,
    _dates,
    flags=landsat_flags.LABELS,
    cloud_rule=landsat_flags.QA_PIXEL,
)
