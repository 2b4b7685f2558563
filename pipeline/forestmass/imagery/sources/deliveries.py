"""From the files that the user gave to scenes."""

import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from rasterio.errors import RasterioError

from forestmass.errors import InputError
from forestmass.imagery.scene import BANDS, Asset, Scene
from forestmass.imagery.sources import stacks
from forestmass.imagery.sources.files import BUNDLE_SUFFIXES, MTL, File, list_files, members
from forestmass.imagery.sources.mtl import Mtl
from forestmass.imagery.sources.products import (
    OLD_BQA,
    QUALITY_LABELS,
    RADSAT,
    SENSORS,
    Product,
    dates_of,
    product_of,
    quality_rule,
    satellite_of,
)
from forestmass.imagery.sources.stacks import Band
from forestmass_tiles.addresses import RASTER_SUFFIXES
from forestmass_tiles.grid import Grid
from forestmass_tiles.raster import Raster, open_raster

log = logging.getLogger(__name__)
_LABELS = "|".join([r"(?:SR_)?B\d+", *QUALITY_LABELS, *BANDS, "nir08", "swir16", "swir22"])
_BAND_FILE = re.compile(
    rf"(?P<stem>.*?)(?:^|[_.-])(?P<label>{_LABELS})(?P<tail>[_-][a-z\d]+)?\.\w+", re.IGNORECASE
)
_NOT_REFLECTIVE = re.compile(r"_(GM|ST)_|_B6_VCID|_(SR_(QA|CLOUD|ATMOS)|[SV][AZ]A\.)", re.IGNORECASE)
_PIECE = re.compile(r"-\d{10}-\d{10}$")  # of an export that Earth Engine split


class _Key(NamedTuple):
    """What the files of one delivery share. `stem` is what its MTL is named after."""

    name: str
    folder: str
    stem: str
    suffix: str = ""


@dataclass(frozen=True)
class Hints:
    """What the user says of imagery that has no MTL, and how a file is opened."""

    bands: Sequence[str] = ()
    scale: float | None = None
    offset: float | None = None
    kind: str | None = None
    sun: tuple[float, float] | None = None
    open: Callable[[str, str | None], Raster] = open_raster


@dataclass(frozen=True)
class Delivery:
    """A bundle, a stack, or one product's files, not yet opened."""

    name: str
    files: tuple[File, ...]

    @property
    def dates(self) -> tuple[date, date] | None:
        """When it was taken, as far as its name says. What a bundle or an MTL holds may know better."""
        holds_more = any(_is_bundle(file) or MTL.search(file.name) for file in self.files)
        return None if holds_more and not product_of(self.name) else dates_of(self.name)

    def scenes(self, hints: Hints, scratch: Path, is_wanted: Callable[[Grid], bool]) -> list[Scene]:
        """Its scenes. No pixel is read of one whose grid is not wanted."""
        if _is_bundle(self.files[0]):
            inner = _deliveries(members(self.files[0], scratch), set())
            if not inner:
                raise InputError(
                    f"{self.files[0].address}: no Landsat bands in this bundle. Check the download."
                )
            return [scene for part in inner for scene in part.scenes(hints, scratch, is_wanted)]
        mtl = next((Mtl.parse(file.name, file.read()) for file in self.files if MTL.search(file.name)), None)
        product = _product(self.name, mtl)
        if product and not product.sensor:
            raise InputError(
                f"{self.name}: MSS has no blue or SWIR band. Use TM, ETM+ or OLI (Landsat 4 to 9)."
            )
        files = [file for file in self.files if not MTL.search(file.name)]
        if not files:
            raise InputError(f"{self.files[0].address}: no band files lie beside this MTL. Download them.")

        def opened(at: int) -> Raster:
            return hints.open(files[at].address, files[at].stamp)

        if len((first := opened(0)).names) > 1:
            pieces = [first, *map(opened, range(1, len(files)))]
            return [
                _stack(self.name, piece, product, mtl, hints) for piece in pieces if is_wanted(piece.grid)
            ]
        if not is_wanted(first.grid):
            return []
        labels = [found["label"] if (found := _BAND_FILE.fullmatch(file.name)) else "" for file in files]
        return [_scene(self.name, labels, lambda at: (opened(at), 1), product, mtl, hints)]


def _is_bundle(file: File) -> bool:
    return file.name.lower().endswith(BUNDLE_SUFFIXES)


def _product(name: str, mtl: Mtl | None) -> Product | None:
    """The id of a collection comes first: archives keep the older scene id as a name."""
    names = [name, *(mtl.get(key) or "" for key in ("LANDSAT_PRODUCT_ID", "LANDSAT_SCENE_ID") if mtl)]
    return min(filter(None, map(product_of, names)), key=lambda product: not product.collection, default=None)


def find_deliveries(addresses: Sequence[str]) -> list[Delivery]:
    """All that lies at these addresses, each once, in an order that does not depend on theirs."""
    listed = {address: list_files(address) for address in addresses}
    named = {files[0].address for address, files in listed.items() if files and not Path(address).is_dir()}
    files = {file.address: file for files in listed.values() for file in files}
    for file in files.values():
        if file.name.lower().endswith(".zip") and file.address not in named:
            log.warning("%s: zip files are not read. Unzip it if it holds imagery", file.name)
    deliveries = _deliveries(list(files.values()), named)
    used = {file.address for delivery in deliveries for file in delivery.files}
    for address, found in listed.items():
        if Path(address).is_dir() and not any(file.address in used for file in found):
            raise InputError(f"{address}: no imagery here. Give Landsat band files, tar bundles or a stack.")
    return deliveries


def _deliveries(files: list[File], named: set[str]) -> list[Delivery]:
    """Files go together by folder and name. An MTL joins each group that has its product's id, or its stem."""
    groups: dict[_Key, list[File]] = {}
    mtls: dict[tuple[str, str], File] = {}
    for file in sorted(files, key=lambda file: (file.name.endswith((".xml", ".json")), file.name)):
        if found := MTL.search(file.name):
            mtls.setdefault((_stem(file.name[: found.start()], file), file.folder), file)
        elif key := _key(file, file.address in named):
            groups.setdefault(key, []).append(file)
    deliveries, unused = [], dict(mtls)
    for (name, folder, stem, _), group in sorted(groups.items()):
        owner = stem, folder
        if _is_stray(group, named):
            log.info("%s: it has too few bands to be imagery, and is passed over", group[0].name)
        else:
            deliveries.append(Delivery(name, (*group, *([mtls[owner]] if owner in mtls else []))))
            unused.pop(owner, None)
    names = {delivery.name for delivery in deliveries}
    return deliveries + [Delivery(name, (file,)) for (name, _), file in unused.items() if name not in names]


def _stem(name: str, file: File) -> str:
    return product.id if (product := product_of(name)) else name or Path(file.folder).name


def _key(file: File, named: bool) -> _Key | None:
    """None for a file that is no imagery."""
    name, product = file.name, product_of(file.name)
    if product and _NOT_REFLECTIVE.search(name):
        return None
    is_raster = name.lower().endswith(RASTER_SUFFIXES)
    if is_raster and (found := _BAND_FILE.fullmatch(name)):
        stem = _stem(found["stem"], file)
        return _Key(stem + (found["tail"] or ""), file.folder, stem)
    if is_raster or _is_bundle(file) or (named and not product):
        whole = _PIECE.sub("", re.sub(r"(\.tar)?\.\w+$", "", name))
        return _Key(whole, file.folder, _stem(whole, file), Path(name).suffix)
    return None


def _is_stray(group: list[File], named: set[str]) -> bool:
    """Whether this is a DEM, a mask or a preview that lay in a folder of imagery."""
    name, found = group[0].name, _BAND_FILE.fullmatch(group[0].name)
    if len(group) > 1 or group[0].address in named or _is_bundle(group[0]):
        return False
    if product_of(name) and found and not found["tail"]:  # all that is left of a product
        return False
    with suppress(RasterioError), rasterio.open(group[0].address) as dataset:
        return bool(dataset.count < len(BANDS))
    return False  # a damaged file is reported when it is opened as a scene


def _stack(name: str, raster: Raster, product: Product | None, mtl: Mtl | None, hints: Hints) -> Scene:
    labels = list(raster.names)
    if hints.bands and stacks.names_all_bands(labels):
        if list(hints.bands) != labels:
            log.warning("%s: it names its own bands, so --bands is not applied to it", raster.name)
    elif hints.bands:
        if len(hints.bands) != len(labels):
            raise InputError(
                f"{raster.path}: it has {len(labels)} bands, and --bands names {len(hints.bands)}."
            )
        own = stacks.quality_bands(labels).values()
        labels = [labels[at] if at in own else label for at, label in enumerate(hints.bands)]
    return _scene(name, labels, lambda at: (raster, at + 1), product, mtl, hints)


def _scene(
    name: str,
    labels: list[str],
    band: Callable[[int], Band],
    product: Product | None,
    mtl: Mtl | None,
    hints: Hints,
) -> Scene:
    satellite = product.satellite if product else satellite_of(name)
    sensor = SENSORS.get(satellite or 0)
    known = stacks.named_bands(name, labels, sensor)
    positions, sensor = known or (list(range(min(len(labels), len(BANDS)))), sensor)
    bands = tuple(map(band, positions))
    quality = {label: band(at) for label, at in stacks.quality_bands(labels).items()}
    if "BQA" in quality and product and not product.collection:
        quality[OLD_BQA] = quality.pop("BQA")
    rules = tuple(
        (Asset(*quality[label]), quality_rule(label, sensor)) for label in sorted(quality, key=RADSAT.__eq__)
    )
    _verify([raster for raster, _ in (*bands, *quality.values())])
    level2 = stacks.is_level2(labels) or bool(product and product.level.startswith("L2"))
    if mtl and level2 and not mtl.is_surface:
        raise InputError(f"{mtl.name}: this is a Level-1 MTL, beside Level-2 bands. Use their own, or none.")
    # A stack, or a band of another type than USGS's, has been through other software and may be rescaled.
    if mtl and sensor and len(bands[0][0].names) == 1 and bands[0][0].dtype.startswith("uint"):
        scale, offset = zip(*map(mtl.factors, sensor.numbers), strict=True)
        kind: str | None = "surface" if mtl.is_surface else "toa"
    else:
        sample = stacks.look_at(bands, rules)
        if known is None:
            stacks.confirm_order(name, len(labels), sample)
        stated = _stated_scale(name, bands, hints)
        if product and not level2 and not stated and sample.size and np.median(sample) > 1.5:
            raise InputError(
                f"{name}: Level-1 counts need the scene's MTL file, beside band files as USGS delivers them. "
                "If these are reflectance already, set --scale."
            )
        scale, offset = ((factor,) * len(BANDS) for factor in stacks.scale_of(name, sample, stated, level2))
        kind = "surface" if level2 else hints.kind or ("toa" if product else None)
    dates = dates_of(product.id if product else name)
    return Scene(
        name=name,
        grid=bands[0][0].grid,
        bands={
            key: Asset(*band, *rest) for key, band, *rest in zip(BANDS, bands, scale, offset, strict=True)
        },
        quality=rules,
        kind=kind,
        sensor=sensor.name if sensor else None,
        dates=dates,
        overpass=f"{satellite} {dates[0]}" if satellite and dates else _export(name, bands[0][0]),
        sun=mtl.sun if mtl else hints.sun,
    )


def _export(name: str, raster: Raster) -> str | None:
    """What the pieces of a split export have in common."""
    return f"{Path(raster.path).parent}/{name}" if _PIECE.search(Path(raster.path).stem) else None


def _verify(rasters: list[Raster]) -> None:
    first = rasters[0]
    for raster in rasters:
        if raster.grid.offset_in(first.grid) != (0, 0) or raster.grid.window != first.grid.window:
            raise InputError(f"{raster.path}: its grid differs from that of {first.name}. Clip them alike.")
        raster.verify()


def _stated_scale(name: str, bands: Sequence[Band], hints: Hints) -> tuple[float, float] | None:
    if hints.scale is not None:
        return hints.scale, hints.offset or 0.0
    tagged = {(raster.scales[band - 1], raster.offsets[band - 1]) for raster, band in bands}
    if len(tagged) > 1:
        raise InputError(f"{name}: its bands state different scales. Set --scale, or rescale them alike.")
    return None if tagged == {(1, 0)} else tagged.pop()
