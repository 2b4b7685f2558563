"""From the files that the user gave to scenes."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from forestmass.errors import InputError
from forestmass.imagery import stacks
from forestmass.imagery.files import BUNDLE_SUFFIXES, MTL, File, list_files, members
from forestmass.imagery.mtl import Mtl
from forestmass.imagery.products import BANDS, QUALITY, RADSAT, SENSORS, Product, dates_of, product_of
from forestmass.imagery.scene import Band, Scene
from forestmass_tiles.addresses import RASTER_SUFFIXES
from forestmass_tiles.grid import Grid
from forestmass_tiles.raster import Raster, open_raster

log = logging.getLogger(__name__)
_LABELS = "|".join([r"(?:SR_)?B\d+", *QUALITY, RADSAT, *BANDS, "nir08", "swir16", "swir22"])
_BAND_FILE = re.compile(
    rf"(?P<stem>.*?)(?:^|[_.-])(?P<label>{_LABELS})(?P<tail>_[a-z]+)?\.\w+", re.IGNORECASE
)
_NOT_REFLECTIVE = re.compile(r"_(GM|ST)_|_B6_VCID|_(SR_(QA|CLOUD|ATMOS)|[SV][AZ]A\.)", re.IGNORECASE)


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
    named: bool = True  # given by its own path, and not just found in a folder

    @property
    def dates(self) -> tuple[date, date] | None:
        """When it was taken, as far as its name says."""
        return dates_of(self.name)

    def scenes(self, hints: Hints, scratch: Path, is_wanted: Callable[[Grid], bool]) -> list[Scene]:
        """Its scenes. No pixel is read of one whose grid is not wanted."""
        if self.files[0].name.lower().endswith(BUNDLE_SUFFIXES):
            inner = _deliveries(members(self.files[0], scratch), set())
            if not inner:
                raise InputError(
                    f"{self.files[0].address}: no Landsat bands in this bundle. Check the download."
                )
            return [scene for part in inner for scene in part.scenes(hints, scratch, is_wanted)]
        mtl = next((Mtl.parse(file.name, file.read()) for file in self.files if MTL.search(file.name)), None)
        product = product_of(self.name) or product_of((mtl and mtl.get("LANDSAT_PRODUCT_ID")) or "")
        if product and product.satellite not in SENSORS:
            raise InputError(
                f"{self.name}: Landsat {product.satellite} has no blue band. Use Landsat 4 to 9."
            )
        rasters = [file for file in self.files if not MTL.search(file.name)]
        if not rasters:
            raise InputError(f"{self.files[0].address}: no band files lie beside this MTL. Download them.")
        first = hints.open(rasters[0].address, rasters[0].stamp)
        if len(rasters) == 1 and len(first.names) < len(BANDS) and not (self.named or product or mtl):
            log.info("%s: it has too few bands to be imagery, and is passed over", first.name)
            return []
        if not is_wanted(first.grid):
            return []
        if len(rasters) == 1 and len(first.names) > 1:
            labels = list(hints.bands if hints.bands and not _names_itself(first) else first.names)
            if len(labels) != len(first.names):
                raise InputError(
                    f"{first.path}: it has {len(first.names)} bands, and --bands names {len(labels)}."
                )
            return [_scene(self.name, labels, lambda at: (first, at + 1), product, None, hints)]
        labels = [found["label"] if (found := _BAND_FILE.fullmatch(file.name)) else "" for file in rasters]

        def band(at: int) -> Band:
            return hints.open(rasters[at].address, rasters[at].stamp), 1

        return [_scene(self.name, labels, band, product, mtl, hints)]


def _names_itself(raster: Raster) -> bool:
    return set(BANDS) <= {name.lower() for name in raster.names}


def find_deliveries(addresses: Sequence[str]) -> list[Delivery]:
    """All that lies at these addresses, each once, in an order that does not depend on theirs."""
    listed = {address: list_files(address) for address in addresses}
    named = {files[0].address for address, files in listed.items() if files and not Path(address).is_dir()}
    files = {file.address: file for files in listed.values() for file in files}
    deliveries = _deliveries(list(files.values()), named)
    used = {file.address for delivery in deliveries for file in delivery.files}
    for address, found in listed.items():
        if Path(address).is_dir() and not any(file.address in used for file in found):
            raise InputError(f"{address}: no imagery here. Give Landsat band files, tar bundles or a stack.")
    return deliveries


def _deliveries(files: list[File], named: set[str]) -> list[Delivery]:
    groups: dict[tuple[str, str, str], list[File]] = {}
    for file in sorted(files, key=lambda file: (file.name.endswith((".xml", ".json")), file.name)):
        name, product = file.name, product_of(file.name)
        is_raster = name.lower().endswith(RASTER_SUFFIXES)
        if product and _NOT_REFLECTIVE.search(name):
            continue
        if found := MTL.search(name):
            key = (product.id if product else name[: found.start()]), ""
        elif is_raster and (found := _BAND_FILE.fullmatch(name)):
            key = (product.id if product else found["stem"]), ""
        elif is_raster or name.lower().endswith(BUNDLE_SUFFIXES) or (file.address in named and not product):
            key = re.sub(r"(\.tar)?\.\w+$", "", name), name
        else:
            continue
        groups.setdefault((key[0] or Path(file.folder).name, key[1], file.folder), []).append(file)
    bands = {name for (name, _, _), group in groups.items() if not all(MTL.search(f.name) for f in group)}
    return [
        Delivery(name, tuple(group), any(file.address in named for file in group))
        for (name, _, _), group in sorted(groups.items())
        if name not in bands or not all(MTL.search(file.name) for file in group)
    ]


def _scene(
    name: str,
    labels: list[str],
    band: Callable[[int], Band],
    product: Product | None,
    mtl: Mtl | None,
    hints: Hints,
) -> Scene:
    if twice := {label for label in labels if labels.count(label) > 1 and _BAND_FILE.fullmatch(f"{label}.x")}:
        raise InputError(f"{name}: there are two of band {min(twice)}. Keep one, or put them in two folders.")
    sensor = SENSORS[product.satellite] if product else None
    known = stacks.named_bands(name, labels, sensor)
    positions, sensor = known or (list(range(min(len(labels), len(BANDS)))), sensor)
    bands = tuple(map(band, positions))
    quality = {label: band(at) for label, at in stacks.quality_bands(labels).items()}
    for raster, _ in (*bands, *quality.values()):
        if raster.grid.offset_in(bands[0][0].grid) != (0, 0) or raster.grid.window != bands[0][0].grid.window:
            raise InputError(
                f"{raster.path}: its grid differs from that of {bands[0][0].name}. Clip them alike."
            )
        raster.verify()
    level2 = stacks.is_level2(labels) or bool(product and product.level.startswith("L2"))
    if mtl and sensor and bands[0][0].dtype.startswith("uint"):
        scale, offset = zip(*map(mtl.factors, sensor.numbers), strict=True)
    else:
        sample = stacks.look_at(bands)
        if known is None:
            stacks.confirm_order(name, len(labels), sample)
        stated = _stated_scale(name, bands, hints)
        if product and not level2 and not stated and sample.max(initial=0) > 1.5:
            raise InputError(f"{name}: Level-1 counts need the scene's MTL file. Put it beside the bands.")
        scale, offset = ((factor,) * len(BANDS) for factor in stacks.scale_of(name, sample, stated, level2))
    dates = dates_of(product.id if product else name)
    return Scene(
        name=name,
        bands=bands,
        scale=tuple(scale),
        offset=tuple(offset),
        quality=quality,
        kind="surface" if level2 else "toa" if mtl else hints.kind or ("toa" if product else None),
        sensor=sensor,
        dates=dates,
        overpass=f"{product.satellite} {dates[0]}" if product and dates else None,
        sun=mtl.sun if mtl else hints.sun,
    )


def _stated_scale(name: str, bands: Sequence[Band], hints: Hints) -> tuple[float, float] | None:
    if hints.scale is not None:
        return hints.scale, hints.offset or 0.0
    tagged = {(raster.scales[band - 1], raster.offsets[band - 1]) for raster, band in bands}
    if len(tagged) > 1:
        raise InputError(f"{name}: its bands state different scales. Set --scale, or rescale them alike.")
    return None if tagged == {(1, 0)} else tagged.pop()
