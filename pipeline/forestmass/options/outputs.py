"""A command's `--out`, guarded by what its options say."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

from forestmass.errors import InputError
from forestmass.options.common import CommandOptions
from forestmass.options.marks import Mark, options_of
from forestmass.options.record import inputs_by_option
from forestmass.tables import read_table
from forestmass_tiles.web.addresses import split_band
from forestmass_tiles.write.claim import Writer
from forestmass_tiles.write.outputs import staged_file, staged_folder

# The first release recorded no command. The first of these files that a folder lists tells which it was.
_TELLING_FILE = {
    "equations.csv": ("allometry fit",),
    "candidates.csv": ("heights fit",),
    "held_out.csv": ("timber fit",),
    "algorithms.csv": ("study",),
    "scenes.csv": ("batch",),
    "plots.csv": ("run",),
    "biomass.tif": ("predict", "batch"),
    "model.json": ("train",),
}
# It kept no record at all of single files. A table's last column tells those.
_LAST_COLUMN = {
    "sample": ("excluded", "sampled_from"),
    "predict": ("predicted",),
    "allometry plots": ("beyond_range_rows",),
    "timber predict": ("outside_in",),
    "timber table": ("remainder_volume",),
    "heights convert": ("outside_km",),
}


def output_file(
    options: CommandOptions, out: Path | None = None, beside: Sequence[str] = ()
) -> AbstractContextManager[Path]:
    """A path to write to. It becomes `out`, or the options' own, if the block ends well, with the files `beside` it."""
    resembles = partial(_ends_in, _LAST_COLUMN.get(options.command, ()))
    return staged_file(
        (out or options.out).absolute(), replace(_writer(options), resembles=resembles), beside
    )


def output_folder(
    options: CommandOptions, names: Iterable[str], out: Path | None = None, *, done_with: Iterable[Path] = ()
) -> AbstractContextManager[Path]:
    """A folder to write to, likewise. `names` are the files that may be written, to refuse before any work."""
    listed = partial(_is_folder_of, options.command)
    writer = replace(_writer(options), listed=listed, resembles=_is_our_plot_table)
    return staged_folder(out or options.out, names, writer, done_with=done_with)


def _writer(options: CommandOptions) -> Writer:
    """A model may be named by its folder, or an equation by the table beside it."""
    known, inputs = (
        options_of(options),
        [(name, split_band(path)[0]) for name, path in inputs_by_option(options)],
    )
    paths = [path for _, path in inputs]
    folders = [Path(path).parent if Path(path).name == "equations.csv" else Path(path) for path in paths]
    addresses = [path for name, path in inputs if Mark.ADDRESS in known[name].marks]
    models = [folder / "model.json" for folder in folders]
    return Writer(options.command, [*paths, *models], addresses, options.overwrite)


def _is_folder_of(command: str, names: Collection[str]) -> bool:
    return command in next((commands for name, commands in _TELLING_FILE.items() if name in names), ())


def _is_our_plot_table(path: Path) -> bool | None:
    """Of all the names in a folder, this is the one that users have too."""
    return "excluded" in _headers(path) if path.name == "plots.csv" else None


def _ends_in(columns: Collection[str], path: Path) -> bool:
    return bool(columns) and any(header in columns for header in _headers(path)[-1:])


def _headers(path: Path) -> list[str]:
    try:
        return read_table(path).headers
    except InputError:
        return []
