"""A folder's record of the files that commands wrote there, which tells outputs from the user's own files."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path, PureWindowsPath

from isal.isal_zlib import crc32

PRIVATE = ".forestmass"  # the hidden folder beside the outputs
RECORD = f"{PRIVATE}/written.json"
# What GIS programs put beside a file on opening it: statistics, overviews and SQLite's write-ahead log.
GIS_SIDECARS = (".aux.xml", ".ovr", "-wal", "-shm")
SHEET_NAME, _SHEET = "sheet-{row:03d}-{col:03d}.tif", re.compile(r"sheet-\d+-\d+\.tif")
_SHEET_HEADER_BYTES = 1 << 14
_VRT_PLACE, _VRT_SOURCE = re.compile(rb"<GeoTransform>([^<]*)"), re.compile(rb">([^<]*)</SourceFilename>")
_SQLITE_MAGIC, _SQLITE_HEADER_BYTES = b"SQLite format 3\0", 100


@dataclass(frozen=True)
class Written:
    """One output: the command that wrote it, whether --out named it rather than its folder, and its checksum."""

    command: str
    single: bool
    checksum: str

    def matches(self, path: Path) -> bool:
        """Whether the file holds what was written, with no edits waiting in a GeoPackage's write-ahead log."""
        journal = path.with_name(f"{path.name}-wal")
        edited = journal.is_file() and journal.stat().st_size > 0
        return path.is_file() and not edited and checksum(path) == self.checksum


def checksum(path: Path) -> str:
    """A file's size and CRC-32. A GeoPackage's header is left out, as merely opening the file changes it.

    Of a sheet, of which there may be a terabyte, only the header counts: it lists the length of every block.
    Of a VRT only the place and the sources count, as GDAL rewrites the file to keep a histogram in it.
    """
    with path.open("rb") as file:
        if _SHEET.fullmatch(path.name):
            return f"{path.stat().st_size}:{crc32(file.read(_SHEET_HEADER_BYTES)):08x}"
        if path.suffix == ".vrt":
            place = re.findall(
                rb"-?\d+\.\d*(?:e[-+]?\d+)?", b" ".join(_VRT_PLACE.findall(text := file.read()))
            )
            return f"{crc32(repr([*map(float, place), *sorted(_VRT_SOURCE.findall(text))]).encode()):08x}"
        file.seek(_SQLITE_HEADER_BYTES if file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC else 0)
        crc = 0
        while chunk := file.read(1 << 18):
            crc = crc32(chunk, crc)
        return f"{file.tell()}:{crc:08x}"


def read_record(path: Path) -> dict[str, Written]:
    """The outputs in a record, by their paths below its folder. A missing or damaged record has none."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        entries = json.loads(path.read_bytes()).items()
        return {name: Written(**entry) for name, entry in entries if _stays_in_folder(name)}
    return {}


def _stays_in_folder(name: str) -> bool:
    path = PureWindowsPath(name)  # which takes either slash
    return bool(path.parts) and not path.anchor and ".." not in path.parts


def write_record(path: Path, record: Mapping[str, Written]) -> None:
    """Write a record for `read_record`."""
    path.write_text(json.dumps({name: asdict(record[name]) for name in sorted(record)}, indent=1), "utf-8")


def input_files(folder: Path) -> list[Path]:
    """The files in and below a folder, less hidden ones and our own unchanged outputs.

    If an output folder holds nothing but outputs, the user must mean those, and they are returned.
    """
    files = _visible_files(folder)
    found, ours = set(files), set()
    for parent in {file.parent for file in files} | {folder}:
        record = {parent / name: entry for name, entry in read_record(parent / RECORD).items()}
        ours |= {path for path, entry in record.items() if path in found and entry.matches(path)}
    ours |= {path.with_name(path.name + suffix) for path in ours for suffix in GIS_SIDECARS}
    others = [file for file in files if file not in ours]
    return others if others or not (folder / PRIVATE).is_dir() else files


def _visible_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    children = [child for child in sorted(path.iterdir()) if not child.name.startswith(".")]
    return [file for child in children for file in _visible_files(child)]
