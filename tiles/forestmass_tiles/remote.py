"""Remote files, read by ranges through the cache: many at once, with neighbours joined."""

import os
import threading
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any
from uuid import uuid4

from forestmass_tiles import web
from forestmass_tiles.addresses import identity
from forestmass_tiles.cache import Cache, CacheSettings, Span
from forestmass_tiles.crew import in_background, results, standing_by, with_team
from forestmass_tiles.errors import InputError
from forestmass_tiles.web import Access

HEADER_BYTES = 16 << 10  # holds all the directories of a Landsat or Sentinel-2 COG
FREE_GAP, MAX_GAP = 16 << 10, 192 << 10  # what a round trip is worth on a slow link, and on a quick one
_WASTE = 0.2  # of the bytes that are wanted
MAX_REQUEST = 2 << 20  # but a block is never split
_COPY_REQUEST = 4 << 20


class Session:
    """What one command knows of remote files."""

    def __init__(self, settings: CacheSettings) -> None:
        self.settings = settings
        self.holdings: dict[tuple[str, str], _Holding] = {}
        self.opening: dict[tuple[str, Access | None], Future[Any]] = {}  # headers on their way
        self.lock = threading.Lock()
        self.cache: Cache | None = None  # none until a remote file is read

    def open_cache(self) -> Cache:
        """The cache."""
        with self.lock:
            self.cache = self.cache or Cache(self.settings)
            return self.cache

    def close(self) -> None:
        """Leave the cache within its size."""
        web.forget_failures()
        if self.cache:
            self.cache.trim()

    @property
    def fetched(self) -> int:
        """The bytes that have come over the network."""
        return self.cache.written if self.cache else 0


_session: ContextVar[Session] = ContextVar("session")
_outside_commands = Session(CacheSettings())


def session() -> Session:
    """The session of the running command."""
    return _session.get(_outside_commands)


@contextmanager
def reading_with(settings: CacheSettings) -> Iterator[None]:
    """Keep what this block fetches in a cache."""
    begun = Session(settings)
    try:
        with within_session(begun):
            yield
    finally:
        begun.close()


@contextmanager
def within_session(shared: Session) -> Iterator[None]:
    """Go on with a session."""
    token = _session.set(shared)
    try:
        yield
    finally:
        _session.reset(token)


@dataclass(frozen=True)
class RemoteFile:
    """One version of a remote file. `address` may hold a secret, and `name` holds none."""

    name: str
    address: str = field(repr=False, compare=False)
    access: Access | None
    size: int
    version: str

    def read(self, span: Span) -> bytes | memoryview:
        """Some bytes, from the cache if they are there."""
        held = _holding(self)
        return held.read(span) or results([in_background(held.fetch, span)])[0]

    def discard(self, span: Span) -> None:
        """Take these bytes out of the cache."""
        _holding(self).discard(span)

    def has_copy(self) -> bool:
        """Whether the whole file is in the cache."""
        return _holding(self).has_copy()

    def copy(self) -> str:
        """The path of the whole file in the cache, fetched if need be."""
        return _holding(self).copy()


class _Holding:
    """The pieces of a file that are in the cache, or on their way there."""

    def __init__(self, file: RemoteFile, cache: Cache) -> None:
        self._file, self._cache, self._shelf = file, cache, cache.shelf(file.name, file.version)
        self._pieces, self._lock = sorted(cache.spans(self._shelf)), threading.RLock()
        self._untouched = set(self._pieces)
        self._longest = max((end - start for start, end in self._pieces), default=0)
        self._coming: dict[Span, Future[None]] = {}
        self._copy = cache.copy_path(self._shelf, file.name.rpartition("/")[2], file.size)
        self._copying = threading.Lock()

    def _piece(self, span: Span) -> Span | None:
        with self._lock:
            for at in reversed(range(bisect_left(self._pieces, (span[0] + 1, 0)))):
                start, end = self._pieces[at]
                if end >= span[1]:
                    return start, end
                if start + self._longest < span[1]:
                    break
        return None

    def _note(self, piece: Span) -> None:
        with self._lock:
            if self._piece(piece) != piece:
                self._longest = max(self._longest, piece[1] - piece[0])
                insort(self._pieces, piece)

    def has(self, span: Span) -> bool:
        return (piece := self._piece(span)) is not None and piece not in self._coming

    def coming(self, span: Span) -> Future[None] | None:
        return self._coming.get(self._piece(span) or span)

    def read(self, span: Span) -> bytes | None:
        if not (piece := self._piece(span)) or piece in self._coming:
            return None
        if piece in self._untouched:
            self._untouched.discard(piece)
            self._cache.touch(self._shelf, piece)
        if (data := self._cache.get(self._shelf, piece, span)) is None:
            self.discard(span)
        return data

    def discard(self, span: Span) -> None:
        with self._lock:
            if piece := self._piece(span):
                self._pieces.remove(piece)
                self._cache.drop(self._shelf, piece)

    def keep(self, start: int, data: memoryview) -> None:
        self._cache.put(self._shelf, start, data)
        self._note((start, start + len(data)))

    def fetch(self, span: Span) -> memoryview:
        self.keep(span[0], data := self._request(span))
        return data

    def _request(self, span: Span) -> memoryview:
        file = self._file
        answer = web.request(file.address, file.access, span)
        if answer.size != file.size or (answer.version and answer.version != file.version):
            raise InputError(
                f"{file.name}: the file changed on the server while it was read. Give the same command again."
            )
        return answer.data

    def has_copy(self) -> bool:
        try:
            os.utime(self._copy)
            return self._copy.stat().st_size == self._file.size
        except OSError:
            return False

    def copy(self) -> str:
        name, size = self._file.name, self._file.size
        if size > self._cache.limit / 2:
            raise InputError(
                f"{name}: such a file is fetched whole, and its {size / 1e9:.2g} GB would crowd the cache. "
                "Download it, or raise --cache-gb."
            )
        with self._copying:
            if not self.has_copy():
                self._cache.write(self._copy, self._chunks())
        return str(self._copy)

    def _chunks(self) -> Iterator[memoryview]:
        size = self._file.size
        for start in range(0, size, _COPY_REQUEST):
            yield self._request((start, min(start + _COPY_REQUEST, size)))

    def send(self, spans: Iterable[Span]) -> None:
        """Start fetching those of these that are neither here nor coming."""
        with self._lock:
            for span in [span for span, future in self._coming.items() if future.done()]:  # these failed
                del self._coming[span]
                with suppress(ValueError):
                    self._pieces.remove(span)
            for span in joined(span for span in spans if not self._piece(span)):
                self._note(span)
                self._coming[span] = in_background(self._bring, span)

    def _bring(self, span: Span) -> None:
        self.fetch(span)
        with self._lock:
            del self._coming[span]


def _holding(file: RemoteFile) -> _Holding:
    current, key = session(), (file.name, file.version)
    return current.holdings.get(key) or current.holdings.setdefault(key, _Holding(file, current.open_cache()))


def joined(spans: Iterable[Span]) -> list[Span]:
    """Fewer spans that hold these. Gaps are bridged, the narrowest first, while few bytes are wasted.

    >>> joined([(100, 200), (0, 90), (500_000, 600_000)])
    [(0, 200), (500000, 600000)]
    """
    ordered = sorted(set(spans))
    gaps = sorted((after[0] - before[1], after[0]) for before, after in pairwise(ordered))
    spare, bridged = _WASTE * sum(end - start for start, end in ordered), set()
    for gap, start in gaps:
        spare -= gap
        if gap <= FREE_GAP or (gap <= MAX_GAP and spare >= 0):
            bridged.add(start)
    result: list[Span] = []
    for start, end in ordered:
        if start in bridged and result and end - result[-1][0] <= MAX_REQUEST:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return result


def fetch(needs: Iterable[tuple[RemoteFile, Iterable[Span]]]) -> None:
    """Bring these ranges into the cache, and let another task compute meanwhile."""
    holdings = [(_holding(file), spans) for file, spans in needs]
    lacking = [(held, span) for held, spans in holdings for span in spans if not held.has(span)]
    if lacking:
        with standing_by():
            with_team(lacking, _send)
            results(list({future for held, span in lacking if (future := held.coming(span))}))


def _send(lacking: list[tuple[_Holding, Span]]) -> None:
    by_file = defaultdict(list)
    for held, span in lacking:
        by_file[held].append(span)
    for held, spans in by_file.items():
        held.send(spans)


def connect(address: str, access: Access | None) -> RemoteFile:
    """Ask for a file's first bytes, and with them its size and version. Of a file in the cache, one byte will do."""
    name, cache = identity(address), session().open_cache()
    answer = web.request(address, access, (0, 1 if cache.knows(name) else HEADER_BYTES))
    file = RemoteFile(name, address, access, answer.size, answer.version or uuid4().hex)
    if len(answer.data) > 1:
        _holding(file).keep(0, answer.data)
    return file


def version_of(address: str, access: Access | None = None) -> str:
    """Text that differs once a remote file has changed. Where that cannot be told, it differs every time."""
    with suppress(web.Unreachable):  # reading the file reports it
        if web.is_served(address, access):
            return results([in_background(web.request, address, access, (0, 1))])[0].version or uuid4().hex
    return uuid4().hex
