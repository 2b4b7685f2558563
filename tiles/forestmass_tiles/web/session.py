"""One command's connections, cache and temporary copies of remote files."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from forestmass_tiles.web.access import Access
from forestmass_tiles.web.cache import Cache, CacheSettings

if TYPE_CHECKING:
    from forestmass_tiles.web.client import Client
    from forestmass_tiles.web.remote import FileRanges, RemoteRaster

log = logging.getLogger(__name__)
REPORT_EVERY_S = 5.0  # between progress lines, or a tenth of the time so far if that is longer


class Session:
    """One command's use of the network. Nothing is imported, started or written until the first request."""

    def __init__(self, settings: CacheSettings) -> None:
        self.settings = settings
        self.ranges: dict[tuple[str, str], FileRanges] = {}
        self.opening: dict[tuple[str, Access | None], Future[RemoteRaster]] = {}  # headers on their way
        self._lock, self._ending = threading.Lock(), ExitStack()
        self._opened: tuple[Client, Cache] | None = None
        self._copies: str | None = None
        self._begun = self._reported = time.monotonic()

    @property
    def is_remote(self) -> bool:
        """Whether anything has been asked of a server."""
        return self._opened is not None

    def _open(self) -> tuple["Client", Cache]:
        with self._lock:  # also for the import: another thread could see a partly initialised package
            if not self._opened:
                from forestmass_tiles.web.client import Client

                self._opened = Client(), Cache(self.settings)
                self._ending.callback(self._opened[1].trim)
                self._ending.callback(self._opened[0].close)
                self._begun = self._reported = time.monotonic()
            return self._opened

    @property
    def client(self) -> "Client":
        """The HTTP client."""
        return self._open()[0]

    @property
    def cache(self) -> Cache:
        """The cache of fetched bytes."""
        return self._open()[1]

    @property
    def copies(self) -> Path:
        """A temporary folder for copies of whole files, removed when the session ends."""
        with self._lock:
            self._copies = self._copies or self._ending.enter_context(
                TemporaryDirectory(prefix="forestmass-", ignore_cleanup_errors=True)
            )
            return Path(self._copies)

    def report(self) -> None:
        """Say how much has been fetched, if that was last said a while ago."""
        now = time.monotonic()
        if self._opened and now - self._reported > max(REPORT_EVERY_S, (now - self._begun) / 10):
            self._reported = now
            log.info("Fetching: %s MB in %.0f s", f"{self.client.fetched / 1e6:,.1f}", now - self._begun)

    def close(self) -> None:
        """End the connections, remove the copies, and leave the cache within its size."""
        self._ending.close()


_session: ContextVar[Session] = ContextVar("session")
# By process: a forked child has none of its parent's threads, and must leave the parent's sockets alone.
_outside_commands: dict[int, Session] = {}


def session() -> Session:
    """The session of the running command."""
    if found := _session.get(None) or _outside_commands.get(os.getpid()):
        return found
    atexit.register(lambda: session().close())
    return _outside_commands.setdefault(os.getpid(), Session(CacheSettings()))


@contextmanager
def reading_with(settings: CacheSettings) -> Iterator[None]:
    """Run a `with` block in a new session, which has these cache settings."""
    with closing(Session(settings)) as new, within_session(new):
        yield


@contextmanager
def within_session(shared: Session) -> Iterator[None]:
    """Run a `with` block in an existing session, which stays open."""
    token = _session.set(shared)
    try:
        yield
    finally:
        _session.reset(token)
