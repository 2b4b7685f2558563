"""From a TIFF block's bytes to its values: decompression, packed samples, and TIFF's predictors."""

import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from forestmass_tiles.compiled import Number, formula, kernel
from forestmass_tiles.grid import Array

NONE, DEFLATE = 1, (8, 32946)
# imagecodecs' names, by TIFF's compression code.
# libdeflate checks the stream's checksum, which GDAL skips when a stream is too long.
DECODERS = {NONE: "none", 5: "lzw", 8: "deflate", 32946: "deflate", 32773: "packbits", 50000: "zstd"}
MAX_PACKED_BITS = 23  # libtiff treats 24-bit samples as three ordered bytes, and not as a bit stream
PREDICTED = (5, *DEFLATE, 50000)  # the compressions that honour the Predictor tag


def _copy(data: bytes, out: Array) -> Array:
    size = min(len(data), len(out))
    out.data[:size] = data[:size]
    return out[:size]


def inflate_start(data: bytes, out: Array) -> Array:
    """Decode the first part of a DEFLATE stream, as far as it goes. No checksum can be verified."""
    return _copy(zlib.decompressobj().decompress(data, len(out)), out)


@cache
def decoder(compression: int) -> Callable[..., Any]:
    """A function of bytes and `out` that returns the part of `out` that it has filled."""
    import imagecodecs

    return _copy if compression == NONE else getattr(imagecodecs, f"{DECODERS[compression]}_decode")


@formula
def _bits_from(packed: Array, bit: Number) -> Number:
    word, first = np.uint64(0), bit >> np.uint64(3)
    for step in range(8):  # it compiles to one load
        word = word << np.uint64(8) | np.uint64(packed[first + np.uint64(step)])
    return word << (bit & np.uint64(7))


@kernel
def unpack(packed: Array, bits: int, row_bytes: int, out: Array) -> None:
    """Unpack samples of `bits` bits, high bit first, from rows that start on a byte. `packed` has 8 spare bytes."""
    width, rest, quads = np.uint64(bits), np.uint64(64 - bits), out.shape[1] // 4 if bits < 16 else 0
    for row in range(out.shape[0]):
        target, bit = out[row], np.uint64(8 * row * row_bytes)
        for quad in range(quads):  # four such samples start on a half byte, so one word holds them
            word = _bits_from(packed, bit)
            for step in range(4):
                target[np.uintp(4 * quad + step)] = word >> rest
                word <<= width
            bit += np.uint64(4) * width
        for col in range(4 * quads, len(target)):
            target[np.uintp(col)] = _bits_from(packed, bit) >> rest
            bit += width


@kernel
def add_up_rows(steps: Array, samples: int, out: Array) -> None:
    """Predictor 2: each value is stored as its step from the pixel before. `out` may be `steps` itself."""
    for row in range(out.shape[0]):
        source, target = steps[row], out[row]
        if samples == 1:  # the usual case, in a loop that is twice as quick
            total = np.int64(0)
            for col in range(len(target)):
                total += np.int64(source[col])
                target[col] = total
        else:
            for col in range(len(target)):
                target[col] = source[col] if col < samples else source[col] + target[col - samples]


@kernel
def join_bytes(planes: Array, out: Array) -> None:
    """Predictor 3, after `add_up_rows`: a row holds the highest bytes of its values, then the next, and so on."""
    width = out.shape[1]
    for row in range(out.shape[0]):
        target = out[row]
        for plane in range(planes.shape[1] // width):
            source = planes[row, plane * width : (plane + 1) * width]
            for col in range(width):
                target[col] = (target[col] << 8) | source[col]
