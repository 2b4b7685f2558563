"""Remote files, read by ranges through the cache: many at once, with neighbours joined."""

import threading
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from forestmass_tiles.errors import InputError, public
from forestmass_tiles.web.access import Access, Unreachable, is_served
from forestmass_tiles.web.addresses import cache_key, is_remote
from forestmass_tiles.web.cache import Piece, Span
from forestmass_tiles.web.session import Session, session
from forestmass_tiles.web.waiting import Supplier, receive, results

HEADER_BYTES = 16 << 10  # holds all the directories of a Landsat or Sentinel-2 COG
FREE_GAP = 16 << 10  # between any ranges that are joined
MAX_GAP = 128 << 10  # and between small blocks: a request costs the processor about as much as so many bytes
_WASTE = 0.35  # the most of a request that such a gap may be: one block between two
MAX_REQUEST = 2 << 20  # but a block is never split
MAX_METADATA_BYTES = 512 << 20
_COPY_AT_ONCE = 16  # requests


@dataclass(frozen=True)
class RemoteFile:
    """One version of a remote file. `address` may hold a secret, and `key` holds none."""

    key: str
    address: str = field(repr=False, compare=False)
    access: Access | None
    size: int
    version: str

    def read(self, span: Span) -> bytes:
        """Some bytes, from the cache if they are there."""
        held = _holding(self)
        return held.read(span) or results([held.start(span)])[0]

    def has(self, span: Span) -> bool:
        """Whether these bytes are in the cache."""
        return _holding(self).has(span)

    def discard(self, span: Span) -> None:
        """Take these bytes out of the cache."""
        _holding(self).discard(span)

    def copy_to(self, path: Path) -> None:
        """Write the whole file."""
        held, step = _holding(self), MAX_REQUEST * _COPY_AT_ONCE
        with path.open("wb") as out:
            for first in range(0, self.size, step):
                spans = pairwise([*range(first, last := min(first + step, self.size), MAX_REQUEST), last])
                for part in [held.read(span) or held.start(span) for span in spans]:
                    out.write(part if isinstance(part, bytes) else results([part])[0])


class Holding:
    """The pieces of a file that are in the cache, or on their way there."""

    def __init__(self, file: RemoteFile, current: Session) -> None:
        self._file, self._client, self._cache = file, current.client, current.cache
        self._shelf, self._lock = self._cache.shelf(file.key, file.version), threading.RLock()
        self._stored = self._cache.pieces(self._shelf)
        self._unchecked, self._spans = set(self._stored), sorted(self._stored)
        self._longest = max((end - start for start, end in self._spans), default=0)
        self._coming: dict[Span, Future[None]] = {}

    def _around(self, span: Span) -> Span | None:
        """The span of a piece that holds this one."""
        with self._lock:
            for at in reversed(range(bisect_left(self._spans, (span[0] + 1, 0)))):
                start, end = self._spans[at]
                if end >= span[1]:
                    return start, end
                if start + self._longest < span[1]:
                    break
        return None

    def _note(self, span: Span) -> None:
        with self._lock:
            if self._around(span) != span:
                self._longest = max(self._longest, span[1] - span[0])
                insort(self._spans, span)

    def _piece(self, span: Span) -> Piece | None:
        """The piece that holds these bytes. One from an earlier command has its checksum compared first."""
        with self._lock:
            while (around := self._around(span)) in self._unchecked:
                self._unchecked.remove(around)
                if not self._cache.is_sound(self._stored[around]):
                    self.discard(around)
            return around and self._stored.get(around)

    def has(self, span: Span) -> bool:
        """Whether these bytes are in the cache."""
        return self._piece(span) is not None

    def read(self, span: Span) -> bytes | None:
        """Some bytes, if they are in the cache."""
        if not (piece := self._piece(span)):
            return None
        if (data := self._cache.get(piece, span)) is None:
            self.discard(span)
        return data

    def discard(self, span: Span) -> None:
        """Take these bytes out of the cache."""
        with self._lock:
            if (around := self._around(span)) in self._stored:
                self._spans.remove(around)
                self._unchecked.discard(around)
                self._cache.drop(self._stored.pop(around))

    def keep(self, start: int, data: bytes) -> None:
        """Put some bytes in the cache."""
        span, piece = (start, start + len(data)), self._cache.put(self._shelf, start, data)
        with self._lock:
            self._stored[span] = piece
            self._note(span)

    def start(self, span: Span) -> Future[bytes]:
        """Ask the server for some bytes."""
        return self._client.start(self._fetch(span))

    async def _fetch(self, span: Span) -> bytes:
        file = self._file
        answer = await self._client.part(file.address, file.access, span)
        if answer.size != file.size or (answer.version and answer.version != file.version):
            raise InputError(
                f"{public(file.address)}: the file changed on the server while it was read. "
                "Give the same command again."
            )
        self.keep(span[0], answer.data)
        return answer.data

    async def _bring(self, span: Span) -> None:
        """As `_fetch`, but its future does not keep the bytes in memory."""
        await self._fetch(span)

    def send(self, spans: Sequence[Span]) -> None:
        """Start fetching those of these that are neither here nor coming."""
        with self._lock:
            for span in [span for span, future in self._coming.items() if future.done()]:
                del self._coming[span]
                if span not in self._stored and span in self._spans:  # it failed
                    self._spans.remove(span)
            for span in joined(span for span in spans if not self._around(span)):
                self._note(span)
                self._coming[span] = self._client.start(self._bring(span))

    def coming(self, spans: Sequence[Span]) -> set[Future[None]]:
        """The requests that bring these."""
        with self._lock:
            return {self._coming[around] for span in spans if (around := self._around(span)) in self._coming}


def _holding(file: RemoteFile, current: Session | None = None) -> Holding:
    current, key = current or session(), (file.key, file.version)
    return current.holdings.get(key) or current.holdings.setdefault(key, Holding(file, current))


def joined(spans: Iterable[Span]) -> list[Span]:
    """Fewer spans that hold these.

    >>> joined([(100, 200), (0, 90), (500_000, 600_000)])
    [(0, 200), (500000, 600000)]
    """
    ordered, result = sorted(set(spans)), list[Span]()
    widest = MAX_GAP if all(end - start <= MAX_GAP for start, end in ordered) else 0
    for start, end in ordered:
        first, last = result[-1] if result else (start, start)
        is_near = start - last <= max(FREE_GAP, min(widest, _WASTE * (end - first)))
        if result and is_near and end - first <= MAX_REQUEST:
            result[-1] = first, max(end, last)
        else:
            result.append((start, end))
    return result


def fetch(needs: Iterable[tuple[RemoteFile, Iterable[Span]]]) -> None:
    """Bring these ranges into the cache, and let another tile compute meanwhile."""
    lacking: dict[Supplier, list[Span]] = defaultdict(list)
    for file, spans in needs:
        held = _holding(file)
        for span in spans:
            if not held.has(span):
                lacking[held].append(span)
    if lacking:
        receive(lacking)


async def connect(current: Session, address: str, access: Access | None) -> RemoteFile:
    """Ask for a file's first bytes, and with them its size and version. Of a file in the cache, one byte will do."""
    key = cache_key(address)
    answer = await current.client.part(address, access, (0, 1 if current.cache.knows(key) else HEADER_BYTES))
    file = RemoteFile(key, address, access, answer.size, answer.version or uuid4().hex)
    if len(answer.data) > 1:
        _holding(file, current).keep(0, answer.data)
    return file


def versions_of(addresses: Sequence[str]) -> list[str]:
    """Texts that differ once remote files have changed. Where that cannot be told, they differ every time."""

    async def version(address: str) -> str:
        with suppress(Unreachable):  # reading the file reports it
            if is_served(address, None):
                return (await client.part(address, None, (0, 1))).version or uuid4().hex
        return uuid4().hex

    if not addresses:
        return []
    client = session().client
    return results([client.start(version(address)) for address in addresses])


def download(
    address: str, out: IO[bytes], limit: int, access: Access | None = None, body: Any = None
) -> None:
    """Write a remote file that is no raster, past the cache. A `body` is posted as JSON."""
    if not is_served(address, access):
        raise InputError(f"{public(address)}: such a file is read from disk or over HTTP. Download this one.")
    client = session().client
    receive({}, [client.start(client.whole(address, access, out, limit, body))])


def get_bytes(address: str, access: Access | None = None, body: Any = None) -> bytes:
    """The whole of a small file, local or remote."""
    if not is_remote(address):
        return Path(address).read_bytes()
    download(address, out := BytesIO(), MAX_METADATA_BYTES, access, body)
    return out.getvalue()
