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
from forestmass.imagery.sources.source import METADATA, UNUSED, Hints, Layers, Place, Source
from forestmass.imagery.sources.stac import Item, parse_items
from forestmass.imagery.sources.stack import bands_of, checked_sample
from forestmass.imagery.sources.values import (
    ENOUGH,
    RAISED,
    TEN_THOUSANDTHS,
    Factors,
    ask_for,
    clear_values,
    patches,
    scaled,
    settle,
    stated_factors,
    stored_in,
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
# Classes 2 (dark) and 7 (unclassified) are kept: they hold shaded forest.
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
_GLIMPSE_ROWS = 16
_TELLING = ("nir", "red", "blue", "swir2")  # plants absorb all but the first
_NAMED = re.compile(
    r"(?<![a-z\d])(S2[A-D]_|sentinel[-_ ]?2(?!\d))|(?<![a-z\d])T\d\d[A-Z]{3}_\d{8}T\d{6}", re.IGNORECASE
)
_ESA_FILE = re.compile(
    r"(?P<name>.*T\d\d[A-Z]{3}_\d{8}T\d{6})_(?P<label>(?:B\d[\dA]|SCL|AOT|WVP|TCI|PVI)(?:_\d0m)?)(?P<tail>[_-]\w+)?\.\w+"
)
_INSIDE_PRODUCT = re.compile(r"[\\/](GRANULE[\\/].*|(IMG_DATA[\\/])?R\d0m)$")


def _place(file: File) -> Place | None:
    root = _INSIDE_PRODUCT.sub("", file.folder)
    product = PurePath(root).name.removesuffix(".SAFE")
    if re.fullmatch(r"MTD_MSIL(2A|1C)\.xml", file.name) or (
        _NAMED.match(product) and file.name == f"{product}.json"
    ):
        return Place("", root, "", METADATA)
    if found := _ESA_FILE.fullmatch(file.name):
        is_named = re.match(r"S2[A-D]_", product) and dates_in(product) == dates_in(found["name"][-15:])
        name = (product if is_named else found["name"]) + (found["tail"] or "")
        return Place(name, root, "", found["label"])
    return UNUSED if "GRANULE" in file.folder[len(root) :] else None


def _uses(_: str, key: str) -> bool:
    return key not in ("b1", "b9", "b10", "aot", "wvp", "tci", "pvi")


def _scene(layers: Layers, hints: Hints) -> Scene:
    name, (product, declared) = layers.name, _declared(layers)
    if "L1C" in product.upper() and not layers.is_stack:
        raise InputError(
            f"{name}: Level-1C is not corrected for the air and has no SCL. Fetch its Level-2A product."
        )
    level2 = (
        "L2A" in product.upper()
        or "scl" in layers.keys
        or any(re.search(r"_\d0m$", x) for x in layers.labels)
    )
    size = 10 if hints.resolution and hints.resolution < 20 else 20
    layers = _at_resolution(layers, size)
    quality = tuple((x, rule) for x, rule in ((_classes(layers), SCL), (layers.flags("qa60"), QA60)) if x)
    has_narrow = bool({"b8a", "nir"} & set(layers.keys)) or "b8" not in layers.keys
    numbers = NUMBERS if has_narrow else NUMBERS | {"nir": "B08"}
    if layers.is_stack:
        bands = bands_of(layers, numbers, quality, hints)
    else:
        bands = layers.bands(numbers, may_lack_swir=hints.may_lack_swir)
    if not has_narrow:
        assume("imagery.broad_nir", scene=name)
    grid = (bands["red"] if size == 10 else bands.get("swir1", bands["nir"])).raster.grid
    if not layers.is_stack:
        bands = {name: _at_pixels_of(grid, asset) for name, asset in bands.items()}
    dates = dates_in(product) or (layers.item.dates if layers.item else None)
    kind = "surface" if level2 else hints.kind or ("toa" if "L1C" in product.upper() else None)
    return Scene(
        name=name,
        grid=grid,
        bands=scaled(bands, _factors(layers, bands, quality, grid, declared, hints)),
        quality=quality,
        kind=kind,
        sensor="MSI" if has_narrow else "MSI-B08",
        dates=dates,
        overpass=f"Sentinel-2 {dates[0]}" if dates and dates[0] == dates[1] else None,
        terrain_corrected=kind == "surface",
    )


def _at_resolution(layers: Layers, size: int) -> Layers:
    """Each band once, from the file nearest to this pixel size."""
    sizes = [int(found[1]) if (found := re.search(r"_(\d0)m$", label)) else 0 for label in layers.labels]
    best: dict[str, int] = {}
    for key, own in sorted(zip(layers.keys, sizes, strict=True), key=lambda pair: abs(pair[1] - size)):
        best.setdefault(key, own)
    # Earth Search calls B08 `nir`, and B8A `nir08`.
    labels = ["B08" if layers.item and label == "nir" else label for label in layers.labels]
    return replace(
        layers,
        labels=[x * (best[key] == own) for x, key, own in zip(labels, layers.keys, sizes, strict=True)],
    )


def _at_pixels_of(grid: Grid, asset: Asset) -> Asset:
    """A 10 m band's overview at 20 m, if it has one. A coarser one would mix cloud with the ground beside it."""
    overview = asset.raster.coarsened(asset.raster.grid.width / grid.width)
    return replace(asset, raster=overview) if offset_of(grid, overview.grid) else asset


def _classes(layers: Layers) -> Asset | None:
    """The SCL band, unless it is a composite's average of classes."""
    flags = layers.flags("scl")
    if flags and flags.raster.dtype.startswith("float"):
        grid = flags.raster.grid
        if (np.nan_to_num(stored_in(flags, grid, patches(grid, size=128))) % 1).any():
            warn("imagery.averaged_flags", scene=layers.name, band="SCL")
            return None
    return flags


def _declared(layers: Layers) -> tuple[str, Factors | None]:
    """The product's fullest name, and the factors that its baseline and provider imply."""
    item, product = layers.item, layers.name
    for file in layers.metadata:
        if file.name.endswith(".json"):
            item = parse_items(file.address, file.read())[0]
        else:
            return _declared_in_xml(file)
    if item:
        return _declared_in_item(item)
    baseline = re.search(r"_N(\d\d)\d\d_", product)
    return product, baseline and (RAISED if int(baseline[1]) >= 4 else TEN_THOUSANDTHS)


def _declared_in_xml(file: File) -> tuple[str, Factors]:
    try:
        root = fromstring(file.read())
    except ParseError as error:
        raise InputError(f"{file.folder}/{file.name}: it is damaged ({error}). Download it again.") from error
    raised = (root.findtext(".//BOA_ADD_OFFSET") or "0").strip() != "0"
    return root.findtext(".//PRODUCT_URI") or file.name, RAISED if raised else TEN_THOUSANDTHS


def _declared_in_item(item: Item) -> tuple[str, Factors | None]:
    """An asset's own offset counts last: Earth Search declares one that it has taken off."""
    product = item.get("s2:product_uri") or item.description
    named = re.search(r"_N(\d\d)\d\d_", product)
    baseline = (
        item.get("s2:processing_baseline") or item.get("processing:version") or (named[1] if named else "")
    )
    if item.get("earthsearch:boa_offset_applied") == "True":
        return product, TEN_THOUSANDTHS
    if found := re.match(r"\d+", baseline):
        return product, RAISED if int(found[0]) >= 4 else TEN_THOUSANDTHS
    stated = {item.factors(key) for key in item.assets}
    return product, next((factors for factors in (RAISED, TEN_THOUSANDTHS) if factors in stated), None)


def _factors(
    layers: Layers,
    bands: dict[str, Asset],
    quality: Quality,
    grid: Grid,
    declared: Factors | None,
    hints: Hints,
) -> Factors:
    """Band files of counts can only have the offset or not. Anything else may have been rescaled."""
    stated = stated_factors(layers.name, bands, hints)
    is_counts = bands["red"].raster.dtype in ("uint16", "int16") and not layers.is_stack
    if is_counts and (declared or not stated):
        return _offset_by_pixels(layers.name, bands, quality, grid, declared, hints)
    sample = checked_sample(layers, bands, quality, hints)
    seen = _offset_seen(sample[[BANDS.index(band) for band in _TELLING]]) if sample.size else None
    return settle(layers, sample, stated, seen or declared)


def _offset_seen(sample: Array) -> Factors | None:
    """The factors that counts of the _TELLING bands allow, if only one does."""
    darkest, plants = sample[1:].min(axis=0), sample[0] - sample[1] > 1500
    if darkest.size >= 50 and np.median(darkest) < 0.9 * _OFFSET_COUNTS:
        return TEN_THOUSANDTHS
    if plants.sum() >= 50:
        low = np.quantile(darkest[plants], [0.02, 0.25])
        return (
            RAISED if low[0] > _OFFSET_COUNTS else TEN_THOUSANDTHS if low[1] < 0.9 * _OFFSET_COUNTS else None
        )
    return None


def _glimpsed(assets: list[Asset], quality: Quality, grid: Grid, near: list[Window]) -> Factors | None:
    """What the top rows of a block allow. They cost a fraction of a block, which the composite may never need."""
    height, width = assets[0].raster.block
    tops = [
        Window(w.col_off // width * width, w.row_off // height * height, width, _GLIMPSE_ROWS) for w in near
    ]
    cheap = [replace(asset, raster=asset.raster.glimpse(min(_GLIMPSE_ROWS / height, 1))) for asset in assets]
    ask_for((asset for asset, _ in quality), grid, tops)
    parts = (part[:, part.all(axis=0)] for part in clear_values(cheap, quality, grid, dict.fromkeys(tops)))
    return next(filter(None, (_offset_seen(part) for part in parts if part.shape[1] >= ENOUGH)), None)


def _offset_by_pixels(
    name: str, bands: dict[str, Asset], quality: Quality, grid: Grid, declared: Factors | None, hints: Hints
) -> Factors:
    """The declared factors, unless the pixels rule them out."""
    assets = [bands[band] for band in _TELLING if band in bands]
    remote = assets[0].raster.is_remote
    if declared and remote and hints.headers_only:
        return declared
    sample, seen = np.empty((len(assets), 0)), None
    windows = patches(grid, hints.region if declared or remote else None, 3 if declared else 6, 128)
    if declared and _glimpsed(assets, quality, grid, windows) == declared:
        return declared
    for part in clear_values(assets, quality, grid, windows):
        sample = np.hstack([sample, part])
        if (seen := _offset_seen(sample)) == declared and seen and sample.shape[1] >= ENOUGH:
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


SENTINEL2 = Source(
    "Sentinel-2",
    ("MSI", "MSI-B08"),
    lambda name, keys: bool(
        _NAMED.search(name) or keys & {"scl", "qa60", "b8a"} or ("b12" in keys and "b2" in keys)
    ),
    _scene,
    _place,
    _uses,
    flags=("SCL", "QA60"),
    cloud_rule=SCL,
    mixed_grids=True,
)
