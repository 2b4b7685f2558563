"""Outputs that appear whole or not at all, and never in place of an input."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from forestmass_tiles.errors import InputError

Inputs = Iterable[Path | str | None]
PRIVATE = ".forestmass"


def refuse_overwriting(outputs: Iterable[Path], inputs: Inputs) -> None:
    """Stop if an output would replace an input or a folder."""
    sources = [Path(path) for path in inputs if path is not None and Path(path).exists()]
    for output in outputs:
        if output.is_dir():
            raise InputError(f"{output}: this is a folder, where a file must be written. Set another --out.")
        if output.exists() and any(output.samefile(source) for source in sources):
            raise InputError(
                f"{output}: this is an input, and the output would replace it. Set another --out."
            )


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError) as error:
        raise InputError(f"{folder}: a file is in the way of this folder. Set another --out.") from error


@contextmanager
def staged_file(out: Path, inputs: Inputs = ()) -> Iterator[Path]:
    """A path to write to, in a scratch folder. The file becomes `out` if the block ends well."""
    refuse_overwriting([out], inputs)
    _make_folder(out.parent)
    with TemporaryDirectory(dir=out.parent, prefix=f"{PRIVATE}-") as scratch:
        yield Path(scratch, out.name)
        _replace(Path(scratch, out.name), out)


@contextmanager
def staged_folder(out: Path, inputs: Inputs = (), *, done_with: Iterable[Path] = ()) -> Iterator[Path]:
    """An empty folder to write to. Its files move into `out` if the block ends well.

    `out` is locked meanwhile. Files of an earlier run that this one did not write are removed, so that
    an old report never stands beside a new map; files that the user put there, or has changed, stay.
    The folders `done_with` are removed on success only.
    """
    inputs = list(inputs)
    private = out / PRIVATE
    _make_folder(private)
    lock = FileLock(private / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"{out}: another run is writing here. Wait for it, or set another --out.") from error
    stage = private / "stage"
    try:
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir()
        yield stage
        _move_in(stage, out, inputs)
        for folder in done_with:
            shutil.rmtree(folder, ignore_errors=True)
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        lock.release()


def _move_in(stage: Path, out: Path, inputs: Inputs) -> None:
    names = sorted(path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file())
    refuse_overwriting([out / name for name in names], inputs)
    (stage / PRIVATE).write_text("".join(f"{_mark(stage, name)}\n" for name in names), "utf-8")
    replaced = {*names, *(name for line in _listing(out) if (name := _unchanged(out, line, inputs)))}
    aside = stage / f"{PRIVATE}-old"
    # The old files go aside first, so that all can be undone if one cannot move, as when Windows holds it open.
    moves = [(out / name, aside / name) for name in sorted(replaced) if (out / name).exists()]
    with ExitStack() as undo:
        for source, target in [*moves, *((stage / name, out / name) for name in names)]:
            _make_folder(target.parent)
            _replace(source, target)
            undo.callback(target.replace, source)
        undo.pop_all()
    (stage / PRIVATE).replace(out / PRIVATE / "written")


def is_intact(out: Path) -> bool:
    """Whether all that the last run wrote to a folder is there, unchanged."""
    return bool(lines := _listing(out)) and all(_unchanged(out, line, ()) for line in lines)


def _listing(out: Path) -> list[str]:
    path = out / PRIVATE / "written"
    return path.read_text("utf-8").splitlines() if path.exists() else []


def _mark(folder: Path, name: str) -> str:
    return f"{(folder / name).stat().st_mtime_ns} {name}"


def _unchanged(out: Path, line: str, inputs: Inputs) -> str | None:
    """The name in a line of the listing, if that file is as we wrote it and is no input of this run."""
    name = line.partition(" ")[2]
    with suppress(OSError, InputError):
        refuse_overwriting([out / name], inputs)
        if _mark(out, name) == line and ".." not in Path(name).parts and not Path(name).is_absolute():
            return name
    return None


def _replace(new: Path, target: Path) -> None:
    # GIS programs would show the old file's statistics and overviews with the new one.
    for suffix in (".aux.xml", ".ovr"):
        target.with_name(target.name + suffix).unlink(missing_ok=True)
    new.replace(target)
