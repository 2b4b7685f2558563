"""From an address to a header. GDAL says what every file means, but the pixels of plain TIFFs are read without it."""

import re
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader, MemoryFile

from forestmass_tiles.errors import Absent, Damaged, InputError, public
from forestmass_tiles.grid import Grid, is_geographic
from forestmass_tiles.read.decoding import DEFLATE
from forestmass_tiles.read.gdal_pixels import GdalPixels, said_by_gdal
from forestmass_tiles.read.netcdf import CRS_ASSUMED
from forestmass_tiles.read.tiff import Directory, Tags, read_directory, read_remote_directory
from forestmass_tiles.read.tiff_pixels import LocalFile, TiffPixels
from forestmass_tiles.read.vrt import source_stamps
from forestmass_tiles.web import addresses
from forestmass_tiles.web.access import Access
from forestmass_tiles.web.addresses import cache_key, identity, is_remote
from forestmass_tiles.web.reaching import Reached, reach
from forestmass_tiles.web.remote import RemoteFile

MAX_JP2_BYTES = 256 << 20  # GDAL reads a larger remote one in part


class Meaning(NamedTuple):
    """What GDAL says of a file."""

    grid: Grid
    dtype: str
    nodata: float | None
    has_mask: bool  # a mask that is neither nodata nor alpha
    names: tuple[str, ...]
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    units: tuple[str, ...]
    block: tuple[int, int]
    alpha: int | None
    companions: tuple[str, ...]  # sidecars, which change the pixels as much as the file itself
    is_vrt: bool
    crs_assumed: bool


def _meaning(dataset: DatasetReader) -> Meaning | None:
    if not dataset.crs or dataset.transform.is_identity or not dataset.count:
        return None
    flags, colours = dataset.mask_flag_enums[0], dataset.colorinterp
    alphas = [band for band, colour in enumerate(colours, 1) if colour == ColorInterp.alpha]
    is_vrt = dataset.driver == "VRT"
    return Meaning(
        grid=Grid(dataset.crs.to_wkt(version="WKT2_2019"), dataset.transform, *dataset.shape[::-1]),
        dtype=dataset.dtypes[0],
        nodata=dataset.nodata,
        has_mask=MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags,
        names=tuple(name or "" for name in dataset.descriptions),
        scales=dataset.scales,
        offsets=dataset.offsets,
        units=tuple(unit or "" for unit in dataset.units),
        block=dataset.block_shapes[0],
        alpha=alphas[-1] if alphas and dataset.count > 1 else None,
        companions=tuple(file for file in dataset.files[1:] if not (is_vrt or file.endswith(".ovr"))),
        is_vrt=is_vrt and not dataset.name.startswith("<"),  # that of a NetCDF file is only text
        crs_assumed=CRS_ASSUMED in dataset.tags(),
    )


@lru_cache(maxsize=1024)
def _meaning_of_tags(tags: Tags, aux_xml: bytes = b"") -> Meaning | None:
    with ExitStack() as files:
        folder = uuid4().hex
        if aux_xml:
            files.enter_context(MemoryFile(aux_xml, dirname=folder, filename="a.tif.aux.xml"))
        file = files.enter_context(MemoryFile(tags.as_tiff(), dirname=folder, filename="a.tif"))
        return _meaning(files.enter_context(file.open()))


class Header(NamedTuple):
    """What a file says of itself, its stamp, and the ways to its pixels, its mask and its overviews."""

    meaning: Meaning
    stamp: str
    pixels: TiffPixels | GdalPixels
    mask: TiffPixels | GdalPixels | None
    overviews: tuple[TiffPixels, ...] = ()


def read_header(address: str, stamp: str | None, access: Access | None) -> Header:
    """The header of a local or remote file."""
    if not is_remote(address):
        if not Path(address).exists():
            raise Absent(f"{address}: no such file. Check the path.")
        address = str(Path(address).absolute())
    try:
        far = reach(address, access)
        header = _far_header(far) if far else _near_header(address, stamp, access)
    except RasterioError as error:
        raise Damaged(identity(address), said_by_gdal(error)) from None
    grid = header.meaning.grid
    if abs(grid.transform.f) > 180 and is_geographic(grid.crs):
        raise InputError(
            f"{header.pixels.name}: its CRS is in degrees, and its coordinates are not. Assign the right CRS in a GIS."
        )
    return header


def _near_header(address: str, stamp: str | None, access: Access | None) -> Header:
    """That of a file on disk, or of one that only GDAL can reach."""
    file, version = None, stamp or addresses.stamp(address)
    if member := re.fullmatch(r"/vsisubfile/(\d+)_(\d+),(.+)", address):
        file = LocalFile(member[3], int(member[1]), int(member[2]))
    elif not is_remote(address):
        file = LocalFile(address, 0, Path(address).stat().st_size)
    directory = file and read_directory(*file)
    is_alone = directory and not directory.mask and (member or not addresses.sidecars(address))
    by_gdal = GdalPixels(identity(address), f"{cache_key(address)} {version}", address, access)
    meaning = (directory and is_alone and _meaning_of_tags(directory.tags)) or _asked_of(by_gdal)
    if not (is_remote(address) or stamp):
        version = " ".join([version, *map(addresses.stamp, meaning.companions)])
    header = _through_gdal(by_gdal, meaning, version)
    if not (file and directory):
        return header
    own = _with_blocks(header, file, directory)
    # On disk, only these gain by passing GDAL by: they are quicker, and DEFLATE's checksum is checked.
    is_quicker = directory.layout.compression in DEFLATE or directory.layout.is_packed
    if is_quicker and not directory.layout.codec:
        return own
    return own._replace(pixels=replace(by_gdal, key=header.pixels.key, is_striped=_is_striped(own.meaning)))


def _far_header(far: Reached) -> Header:
    """A TIFF is read by its blocks. Other files are copied, but a VRT needs its neighbours."""
    file, files = far.file, tuple(filter(None, far))
    version, suffix = " ".join(each.version for each in files), Path(public(file.address)).suffix.lower()
    by_gdal = GdalPixels(identity(file.address), f"{file.key} {version}", file.address, file.access)
    if not (directory := read_remote_directory(file)):
        if suffix != ".vrt" and (suffix != ".jp2" or file.size <= MAX_JP2_BYTES):
            by_gdal = replace(by_gdal, copied=files)
        return _through_gdal(by_gdal, _asked_of(by_gdal), version)
    aux_xml = far.aux_xml.read((0, far.aux_xml.size)) if far.aux_xml else b""
    if not (meaning := _meaning_of_tags(directory.tags, aux_xml)):
        raise _unplaced(by_gdal.name)
    header = _with_blocks(_through_gdal(by_gdal, meaning, version), file, directory)
    mask_file, mask = file, directory.mask
    if far.msk and not mask:
        if not (beside := read_remote_directory(mask_file := far.msk)):
            raise Damaged(identity(mask_file.address))
        mask = beside.layout if len(beside.layout.spans) * beside.layout.samples == 1 else None
    if mask and (mask.height, mask.width) == (directory.layout.height, directory.layout.width):
        return header._replace(mask=TiffPixels(by_gdal.name, f"{by_gdal.key} mask", mask_file, mask, 0))
    return header


def _asked_of(by_gdal: GdalPixels) -> Meaning:
    if not (meaning := by_gdal.use(_meaning)):
        raise _unplaced(by_gdal.name)
    return meaning


def _unplaced(name: str) -> InputError:
    return InputError(f"{name}: the raster has no CRS or no position. Assign them in a GIS.")


def _through_gdal(by_gdal: GdalPixels, meaning: Meaning, version: str) -> Header:
    if meaning.is_vrt:
        version = " ".join([version, *source_stamps(by_gdal.address, by_gdal.access)])
    by_gdal = replace(by_gdal, key=f"{cache_key(by_gdal.address)} {version}", is_striped=_is_striped(meaning))
    return Header(meaning, version, by_gdal, by_gdal if meaning.has_mask else None)


def _is_striped(meaning: Meaning) -> bool:
    return meaning.block[1] == meaning.grid.width > 1024


def _with_blocks(header: Header, file: LocalFile | RemoteFile, directory: Directory) -> Header:
    """The header with the TIFF's own size, blocks and overviews."""
    meaning, layout, name, key = header.meaning, directory.layout, header.pixels.name, header.pixels.key
    pixels, *overviews = (
        TiffPixels(name, f"{key} {level}", file, each, _blank(meaning))
        for level, each in enumerate((layout, *directory.overviews))
    )
    grid = replace(meaning.grid, width=layout.width, height=layout.height)
    return header._replace(
        meaning=meaning._replace(grid=grid, block=layout.block), pixels=pixels, overviews=tuple(overviews)
    )


def _blank(meaning: Meaning) -> float:
    if meaning.nodata is None or np.dtype(meaning.dtype).kind == "f":
        return meaning.nodata or 0
    limits = np.iinfo(meaning.dtype)
    return int(meaning.nodata) if limits.min <= meaning.nodata <= limits.max else 0
