"""A TIFF in memory with one tile and another file's tags, so that GDAL can tell what they mean without that file."""

import struct
from collections.abc import Iterable

Tag = tuple[int, int, int, bytes]  # code, type, count and value
BITS, COMPRESSION, PHOTOMETRIC, SAMPLES, EXTRA_SAMPLES, SAMPLE_FORMAT = 258, 259, 262, 277, 338, 339
_SIZE, _TILE_SIZE, _TILE_OFFSET, _TILE_BYTES = (257, 256), (323, 322), 324, 325
_SHORT, _LONG, _HEADER_BYTES = 3, 4, 8


def shorts(order: str, code: int, *values: int) -> Tag:
    """A tag of small numbers, in the byte order < or >."""
    return code, _SHORT, len(values), struct.pack(f"{order}{len(values)}H", *values)


def tiny_tiff(order: str, tags: Iterable[Tag], shape: tuple[int, int], tile: bytes) -> bytes:
    """The file: its header, the tile, the directory, and then the values that do not fit in that."""
    numbers = zip(
        (*_SIZE, *_TILE_SIZE, _TILE_OFFSET, _TILE_BYTES),
        (*shape, *shape, _HEADER_BYTES, len(tile)),
        strict=True,
    )
    ordered = sorted([*tags, *((code, _LONG, 1, struct.pack(f"{order}I", value)) for code, value in numbers)])
    directory = _HEADER_BYTES + len(tile)
    entries, values, values_at = b"", b"", directory + 2 + 12 * len(ordered) + 4
    for code, kind, count, value in ordered:
        if len(value) > 4:
            value, values = struct.pack(f"{order}I", values_at + len(values)), values + value
        entries += struct.pack(f"{order}HHI4s", code, kind, count, value)
    header = struct.pack(f"{order}2sHI", b"II" if order == "<" else b"MM", 42, directory)
    return b"".join([header, tile, struct.pack(f"{order}H", len(ordered)), entries, bytes(4), values])
