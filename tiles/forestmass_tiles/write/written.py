"""A folder's record of the files that commands wrote there, by which they are told from the user's own."""

import json
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path, PureWindowsPath

PRIVATE = ".forestmass"
RECORD = f"{PRIVATE}/written.json"
TIMES = f"{PRIVATE}/written"  # the record of the first release: each file's time of change, and its name
# What GIS programs put beside a file on opening it: statistics, overviews and a database's journal.
SIDECARS = (".aux.xml", ".ovr", "-wal", "-shm")
_SQLITE, _SQLITE_HEADER_BYTES = b"SQLite format 3\0", 100
_COPYING_NS = 60 * 10**9


@dataclass(frozen=True)
class Written:
    """One output: the command that wrote it, whether as that command's only file, and its checksum."""

    command: str
    single: bool
    checksum: str

    def matches(self, path: Path) -> bool:
        """Whether the file holds what was written, and no journal beside it holds edits."""
        journal = path.with_name(f"{path.name}-wal")
        edited = journal.is_file() and journal.stat().st_size > 0
        return path.is_file() and not edited and checksum(path) == self.checksum


def checksum(path: Path) -> str:
    """A file's size and CRC-32. A GeoPackage's header is left out, as merely opening the file changes it."""
    with path.open("rb") as file:
        file.seek(_SQLITE_HEADER_BYTES if file.read(len(_SQLITE)) == _SQLITE else 0)
        crc = 0
        while chunk := file.read(1 << 18):
            crc = zlib.crc32(chunk, crc)
        return f"{file.tell()}:{crc:08x}"


def read_record(path: Path) -> dict[str, Written]:
    """The outputs in a record, by their paths below its folder. A missing or damaged record has none."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        entries = json.loads(path.read_bytes()).items()
        return {name: Written(**entry) for name, entry in entries if _is_below(name)}
    return {}


def write_record(path: Path, record: Mapping[str, Written]) -> None:
    """Write a record for `read_record`."""
    path.write_text(json.dumps({name: asdict(record[name]) for name in sorted(record)}, indent=1), "utf-8")


def read_times(folder: Path) -> dict[str, bool | None]:
    """For each file that the first release listed, whether it is unchanged; None where a copy lost the times."""
    try:
        lines = [line.partition(" ") for line in (folder / TIMES).read_text("utf-8").splitlines()]
    except (OSError, ValueError):
        return {}
    listed = {name: time for time, _, name in lines if _is_below(name)}
    now = {name: (folder / name).stat().st_mtime_ns for name in listed if (folder / name).is_file()}
    if any(str(time) == listed[name] for name, time in now.items()):
        return {name: str(now.get(name)) == time for name, time in listed.items()}
    copied = (folder / TIMES).stat().st_mtime_ns + _COPYING_NS
    return {name: None if now.get(name, 0) < copied else False for name in listed}


def inputs_among(folder: Path, files: Sequence[Path]) -> list[Path]:
    """The files found under a folder, less our own outputs. A folder of outputs alone is meant as an input."""
    found, ours = set(files), set()
    for parent in {file.parent for file in files} | {folder}:
        ours |= {parent / name for name, unchanged in read_times(parent).items() if unchanged is not False}
        record = {parent / name: entry for name, entry in read_record(parent / RECORD).items()}
        ours |= {path for path, entry in record.items() if path in found and entry.matches(path)}
    ours |= {path.with_name(path.name + suffix) for path in ours for suffix in SIDECARS}
    others = [file for file in files if file not in ours]
    return others if others or not (folder / PRIVATE).is_dir() else list(files)


def _is_below(name: str) -> bool:
    path = PureWindowsPath(name)  # which takes either slash
    return bool(path.parts) and not path.anchor and ".." not in path.parts
