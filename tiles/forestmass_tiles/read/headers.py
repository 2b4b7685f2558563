"""Opening a raster. GDAL gives the metadata of every file, but the pixels of plain TIFFs are read without it."""

import re
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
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
from forestmass_tiles.read.gdal_pixels import GdalPixels, redacted
from forestmass_tiles.read.netcdf import CRS_ASSUMED
from forestmass_tiles.read.tiff import Directory, Tags, read_directory, read_remote_directory
from forestmass_tiles.read.tiff_pixels import LocalFile, TiffPixels
from forestmass_tiles.read.vrt import source_stamps
from forestmass_tiles.web import addresses
from forestmass_tiles.web.access import Access
from forestmass_tiles.web.addresses import cache_key, identity, is_remote
from forestmass_tiles.web.remote import RemoteFile, RemoteRaster, open_remote

MAX_JP2_BYTES = 256 << 20  # a remote JPEG 2000 is copied whole up to this size; GDAL reads a larger in part
_WIDE_STRIP = 1024  # pixels: a wider strip spans several tiles


@dataclass(frozen=True)
class Metadata:
    """What GDAL reports of a raster file."""

    grid: Grid
    dtype: str
    nodata: float | None
    names: tuple[str, ...]  # one a band, empty where it has none
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    units: tuple[str, ...]
    block: tuple[int, int]  # rows and columns that are stored together
    alpha: int | None  # the alpha band's number in the file
    has_mask: bool  # a mask that is neither nodata nor alpha
    sidecars: tuple[str, ...] = field(repr=False, compare=False)  # other files that change the pixels
    is_vrt: bool
    crs_assumed: bool  # it has longitudes and latitudes, and names no datum


def _metadata(dataset: DatasetReader) -> Metadata | None:
    if not dataset.crs or dataset.transform.is_identity or not dataset.count:
        return None
    flags, colours = dataset.mask_flag_enums[0], dataset.colorinterp
    alphas = [band for band, colour in enumerate(colours, 1) if colour == ColorInterp.alpha]
    is_vrt = dataset.driver == "VRT"
    return Metadata(
        grid=Grid(
            sys.intern(dataset.crs.to_wkt(version="WKT2_2019")), dataset.transform, *dataset.shape[::-1]
        ),
        dtype=dataset.dtypes[0],
        nodata=dataset.nodata,
        has_mask=MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags,
        names=tuple(name or "" for name in dataset.descriptions),
        scales=dataset.scales,
        offsets=dataset.offsets,
        units=tuple(unit or "" for unit in dataset.units),
        block=dataset.block_shapes[0],
        alpha=alphas[-1] if alphas and dataset.count > 1 else None,
        sidecars=tuple(file for file in dataset.files[1:] if not (is_vrt or file.endswith(".ovr"))),
        is_vrt=is_vrt and not dataset.name.startswith("<"),  # the VRT made for a NetCDF file is no file
        crs_assumed=CRS_ASSUMED in dataset.tags(),
    )


@lru_cache(maxsize=1024)
def _metadata_of_tags(tags: Tags, aux_xml: bytes = b"") -> Metadata | None:
    with ExitStack() as files:
        folder = uuid4().hex
        if aux_xml:
            files.enter_context(MemoryFile(aux_xml, dirname=folder, filename="a.tif.aux.xml"))
        file = files.enter_context(MemoryFile(tags.as_tiff(), dirname=folder, filename="a.tif"))
        return _metadata(files.enter_context(file.open()))


class Header(NamedTuple):
    """A file's metadata and stamp, and the readers of its pixels, its mask and its overviews."""

    metadata: Metadata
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
        remote = open_remote(address, access)
        header = _remote_header(remote) if remote else _local_header(address, stamp, access)
    except RasterioError as error:
        raise Damaged(identity(address), redacted(error)) from None
    grid = header.metadata.grid
    if abs(grid.transform.f) > 180 and is_geographic(grid.crs):
        raise InputError(
            f"{header.pixels.name}: its CRS is in degrees, and its coordinates are not. Assign the right CRS in a GIS."
        )
    return header


def _local_header(address: str, stamp: str | None, access: Access | None) -> Header:
    """The header of a file on disk, or of a remote one that only GDAL can fetch."""
    file, version = None, stamp or addresses.stamp(address)
    if member := re.fullmatch(r"/vsisubfile/(\d+)_(\d+),(.+)", address):
        file = LocalFile(member[3], int(member[1]), int(member[2]))
    elif not is_remote(address):
        file = LocalFile(address, 0, Path(address).stat().st_size)
    directory = file and read_directory(*file)
    tags_suffice = directory and not directory.mask and (member or not addresses.sidecars(address))
    by_gdal = GdalPixels(identity(address), f"{cache_key(address)} {version}", address, access)
    metadata = (directory and tags_suffice and _metadata_of_tags(directory.tags)) or _metadata_from_gdal(
        by_gdal
    )
    if not (is_remote(address) or stamp):
        version = " ".join([version, *map(addresses.stamp, metadata.sidecars)])
    header = _through_gdal(by_gdal, metadata, version)
    if not (file and directory):
        return header
    own = _with_blocks(header, file, directory)
    # On disk, only these encodings gain from our decoder: it is quicker, and checks DEFLATE's checksum.
    is_quicker = directory.layout.compression in DEFLATE or directory.layout.is_packed
    if is_quicker and not directory.layout.codec:
        return own
    return own._replace(pixels=replace(by_gdal, key=header.pixels.key, is_striped=_is_striped(own.metadata)))


def _remote_header(remote: RemoteRaster) -> Header:
    """A TIFF is fetched block by block. Other files are copied whole, except a VRT, which refers to more files."""
    file, files = remote.file, tuple(filter(None, remote))
    version, suffix = " ".join(each.version for each in files), Path(public(file.address)).suffix.lower()
    by_gdal = GdalPixels(identity(file.address), f"{file.key} {version}", file.address, file.access)
    if not (directory := read_remote_directory(file)):
        if suffix != ".vrt" and (suffix != ".jp2" or file.size <= MAX_JP2_BYTES):
            by_gdal = replace(by_gdal, copied=files)
        return _through_gdal(by_gdal, _metadata_from_gdal(by_gdal), version)
    aux_xml = remote.aux_xml.read((0, remote.aux_xml.size)) if remote.aux_xml else b""
    if not (metadata := _metadata_of_tags(directory.tags, aux_xml)):
        raise _not_georeferenced(by_gdal.name)
    header = _with_blocks(_through_gdal(by_gdal, metadata, version), file, directory)
    mask_file, mask = file, directory.mask
    if remote.msk and not mask:
        if not (beside := read_remote_directory(mask_file := remote.msk)):
            raise Damaged(identity(mask_file.address))
        mask = beside.layout if len(beside.layout.spans) * beside.layout.samples == 1 else None
    if mask and (mask.height, mask.width) == (directory.layout.height, directory.layout.width):
        return header._replace(mask=TiffPixels(by_gdal.name, f"{by_gdal.key} mask", mask_file, mask, 0))
    return header


def _metadata_from_gdal(by_gdal: GdalPixels) -> Metadata:
    if not (metadata := by_gdal.use(_metadata)):
        raise _not_georeferenced(by_gdal.name)
    return metadata


def _not_georeferenced(name: str) -> InputError:
    return InputError(f"{name}: the raster has no CRS or no position. Assign them in a GIS.")


def _through_gdal(by_gdal: GdalPixels, metadata: Metadata, version: str) -> Header:
    if metadata.is_vrt:
        version = " ".join([version, *source_stamps(by_gdal.address, by_gdal.access)])
    by_gdal = replace(
        by_gdal, key=f"{cache_key(by_gdal.address)} {version}", is_striped=_is_striped(metadata)
    )
    return Header(metadata, version, by_gdal, by_gdal if metadata.has_mask else None)


def _is_striped(metadata: Metadata) -> bool:
    return metadata.block[1] == metadata.grid.width > _WIDE_STRIP


def _with_blocks(header: Header, file: LocalFile | RemoteFile, directory: Directory) -> Header:
    """The header with the TIFF's own size, blocks and overviews."""
    metadata, layout, name, key = header.metadata, directory.layout, header.pixels.name, header.pixels.key
    pixels, *overviews = (
        TiffPixels(name, f"{key} {level}", file, each, _sparse_block_value(metadata))
        for level, each in enumerate((layout, *directory.overviews))
    )
    grid = replace(metadata.grid, width=layout.width, height=layout.height)
    return header._replace(
        metadata=replace(metadata, grid=grid, block=layout.block), pixels=pixels, overviews=tuple(overviews)
    )


def _sparse_block_value(metadata: Metadata) -> float:
    if metadata.nodata is None or np.dtype(metadata.dtype).kind == "f":
        return metadata.nodata or 0
    limits = np.iinfo(metadata.dtype)
    return int(metadata.nodata) if limits.min <= metadata.nodata <= limits.max else 0
