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
from typing import IO, Any, NamedTuple
from uuid import uuid4

from forestmass_tiles.errors import InputError
from forestmass_tiles.web.access import Access, Denied, Refused, Unreachable, uses_our_client
from forestmass_tiles.web.addresses import cache_key, is_remote
from forestmass_tiles.web.cache import ByteRange, Piece
from forestmass_tiles.web.session import Session, session
from forestmass_tiles.web.waiting import receive, results

HEADER_BYTES = 16 << 10  # holds all the directories of a Landsat or Sentinel-2 COG
ALWAYS_JOINED_GAP = 16 << 10  # ranges this close become one request
MAX_GAP = 128 << 10  # small blocks are joined across this much: one more request costs about as much CPU time
_MAX_GAP_SHARE = 0.35  # of a request, for such a gap: enough for one unneeded block between two
MAX_REQUEST = 2 << 20  # ranges are joined up to this size; a larger block is still one request
MAX_METADATA_BYTES = 512 << 20  # of a file that is read whole into memory
MAX_FILES = 8192  # whose cached ranges are known in memory: those of others are listed from the disk again
_REQUESTS_PER_COPY = 16  # in flight while a whole file is copied


@dataclass(frozen=True)
class RemoteFile:
    """One version of a remote file. `address` may hold a secret, and `key` holds none."""

    key: str
    address: str = field(repr=False, compare=False)
    access: Access | None
    size: int
    version: str

    def read(self, span: ByteRange) -> bytes:
        """Some bytes, from the cache if they are there."""
        ranges = _ranges_of(self)
        return ranges.read(span) or results([ranges.start(span)])[0]

    def has(self, span: ByteRange) -> bool:
        """Whether these bytes are in the cache."""
        return _ranges_of(self).has(span)

    def discard(self, span: ByteRange) -> None:
        """Take these bytes out of the cache."""
        _ranges_of(self).discard(span)

    def copy_to(self, path: Path) -> None:
        """Write the whole file."""
        ranges, step = _ranges_of(self), MAX_REQUEST * _REQUESTS_PER_COPY
        with path.open("wb") as out:
            for first in range(0, self.size, step):
                spans = pairwise([*range(first, last := min(first + step, self.size), MAX_REQUEST), last])
                for part in [ranges.read(span) or ranges.start(span) for span in spans]:
                    out.write(part if isinstance(part, bytes) else results([part])[0])


class FileRanges:
    """The byte ranges of one remote file that are in the cache, or have been requested."""

    def __init__(self, file: RemoteFile, current: Session) -> None:
        self._file, self._client, self._cache = file, current.client, current.cache
        self._prefix, self._lock = self._cache.prefix(file.key, file.version), threading.RLock()
        self._stored = self._cache.pieces(self._prefix)
        self._unchecked, self._spans = set(self._stored), sorted(self._stored)
        self._longest = max((end - start for start, end in self._spans), default=0)
        self._coming: dict[ByteRange, Future[None]] = {}

    def _containing(self, span: ByteRange) -> ByteRange | None:
        """The range of a piece, cached or requested, that contains `span`."""
        with self._lock:
            for at in reversed(range(bisect_left(self._spans, (span[0] + 1, 0)))):
                start, end = self._spans[at]
                if end >= span[1]:
                    return start, end
                if start + self._longest < span[1]:
                    break
        return None

    def _add_span(self, span: ByteRange) -> None:
        with self._lock:
            if self._containing(span) != span:
                self._longest = max(self._longest, span[1] - span[0])
                insort(self._spans, span)

    def _piece(self, span: ByteRange) -> Piece | None:
        """The piece that holds these bytes. One from an earlier command has its checksum compared first."""
        with self._lock:
            while (outer := self._containing(span)) in self._unchecked:
                self._unchecked.remove(outer)
                if not self._cache.is_undamaged(self._stored[outer]):
                    self.discard(outer)
            return outer and self._stored.get(outer)

    def has(self, span: ByteRange) -> bool:
        """Whether these bytes are in the cache."""
        return self._piece(span) is not None

    def read(self, span: ByteRange) -> bytes | None:
        """Some bytes, if they are in the cache."""
        if not (piece := self._piece(span)):
            return None
        if (data := self._cache.get(piece, span)) is None:
            self.discard(span)
        return data

    def discard(self, span: ByteRange) -> None:
        """Take these bytes out of the cache."""
        with self._lock:
            if (outer := self._containing(span)) in self._stored:
                self._spans.remove(outer)
                self._unchecked.discard(outer)
                self._cache.drop(self._stored.pop(outer))

    def keep(self, start: int, data: bytes) -> None:
        """Put some bytes in the cache."""
        span, piece = (start, start + len(data)), self._cache.put(self._prefix, start, data)
        with self._lock:
            self._stored[span] = piece
            self._add_span(span)

    def start(self, span: ByteRange) -> Future[bytes]:
        """Ask the server for some bytes."""
        return self._client.start(self._fetch(span))

    async def _fetch(self, span: ByteRange) -> bytes:
        file = self._file
        answer = await self._client.part(file.address, file.access, span)
        if answer.size != file.size or (answer.version and answer.version != file.version):
            raise InputError(
                f"{file.address}: the file changed on the server while it was read. "
                "Give the same command again."
            )
        self.keep(span[0], answer.data)
        return answer.data

    async def _bring(self, span: ByteRange) -> None:
        """As `_fetch`, but its future does not keep the bytes in memory."""
        await self._fetch(span)

    def send(self, spans: Sequence[ByteRange]) -> None:
        """Start fetching those ranges that are neither cached nor requested already."""
        with self._lock:
            for span in [span for span, future in self._coming.items() if future.done()]:
                del self._coming[span]
                if span not in self._stored and span in self._spans:  # it failed
                    self._spans.remove(span)
            for span in joined(span for span in spans if not self._containing(span)):
                self._add_span(span)
                self._coming[span] = self._client.start(self._bring(span))

    def coming(self, spans: Sequence[ByteRange]) -> set[Future[None]]:
        """The requests in flight for these ranges."""
        with self._lock:
            return {
                self._coming[outer] for span in spans if (outer := self._containing(span)) in self._coming
            }


def _ranges_of(file: RemoteFile, current: Session | None = None) -> FileRanges:
    current, key = current or session(), (file.key, file.version)
    if found := current.ranges.get(key):
        return found
    if len(current.ranges) >= MAX_FILES:
        for oldest in list(current.ranges)[: MAX_FILES // 4]:
            current.ranges.pop(oldest, None)
    return current.ranges.setdefault(key, FileRanges(file, current))


def joined(spans: Iterable[ByteRange]) -> list[ByteRange]:
    """The ranges, with near neighbours joined so that they take fewer requests.

    >>> joined([(100, 200), (0, 90), (500_000, 600_000)])
    [(0, 200), (500000, 600000)]
    """
    ordered, result = sorted(set(spans)), list[ByteRange]()
    widest = MAX_GAP if all(end - start <= MAX_GAP for start, end in ordered) else 0
    for start, end in ordered:
        first, last = result[-1] if result else (start, start)
        is_near = start - last <= max(ALWAYS_JOINED_GAP, min(widest, _MAX_GAP_SHARE * (end - first)))
        if result and is_near and end - first <= MAX_REQUEST:
            result[-1] = first, max(end, last)
        else:
            result.append((start, end))
    return result


def fetch(needs: Iterable[tuple[RemoteFile, Iterable[ByteRange]]]) -> None:
    """Bring these ranges into the cache, and let another tile compute meanwhile."""
    lacking: dict[FileRanges, list[ByteRange]] = defaultdict(list)
    for file, spans in needs:
        ranges = _ranges_of(file)
        for span in spans:
            if not ranges.has(span):
                lacking[ranges].append(span)
    if lacking:
        receive(lacking)


class RemoteRaster(NamedTuple):
    """A remote file, and the sidecars that change what it means."""

    file: RemoteFile
    aux_xml: RemoteFile | None = None
    msk: RemoteFile | None = None


def open_ahead(files: Iterable[tuple[str, Access | None]]) -> None:
    """Start fetching the headers of remote files, all at once. `open_raster` reports what fails."""
    current = session()
    for address, access in files:
        if (address, access) not in current.opening and uses_our_client(address, access):
            current.opening[address, access] = current.client.start(
                _open_with_sidecars(current, address, access)
            )


def open_remote(address: str, access: Access | None) -> RemoteRaster | None:
    """Fetch a raster's first bytes, and look for its sidecars. None if it is on disk, or only GDAL can fetch it."""
    if not uses_our_client(address, access):
        return None
    current = session()
    opening = current.opening.pop((address, access), None)
    opening = opening or current.client.start(_open_with_sidecars(current, address, access))
    try:
        if not opening.done():
            receive({}, [opening])
        return opening.result()
    except Denied:
        if access and (access.token_url or access.s3):
            raise
        return None  # GDAL may have a login, from .netrc or its own settings


async def _open_with_sidecars(current: Session, address: str, access: Access | None) -> RemoteRaster:
    async def sidecar(suffix: str) -> RemoteFile | None:
        path, mark, query = address.partition("?")
        with suppress(Refused):  # for a missing file, a bucket that forbids listing answers 403 and not 404
            return await _open_file(current, path + suffix + mark + query, None)
        return None

    if access:  # a catalogue lists all of its files, so there are no sidecars to look for
        return RemoteRaster(await _open_file(current, address, access))
    import asyncio

    lookups = asyncio.gather(sidecar(".aux.xml"), sidecar(".msk"), return_exceptions=True)
    file, sidecars = await _open_file(current, address, None), list[RemoteFile | None]()
    for found in await lookups:
        if isinstance(found, BaseException):  # the sidecar may exist, so going on could misread the raster
            raise found
        # Some servers give the file itself for any path that starts like it.
        sidecars.append(found if found and found.size != file.size else None)
    return RemoteRaster(file, *sidecars)


async def _open_file(current: Session, address: str, access: Access | None) -> RemoteFile:
    """Ask for a file's first bytes, and with them its size and version. Of a file in the cache, one byte will do."""
    key = cache_key(address)
    answer = await current.client.part(address, access, (0, 1 if current.cache.knows(key) else HEADER_BYTES))
    file = RemoteFile(key, address, access, answer.size, answer.version or uuid4().hex)
    if len(answer.data) > 1:
        _ranges_of(file, current).keep(0, answer.data)
    return file


def versions_of(addresses: Sequence[str]) -> list[str]:
    """A version string for each remote file. It is random where the server gives none, so it never matches."""

    async def version(address: str) -> str:
        with suppress(Unreachable):  # reading the file reports it
            if uses_our_client(address, None):
                return (await client.part(address, None, (0, 1))).version or uuid4().hex
        return uuid4().hex

    if not addresses:
        return []
    client = session().client
    return results([client.start(version(address)) for address in addresses])


def download(
    address: str, out: IO[bytes], limit: int, access: Access | None = None, body: Any = None
) -> None:
    """Write a whole remote file to `out`, bypassing the cache. A `body` is posted as JSON."""
    if not uses_our_client(address, access):
        raise InputError(
            f"{address}: this kind of file is read only from disk or over HTTP. Download it, and give its path."
        )
    client = session().client
    receive({}, [client.start(client.whole(address, access, out, limit, body))])


def get_bytes(address: str, access: Access | None = None, body: Any = None) -> bytes:
    """The whole of a small file, local or remote."""
    if not is_remote(address):
        return Path(address).read_bytes()
    download(address, out := BytesIO(), MAX_METADATA_BYTES, access, body)
    return out.getvalue()
