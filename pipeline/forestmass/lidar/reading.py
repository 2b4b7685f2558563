"""Finds the files that --lidar names, and reads each by its kind."""

import logging
import zipfile
import zlib
from pathlib import Path
from tempfile import mkdtemp

from forestmass.errors import InputError
from forestmass.field.plots.footprints import GRANULE_SUFFIXES
from forestmass.imagery.sources.files import MAX_MEMBERS, MAX_UNPACKED_BYTES, File
from forestmass.imagery.sources.opener import Opener
from forestmass.lidar.fetching import fetch_granules, means_fetching
from forestmass.lidar.fields import Source, find_fields
from forestmass.lidar.footprints import Footprints
from forestmass.lidar.granules import Granule
from forestmass.lidar.rasters import SparseRaster, are_sparse
from forestmass.lidar.shots import read_shots
from forestmass.lidar.strips import read_strips
from forestmass.lidar.tables import TableSource
from forestmass.options.lidar import LidarOptions
from forestmass.tables.long import PARQUET_SUFFIXES, LongTable
from forestmass.tables.sources import WORKBOOKS
from forestmass_tiles.grid.coverage import Coverage
from forestmass_tiles.read.raster import Raster
from forestmass_tiles.web.addresses import RASTER_SUFFIXES, files_under, is_remote, split_band
from forestmass_tiles.web.remote import download

log = logging.getLogger(__name__)

_TABLE_SUFFIXES = (".csv", ".tsv", ".gpkg", ".shp", ".geojson", ".fgb", *WORKBOOKS, *PARQUET_SUFFIXES)
# Of a folder, the first of these kinds that it holds is read: a boundary or an index often lies beside the lidar.
_KINDS = (GRANULE_SUFFIXES, RASTER_SUFFIXES, _TABLE_SUFFIXES)


def read_lidar(options: LidarOptions, opener: Opener, coverage: Coverage, scratch: Path) -> Footprints:
    """The footprints that lie on the grid and pass the quality filters. The order of files and rows changes nothing."""
    files, grid = set(), coverage.grid
    for address in set(options.lidar):
        if means_fetching(address, opener.options.config):
            files |= {(str(path), "") for path in fetch_granules(options, opener, grid)}
        else:
            path, part = split_band(address)
            files |= {(file, part or "") for file in _files(path, scratch)}
    sources: list[Source] = []
    strips: list[Raster] = []
    for file, part in sorted(files, key=lambda each: (File.at(each[0]).name, each)):
        if _is_a(file, GRANULE_SUFFIXES):
            sources.append(Granule(Path(file)))
        elif not _is_a(file, RASTER_SUFFIXES):
            sources.append(
                TableSource(LongTable(Path(file), part or None), options, opener.options.datum_shift)
            )
        elif find_fields((raster := opener.mosaic([file], part or None).rasters[0]).names):
            sources.append(SparseRaster(raster, options, coverage))
        else:
            strips.append(raster)
    if are_sparse(strips, coverage):
        sources, strips = [*sources, *(SparseRaster(raster, options, coverage) for raster in strips)], []
    first = min(File.at(file).name for file, _ in files)
    name = first if len(files) == 1 else f"{first} (+{len(files) - 1})"
    if not sources:
        return read_strips(name, strips, options, coverage, opener.options.workers)
    if strips:
        raise InputError(
            f"--lidar: {sources[0].name} holds shots and {strips[0].name} is a continuous raster. Give one kind. "
            "A raster that covers the whole region can be a --layer."
        )
    return read_shots(name, sources, options, grid)


def _is_a(file: str, suffixes: tuple[str, ...]) -> bool:
    return File.at(file).name.lower().endswith(suffixes)


def _files(address: str, scratch: Path) -> list[str]:
    """The files of lidar at an address. All but rasters are local, and none is zipped."""
    if is_remote(address) and not _is_a(address, RASTER_SUFFIXES):
        with (copy := _new_folder(scratch) / File.at(address).name).open("wb") as out:
            download(address, out, MAX_UNPACKED_BYTES)
        address = str(copy)
    found = [each for file in files_under(address) for each in _unzipped(file, scratch)]
    if not (Path(address).is_dir() or _is_a(address, (".zip",))):
        return found
    for suffixes in _KINDS:
        if files := [file for file in found if _is_a(file, suffixes)]:
            log.info("%s: reading %d of its %d files", Path(address).name, len(files), len(found))
            return files
    raise InputError(f"{address}: it holds no granule, raster or table. Check the path.")


def _unzipped(file: str, scratch: Path) -> list[str]:
    """The file itself, or the members of a zip archive. HDF5 must seek, so they cannot be read in place."""
    if not _is_a(file, (".zip",)):
        return [file]
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            if len(members) > MAX_MEMBERS or sum(each.file_size for each in members) > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{file}: it unpacks to over {MAX_UNPACKED_BYTES >> 30} GB or {MAX_MEMBERS:,} files. "
                    "Unpack it, and give the folder."
                )
            archive.extractall(folder := _new_folder(scratch), members)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{file}: the archive cannot be read ({error}). Download it again.") from error
    return files_under(str(folder))


def _new_folder(scratch: Path) -> Path:
    scratch.mkdir(parents=True, exist_ok=True)
    return Path(mkdtemp(prefix="lidar-", dir=scratch))
