"""Groups files into deliveries (a bundle, a stack or one product's files), and opens those as scenes."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from glob import escape
from pathlib import Path

from rasterio.errors import RasterioError

from forestmass.errors import InputError
from forestmass.imagery.periods import DATED_BAND, Period
from forestmass.imagery.scene import BANDS, Asset, Scene
from forestmass.imagery.sources import landsat
from forestmass.imagery.sources.files import File, members, zipped_files
from forestmass.imagery.sources.known import FAMILIES, FLAG_KEYS, FLAG_LABELS, family_of
from forestmass.imagery.sources.mtl import MTL
from forestmass.imagery.sources.source import (
    BANDS_BY_KEY,
    METADATA,
    UNUSED,
    FileRole,
    Hints,
    MissingBand,
    Product,
    SensorFamily,
    key_of,
)
from forestmass.imagery.sources.stac import Item
from forestmass.notices import warn
from forestmass_tiles.errors import Absent, Damaged
from forestmass_tiles.grid import Grid
from forestmass_tiles.read.netcdf import open_dataset
from forestmass_tiles.read.raster import Raster
from forestmass_tiles.web.access import Missing
from forestmass_tiles.web.addresses import NETCDF_SUFFIXES, RASTER_SUFFIXES, files_under, is_remote

log = logging.getLogger(__name__)
LOST = Absent, Missing, Damaged  # the errors of a file that is gone or truncated for good
_NAMES = ("red[_-]?edge[123]", "nir[_-]?broad", "nir08", "nir1", "swir16", "swir22", *BANDS)  # longest first
_LABELS = "|".join([r"(?:(?:SR_)?B|(?:sr|toa)_band)\d+", "B8A", *FLAG_LABELS, *_NAMES])
_BAND_FILE = re.compile(
    rf"(?P<stem>.*?)(?:^|[_.-])(?P<label>(?:{_LABELS})(?:_[126]0m)?)(?P<tail>[_.-][a-z\d()]+)?\.\w+",
    re.IGNORECASE,
)
_PIECE = re.compile(r"-\d{10}-\d{10}$")  # of an export that Earth Engine split


@dataclass(frozen=True, eq=False)
class Delivery:
    """A bundle, a stack, or one product's files, not yet opened."""

    name: str
    files: tuple[File, ...]
    item: Item | None = None

    @property
    def family(self) -> SensorFamily:
        """The sensor family, by its name or its files' labels."""
        return self._family_by(file.label for file in self.files)

    def _family_by(self, labels: Iterable[str]) -> SensorFamily:
        return family_of(f"{self.name} {self.item.description}" if self.item else self.name, labels)

    @property
    def dates(self) -> Period | None:
        """When it was taken, by its Item or its name. None if only the content of its files can say."""
        if self.item:
            return self.item.dates
        if self.files[0].name.lower().endswith(NETCDF_SUFFIXES):
            return None
        holds_more = any(file.is_bundle or file.label == METADATA for file in self.files)
        return None if holds_more and not family_of(self.name).sensors else self.family.dates(self.name)

    @property
    def rasters(self) -> list[File]:
        """Its files that are opened as rasters."""
        return [file for file in self.files if file.label != METADATA and not file.is_bundle]

    def scenes(self, hints: Hints, scratch: Path, is_wanted: Callable[[Grid], bool]) -> list[Scene]:
        """Open it as scenes. One whose grid is not wanted is skipped before any pixel is read."""
        if self.files[0].is_bundle:
            inner = _deliveries(members(self.files[0], scratch, _is_part_of_product), set())
            if not inner:
                raise InputError(
                    f"{self.files[0].address}: no Landsat, Sentinel-2 or HLS bands in this bundle. "
                    "Check the download, or unpack it if it holds a stack."
                )
            return [scene for part in inner for scene in part.scenes(hints, scratch, is_wanted)]
        if not self.rasters:
            raise InputError(f"{self.files[0].address}: no band files lie beside it. Download them.")
        opened, absent = self._opened(hints, is_wanted)
        if opened and all(len(raster.names) > 1 for _, raster in opened):
            return [
                replace(self, name=name)._stack(file, bands, hints)
                for file, raster in opened
                if is_wanted(raster.grid)
                for name, bands in _by_day(self.name, raster).items()
            ]
        if opened and not is_wanted(opened[0][1].grid):
            return []
        try:
            scene = self._of_band_files(opened, hints)
        except MissingBand as error:
            listed = f" Its Item has the assets {', '.join(self.item.assets)}." if self.item else ""
            raise (absent[0] if absent else MissingBand(f"{error}{listed}")) from None
        if absent and not set(hints.extra) <= scene.bands.keys():
            raise absent[0]
        return [scene]

    def _opened(
        self, hints: Hints, is_wanted: Callable[[Grid], bool]
    ) -> tuple[list[tuple[File, Raster]], list[InputError]]:
        """The opened files, and the errors of an Item's missing bands, which matter only if those are needed."""
        opened: list[tuple[File, Raster]] = []
        absent: list[InputError] = []
        for file in self.rasters:
            try:
                raster = hints.open(file.address, file.stamp, file.access)
                if self.item:
                    raster.verify()
                opened.append((file, raster))
            except LOST as error:
                is_listed_band = self.item and key_of(file.label) not in FLAG_KEYS
                if not (is_listed_band or (file.optional and isinstance(error, Missing))):
                    raise
                absent += [] if file.optional else [error]
            if opened and len(opened[0][1].names) == 1 and not is_wanted(opened[0][1].grid):
                break
        if absent and not opened:
            raise absent[0]
        return opened, absent

    def _asset(self, file: File, raster: Raster, band: int) -> Asset:
        raster.verify()
        declared = self.item.factors(file.label) if self.item else None
        return Asset(raster, band, *(declared or (raster.scales[band - 1], raster.offsets[band - 1])))

    def _stack(self, file: File, raster: Raster, hints: Hints) -> Scene:
        own = list(raster.names)
        labels = _relabelled(raster.name, own, hints)
        product = Product(self.name, labels, lambda at: self._asset(file, raster, at + 1), is_stack=True)
        scene = self._scene(product, own, hints)
        if _PIECE.search(Path(file.name).stem) and not scene.overpass:
            return replace(scene, overpass=f"{file.folder}/{self.name}")
        return scene

    def _of_band_files(self, opened: list[tuple[File, Raster]], hints: Hints) -> Scene:
        opened = sorted(  # B2 before B10
            opened, key=lambda each: re.sub(r"\d+", lambda n: n[0].zfill(2), each[0].label.lower())
        )
        own = labels = [file.label for file, _ in opened]
        if not (self.item or family_of(self.name).sensors or set(map(key_of, own)) & set(BANDS)):
            labels = _relabelled(self.name, own, hints)
        scene = self._scene(Product(self.name, labels, lambda at: self._asset(*opened[at], 1)), own, hints)
        _refuse_unlike_grids(scene, same_pixels=not self.family.mixed_grids)
        return scene

    def _scene(self, product: Product, own_labels: list[str], hints: Hints) -> Scene:
        metadata = next((_with_content(file) for file in self.files if file.label == METADATA), None)
        family = self._family_by([*own_labels, *product.labels])
        scene = family.scene(replace(product, metadata=metadata, item=self.item), hints)
        if item := self.item:
            record = item.record(file.label for file in self.files if file.label in item.assets)
            scene = replace(scene, item=record, dates=item.dates or scene.dates, sun=scene.sun or item.sun)
        return replace(scene, sun=scene.sun or hints.sun)


def _by_day(name: str, raster: Raster) -> dict[str, Raster]:
    """A stack under its name; or, if its bands are steps in time, a stack for each, named after its day."""
    days: dict[str, dict[int, str]] = {}
    for band, label in enumerate(raster.names, 1):
        if found := DATED_BAND.fullmatch(label):
            days.setdefault(found["day"], {})[band] = found["name"]
    if not days or min(map(len, days.values())) < len(BANDS):
        return {name: raster}
    return {
        f"{day}_{name}": replace(raster.select(list(labels)), names=tuple(labels.values()))
        for day, labels in sorted(days.items())
    }


def _with_content(file: File) -> File | None:
    try:
        return replace(file, content=file.read())
    except Missing:
        if file.optional:
            return None
        raise


def _relabelled(name: str, own: list[str], hints: Hints) -> list[str]:
    """The labels of --bands, if it is given. A quality band stays one unless it is named as something else."""
    if not hints.bands:
        return own
    told = list(hints.bands)
    flags = [at for at, label in enumerate(own) if key_of(label) in FLAG_KEYS]
    if len(told) + len(flags) == len(own):
        for at in flags:
            told.insert(at, own[at])
    if len(told) != len(own):
        raise InputError(f"{name}: it has {len(own)} bands, and --bands names {len(hints.bands)}.")
    meant = {*BANDS_BY_KEY, *FLAG_KEYS, "skip"}
    return [own[at] if at in flags and key_of(label) not in meant else label for at, label in enumerate(told)]


def _refuse_unlike_grids(scene: Scene, *, same_pixels: bool) -> None:
    first = scene.bands["red"].raster
    for raster in scene.rasters:
        grid = raster.grid
        if same_pixels:
            is_aligned = grid == first.grid or grid.offset_in(first.grid) == (0, 0)
            fits = is_aligned and grid.window == first.grid.window
        else:  # to within a pixel or two of the coarser one
            cols, rows = first.grid.pixels(*grid.world([0, grid.width], [0, grid.height]), grid.crs)
            slack = 2 * max(1, first.grid.width / grid.width)
            fits = max(*abs(cols - [0, first.grid.width]), *abs(rows - [0, first.grid.height])) <= slack
        if not fits:
            raise InputError(f"{raster.path}: its grid differs from that of {first.name}. Clip them alike.")


def find_deliveries(addresses: Sequence[str]) -> list[Delivery]:
    """The deliveries at these addresses, each once, in an order that does not depend on the addresses' order."""
    listed = {address: _files_at(address) for address in addresses}
    named = {files[0].address for address, files in listed.items() if files and not Path(address).is_dir()}
    files = {file.address: file for files in listed.values() for file in files}
    deliveries = _deliveries(list(files.values()), named)
    used = {file.address for delivery in deliveries for file in delivery.files}
    for address, found in listed.items():
        if Path(address).is_dir() and not any(file.address in used for file in found):
            raise InputError(
                f"{address}: no imagery here. Give band files, bundles, a stack or a file of STAC Items."
            )
    return deliveries


def _files_at(address: str) -> list[File]:
    """The files at an address. A metadata file, or a remote Landsat folder or band, stands for its whole product."""
    if is_remote(address):
        return landsat.files_beside(address) or [File.at(address)]
    paths = [Path(file) for file in files_under(address)]
    if Path(address).is_file() and (found := MTL.search(paths[0].name)):
        paths = sorted(paths[0].parent.glob(f"{escape(paths[0].name[: found.start()])}*"))
    elif Path(address).is_file() and re.fullmatch(r"MTD_MSIL\w+\.xml|manifest\.safe", paths[0].name):
        return _files_at(str(paths[0].parent))
    return [File.at(str(path)) for path in paths]


def _deliveries(files: list[File], named: set[str]) -> list[Delivery]:
    """Group files by product, and give each group its metadata file. `named` were given one by one, not in a folder."""
    groups: dict[tuple[str, ...], list[File]] = {}
    metadata: dict[tuple[str, ...], File] = {}
    in_order = sorted(
        files, key=lambda file: (file.name.endswith((".xml", ".json")), file.name, file.address)
    )
    for file in in_order:  # so MTL.txt is preferred to its other forms
        role = _role_of(file, named=file.address in named)
        if role.label == METADATA:
            metadata.setdefault((role.folder, role.stem), replace(file, label=METADATA))
        elif role != UNUSED:
            suffix = "" if role.label else Path(file.name).suffix
            group = groups.setdefault((role.name, role.folder, role.stem, suffix), [])
            group.append(replace(file, label=role.label))
    deliveries, used = [], set[tuple[str, ...]]()
    for (name, folder, stem, _), group in sorted(groups.items()):
        if not _is_stray(group, named):
            owners = [owner for owner in ((folder, stem), (folder, "")) if owner in metadata][:1]
            deliveries.append(Delivery(name, (*group, *(metadata[owner] for owner in owners))))
            used.update(owners)
    names = {delivery.name for delivery in deliveries}
    return deliveries + [
        Delivery(stem, (file,))
        for (folder, stem), file in metadata.items()
        if stem and stem not in names and (folder, stem) not in used
    ]


def _role_of(file: File, *, named: bool = False) -> FileRole:
    role = next(filter(None, (family.role_of(file) for family in FAMILIES)), None) or _usual_role(file, named)
    return role if family_of(role.name, [role.label]).uses(role.name, key_of(role.label)) else UNUSED


def _usual_role(file: File, named: bool) -> FileRole:
    name = file.name
    is_raster = name.lower().endswith(RASTER_SUFFIXES)
    if is_raster and (found := _BAND_FILE.fullmatch(name)):
        stem = landsat.stem_of(found["stem"], file)
        return FileRole(stem + (found["tail"] or ""), file.folder, stem, found["label"])
    if is_raster or file.is_bundle or (named and not landsat.product_id_in(name)):
        whole = _PIECE.sub("", re.sub(r"(\.tar|\.SAFE)?\.\w+$", "", name))
        return FileRole(whole, file.folder, landsat.stem_of(whole, file))
    return UNUSED


def _is_part_of_product(file: File) -> bool:
    return bool(_role_of(file).label)


def _is_stray(group: list[File], named: set[str]) -> bool:
    """Whether this is a DEM, a mask, a preview or a zip of something else that lay in a folder of imagery."""
    file = group[0]
    if len(group) > 1 or file.address in named:
        return False
    if file.name.lower().endswith(".zip") and (inside := zipped_files(file)):
        stray = not any(map(_is_part_of_product, inside))
        if stray and any(member.name.lower().endswith(RASTER_SUFFIXES) for member in inside):
            warn("imagery.zip_passed_over", file=file.name)
        return stray
    found = _BAND_FILE.fullmatch(file.name)
    is_lone_band = found and not found["tail"] and family_of(file.name).sensors  # its product is incomplete
    if file.is_bundle or is_lone_band:
        return False
    with suppress(RasterioError), open_dataset(file.address) as dataset:
        if dataset.count < len(BANDS):
            log.info("%s: it has too few bands to be imagery, and is passed over", file.name)
            return True
    return False  # a damaged file is reported when it is opened as a scene
