"""Checksums of a run's local inputs, by which an auditor knows them again."""

import os
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import islice
from pathlib import Path, PurePosixPath
from threading import Event
from typing import Any

from forestmass.options.marks import Mark, options_of
from forestmass.options.record import inputs_by_option, public_names

Entry = dict[str, Any]
MAX_BYTES, MAX_FILES = 2 << 30, 5000  # of one input; past either, its checksum is partial
END_BYTES = 1 << 14  # what a partial checksum reads at each end of a file
SIDECARS = (".shx", ".dbf", ".prj", ".cpg", ".hdr", ".tfw")
_CHUNK_BYTES = 8 << 20  # each chunk waits twice for the interpreter's lock, so small ones are slow


def checksums(options: Any, stop: Event) -> list[Entry]:
    """The summary's `inputs`: an entry for each local file or folder. Setting `stop` cancels the work."""
    reader, entries = _Reader(options.out.absolute(), stop), []
    for option, name, path in _local_inputs(options):
        entries.append({"option": option, "name": name})
        with suppress(OSError):  # if the run needs this file, its own reader names the fault
            entries[-1] |= reader.checksum(path.absolute())
    return entries


def _local_inputs(options: Any) -> Iterator[tuple[str, str, Path]]:
    """The option, public name and path of each local input, and of the files that belong to it."""
    names, known = public_names(options), options_of(options)
    for option, address in inputs_by_option(options):
        path, name = Path(address), PurePosixPath(names[address])
        if Mark.PRIVATE in known[option].marks or not (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH112, PTH113
            continue
        if (path / "model.json").is_file() and option in ("model", "equation"):
            path, name = path / "model.json", name / "model.json"
        yield option, str(name), path
        for suffix in (*SIDECARS, *map(str.upper, SIDECARS)) if path.is_file() else ():
            if suffix.isupper() == path.suffix.isupper() and path.with_suffix(suffix).is_file():
                yield option, str(name.with_suffix(suffix)), path.with_suffix(suffix)


@dataclass(frozen=True)
class _Reader:
    """Reads inputs until `stop` is set. The output folder, which may lie within an input's, is left out."""

    out: Path
    stop: Event

    def checksum(self, path: Path) -> Entry:
        """A file's SHA-256. A folder's is that of the listing that `sha256sum` prints for its sorted files."""
        files = list(islice(self._files(path), MAX_FILES + 1)) if path.is_dir() else [path]
        size = sum(file.stat().st_size for file in files)
        whole = size <= MAX_BYTES and len(files) <= MAX_FILES
        key, digest = ("sha256", self._of_content) if whole else ("partial_sha256", self._of_ends)
        if not path.is_dir():
            return {"bytes": size, key: digest(path)}
        names = sorted(file.relative_to(path).as_posix() for file in files)
        listing = "".join(f"{digest(path / name)}  {name}\n" for name in names)
        return {"files": len(files), "bytes": size, key: sha256(os.fsencode(listing)).hexdigest()}

    def _files(self, folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            self._go_on()
            if not path.name.startswith(".") and path != self.out:
                yield from self._files(path) if path.is_dir() else [path] if path.is_file() else []

    def _of_content(self, path: Path) -> str:
        digest = sha256()
        with path.open("rb", buffering=0) as file:
            while chunk := file.read(_CHUNK_BYTES):
                self._go_on()
                digest.update(chunk)
        return digest.hexdigest()

    def _of_ends(self, path: Path) -> str:
        self._go_on()
        size = path.stat().st_size
        with path.open("rb") as file:
            start = file.read(END_BYTES)
            file.seek(max(size - END_BYTES, 0))
            return sha256(b"%d %s%s" % (size, start, file.read())).hexdigest()

    def _go_on(self) -> None:
        if self.stop.is_set():
            raise CancelledError
