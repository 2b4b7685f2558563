"""A command's `--out`, guarded by what its options say."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from forestmass.options.common import CommandOptions
from forestmass.options.record import input_paths
from forestmass_tiles.publish import refuse_overwriting, staged_file, staged_folder


def output_file(options: CommandOptions, out: Path | None = None) -> AbstractContextManager[Path]:
    """A path to write to. It becomes `out`, or else the options' own, if the block ends well."""
    return staged_file((out or options.out).absolute(), _inputs(options))


def output_folder(
    options: CommandOptions, names: Iterable[str], out: Path | None = None, *, done_with: Iterable[Path] = ()
) -> AbstractContextManager[Path]:
    """A folder to write to, likewise. `names` are the files that may be written, to refuse before any work."""
    out = out or options.out
    refuse_overwriting([out / name for name in names], _inputs(options))
    return staged_folder(out, _inputs(options), done_with=done_with)


def _inputs(options: CommandOptions) -> list[str | Path]:
    """A model may be named by its folder."""
    paths = input_paths(options)
    return [*paths, *(Path(path, "model.json") for path in paths)]
