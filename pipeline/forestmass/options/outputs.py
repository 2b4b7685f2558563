"""A command's `--out`, with the inputs that its options name protected from being overwritten."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from forestmass.options.common import CommandOptions
from forestmass.options.marks import Mark, options_of
from forestmass.options.record import inputs_by_option
from forestmass_tiles.web.addresses import split_band
from forestmass_tiles.write.outputs import Writer, staged_file, staged_folder


def output_file(
    options: CommandOptions, out: Path | None = None, beside: Sequence[str] = ()
) -> AbstractContextManager[Path]:
    """`staged_file` for a command: a path to write to, which on success becomes `out` (by default --out)."""
    return staged_file((out or options.out).absolute(), _writer(options), beside)


def output_folder(
    options: CommandOptions, names: Iterable[str], out: Path | None = None, *, done_with: Iterable[Path] = ()
) -> AbstractContextManager[Path]:
    """`staged_folder` for a command: a folder to write to, whose files on success move to `out` (by default --out)."""
    return staged_folder(out or options.out, names, _writer(options), done_with=done_with)


def _writer(options: CommandOptions) -> Writer:
    known = options_of(options)
    inputs = [(name, split_band(path)[0]) for name, path in inputs_by_option(options)]
    paths = [path for _, path in inputs]
    addresses = [path for name, path in inputs if Mark.ADDRESS in known[name].marks]
    # A model.json is an input too where the user names its folder, or the equations.csv beside it.
    folders = [Path(path).parent if Path(path).name == "equations.csv" else Path(path) for path in paths]
    models = [folder / "model.json" for folder in folders]
    return Writer(options.command, [*paths, *models], addresses, options.overwrite)
