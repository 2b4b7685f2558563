"""Checksums of a run's local inputs, so that an auditor can verify them."""

import os
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from hashlib import sha256
from pathlib import Path, PurePosixPath
from threading import Event
from typing import Any

from forestmass.errors import InputError
from forestmass.options.marks import Mark, options_of
from forestmass.options.record import inputs_by_option, public_names
from forestmass_tiles.web.addresses import files_under, split_band

Entry = dict[str, Any]
MAX_BYTES, MAX_FILES = 2 << 30, 5000  # of one input; past either, its checksum is partial
END_BYTES = 1 << 14  # what a partial checksum reads at each end of a file
COMPANIONS = (".shx", ".dbf", ".prj", ".cpg", ".hdr", ".tfw")  # of a shapefile or a raster
_CHUNK_BYTES = 8 << 20  # each chunk waits twice for the interpreter's lock, so small ones are slow


def checksums(options: Any, stop: Event) -> list[Entry]:
    """The summary's `inputs`: an entry for each local file or folder. Setting `stop` cancels the work."""
    entries = []
    for option, name, path in _local_inputs(options):
        entries.append({"option": option, "name": name})
        with suppress(OSError, InputError):  # if the run needs this file, its own reader names the fault
            entries[-1] |= _checksum(path.absolute(), stop)
    return entries


def _local_inputs(options: Any) -> Iterator[tuple[str, str, Path]]:
    """The option, public name and path of each local input, and of the files that belong to it."""
    names, known = public_names(options), options_of(options)
    for option, address in inputs_by_option(options):
        file, band = split_band(address)
        path, name = Path(file), PurePosixPath(names[address].removesuffix(f":{band}"))
        if Mark.PRIVATE in known[option].marks:
            continue
        if option in ("model", "equation") and os.path.isdir(path):  # noqa: PTH112
            path, name = path / "model.json", name / "model.json"
        if os.path.isdir(path):  # noqa: PTH112 (Path would raise for a URL too long to be a name)
            yield option, str(name), path
        elif os.path.isfile(path):  # noqa: PTH113
            suffixes = (each.upper() if path.suffix.isupper() else each for each in COMPANIONS)
            for suffix in dict.fromkeys([path.suffix, *suffixes]):
                if path.with_suffix(suffix).is_file():
                    yield option, str(name.with_suffix(suffix)), path.with_suffix(suffix)


def _checksum(path: Path, stop: Event) -> Entry:
    """A file's SHA-256. A folder's is that of the lines that `sha256sum` prints for its files, sorted by name."""
    files = [file for file in map(Path, files_under(str(path))) if file.is_file()]
    size = sum(file.stat().st_size for file in files)
    whole = size <= MAX_BYTES and len(files) <= MAX_FILES
    key = "sha256" if whole else "partial_sha256"

    def digest(file: Path) -> str:
        result = sha256()
        for chunk in _content(file) if whole else _ends(file):
            if stop.is_set():
                raise CancelledError
            result.update(chunk)
        return result.hexdigest()

    if path.is_file():
        return {"bytes": size, key: digest(path)}
    names = sorted(file.relative_to(path).as_posix() for file in files)[:MAX_FILES]
    listing = "".join(f"{digest(path / name)}  {name}\n" for name in names)
    return {"files": len(files), "bytes": size, key: sha256(os.fsencode(listing)).hexdigest()}


def _content(path: Path) -> Iterator[memoryview]:
    """Each chunk takes the place of the one before: fresh memory would add a fifth to the time."""
    buffer = memoryview(bytearray(min(path.stat().st_size, _CHUNK_BYTES)))
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(buffer):
            yield buffer[:size]


def _ends(path: Path) -> Iterator[bytes]:
    """A file's size, start and end."""
    size = path.stat().st_size
    yield b"%d " % size
    with path.open("rb") as file:
        for start in (0, max(size - END_BYTES, 0)):
            file.seek(start)
            yield file.read(END_BYTES)
