"""Outputs that appear whole or not at all, and which files they may replace.

A command replaces or removes only its own unchanged outputs. --overwrite lets it replace other files, but no input.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from forestmass_tiles.errors import InputError
from forestmass_tiles.web.addresses import RASTER_SUFFIXES
from forestmass_tiles.written import (
    GIS_SIDECARS,
    RECORD,
    Written,
    checksum,
    input_files,
    read_record,
    write_record,
)
from forestmass_tiles.written import PRIVATE as PRIVATE

# While files move, _MOVING holds the new ones, the old ones and the next record. That record moves last, so
# as long as it is there, the move is unfinished and can be rolled back.
_MOVING = f"{PRIVATE}/moving"
_NEW, _OLD, _NEXT_RECORD = f"{_MOVING}/new", f"{_MOVING}/old", f"{_MOVING}/written.json"
SET_ASIDE = f"{PRIVATE}/replaced"  # for files that had to make way, and that the user may still want


@dataclass(frozen=True)
class Writer:
    """A command that writes, with its inputs. Those `searched` may be folders that are searched for rasters."""

    command: str
    inputs: Sequence[Path | str] = ()
    searched: Sequence[Path | str] = ()
    overwrite: bool = False

    def check_target(self, path: Path) -> None:
        """Refuse a path that no output may take, even with --overwrite."""
        if path.is_dir():
            raise InputError(f"{path}: this is a folder, where a file must be written. Set another --out.")
        if self.is_input(path):
            raise InputError(f"{path}: this is an input, and the output would replace it. Set another --out.")
        if any(search.takes_outputs for search in self._searched_around(path)):
            raise InputError(f"{path}: in this input folder it would become an input. Set another --out.")

    def is_input(self, path: Path) -> bool:
        """Whether a file is named as an input, or is a raster that the search of an input folder finds."""
        if not path.exists():
            return False
        is_named = _identity(path) in self._named
        return is_named or any(path.resolve() in search.files for search in self._searched_around(path))

    def _searched_around(self, path: Path) -> list["_Search"]:
        """The searched folders that a raster lies in. None for any other kind of file."""
        if path.suffix.lower() not in RASTER_SUFFIXES:
            return []
        return [self._searches[folder] for folder in path.resolve().parents if folder in self._searches]

    # These are looked up once for all the files that are checked together, of which there may be thousands.
    @cached_property
    def _named(self) -> set[tuple[int, int]]:
        return set(map(_identity, _existing(self.inputs)))

    @cached_property
    def _searches(self) -> dict[Path, "_Search"]:
        return {folder: _Search(folder) for folder in _existing(self.searched)}


@dataclass(frozen=True)
class _Search:
    folder: Path

    @cached_property
    def files(self) -> set[Path]:
        return set(input_files(self.folder))

    @cached_property
    def takes_outputs(self) -> bool:
        """Whether it takes our own rasters as inputs."""
        names = read_record(self.folder / RECORD)
        return any(self.folder / name in self.files for name in names if name.endswith(RASTER_SUFFIXES))


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _existing(paths: Iterable[Path | str]) -> list[Path]:
    return [Path(path).resolve() for path in filter(os.path.exists, paths)]


@contextmanager
def staged_file(out: Path, writer: Writer, beside: Sequence[str] = ()) -> Iterator[Path]:
    """A path to write to, in a scratch folder. The file becomes `out` if the `with` block succeeds.

    `beside` names files that go with it, or with a final slash a folder of them. Those written appear with it,
    and earlier versions of the rest are removed.
    """
    folders = tuple(name for name in beside if name.endswith("/"))
    earlier = [name for name in read_record(out.parent / RECORD) if name.startswith(folders)]
    names = [out.name, *(name for name in beside if name not in folders), *earlier]
    target = _OutputFolder(out.parent, writer, names, single=True)
    _make_folder(out.parent)
    with TemporaryDirectory(dir=out.parent, prefix=f"{PRIVATE}-") as scratch:
        yield Path(scratch, out.name)
        written = [name for name in _names_in(Path(scratch)) if name.startswith(folders) or name in names]
        target.publish(Path(scratch), written, names)


@contextmanager
def staged_folder(
    out: Path, names: Iterable[str], writer: Writer, *, done_with: Iterable[Path] = ()
) -> Iterator[Path]:
    """An empty folder to write to. Its files move into `out`, locked meanwhile, if the `with` block succeeds.

    `names` are the files that may be written, so that a refusal comes before the work. The writer's earlier
    outputs that it does not write again are removed: an old report never stands beside a new map.
    The folders `done_with` are removed on success only.
    """
    target = _OutputFolder(out, writer, list(names), single=False)
    is_new = not out.exists()
    _make_folder(out / PRIVATE)
    lock = FileLock(out / PRIVATE / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"{out}: another run is writing here. Wait for it, or set another --out.") from error
    stage = out / PRIVATE / "stage"
    try:
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir()
        yield stage
        target.publish(stage, _names_in(stage))
        for folder in done_with:
            shutil.rmtree(folder, ignore_errors=True)
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        lock.release()
        with suppress(OSError):  # a refused run leaves no empty folder
            if is_new and list((out / PRIVATE).iterdir()) in ([], [Path(lock.lock_file)]):
                Path(lock.lock_file).unlink(missing_ok=True)
                (out / PRIVATE).rmdir()
                out.rmdir()


def is_intact(out: Path) -> bool:
    """Whether all the files that `staged_folder` put in a folder are there, unchanged."""
    record = {name: entry for name, entry in read_record(out / RECORD).items() if not entry.single}
    return bool(record) and all(entry.matches(out / name) for name, entry in record.items())


class _OutputFolder:
    """The folder that a writer's files go to. They are checked now, before the work, and again on publishing."""

    def __init__(self, out: Path, writer: Writer, names: list[str], *, single: bool) -> None:
        self.out, self.writer, self.single = out, writer, single
        self._unchanged: dict[tuple[str, int, int], bool] = {}  # by name, size and time, to read a file once
        with _transaction(out) if (out / PRIVATE).is_dir() else nullcontext():
            self._check(names, read_record(out / RECORD))

    def _check(self, names: list[str], record: dict[str, Written]) -> list[str]:
        """Refuse unless `names` may be written. Returns the writer's unchanged outputs that will have to go."""
        out, writer = self.out, replace(self.writer)  # a copy looks at the inputs afresh
        for name in names:
            writer.check_target(out / name)
        if not self.single:  # a new set of outputs takes the place of the whole earlier set
            earlier = [
                name for name, was in record.items() if was.command == writer.command and not was.single
            ]
            names = names + [name for name in earlier if not writer.is_input(out / name)]
        present = [name for name in dict.fromkeys(names) if os.path.lexists(out / name)]
        objections = {name: why for name in present if (why := self._objection(name, record.get(name)))}
        if objections and not writer.overwrite:
            first, *others = objections
            more = f" Also in the way: {', '.join(others)}." if others else ""
            raise InputError(
                f"{out / first}: this file {objections[first]}, and would be lost.{more} "
                "Rename it to keep it, set another --out, or --overwrite if that is meant."
            )
        return [name for name in present if name not in objections]

    def _objection(self, name: str, was: Written | None) -> str | None:
        """Why an existing file is not the writer's to replace, if it is not."""
        command, status = self.writer.command, (self.out / name).lstat()
        if not was:
            return f"was not written by `{command}`, as far as this folder's record shows"
        if was.command != command:
            return f"is an output of `{was.command}`"
        if (key := (name, status.st_size, status.st_mtime_ns)) not in self._unchanged:
            self._unchanged[key] = was.matches(self.out / name)
        return None if self._unchanged[key] else f"has changed since `{command}` wrote it"

    def publish(self, stage: Path, names: list[str], stale: Iterable[str] = ()) -> None:
        """Move the files `names` here from `stage`. Those of `stale` that are the writer's own are removed."""
        out = self.out
        new = {name: Written(self.writer.command, self.single, checksum(stage / name)) for name in names}
        with _transaction(out):
            record = read_record(out / RECORD)
            affected = dict.fromkeys([*names, *self._check([*names, *stale], record)])
            old = [name for name in affected if os.path.lexists(out / name)]
            # GIS programs would show the old file's statistics and overviews with the new one.
            changed = [
                name for name in affected if record.get(name) != new.get(name) or name.endswith(".vrt")
            ]
            sidecars = [
                name + end for name in changed for end in GIS_SIDECARS if (out / (name + end)).is_file()
            ]
            others = {
                name: entry
                for name, entry in record.items()
                if name not in affected and (out / name).exists()
            }
            _move(names, stage, out / _NEW)
            _make_folder(out / _MOVING)
            write_record(out / _NEXT_RECORD, others | new)
            # The old files move first, so that all can be undone if one cannot, as when Windows holds it open.
            _move([*old, *sidecars], out, out / _OLD)
            _move(names, out / _NEW, out)
            for name in sidecars:
                _make_folder((out / SET_ASIDE / name).parent)
                shutil.copyfile(out / _OLD / name, out / SET_ASIDE / name)
            (out / _NEXT_RECORD).replace(out / RECORD)
        for folder in {(out / name).parent for name in old} - {out}:
            with suppress(OSError):  # unless it is empty now
                folder.rmdir()


@contextmanager
def _transaction(out: Path) -> Iterator[None]:
    """Keep others from moving files in `out`. A move that was killed earlier, or that fails now, is rolled back."""
    _make_folder(out / PRIVATE)
    with FileLock(out / f"{_MOVING}.lock"):
        _roll_back(out)
        try:
            yield
        finally:
            _roll_back(out)


def _roll_back(out: Path) -> None:
    """Undo an unfinished move, if any, and clear up. A file that the user has saved meanwhile stays."""
    if (out / _NEXT_RECORD).exists():
        before = read_record(out / RECORD)
        for name, entry in read_record(out / _NEXT_RECORD).items():
            if entry != before.get(name) and not (out / _NEW / name).exists() and entry.matches(out / name):
                _move([name], out, out / _NEW)
        for name in _names_in(out / _OLD):
            _move([name], out / _OLD, out / SET_ASIDE if (out / name).exists() else out)
        (out / _NEXT_RECORD).unlink()
    shutil.rmtree(out / _MOVING, ignore_errors=True)


def _names_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*")) if path.is_file()]


def _move(names: Iterable[str], source: Path, target: Path) -> None:
    for name in names:
        _make_folder((target / name).parent)
        (source / name).replace(target / name)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError) as error:
        raise InputError(f"{folder}: a file is in the way of this folder. Set another --out.") from error
