"""Matrix products over batches of pixels, unrolled four by four: the inner loop of networks and of distances.

A kernel keeps a `BATCH` of pixels as a flat array, one feature after another. At that fixed stride the compiler
sees that rows do not overlap, and the batch stays in the first-level cache.
"""

import numpy as np

from forestmass_tiles.compiled import F32, Number, formula
from forestmass_tiles.grid import Array

BATCH = 256


def in_fours(values: Array, *axes: int, fill: float = 0.0) -> Array:
    """As contiguous float32, padded along these axes to a multiple of four."""
    result = np.full([size + -size % 4 * (axis in axes) for axis, size in enumerate(values.shape)], fill, F32)
    result[tuple(map(slice, values.shape))] = values
    return result


def batch_of(rows: int) -> Array:
    """A batch of zeros with `rows` rounded up to a multiple of four, aligned to a 64-byte cache line."""
    size = -(-rows // 4) * 4 * BATCH
    space = np.zeros(size + 16, F32)
    start = -space.ctypes.data % 64 // 4
    return space[start : start + size]


@formula
def four_of(weights: Array, row: int, first: int) -> tuple[Number, ...]:
    """`weights[row, first : first + 4]` as a tuple, which stays in registers."""
    return weights[row, first], weights[row, first + 1], weights[row, first + 2], weights[row, first + 3]


@formula
def plus_dot(total: Number, w: tuple[Number, ...], x: tuple[Number, ...]) -> Number:
    """total + w·x, for tuples of four."""
    return total + w[0] * x[0] + w[1] * x[1] + w[2] * x[2] + w[3] * x[3]


@formula
def four_at(batch: Array, at: int) -> tuple[Number, ...]:
    """One pixel's values in the first four rows of a batch."""
    return batch[at], batch[BATCH + at], batch[2 * BATCH + at], batch[3 * BATCH + at]


@formula
def _add_four(weights: Array, first: int, features: Array, biases: Number, count: int, out: Array) -> None:
    """Add four features' terms to `out` or, if they are given, to the biases."""
    a, b = four_of(weights, 0, first), four_of(weights, 1, first)
    c, d = four_of(weights, 2, first), four_of(weights, 3, first)
    for at in range(count):
        x, so_far = four_at(features, at), four_at(out, at) if biases is None else biases
        out[at] = plus_dot(so_far[0], a, x)
        out[BATCH + at] = plus_dot(so_far[1], b, x)
        out[2 * BATCH + at] = plus_dot(so_far[2], c, x)
        out[3 * BATCH + at] = plus_dot(so_far[3], d, x)


@formula
def four_products(weights: Array, biases: Array, batch: Array, count: int, out: Array) -> None:
    """The four rows of `out` become biases + weights·batch, for the first `count` pixels. `weights` is (4, feature)."""
    _add_four(weights, 0, batch, (biases[0], biases[1], biases[2], biases[3]), count, out)
    for first in range(4, weights.shape[1], 4):
        _add_four(weights, first, batch[first * BATCH :], None, count, out)
