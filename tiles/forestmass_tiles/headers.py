"""From an address to a header. GDAL says what every file means, but the pixels of plain TIFFs are read without it."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader, MemoryFile

from forestmass_tiles import addresses, remote, web
from forestmass_tiles.addresses import identity, is_remote
from forestmass_tiles.crew import in_background, results, standing_by
from forestmass_tiles.decoding import DEFLATE
from forestmass_tiles.errors import InputError
from forestmass_tiles.gdal_pixels import GdalPixels, said_by_gdal
from forestmass_tiles.grid import Grid, is_geographic
from forestmass_tiles.netcdf import CRS_ASSUMED
from forestmass_tiles.remote import RemoteFile
from forestmass_tiles.tiff import Directory, Tags, read_directory, read_remote_directory
from forestmass_tiles.tiff_pixels import LocalFile, TiffPixels
from forestmass_tiles.vrt import source_stamps
from forestmass_tiles.web import Access

MAX_WHOLE_BYTES = 256 << 20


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
def _meaning_of_tags(tags: Tags) -> Meaning | None:
    with MemoryFile(tags.one_pixel()) as file, file.open() as dataset:
        return _meaning(dataset)


def open_ahead(files: Iterable[tuple[str, Access | None]]) -> None:
    """Start fetching the headers of remote files, all at once. `open_raster` reports what fails."""
    opening = remote.session().opening
    for address, access in files:
        if (address, access) not in opening and web.is_served(address, access):
            remote.session().open_cache()  # from here on, more tasks are in flight than compute
            opening[address, access] = in_background(_connect, address, access)


def _connect(address: str, access: Access | None) -> tuple[RemoteFile, Directory | None]:
    file = remote.connect(address, access)
    if file.has_copy():
        return file, None
    if not (directory := read_remote_directory(file)):
        file.discard((0, 1))  # it may be the cache that is damaged
        directory = read_remote_directory(file)
    if not directory and _is_fetched_whole(file):
        file.copy()
    return file, directory


def _is_fetched_whole(file: RemoteFile) -> bool:
    """Whether a file that GDAL reads is copied first. A VRT needs its neighbours, and a large COG is read in part."""
    suffix = Path(file.name).suffix.lower()
    return suffix != ".vrt" and (file.size <= MAX_WHOLE_BYTES or suffix not in (".tif", ".tiff", ".jp2"))


class Header(NamedTuple):
    """What a file says of itself, its stamp, and the ways to its pixels and its mask."""

    meaning: Meaning
    stamp: str
    pixels: TiffPixels | GdalPixels
    mask: GdalPixels | None


def read_header(address: str, stamp: str | None, access: Access | None) -> Header:
    """The header of a local or remote file."""
    if not is_remote(address):
        if not Path(address).exists():
            raise InputError(f"{address}: no such file. Check the path.")
        address = str(Path(address).absolute())
    file, directory = _reach(address, access)
    version = file.version if isinstance(file, RemoteFile) else stamp or addresses.stamp(address)
    name = identity(address)
    key = f"{name} {version}"
    whole = file if isinstance(file, RemoteFile) and _is_fetched_whole(file) else None
    by_gdal = GdalPixels(name, key, address, access, whole)
    try:
        meaning = _meaning_of_tags(directory.tags) if directory and directory.tags else None
        if not meaning or meaning.has_mask or (not is_remote(address) and addresses.sidecars(address)):
            meaning = by_gdal.use(_meaning)
    except RasterioError as error:
        raise InputError(
            f"{name}: not a raster that can be read, or truncated ({said_by_gdal(error)}). "
            "Unzip it if it is an archive, or else check or download the file again."
        ) from None
    if not meaning:
        raise InputError(f"{name}: the raster has no CRS or no position. Assign them in a GIS.")
    if not is_remote(address) and not stamp:
        version = " ".join([version, *map(addresses.stamp, meaning.companions)])
    if meaning.is_vrt:
        version = " ".join([version, *source_stamps(address, access)])
    grid, block = meaning.grid, meaning.block
    by_gdal = replace(by_gdal, key=f"{name} {version}", is_striped=block[1] == grid.width > 1024)
    pixels: TiffPixels | GdalPixels = by_gdal
    if file and directory:
        layout = directory.layout
        grid, block = replace(grid, width=layout.width, height=layout.height), layout.block
        pixels = TiffPixels(name, by_gdal.key, file, layout, _blank(meaning))
    if abs(grid.transform.f) > 180 and is_geographic(grid.crs):
        raise InputError(
            f"{name}: its CRS is in degrees, and its coordinates are not. Assign the right CRS in a GIS."
        )
    mask = by_gdal if meaning.has_mask else None
    return Header(meaning._replace(grid=grid, block=block), version, pixels, mask)


def _reach(address: str, access: Access | None) -> tuple[LocalFile | RemoteFile | None, Directory | None]:
    """A file's bytes, unless only GDAL can reach them, and its directory if we decode it ourselves."""
    if web.is_served(address, access):
        begun = remote.session().opening.pop((address, access), None)
        try:
            with standing_by():
                remote_file, directory = results([begun or in_background(_connect, address, access)])[0]
            return remote_file, directory
        except web.Denied:
            if access and (access.token_url or access.s3):
                raise
            return None, None  # GDAL may have a login, from .netrc or its own settings
    if member := re.fullmatch(r"/vsisubfile/(\d+)_(\d+),(.+)", address):
        file = LocalFile(member[3], int(member[1]), int(member[2]))
    elif is_remote(address):
        return None, None
    else:
        file = LocalFile(address, 0, Path(address).stat().st_size)
    # On disk, only DEFLATE gains by passing GDAL by: it is quicker, and its checksum is checked.
    directory = read_directory(*file)
    return file, directory if directory and directory.layout.compression in DEFLATE else None


def _blank(meaning: Meaning) -> float:
    if meaning.nodata is None or np.dtype(meaning.dtype).kind == "f":
        return meaning.nodata or 0
    limits = np.iinfo(meaning.dtype)
    return int(meaning.nodata) if limits.min <= meaning.nodata <= limits.max else 0
