"""A TIFF's directory: where its blocks lie, and the tags that say what they mean."""

import logging
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from io import RawIOBase
from typing import Any, NamedTuple

import numpy as np
from isal import isal_zlib

from forestmass_tiles.grid import Array
from forestmass_tiles.read.decoding import DECODERS, MAX_PACKED_BITS, PREDICTED
from forestmass_tiles.web.remote import HEADER_BYTES, RemoteFile, fetch

MAX_BLOCK_BYTES = 32 << 20  # of a strip: a file with larger ones is left to GDAL
_JOINED_ROWS = 64  # thin strips are decoded and kept together, as one block
# The codes of tags, of their types and of photometric interpretations are those of TIFF 6.0.
_BITS, _PHOTOMETRIC, _SAMPLES, _EXTRA_SAMPLES, _SAMPLE_FORMAT = 258, 262, 277, 338, 339
_SIZE_TAGS = (257, 256, 323, 322, 324, 325)  # height and width of the image and a tile; its offset and size
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113)  # GeoTIFF's; GDAL's metadata and nodata
_CODEC_TAGS = (259, 266, 292, 293, 317, 347, 530, 532, 50674)  # compression, predictor, fax, JPEG and LERC
_SHORT, _LONG, _FILE_HEADER_BYTES = 3, 4, 8
_GREY, _RGB, _YCBCR, _CMYK = 1, 2, 6, 5
# tifffile complains of some nodata values, which only GDAL reads.
logging.getLogger("tifffile").addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


class Tags(NamedTuple):
    """Some tags of a file. Wrapped in a one-tile TIFF, they let GDAL interpret them without opening that file."""

    order: str  # of bytes: < or >
    tags: tuple[tuple[int, int, int, bytes], ...]  # code, type, count and stored value

    def as_tiff(self, shape: tuple[int, int] = (16, 16), tile: bytes = b"") -> bytes:
        """A TIFF with these tags: its header, one tile, the directory, and the values that do not fit in that."""
        order, sizes = (
            self.order,
            zip(_SIZE_TAGS, (*shape, *shape, _FILE_HEADER_BYTES, len(tile)), strict=True),
        )
        tags = sorted(
            [*self.tags, *((code, _LONG, 1, struct.pack(f"{order}I", size)) for code, size in sizes)]
        )
        directory = _FILE_HEADER_BYTES + len(tile)
        entries, values, values_at = b"", b"", directory + 2 + 12 * len(tags) + 4
        for code, kind, count, value in tags:
            if len(value) > 4:
                value, values = struct.pack(f"{order}I", values_at + len(values)), values + value
            entries += struct.pack(f"{order}HHI4s", code, kind, count, value)
        header = struct.pack(f"{order}2sHI", b"II" if order == "<" else b"MM", 42, directory)
        return b"".join([header, tile, struct.pack(f"{order}H", len(tags)), entries, bytes(4), values])


class PackedSpans(NamedTuple):
    """Where a file's segments lie, in about three bytes for each: a country's imagery has 100 million."""

    shape: tuple[int, ...]
    steps: bytes  # the gaps and the sizes, byte plane by byte plane, compressed

    @classmethod
    def of(cls, spans: Array) -> "PackedSpans":
        """From (plane, row, column, start and end)."""
        steps = np.diff(spans.ravel(), prepend=0).astype("<i8")
        return cls(spans.shape, isal_zlib.compress(steps.view(np.uint8).reshape(-1, 16).T.tobytes()))


@lru_cache(maxsize=4096)
def _unpacked(spans: PackedSpans) -> Array:
    planes = np.frombuffer(isal_zlib.decompress(spans.steps), np.uint8).reshape(16, -1)
    return planes.T.copy().view("<i8").cumsum().reshape(spans.shape)


@dataclass(frozen=True, eq=False)
class TiffLayout:
    """How a TIFF stores its pixels. A segment is a tile or a strip, and a block is `joined` segments."""

    height: int
    width: int
    dtype: np.dtype[Any]  # in the file's byte order
    bits: int  # of a stored sample: fewer than its type has, if they are packed
    samples: int  # the bands in one segment
    segment: tuple[int, int]
    joined: int
    compression: int
    predictor: int
    packed_spans: PackedSpans
    codec: Tags | None  # for an encoding that we do not decode: GDAL then decodes each tile
    is_glimpse: bool = False  # the spans hold only the start of each segment

    @property
    def spans(self) -> Array:
        """Each segment's bytes, as (plane, row, column, start and end). One that is left out is empty."""
        return _unpacked(self.packed_spans)

    @property
    def block(self) -> tuple[int, int]:
        """The rows and columns of a block."""
        return self.segment[0] * self.joined, self.segment[1]

    @property
    def is_packed(self) -> bool:
        """Whether samples do not fill whole bytes."""
        return self.bits < 8 * self.dtype.itemsize


class Directory(NamedTuple):
    """A TIFF's image, overviews and mask. `tags` are all that GDAL needs to give its CRS, nodata and scales."""

    layout: TiffLayout
    tags: Tags
    overviews: tuple[TiffLayout, ...]
    mask: TiffLayout | None


def read_directory(file: Any, offset: int = 0, size: int | None = None) -> Directory | None:
    """None for a file that is left to GDAL: not a TIFF, damaged, or in strips of an encoding that we lack."""
    from tifffile import TiffFile

    try:
        with TiffFile(file, offset=offset, size=size, is_ome=False) as tiff:
            page, *others = (each.aspage() for each in tiff.pages)
            masks = [_layout(each) for each in others if each.is_mask and not each.is_reduced]
            if not (layout := _layout(page)) or None in masks:
                return None
            reduced = [x for x in others if x.is_reduced and x.samplesperpixel == page.samplesperpixel]
            overviews = tuple(filter(None, (_layout(each) for each in reduced if not each.is_mask)))
            bits, colours = 8 * layout.dtype.itemsize, _RGB if page.photometric in (_RGB, _YCBCR) else _GREY
            tags = _tags(page, _GEO_TAGS, page.samplesperpixel, bits, colours)
            return Directory(layout, tags, overviews, masks[0] if masks else None)
    except Exception:  # damaged files raise all kinds, and GDAL says what is wrong with them
        return None


def _tags(page: Any, codes: Iterable[int], samples: int, bits: int, photometric: int) -> Tags:
    """The page's tags of these codes, and those that describe the samples of a pixel."""
    order, handle, colours = page.parent.byteorder, page.parent.filehandle, 1 if photometric == _GREY else 3
    shorts = {
        _SAMPLES: [samples],
        _PHOTOMETRIC: [photometric],
        _BITS: [bits] * samples,
        _SAMPLE_FORMAT: [page.sampleformat] * samples,
        _EXTRA_SAMPLES: [*page.extrasamples, *[0] * samples][: samples - colours],
    }
    tags = [(code, _SHORT, len(x), struct.pack(f"{order}{len(x)}H", *x)) for code, x in shorts.items() if x]
    for tag in filter(None, map(page.tags.get, codes)):
        handle.seek(tag.valueoffset)
        tags.append((tag.code, int(tag.dtype), tag.count, handle.read(tag.valuebytecount)))
    return Tags(order, tuple(tags))


def _layout(page: Any) -> TiffLayout | None:
    bits, order, kind = int(page.bitspersample), page.parent.byteorder, "uif"[page.sampleformat - 1]
    dtype = np.dtype(
        f"{order}{kind}{next(n for n in (1, 2, 4, 8) if 8 * n >= bits and (kind != 'f' or n > 2))}"
    )
    predictor = int(page.predictor) if page.compression in PREDICTED else 1
    height, width, samples = page.imagelength, page.imagewidth, page.shaped[-1]
    rows, cols = (
        (page.tilelength, page.tilewidth) if page.is_tiled else (min(page.rowsperstrip, height), width)
    )
    row_bytes = cols * samples * dtype.itemsize
    is_plain = (
        page.compression in DECODERS
        and (bits == 8 * dtype.itemsize or (kind == "u" and predictor == 1 and bits <= MAX_PACKED_BITS))
        and (predictor in (1, 2) or (predictor == 3 and kind == "f"))
        and page.photometric != _YCBCR
        and page.fillorder == 1
    )
    if page.photometric == _CMYK or page.photometric > _YCBCR or page.imagedepth > 1:
        return None
    if not (page.is_tiled or (is_plain and rows * row_bytes <= MAX_BLOCK_BYTES)):
        return None
    starts, counts = np.array([page.dataoffsets, page.databytecounts], np.int64)
    spans = np.stack([starts, starts + counts], -1).reshape(
        page.shaped[0], -(-height // rows), -(-width // cols), 2
    )
    joined = 1 if page.is_tiled else max(min(_JOINED_ROWS, MAX_BLOCK_BYTES // row_bytes) // rows, 1)
    codec = None
    if not is_plain:
        colours = page.photometric if page.photometric in (_RGB, _YCBCR) and samples > 1 else _GREY
        codec = _tags(page, _CODEC_TAGS, samples, bits, colours)
        dtype, bits, predictor = dtype.newbyteorder("="), 8 * dtype.itemsize, 1  # as GDAL hands them over
    compression = int(page.compression)
    return TiffLayout(
        height,
        width,
        dtype,
        bits,
        samples,
        (rows, cols),
        joined,
        compression,
        predictor,
        PackedSpans.of(spans),
        codec,
    )


class _Seekable(RawIOBase):
    """A remote file as a file object. tifffile swallows some errors, so `failure` keeps a failed request's."""

    def __init__(self, file: RemoteFile) -> None:
        self._file, self._at, self._chunks = file, 0, dict[int, bytes]()
        self.failure: Exception | None = None

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._file.size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        start, end = self._at, min(self._at + len(memoryview(buffer).cast("B")), self._file.size)
        if end <= start:
            return 0
        first = next((at for at, data in self._chunks.items() if at <= start and end <= at + len(data)), None)
        if first is None:
            first = 0 if end <= HEADER_BYTES else start
            last = min(end + 4 * HEADER_BYTES if first else max(end, HEADER_BYTES), self._file.size)
            try:
                fetch([(self._file, [(first, last)])])
                self._chunks[first] = self._file.read((first, last))
            except Exception as error:
                self.failure = error
                raise
        memoryview(buffer).cast("B")[: end - start] = self._chunks[first][start - first : end - first]
        self._at = end
        return end - start


def read_remote_directory(file: RemoteFile) -> Directory | None:
    """`read_directory` for a remote file. A failed request is raised, and not taken for a damaged file."""
    found = read_directory(seekable := _Seekable(file))
    if seekable.failure:
        raise seekable.failure
    return found
