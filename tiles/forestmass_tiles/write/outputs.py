"""Outputs that appear whole or not at all, and in place of nothing that is the user's."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from forestmass_tiles.errors import InputError
from forestmass_tiles.write.claim import Claim, State, Writer, files_below
from forestmass_tiles.write.written import PRIVATE as PRIVATE
from forestmass_tiles.write.written import (
    RECORD,
    SIDECARS,
    TIMES,
    Written,
    checksum,
    read_record,
    write_record,
)

log = logging.getLogger(__name__)

# While files move, MOVING holds the new ones, the old ones and the next record. That record moves last, so
# as long as it is there, the move is unfinished and can be undone.
MOVING = f"{PRIVATE}/moving"
_NEW, _OLD, _NEXT_RECORD = f"{MOVING}/new", f"{MOVING}/old", f"{MOVING}/written.json"
KEPT = f"{PRIVATE}/replaced"


@contextmanager
def staged_file(out: Path, writer: Writer, beside: Sequence[str] = ()) -> Iterator[Path]:
    """A path to write to, in a scratch folder. The file becomes `out` if the block ends well.

    The files `beside` it that the block writes appear with it, and earlier ones that it does not write are removed.
    """
    names = [out.name, *beside]
    claim = _claim(out.parent, names, writer, single=True)
    _make_folder(out.parent)
    with TemporaryDirectory(dir=out.parent, prefix=f"{PRIVATE}-") as scratch:
        yield Path(scratch, out.name)
        _publish(Path(scratch), [name for name in names if Path(scratch, name).exists()], claim, names)


@contextmanager
def staged_folder(
    out: Path, names: Iterable[str], writer: Writer, *, done_with: Iterable[Path] = ()
) -> Iterator[Path]:
    """An empty folder to write to. Its files move into `out`, which is locked meanwhile, if the block ends well.

    `names` are the files that may be written, so that a refusal comes before the work. The writer's earlier
    outputs that it does not write again are removed: an old report never stands beside a new map.
    The folders `done_with` are removed on success only.
    """
    claim = _claim(out, names, writer, single=False)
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
        _publish(stage, _names_in(stage), claim)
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
    """Whether all that was written to a folder as a whole is there, unchanged."""
    record = {name: entry for name, entry in read_record(out / RECORD).items() if not entry.single}
    return bool(record) and all(entry.matches(out / name) for name, entry in record.items())


def _claim(out: Path, names: Iterable[str], writer: Writer, *, single: bool) -> Claim:
    claim = Claim(out, writer, single)
    if not (out / PRIVATE).is_dir():
        claim.check(names)
        return claim
    with _settled(out):
        claim.check(names)
    return claim


@contextmanager
def _settled(out: Path) -> Iterator[None]:
    """Keep others from moving files in `out`. A move that was killed earlier, or fails in the block, is undone."""
    _make_folder(out / PRIVATE)
    with FileLock(out / f"{MOVING}.lock"):
        _settle(out)
        try:
            yield
        finally:
            _settle(out)


def _publish(stage: Path, names: list[str], claim: Claim, stale: Iterable[str] = ()) -> None:
    out, command = claim.folder, claim.writer.command
    new = {name: Written(command, claim.single, checksum(stage / name)) for name in names}
    with _settled(out):
        states, record = claim.check([*names, *stale]), read_record(out / RECORD)
        old = [name for name in states if name in new or states[name] in (State.OURS, State.PROBABLY_OURS)]
        # GIS programs would show the old file's statistics and overviews with the new one.
        differing = [name for name in dict.fromkeys([*old, *names]) if record.get(name) != new.get(name)]
        sidecars = [name + end for name in differing for end in SIDECARS if (out / (name + end)).is_file()]
        unproven = [name for name in old if states[name] is State.PROBABLY_OURS]
        others = {name: entry for name, entry in record.items() if name not in old and (out / name).exists()}
        _move(names, stage, out / _NEW)
        _make_folder(out / MOVING)
        write_record(out / _NEXT_RECORD, others | new)
        # The old files go aside first, so that all can be undone if one cannot, as when Windows holds it open.
        _move([*old, *sidecars], out, out / _OLD)
        _move(names, out / _NEW, out)
        for name in [*unproven, *sidecars]:
            _make_folder((out / KEPT / name).parent)
            shutil.copyfile(out / _OLD / name, out / KEPT / name)
        (out / _NEXT_RECORD).replace(out / RECORD)
        if claim.times:
            (out / TIMES).unlink(missing_ok=True)
    if unproven:
        log.info("The earlier files had no checksums to show them unchanged. They are kept in %s", out / KEPT)


def _settle(out: Path) -> None:
    """Undo an unfinished move, and clear up. What the user has put in an old file's place since stays."""
    if (out / _NEXT_RECORD).exists():
        before = read_record(out / RECORD)
        for name, entry in read_record(out / _NEXT_RECORD).items():
            if entry != before.get(name) and not (out / _NEW / name).exists() and entry.matches(out / name):
                _move([name], out, out / _NEW)
        for name in _names_in(out / _OLD):
            _move([name], out / _OLD, out / KEPT if (out / name).exists() else out)
        (out / _NEXT_RECORD).unlink()
    shutil.rmtree(out / MOVING, ignore_errors=True)


def _names_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in files_below(folder)]


def _move(names: Iterable[str], source: Path, target: Path) -> None:
    for name in names:
        _make_folder((target / name).parent)
        (source / name).replace(target / name)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError) as error:
        raise InputError(f"{folder}: a file is in the way of this folder. Set another --out.") from error
