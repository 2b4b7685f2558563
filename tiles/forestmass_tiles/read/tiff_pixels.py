"""A TIFF's pixels, read block by block. A block that a read uses only in part is kept for the next."""

import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile
from rasterio.windows import Window

from forestmass_tiles.errors import Damaged, InputError
from forestmass_tiles.grid import Array
from forestmass_tiles.read.decoding import DEFLATE, add_up_rows, decoder, inflate_start, join_bytes, unpack
from forestmass_tiles.read.tiff import PackedSpans, TiffLayout
from forestmass_tiles.web import remote
from forestmass_tiles.web.cache import ByteRange
from forestmass_tiles.web.remote import RemoteFile

# The cache of decoded blocks holds KEPT_PER_FILE for each file, within the other two limits: where scenes are
# not aligned with the tiles, a tile shares about 0.8 MB of each file with its neighbours.
KEPT_BYTES, KEPT_PER_FILE, MOST_KEPT = 112 << 20, 800 << 10, 384 << 20
Read = Callable[[ByteRange], bytes]
Block = tuple[int, int, int]  # plane, row and column
Key = tuple[str, Block]
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


class _BlockCache:
    """A least-recently-used cache of decoded blocks."""

    def __init__(self) -> None:
        self.blocks: OrderedDict[Key, Array] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()
        self._files: set[str] = set()
        self._decoding = [threading.Lock() for _ in range(251)]  # striped locks, picked by a block's hash

    def take(self, key: Key) -> Array | None:
        """Remove and return a block, if it is here, for a read that is the last to need it."""
        with self._lock:
            block = self.blocks.pop(key, None)
            self._bytes -= 0 if block is None else block.nbytes
        return block

    def share(self, key: Key, decode: Callable[[], Array]) -> Array:
        """Get or decode a block, and keep it. Of two threads that want it, one decodes it."""
        with self._decoding[hash(key) % len(self._decoding)]:
            with self._lock:
                if key in self.blocks:
                    self.blocks.move_to_end(key)
                    return self.blocks[key]
            block = decode()
            with self._lock:
                self.blocks[key] = block
                self._bytes += block.nbytes
                self._files.add(key[0])
                while self._bytes > min(max(KEPT_BYTES, KEPT_PER_FILE * len(self._files)), MOST_KEPT):
                    self._bytes -= self.blocks.popitem(last=False)[1].nbytes
        return block

    def has_room(self) -> bool:
        """Whether another tile's blocks would fit without pushing any out."""
        return self._bytes < KEPT_BYTES * 0.9

    def clear(self) -> None:
        with self._lock:
            self.blocks.clear()
            self._files.clear()
            self._bytes = 0


_kept = _BlockCache()
forget_blocks, has_room_for_blocks = _kept.clear, _kept.has_room


class LocalFile(NamedTuple):
    """A file on disk, or a stretch of one, such as a member of a tar."""

    path: str
    offset: int
    size: int


class _Overlap(NamedTuple):
    """The rows, or the columns, that a window and a block share."""

    block: int
    of_block: slice
    of_window: slice
    is_whole: bool


def _overlaps(start: int, count: int, step: int, extent: int) -> list[_Overlap]:
    overlaps, end = [], start + count
    for edge in range(start - start % step, end, step):
        low, high = max(start, edge), min(end, edge + step)
        is_whole = low == edge and high in (edge + step, extent)
        overlaps.append(
            _Overlap(edge // step, slice(low - edge, high - edge), slice(low - start, high - start), is_whole)
        )
    return overlaps


@dataclass(frozen=True, eq=False)
class TiffPixels:
    """The pixels of one TIFF. Windows lie within it, and bands count from 1."""

    name: str
    key: str  # differs between files, and between versions of one
    file: LocalFile | RemoteFile
    layout: TiffLayout
    blank: float  # the value in blocks that a sparse file leaves out

    @property
    def is_remote(self) -> bool:
        """Whether reads wait for the network."""
        return isinstance(self.file, RemoteFile)

    def verify(self) -> None:
        """Refuse a truncated file."""
        if self.layout.spans.max() > self.file.size:
            raise Damaged(self.name)

    def glimpse(self, share: float) -> "TiffPixels":
        """The file with only about the top `share` of each block, and zeros below, if that is cheaper to read."""
        layout = self.layout
        if layout.compression not in DEFLATE or layout.codec or layout.joined > 1:
            return self
        starts, ends = layout.spans[..., 0], layout.spans[..., 1]
        spans = np.stack([starts, starts + np.ceil(share * (ends - starts)).astype(np.int64)], -1)
        layout = replace(layout, packed_spans=PackedSpans.of(spans), is_glimpse=True)
        return replace(self, key=f"{self.key} {share}", layout=layout)

    def _blocks_under(self, window: Window, wanted: Array | None) -> list[tuple[_Overlap, _Overlap, bool]]:
        """Each block under the window, and whether it holds a wanted pixel."""
        layout = self.layout
        height, width = layout.block
        across = _overlaps(window.col_off, window.width, width, layout.width)
        return [
            (rows, cols, wanted is None or _any(wanted[rows.of_window, cols.of_window]))
            for rows in _overlaps(window.row_off, window.height, height, layout.height)
            for cols in across
        ]

    def _segments(self, block: Block) -> list[list[int]]:
        plane, row, col = block
        joined = self.layout.joined
        spans: list[list[int]] = self.layout.spans[plane, row * joined : (row + 1) * joined, col].tolist()
        return spans

    def lacking(self, window: Window, bands: Sequence[int], wanted: Array | None) -> list[ByteRange]:
        """The byte ranges that a read needs, less those of blocks that are decoded already."""
        return self._lacking(self._blocks_under(window, wanted), bands)

    def _lacking(
        self, places: list[tuple[_Overlap, _Overlap, bool]], bands: Sequence[int]
    ) -> list[ByteRange]:
        planes = {(band - 1) // self.layout.samples for band in bands}
        blocks = [(plane, rows.block, cols.block) for plane in planes for rows, cols, used in places if used]
        return [
            (start, end)
            for block in blocks
            if (self.key, block) not in _kept.blocks
            for start, end in self._segments(block)
            if start < end <= self.file.size
        ]

    @contextmanager
    def _opened(self) -> Iterator[Read]:
        if isinstance(file := self.file, RemoteFile):
            yield file.read
            return
        try:
            with open(file.path, "rb", buffering=0) as handle:  # noqa: PTH123

                def read(span: ByteRange) -> bytes:
                    handle.seek(file.offset + span[0])
                    return handle.read(span[1] - span[0])

                yield read
        except FileNotFoundError:
            raise InputError(
                f"{file.path}: the file is gone, or a worker cannot see it. "
                "On a cluster, the inputs and TMPDIR must be on shared storage."
            ) from None

    def read(self, window: Window, bands: Sequence[int], out: Array, wanted: Array | None = None) -> None:
        """Fill `out`, as (band, row, column). Blocks that hold no wanted pixel are zero."""
        places, samples = self._blocks_under(window, wanted), self.layout.samples
        if isinstance(self.file, RemoteFile):
            remote.fetch([(self.file, self._lacking(places, bands))])
        with self._opened() as read:
            for rows, cols, used in places:
                target = out[:, rows.of_window, cols.of_window]
                if not used:
                    target[...] = 0
                elif samples == 1:
                    for at, band in enumerate(bands):
                        self._copy(read, band - 1, rows, cols, (0,), target[at : at + 1])
                else:
                    self._copy(read, 0, rows, cols, [band - 1 for band in bands], target)

    def mask(self, window: Window) -> Array:
        """For a file that is a mask: where pixels are valid."""
        self.read(window, [1], out := np.empty((1, window.height, window.width), self.layout.dtype))
        return np.asarray(out[0] > 0)

    def _copy(
        self, read: Read, plane: int, rows: _Overlap, cols: _Overlap, samples: Sequence[int], out: Array
    ) -> None:
        layout, block = self.layout, (plane, rows.block, cols.block)
        if layout.is_glimpse:  # no other read will want it
            values = self._values(self._inflate(read, block))
        elif not (rows.is_whole and cols.is_whole and len(samples) >= layout.samples):
            values = _kept.share((self.key, block), lambda: self._values(self._inflate(read, block)))
        elif (values := _kept.take((self.key, block))) is None:  # type: ignore[assignment]
            stored = self._inflate(read, block)
            if layout.predictor == 2 and layout.samples == 1 and out.dtype == layout.dtype:
                unsigned = _UNSIGNED[out.itemsize]
                add_up_rows(stored.view(unsigned), 1, out[0].view(unsigned))
                return
            values = self._values(stored)
        for at, sample in enumerate(samples):
            out[at] = values[rows.of_block, cols.of_block, sample]

    def _inflate(self, read: Read, block: Block) -> Array:
        """A block's rows as the bytes of whole samples, with the predictor still in them."""
        layout, spans = self.layout, self._segments(block)
        rows, row_bytes = layout.segment[0], layout.segment[1] * layout.samples * layout.dtype.itemsize
        stored = np.empty((len(spans), rows, row_bytes), np.uint8)
        left = layout.height - block[1] * layout.joined * rows
        for at, (start, end) in enumerate(spans):
            if start == end:
                stored[at] = self._blank_row()
            elif not (
                0 < start < end <= self.file.size and self._decodes(read, (start, end), stored[at], left)
            ):
                raise Damaged(self.name)
            left -= rows
        return stored.reshape(-1, row_bytes)

    def _decodes(self, read: Read, span: ByteRange, out: Array, rows: int) -> bool:
        """Decode a segment into `out`. False if it is damaged, or has fewer rows than `out` and `rows` both."""
        for _ in range(2):  # a remote block is fetched again, as it may be our copy that is damaged
            data = read(span)
            with suppress(RuntimeError, ValueError, RasterioError, zlib.error):
                filled = _decode(self.layout, data, out)
                if self.layout.is_glimpse or filled >= min(rows, len(out)):
                    out[filled:] = 0
                    return True
            if isinstance(self.file, RemoteFile):
                self.file.discard(span)
        return False

    def _blank_row(self) -> Array:
        """A row of a block that is left out, as it would be stored."""
        layout = self.layout
        row = np.zeros((layout.segment[1], layout.samples), layout.dtype)
        row[: 1 if layout.predictor == 2 else None] = self.blank
        if layout.predictor != 3:
            return row.view(np.uint8).ravel()
        planes = row.astype(layout.dtype.newbyteorder(">")).view(np.uint8).reshape(row.size, -1).T
        return np.diff(planes.reshape(-1, layout.samples), axis=0, prepend=np.uint8(0)).ravel()

    def _values(self, stored: Array) -> Array:
        """A block's values as (row, column, sample). `stored` is used up."""
        layout = self.layout
        unsigned = _UNSIGNED[layout.dtype.itemsize]
        if layout.predictor == 3:
            add_up_rows(stored, layout.samples, stored)
            words = np.empty_like(stored).view(unsigned)
            join_bytes(stored, words)
        else:
            words = stored.view(unsigned)
            if not layout.dtype.isnative:
                words.byteswap(inplace=True)
            if layout.predictor == 2:
                add_up_rows(words, layout.samples, words)
        return words.view(layout.dtype.newbyteorder("=")).reshape(len(words), -1, layout.samples)


def _decode(layout: TiffLayout, data: bytes, out: Array) -> int:
    """Fill rows of bytes from a segment, and count those that it holds."""
    if layout.codec:
        with MemoryFile(layout.codec.as_tiff(layout.segment, data)) as file, file.open() as tile:
            out.view(layout.dtype).reshape(*layout.segment, -1)[:] = tile.read().transpose(1, 2, 0)
        return len(out)
    decompress = inflate_start if layout.is_glimpse else decoder(layout.compression)
    if not layout.is_packed:
        return int(len(decompress(data, out=out.ravel())) // out.shape[1])
    row_bytes = -(-layout.segment[1] * layout.samples * layout.bits // 8)
    packed = np.empty(len(out) * row_bytes + 8, np.uint8)
    filled = len(decompress(data, out=packed[:-8]))
    unpack(packed, layout.bits, row_bytes, words := out.view(_UNSIGNED[layout.dtype.itemsize]))
    if not layout.dtype.isnative:
        words.byteswap(inplace=True)
    return filled // row_bytes


def _any(wanted: Array) -> bool:
    """`wanted.any()`, with a shortcut: in most blocks a corner is wanted."""
    return bool(wanted[0, 0] or wanted[-1, -1] or wanted.any())
