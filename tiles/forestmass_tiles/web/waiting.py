"""Waiting for the network.

A task is a group of neighbouring tiles, each a greenlet. A tile runs until it lacks bytes, and then the next one does.
The ranges that they all lack are then requested together, so that adjacent ones become one request.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent import futures
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from greenlet import getcurrent, greenlet

from forestmass_tiles.web.cache import ByteRange
from forestmass_tiles.web.session import session

if TYPE_CHECKING:
    from forestmass_tiles.web.remote import FileRanges

T = TypeVar("T")
R = TypeVar("R")
Lacking = Mapping["FileRanges", Sequence[ByteRange]]
_POLL_S = 0.2  # waits are short and repeated, as on Windows Ctrl-C does not end one
# The event is set once another task has failed, and ends every wait.
stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


class _TileGreenlet(greenlet):
    needs: Lacking
    started: Collection[Future[Any]] = ()  # the requests that it waits for


def run_group(function: Callable[[T], R], items: Sequence[T], cores: threading.Semaphore) -> list[R]:
    """The results for a group of items, which take turns on this thread. One of `cores` is held only to compute."""
    tiles, found = [_TileGreenlet(partial(function, item)) for item in items], {}
    for tile in tiles:
        tile.gr_context = copy_context()
    try:
        while waiting := [tile for tile in tiles if not tile.dead]:
            for tile in waiting:
                _wait(tile.started)
                with cores:
                    found[tile] = tile.switch()
            by_file: dict[FileRanges, list[ByteRange]] = defaultdict(list)
            for tile in (waiting := [tile for tile in waiting if not tile.dead]):
                for file, spans in tile.needs.items():
                    by_file[file] += spans
            _send(by_file)
            for tile in waiting:
                tile.started = {*tile.started, *_coming(tile.needs)}
    finally:
        for tile in filter(None, tiles):  # those that were begun and have not ended
            tile.throw()
    return [found[tile] for tile in tiles]


def receive(needs: Lacking, started: Collection[Future[Any]] = ()) -> None:
    """Fetch these ranges, and await these requests, while other tiles compute. The caller must hold no lock."""
    if isinstance(tile := getcurrent(), _TileGreenlet) and tile.parent:
        tile.needs, tile.started = needs, started
        tile.parent.switch()
        started = tile.started
    else:
        _send(needs)
        started = {*started, *_coming(needs)}
    results(started)


def _send(needs: Lacking) -> None:
    for file, spans in needs.items():
        file.send(spans)


def _coming(needs: Lacking) -> set[Future[None]]:
    return {future for file, spans in needs.items() for future in file.coming(spans)}


def _wait(started: Collection[Future[Any]]) -> None:
    while True:
        done, waiting = futures.wait(started, _POLL_S, futures.FIRST_EXCEPTION)
        if (stopped := stop.get()) and stopped.is_set():
            raise CancelledError
        if started:
            session().report()
        if not waiting or any(future.exception() for future in done):
            return


def results(started: Collection[Future[R]]) -> list[R]:
    """Wait for all of these, or for the first that fails."""
    _wait(started)
    for future in filter(Future.done, started):
        future.result()
    return [future.result() for future in started]


def interruptibly(function: Callable[[], R]) -> R:
    """A call that may stall in GDAL. It runs on a daemon thread, so it delays neither Ctrl-C nor the exit."""
    future: Future[R] = Future()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(call,), daemon=True).start()
    return results([future])[0]
