"""Landsat 4 to 9: USGS products of all collections, orders from its ESPA service, and stacks made from them."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from forestmass.errors import InputError
from forestmass.imagery.scene import BANDS, Asset, Quality, Scene
from forestmass.imagery.sources import landsat_flags
from forestmass.imagery.sources.files import File
from forestmass.imagery.sources.mtl import MTL, Mtl
from forestmass.imagery.sources.source import (
    METADATA,
    UNUSED,
    FileRole,
    Hints,
    Product,
    SensorFamily,
    dates_by_day_of_year,
    key_of,
    overpass_of,
)
from forestmass.imagery.sources.stack import bands_of, calibrated, checked_sample
from forestmass.imagery.sources.values import (
    AS_IS,
    LEVEL2,
    TEN_THOUSANDTHS,
    decide_factors,
    reflectance_fault,
    sample_bands,
    scaled,
    stated_factors,
)
from forestmass.notices import assume


@dataclass(frozen=True)
class Sensor:
    """A Landsat instrument."""

    name: str
    numbers: tuple[int, ...]  # of the six bands, from blue to SWIR2
    radsat: int  # the QA_RADSAT bits that mark those as saturated, or a pixel as hidden by terrain or dropped


OLI = Sensor("OLI", (2, 3, 4, 5, 6, 7), 0b1000_0111_1110)
ETM = Sensor("ETM+", (1, 2, 3, 4, 5, 7), 0b0010_0101_1111)
TM = Sensor("TM", ETM.numbers, ETM.radsat)
SENSORS = {4: TM, 5: TM, 7: ETM, 8: OLI, 9: OLI}  # by satellite
MAX_REFLECTANCE = 1.5  # a median above this is of counts
MIN_RED = -0.05  # a median below this shows that an MTL's factors were applied already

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
_NEEDS_MTL = "Level-1 counts need the scene's MTL file beside them"
_dates = partial(dates_by_day_of_year, _SCENE_ID)


@dataclass(frozen=True)
class ProductId:
    """What a USGS product id says. Ids from before the collections give no level."""

    id: str
    satellite: int
    level: str = ""
    collection: int = 0

    @property
    def sensor(self) -> Sensor | None:
        """None for MSS, which Landsat 4 and 5 carried too."""
        return None if self.id[1] in "Mm" else SENSORS.get(self.satellite)


def product_id_in(name: str) -> ProductId | None:
    """The USGS id in a file's name, if it has one.

    >>> product_id_in("LC09_L2SP_010065_20220129_20220131_02_T1_SR_B4.TIF").satellite
    9
    """
    if found := _PRODUCT_ID.search(name):
        return ProductId(found[0], int(found["satellite"]), found["level"].upper(), int(found["collection"]))
    return ProductId(found[0], int(found["satellite"])) if (found := _SCENE_ID.search(name)) else None


def files_beside(address: str) -> list[File]:
    """The files of the product that a remote folder, MTL or band belongs to: servers do not list their folders."""
    folder, _, name = address.rstrip("/").rpartition("/")
    usgs = product_id_in(name)
    if "?" in address or not usgs or not re.fullmatch(rf"{usgs.id}(_MTL\.\w+|(_SR)?_B\d\.TIF)?", name):
        return []
    folder = f"{folder}/{name}" if name == usgs.id else folder
    prefix = "SR_" if usgs.level.startswith("L2") else ""
    labels = [f"{prefix}B{n}" for n in (usgs.sensor.numbers if usgs.sensor else [1])]
    quality = ["QA_PIXEL", "QA_RADSAT", *["SR_QA_AEROSOL"] * bool(prefix)] if usgs.collection > 1 else ["BQA"]
    needed = [f"{usgs.id}_{label}.TIF" for label in labels]
    others = [f"{usgs.id}_{label}.TIF" for label in quality]
    others.append(name if MTL.search(name) else f"{usgs.id}_MTL.txt")
    return [
        File(file, folder, f"{folder}/{file}", optional=file not in (*needed, name))
        for file in needed + others
    ]


def stem_of(name: str, file: File) -> str:
    """The stem of the name of a file's MTL (metadata) file."""
    return usgs.id if (usgs := product_id_in(name)) else name or Path(file.folder).name


def _role_of(file: File) -> FileRole | None:
    if found := MTL.search(file.name):
        stem = stem_of(file.name[: found.start()], file)
        return FileRole(stem, file.folder, stem, METADATA)
    return UNUSED if product_id_in(file.name) and _NOT_REFLECTIVE.search(file.name) else None


def _satellite(name: str) -> int | None:
    found = _PRODUCT_ID.search(name) or _SCENE_ID.search(name) or _OTHER_ID.search(name)
    return int(found["satellite"]) if found else None


def _claims(name: str, keys: set[str]) -> bool:
    return bool(_satellite(name) or keys & _FLAG_KEYS or any(re.fullmatch(r"b\d+", key) for key in keys))


def _uses(name: str, key: str) -> bool:
    sensor = usgs.sensor if (usgs := product_id_in(name)) else None
    if sensor and re.fullmatch(r"b\d\d?", key) and key not in _TENFOLD:
        return int(key[1:]) in sensor.numbers
    return True


def _sensor_of(product: Product, level2: bool) -> Sensor | None:
    """The sensor that the band numbers imply. None if they could be Sentinel-2's, or merely count the bands."""
    keys = set(product.keys)
    numbers = {int(key[1:]) for key in keys if re.fullmatch(r"b\d+", key)}
    if "b6vcid1" in keys:
        return ETM
    if not numbers:
        return None
    if numbers == set(TM.numbers) and not keys & {"srqaaerosol", "sraerosol"}:
        return TM
    has_thermal = 10 in numbers and (11 in numbers or 8 not in numbers)  # Sentinel-2's Level-2A has no B10
    is_landsat = has_thermal or (max(numbers) > 7 and keys & _FLAG_KEYS)
    oli = set(OLI.numbers)
    return OLI if level2 or numbers == oli or (numbers > oli and is_landsat) else None


def _scene(product: Product, hints: Hints) -> Scene:
    name, item = product.name, product.item
    if set(product.keys) & _TENFOLD and not product.is_stack:
        raise InputError(
            f"{name}: a product of this age has no reflectance factors. "
            "Fetch this scene's Collection 2 version from USGS."
        )
    mtl = Mtl.parse(product.metadata.name, product.metadata.read()) if product.metadata else None
    usgs = _best_id(name, mtl)
    if usgs and not usgs.sensor:
        raise InputError(f"{name}: MSS has no blue or SWIR band. Use TM, ETM+ or OLI (Landsat 4 to 9).")
    product, espa_kind = _espa_bands(product)
    level2 = not espa_kind and (
        any(re.match(r"sr_?b\d", label, re.IGNORECASE) for label in product.labels)
        or bool(usgs and usgs.level.startswith("L2"))
        or bool(item and "L2" in (item.get("landsat:correction") or item.collection.upper()))
    )
    if mtl and level2 and not mtl.is_surface:
        raise InputError(f"{mtl.name}: this is a Level-1 MTL, beside Level-2 bands. Use their own, or none.")
    satellite = usgs.satellite if usgs else _satellite(item.description if item else name)
    sensor = SENSORS.get(satellite or 0) or _sensor_of(product, level2 or bool(espa_kind))
    radsat = sensor.radsat if sensor else 0xFFFF
    quality = landsat_flags.quality_bands(
        product, radsat, before_collections=bool(usgs and not usgs.collection)
    )
    numbers = {band: f"B{n}" for band, n in zip(BANDS, sensor.numbers, strict=True)} if sensor else {}
    bands = bands_of(product, numbers, quality, hints)
    if espa_kind:
        bands = calibrated(product, bands, quality, hints, TEN_THOUSANDTHS)
    else:
        bands = _as_reflectance(
            product, bands, quality, hints, mtl, sensor, level2=level2, is_product=bool(usgs)
        )
    surface = level2 or bool(mtl and mtl.is_surface)
    usual = "surface" if "pixelqa" in product.keys else "toa" if usgs else None
    dates = _dates(usgs.id if usgs else name)
    return Scene(
        name=name,
        grid=bands["red"].raster.grid,
        bands=bands,
        quality=tuple(quality),
        kind=espa_kind or ("surface" if surface else hints.kind or usual),
        sensor=sensor.name if sensor else None,
        dates=dates,
        overpass=overpass_of(satellite, (item.dates if item else None) or dates),
        sun=mtl.sun if mtl else None,
    )


def _best_id(name: str, mtl: Mtl | None) -> ProductId | None:
    """The id in the name or the MTL. One that states a collection wins, as archives keep older ids as names."""
    names = [name, *(mtl.get(key) or "" for key in ("LANDSAT_PRODUCT_ID", "LANDSAT_SCENE_ID") if mtl)]
    return min(filter(None, map(product_id_in, names)), key=lambda usgs: not usgs.collection, default=None)


def _espa_bands(product: Product) -> tuple[Product, str | None]:
    """An ESPA order may hold counts and both kinds of reflectance. Keep the most processed, and give its kind."""
    for prefix, kind in (("sr_band", "surface"), ("toa_band", "toa")):
        if any(label.lower().startswith(prefix) for label in product.labels):
            kept = (
                label.lower().startswith(prefix) or key_of(label) in _FLAG_KEYS for label in product.labels
            )
            return product.keeping(kept), kind
    return product, None


def _as_reflectance(
    product: Product,
    bands: dict[str, Asset],
    quality: Quality,
    hints: Hints,
    mtl: Mtl | None,
    sensor: Sensor | None,
    *,
    level2: bool,
    is_product: bool,
) -> dict[str, Asset]:
    """The bands with the MTL's factors, or Level 2's, or stated ones: the first that fit the pixels."""
    name, red = product.name, bands["red"]
    as_delivered = not product.is_stack and red.raster.dtype.startswith("uint")
    is_from_provider = as_delivered and (product.item or red.raster.is_remote)
    if level2 and is_from_provider and (red.scale, red.offset) in (AS_IS, LEVEL2):
        return scaled(bands, LEVEL2)
    if mtl and sensor and as_delivered:
        own = _with_factors(bands, mtl, sensor)
        reds = sample_bands(bands, quality, hints, briefly=True)[2] * own["red"].scale + own["red"].offset
        if not reds.size or np.median(reds) > MIN_RED:
            return own
    sample, stated = checked_sample(product, bands, quality, hints), stated_factors(name, bands, hints)
    if is_product and not level2 and not stated and sample.size and np.median(sample) > MAX_REFLECTANCE:
        if mtl and sensor:
            own = _with_factors(bands, mtl, sensor)
            factors = np.array([(own[band].scale, own[band].offset) for band in BANDS])
            if not reflectance_fault(sample * factors[:, :1] + factors[:, 1:], AS_IS):
                assume("imagery.level1_counts", scene=name)
                return own
        cause = "its values are not the counts that its MTL describes" if mtl else _NEEDS_MTL
        raise InputError(f"{name}: {cause}. If these are reflectance already, set --scale.")
    return scaled(bands, decide_factors(product, sample, stated, LEVEL2 if level2 else None))


def _with_factors(bands: dict[str, Asset], mtl: Mtl, sensor: Sensor) -> dict[str, Asset]:
    return {
        band: Asset(bands[band].raster, bands[band].band, *mtl.factors(number))
        for band, number in zip(BANDS, sensor.numbers, strict=True)
    }


LANDSAT = SensorFamily(
    "Landsat",
    (TM.name, ETM.name, OLI.name),
    _claims,
    _scene,
    _role_of,
    _uses,
    _dates,
    flags=landsat_flags.LABELS,
    cloud_rule=landsat_flags.QA_PIXEL,
)
