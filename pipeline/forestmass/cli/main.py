"""The `forestmass` command."""

import gc
import logging
import sys
from typing import Annotated

import typer

from forestmass import __version__
from forestmass.cli.commands import add_commands
from forestmass.errors import InputError


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"forestmass {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Forest biomass maps and regional totals from satellite imagery, a DEM and field plots."""


def make_app(typed: str) -> typer.Typer:
    """The program, for a command line whose first word is `typed`."""
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    app.callback()(_root)
    add_commands(app, typed)
    return app


class _Plain(logging.Handler):
    """Results to standard output; warnings and errors, so marked, to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        doubt = record.levelno > logging.INFO
        _say(f"{record.levelname.capitalize()}: " * doubt + record.getMessage(), err=doubt)


def _say(text: str, *, err: bool) -> None:
    stream = sys.stderr if err else sys.stdout
    encoding = stream.encoding or "utf-8"  # a console that cannot show a name must not end the run
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def main() -> None:
    """Exit with 2 for bad input, and with 1 where the system fails, as on a full disk."""
    for name in ("forestmass", "forestmass_tiles"):
        logging.getLogger(name).setLevel(logging.INFO)
        logging.getLogger(name).handlers = [_Plain()]
    gc.set_threshold(1_000_000)  # imports make many lasting objects, which the collector would scan in vain
    try:
        make_app("".join(sys.argv[1:2]))()
    except (InputError, OSError) as error:
        for line in str(error).splitlines():
            _say(f"Error: {line}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # and again on exit
