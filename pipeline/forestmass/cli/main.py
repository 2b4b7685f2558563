"""The `forestmass` command."""

import ctypes
import gc
import logging
import os
import sys

import click

from forestmass import __version__
from forestmass.cli.commands import Family, add_commands
from forestmass.errors import InputError

_HELP = "Forest biomass maps and regional totals from satellite imagery, a DEM and field plots."
_EPILOG = (
    "\b\nTo try it:\n  forestmass init sample --sample\n  forestmass run sample/forestmass.toml --out out"
)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # mallopt's parameters, from glibc's malloc.h
_REUSED_BYTES = 32 << 20  # the highest mmap threshold that glibc allows


def make_app(typed: str) -> click.Group:
    """The command line. `typed` is the first argument: only that command needs its flags built."""
    app = Family("forestmass", help=_HELP, epilog=_EPILOG, context_settings={"max_content_width": 120})
    click.version_option(__version__, message="forestmass %(version)s")(app)
    add_commands(app, typed)
    return app


class _ConsoleHandler(logging.Handler):
    """Results to standard output; warnings and errors, so marked, to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        is_problem = record.levelno > logging.INFO
        _say(f"{record.levelname.capitalize()}: " * is_problem + record.getMessage(), err=is_problem)


def _say(text: str, *, err: bool) -> None:
    stream = sys.stderr if err else sys.stdout
    encoding = stream.encoding or "utf-8"  # a console that cannot show a name must not end the run
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def _tune_process() -> None:
    """Settings for speed that affect the whole process, which a library call must therefore leave alone."""
    gc.set_threshold(1_000_000)  # imports make many lasting objects, which the collector would scan in vain
    sys.setswitchinterval(1e-4)  # while figures are drawn, a tile gets the GIL back after 0.1 ms and not 5 ms
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # Keep one tile's freed arrays for the next tile, or each would be paged in anew.
        mallopt(_M_MMAP_THRESHOLD, _REUSED_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _REUSED_BYTES)
        # Threads take turns at remote tiles, and each would keep a heap as large as its largest tile.
        mallopt(_M_ARENA_MAX, max(len(os.sched_getaffinity(0)) // 8, 1))


def main() -> None:
    """Exit with 2 for bad input, and with 1 where the system fails, as on a full disk."""
    for name in ("forestmass", "forestmass_tiles"):
        logging.getLogger(name).setLevel(logging.INFO)
        logging.getLogger(name).handlers = [_ConsoleHandler()]
    for name in ("distributed.client", "distributed.batched", "distributed.core", "tornado.application"):
        logging.getLogger(name).disabled = True  # they log tracebacks for a lost scheduler, which we name
    _tune_process()
    try:
        make_app("".join(sys.argv[1:2]))()
    except (InputError, OSError) as error:
        for line in str(error).splitlines():
            _say(f"Error: {line}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # skips the garbage collection at exit
