"""Sentinel-2 Level-2A: .SAFE products, loose bands, catalogues' files, and stacks made from them."""

import re
from dataclasses import replace
from pathlib import PurePath
from xml.etree.ElementTree import ParseError, fromstring

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.imagery.periods import dates_in
from forestmass.imagery.scene import BANDS, Asset, Quality, QualityRule, Scene
from forestmass.imagery.sources.files import File
from forestmass.imagery.sources.source import (
    METADATA,
    UNUSED,
    FileRole,
    Hints,
    Product,
    SensorFamily,
    overpass_of,
)
from forestmass.imagery.sources.stac import parse_items
from forestmass.imagery.sources.stack import bands_of, checked_sample, stored_sample
from forestmass.imagery.sources.values import (
    MIN_SAMPLE_PIXELS,
    SENTINEL_OFFSET,
    TEN_THOUSANDTHS,
    Factors,
    clear_values,
    decide_factors,
    patches,
    prefetch,
    scaled,
    stated_factors,
)
from forestmass.notices import assume, warn
from forestmass.reasons import Reason
from forestmass_tiles.grid import Array, Grid, offset_of

NUMBERS = {
    "blue": "B02",
    "green": "B03",
    "red": "B04",
    "nir": "B8A",  # the narrow band, which matches Landsat's
    "swir1": "B11",
    "swir2": "B12",
    "rededge1": "B05",
    "rededge2": "B06",
    "rededge3": "B07",
    "nir_broad": "B08",
}
# The scene classification layer (SCL). Classes 2 (dark) and 7 (unclassified) are kept: they hold shaded forest.
_CLASSES = {
    0: Reason.NO_SCENE,
    1: Reason.SATURATED,
    3: Reason.SHADOW,
    6: Reason.WATER,
    **dict.fromkeys((8, 9, 10), Reason.CLOUD),
    11: Reason.SNOW,
}
SCL = QualityRule("SCL", tuple((why, 0xFFFF, code) for code, why in _CLASSES.items()), margin_m=60)
# Earth Engine's band: bit 10 is opaque cloud, and bit 11 cirrus. A value with higher bits is fill.
# It is blank from 2022-01-25 to 2024-02-28.
QA60 = QualityRule(
    "QA60", tuple((Reason.CLOUD, 0xF000 | 1 << bit, 1 << bit) for bit in (10, 11)), misses_cloud=True
)
_OFFSET_COUNTS = 1000  # added to every count from baseline 04.00 on
_WITHOUT_OFFSET = 900  # counts that are typically below this cannot hold the offset
_PLANT_CONTRAST = 1500  # counts of NIR above red, which no offset changes
_MIN_PIXELS = 50  # to tell the offset by
_GLIMPSE_ROWS = 16  # of a block, which are decoded for a first look
_OFFSET_BANDS = ("nir", "red", "blue", "swir2")  # they reveal the offset, as plants are dark in all but NIR
_NAMED = re.compile(
    r"(?<![a-z\d])(S2[A-D]_|sentinel[-_ ]?2(?!\d))|(?<![a-z\d])T\d\d[A-Z]{3}_\d{8}T\d{6}", re.IGNORECASE
)
_ESA_FILE = re.compile(
    r"(?P<name>.*T\d\d[A-Z]{3}_\d{8}T\d{6})_(?P<label>(?:B\d[\dA]|SCL|AOT|WVP|TCI|PVI)(?:_\d0m)?)(?P<tail>[_-]\w+)?\.\w+"
)
_INSIDE_PRODUCT = re.compile(r"[\\/](GRANULE[\\/].*|(IMG_DATA[\\/])?R\d0m)$")


def _role_of(file: File) -> FileRole | None:
    root = _INSIDE_PRODUCT.sub("", file.folder)
    folder_name = PurePath(root).name.removesuffix(".SAFE")
    is_item = _NAMED.match(folder_name) and file.name == f"{folder_name}.json"
    if is_item or re.fullmatch(r"MTD_MSIL(2A|1C)\.xml", file.name):
        return FileRole("", root, "", METADATA)
    if found := _ESA_FILE.fullmatch(file.name):
        is_named = re.match(r"S2[A-D]_", folder_name) and dates_in(folder_name) == dates_in(
            found["name"][-15:]
        )
        name = (folder_name if is_named else found["name"]) + (found["tail"] or "")
        return FileRole(name, root, "", found["label"])
    return UNUSED if "GRANULE" in file.folder[len(root) :] else None


def _uses(_: str, key: str) -> bool:
    return key not in ("b1", "b9", "b10", "aot", "wvp", "tci", "pvi")


def _scene(product: Product, hints: Hints) -> Scene:
    name, (full_name, declared) = product.name, _declared(product)
    is_level1 = "L1C" in full_name.upper()
    if is_level1 and not product.is_stack:
        raise InputError(
            f"{name}: Level-1C has no atmospheric correction and no SCL cloud mask. Fetch its Level-2A product."
        )
    has_sizes = any(re.search(r"_\d0m$", label) for label in product.labels)
    level2 = "L2A" in full_name.upper() or "scl" in product.keys or has_sizes
    size = 10 if hints.resolution and hints.resolution < 20 else 20
    product = _at_resolution(product, size)
    quality = tuple((x, rule) for x, rule in ((_classes(product), SCL), (product.flags("qa60"), QA60)) if x)
    has_narrow = bool({"b8a", "nir"} & set(product.keys)) or "b8" not in product.keys
    numbers = NUMBERS if has_narrow else NUMBERS | {"nir": "B08"}
    if product.is_stack:
        bands = bands_of(product, numbers, quality, hints)
    else:
        bands = product.bands(numbers, may_lack_swir=hints.may_lack_swir)
    if not has_narrow:
        assume("imagery.broad_nir", scene=name)
    grid = (bands["red"] if size == 10 else bands.get("swir1", bands["nir"])).raster.grid
    if not product.is_stack:
        bands = {name: _at_pixels_of(grid, asset) for name, asset in bands.items()}
    dates = dates_in(full_name) or (product.item.dates if product.item else None)
    kind = "surface" if level2 else hints.kind or ("toa" if is_level1 else None)
    return Scene(
        name=name,
        grid=grid,
        bands=scaled(bands, _factors(product, bands, quality, grid, declared, hints)),
        quality=quality,
        kind=kind,
        sensor="MSI" if has_narrow else "MSI-B08",
        dates=dates,
        overpass=overpass_of("Sentinel-2", dates),
        terrain_corrected=kind == "surface",
    )


def _at_resolution(product: Product, size: int) -> Product:
    """Each band once, from the file nearest to this pixel size."""
    sizes = [int(found[1]) if (found := re.search(r"_(\d0)m$", label)) else 0 for label in product.labels]
    best: dict[str, int] = {}
    for key, own in sorted(zip(product.keys, sizes, strict=True), key=lambda pair: abs(pair[1] - size)):
        best.setdefault(key, own)
    # Earth Search calls B08 `nir`, and B8A `nir08`.
    labels = ["B08" if product.item and label == "nir" else label for label in product.labels]
    kept = (best[key] == own for key, own in zip(product.keys, sizes, strict=True))
    return replace(product, labels=labels).keeping(kept)


def _at_pixels_of(grid: Grid, asset: Asset) -> Asset:
    """A 10 m band's overview at 20 m, if it has one. A coarser one would mix cloud with the ground beside it."""
    overview = asset.raster.coarsened(asset.raster.grid.width / grid.width)
    return replace(asset, raster=overview) if offset_of(grid, overview.grid) else asset


def _classes(product: Product) -> Asset | None:
    """The SCL band, unless it is a composite's average of classes."""
    flags = product.flags("scl")
    if flags and flags.raster.dtype.startswith("float") and (np.nan_to_num(stored_sample(flags)) % 1).any():
        warn("imagery.averaged_flags", scene=product.name, band="SCL")
        return None
    return flags


def _declared(product: Product) -> tuple[str, Factors | None]:
    """The product's fullest name, and the factors that its processing baseline and its provider imply."""
    file = product.metadata
    if file and not file.name.endswith(".json"):
        return _declared_in_xml(file)
    item = parse_items(file.address, file.read())[0] if file else product.item
    if not item:
        return product.name, _of_baseline(product.name)
    name = item.get("s2:product_uri") or item.description
    if item.get("earthsearch:boa_offset_applied") == "True":
        return name, TEN_THOUSANDTHS
    if factors := _of_baseline(name, item.get("s2:processing_baseline") or item.get("processing:version")):
        return name, factors
    # An asset's own offset counts last: Earth Search declares one that it has already subtracted.
    stated = {item.factors(key) for key in item.assets}
    return name, next((factors for factors in (SENTINEL_OFFSET, TEN_THOUSANDTHS) if factors in stated), None)


def _of_baseline(name: str, baseline: str = "") -> Factors | None:
    """The factors of a processing baseline such as 04.00, or else of the one in a product's name."""
    found = re.match(r"(\d+)", baseline) if baseline else re.search(r"_N(\d\d)\d\d_", name)
    return found and (SENTINEL_OFFSET if int(found[1]) >= 4 else TEN_THOUSANDTHS)


def _declared_in_xml(file: File) -> tuple[str, Factors]:
    try:
        root = fromstring(file.read())
    except ParseError as error:
        raise InputError(f"{file.folder}/{file.name}: it is damaged ({error}). Download it again.") from error
    raised = (root.findtext(".//BOA_ADD_OFFSET") or "0").strip() != "0"
    return root.findtext(".//PRODUCT_URI") or file.name, SENTINEL_OFFSET if raised else TEN_THOUSANDTHS


def _factors(
    product: Product,
    bands: dict[str, Asset],
    quality: Quality,
    grid: Grid,
    declared: Factors | None,
    hints: Hints,
) -> Factors:
    """The scale and offset. For band files of counts only the offset is in doubt; other files may be rescaled."""
    stated = stated_factors(product.name, bands, hints)
    is_counts = bands["red"].raster.dtype in ("uint16", "int16") and not product.is_stack
    if is_counts and (declared or not stated):
        return _offset_by_pixels(product.name, bands, quality, grid, declared, hints)
    sample = checked_sample(product, bands, quality, hints)
    seen = _offset_seen(sample[[BANDS.index(band) for band in _OFFSET_BANDS]]) if sample.size else None
    return decide_factors(product, sample, stated, seen or declared)


def _offset_seen(sample: Array) -> Factors | None:
    """The factors that counts of the _OFFSET_BANDS imply. None if they could be with or without the offset."""
    darkest, plants = sample[1:].min(axis=0), sample[0] - sample[1] > _PLANT_CONTRAST
    if darkest.size >= _MIN_PIXELS and np.median(darkest) < _WITHOUT_OFFSET:
        return TEN_THOUSANDTHS
    if plants.sum() < _MIN_PIXELS:
        return None
    lowest, quartile = np.quantile(darkest[plants], [0.02, 0.25])
    if lowest > _OFFSET_COUNTS:
        return SENTINEL_OFFSET
    return TEN_THOUSANDTHS if quartile < _WITHOUT_OFFSET else None


def _glimpsed(assets: list[Asset], quality: Quality, grid: Grid, near: list[Window]) -> Factors | None:
    """The factors that the top rows of some blocks imply. That is cheaper than blocks that may never be needed."""
    height, width = assets[0].raster.block
    tops = [
        Window(w.col_off // width * width, w.row_off // height * height, width, _GLIMPSE_ROWS) for w in near
    ]
    cheap = [replace(asset, raster=asset.raster.glimpse(min(_GLIMPSE_ROWS / height, 1))) for asset in assets]
    prefetch((asset for asset, _ in quality), grid, tops)
    parts = (part[:, part.all(axis=0)] for part in clear_values(cheap, quality, grid, dict.fromkeys(tops)))
    return next(
        filter(None, (_offset_seen(part) for part in parts if part.shape[1] >= MIN_SAMPLE_PIXELS)), None
    )


def _offset_by_pixels(
    name: str, bands: dict[str, Asset], quality: Quality, grid: Grid, declared: Factors | None, hints: Hints
) -> Factors:
    """The declared factors, unless the pixels rule them out."""
    assets = [bands[band] for band in _OFFSET_BANDS if band in bands]
    remote = assets[0].raster.is_remote
    if declared and remote and hints.headers_only:
        return declared
    sample, seen = np.empty((len(assets), 0)), None
    windows = patches(grid, hints.region if declared or remote else None, 3 if declared else 6, 128)
    if declared and _glimpsed(assets, quality, grid, windows) == declared:
        return declared
    for part in clear_values(assets, quality, grid, windows):
        sample = np.hstack([sample, part])
        if (seen := _offset_seen(sample)) == declared and seen and sample.shape[1] >= MIN_SAMPLE_PIXELS:
            break
    if seen and not declared:
        assume("imagery.factors", scene=name, scale=seen[0], offset=seen[1])
    elif seen and seen != declared:
        warn("imagery.offset_overruled", scene=name, offset=seen[1])
    if factors := seen or declared:
        return factors
    raise InputError(
        f"{name}: neither its name nor its pixels tell whether its counts hold the offset of baseline 04.00. Keep its "
        "MTD_MSIL2A.xml beside it, or set --scale 0.0001, with --offset -0.1 if they do."
    )


SENTINEL2 = SensorFamily(
    "Sentinel-2",
    ("MSI", "MSI-B08"),
    lambda name, keys: bool(
        _NAMED.search(name) or keys & {"scl", "qa60", "b8a"} or ("b12" in keys and "b2" in keys)
    ),
    _scene,
    _role_of,
    _uses,
    flags=("SCL", "QA60"),
    cloud_rule=SCL,
    mixed_grids=True,
)
