"""A TIFF's directory: where its blocks lie, and the tags that say what they mean."""

import logging
from dataclasses import dataclass
from io import BytesIO, RawIOBase
from typing import Any, NamedTuple

import numpy as np

from forestmass_tiles.decoding import DECODERS, PREDICTED
from forestmass_tiles.grid import Array
from forestmass_tiles.remote import HEADER_BYTES, RemoteFile

MAX_BLOCK_BYTES = 32 << 20
_JOINED_ROWS = 64  # thin strips are decoded and kept together, as one block
_GEO_KEYS, _POSITION = 34735, {33922, 34264}
_MEANING = (33550, *_POSITION, _GEO_KEYS, 34736, 34737, 42112, 42113)  # GeoTIFF's tags, and GDAL's two
logging.getLogger("tifffile").addFilter(
    lambda record: "GDAL_NODATA" not in record.getMessage()
)  # GDAL reads it


@dataclass(frozen=True, eq=False)
class Layout:
    """How a TIFF stores its pixels. A segment is a tile or a strip, and a block is `joined` segments."""

    height: int
    width: int
    dtype: np.dtype[Any]  # in the file's byte order
    samples: int  # the bands in one segment
    segment: tuple[int, int]
    joined: int
    compression: int
    predictor: int
    spans: Array  # as (plane, row, column, start and end); a segment that is left out is empty

    @property
    def block(self) -> tuple[int, int]:
        """The rows and columns of a block."""
        return self.segment[0] * self.joined, self.segment[1]


class Tags(NamedTuple):
    """All that GDAL needs to say what a TIFF's values mean. The bands of a scene have the same."""

    order: str
    dtype: str
    bands: int
    photometric: int
    extra_samples: tuple[int, ...]
    meaning: tuple[tuple[int, int, int, bytes], ...]  # code, type, count and value

    def one_pixel(self) -> bytes:
        """A TIFF of one pixel with these tags."""
        from tifffile import imwrite

        file, several = BytesIO(), self.bands > 1
        imwrite(
            file,
            np.zeros((1, 1, self.bands) if several else (1, 1), self.dtype),
            byteorder=self.order,  # type: ignore[arg-type]
            photometric=self.photometric,
            planarconfig="contig" if several else None,
            extrasamples=self.extra_samples or None,
            extratags=[(*tag, True) for tag in self.meaning],
            metadata=None,
        )
        return file.getvalue()


class Directory(NamedTuple):
    """Without `tags`, GDAL must open the file itself: it has a mask, or its position lies in a sidecar."""

    layout: Layout
    tags: Tags | None


def read_directory(file: Any, offset: int = 0, size: int | None = None) -> Directory | None:
    """None for a file that is left to GDAL: no TIFF, a rare kind, or a damaged one."""
    from tifffile import TiffFile

    try:
        with TiffFile(file, offset=offset, size=size, is_ome=False) as tiff:
            page = tiff.pages.first
            if not (layout := _layout(page, tiff.byteorder)):
                return None
            has_mask = any(other.aspage().is_mask for other in tiff.pages)
            meaning = []
            for tag in filter(None, map(page.tags.get, _MEANING)):
                tiff.filehandle.seek(tag.valueoffset)
                meaning.append(
                    (tag.code, int(tag.dtype), tag.count, tiff.filehandle.read(tag.valuebytecount))
                )
    except Exception:  # damaged files raise all kinds, and GDAL says what is wrong with them
        return None
    codes = {code for code, *_ in meaning}
    if has_mask or _GEO_KEYS not in codes or not codes & _POSITION:
        return Directory(layout, None)
    colours, extra = 3 if page.photometric == 2 else 1, tuple(map(int, page.extrasamples))
    extra = (extra + (0,) * page.samplesperpixel)[: page.samplesperpixel - colours]
    tags = Tags(
        tiff.byteorder, layout.dtype.name, page.samplesperpixel, 1 + colours // 3, extra, tuple(meaning)
    )
    return Directory(layout, tags)


def _layout(page: Any, order: str) -> Layout | None:
    dtype, predictor = np.dtype(page.dtype), int(page.predictor) if page.compression in PREDICTED else 1
    height, width, samples = page.imagelength, page.imagewidth, page.shaped[-1]
    rows, cols = (
        (page.tilelength, page.tilewidth) if page.is_tiled else (min(page.rowsperstrip, height), width)
    )
    row_bytes = cols * samples * dtype.itemsize
    is_plain = (
        page.compression in DECODERS
        and dtype.kind in "uif"
        and dtype.name != "float16"
        and page.bitspersample == 8 * dtype.itemsize
        and (predictor in (1, 2) or (predictor == 3 and dtype.kind == "f"))
        and page.photometric in (0, 1, 2, 3)
        and page.fillorder == page.imagedepth == 1
        and rows * row_bytes <= MAX_BLOCK_BYTES
    )
    if not is_plain:
        return None
    starts, counts = np.array([page.dataoffsets, page.databytecounts], np.int64)
    spans = np.stack([starts, starts + counts], -1).reshape(
        page.shaped[0], -(-height // rows), -(-width // cols), 2
    )
    joined = 1 if page.is_tiled else max(min(_JOINED_ROWS, MAX_BLOCK_BYTES // row_bytes) // rows, 1)
    return Layout(
        height,
        width,
        dtype.newbyteorder(order),
        samples,
        (rows, cols),
        joined,
        int(page.compression),
        predictor,
        spans,
    )


class _Seekable(RawIOBase):
    """A remote file for tifffile, which passes over some errors: `failure` keeps them."""

    def __init__(self, file: RemoteFile) -> None:
        self._file, self._at, self._chunks = file, 0, dict[int, bytes | memoryview]()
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
                self._chunks[first] = self._file.read((first, last))
            except Exception as error:
                self.failure = error
                raise
        memoryview(buffer).cast("B")[: end - start] = self._chunks[first][start - first : end - first]
        self._at = end
        return end - start


def read_remote_directory(file: RemoteFile) -> Directory | None:
    """The directory of a remote file that needs no opening by GDAL."""
    seekable = _Seekable(file)
    found = read_directory(seekable)
    if seekable.failure:
        raise seekable.failure
    return found if found and found.tags else None
