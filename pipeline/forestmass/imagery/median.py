"""The median of each pixel's views. A sorting network has no branches, so SIMD sorts many pixels at once."""

from functools import cache

import numpy as np

from forestmass_tiles.compiled import F32, Number, kernel
from forestmass_tiles.grid import Array

_LANES = 512  # pixels sorted side by side


def stack_up(values: Array, places: Array, stack: Array) -> None:
    """Copy each pixel of (band, row, column) into (view, band, row, column), as the view in `places`; -1 skips it."""
    _stack_up(values.reshape(len(values), -1), places.ravel(), stack.reshape(*stack.shape[:2], -1))


@kernel
def _stack_up(values: Array, places: Array, stack: Array) -> None:
    start = 0
    while start < len(places):
        place, end = places[start], start + 1
        while end < len(places) and places[np.uintp(end)] == place:
            end += 1
        for band in range(len(values) if place >= 0 else 0):
            source, target = values[band, start:end], stack[place, band, start:end]
            for at in range(len(source)):
                target[at] = source[at]
        start = end


def median(stack: Array, views: Array) -> Array:
    """For (view, band, row, column), each pixel's median over its own number of `views`, which come first."""
    count, bands = stack.shape[:2]
    out = np.empty(stack.shape[1:], F32)
    last = stack.dtype.type(np.inf if stack.dtype.kind == "f" else np.iinfo(stack.dtype).max)
    lanes, flat = np.empty((count + 2, _LANES), stack.dtype), stack.reshape(count, bands, -1)
    _median(flat, views.ravel(), last, sorting_network(count), lanes, out.reshape(bands, -1))
    return out


@cache
def sorting_network(size: int) -> Array:
    """The compare-and-swap pairs, in order, that sort `size` values: Batcher's odd-even merge sort.

    >>> sorting_network(3).tolist()
    [[0, 1], [0, 2], [1, 2]]
    """
    pairs = []
    for run in (1 << power for power in range((size - 1).bit_length())):
        for gap in (run >> power for power in range(run.bit_length())):
            pairs += [
                (low, low + gap)
                for start in range(gap % run, size - gap, 2 * gap)
                for low in range(start, min(start + gap, size - gap))
                if low // (2 * run) == (low + gap) // (2 * run)
            ]
    return np.array(pairs, np.intp).reshape(-1, 2)


@kernel
def _median(stack: Array, views: Array, last: Number, pairs: Array, lanes: Array, out: Array) -> None:
    lower, upper = lanes[len(stack)], lanes[len(stack) + 1]
    for start in range(0, len(views), _LANES):
        counted, most = views[start : start + _LANES], np.int16(0)
        size = len(counted)
        for at in range(size):
            most = max(most, counted[at])
        for band in range(stack.shape[1] if most else 0):
            for view in range(most):
                source, lane, place = stack[view, band, start:], lanes[view], np.int16(view)
                for at in range(size):  # empty places sort to the end
                    value = source[at]
                    lane[at] = value if place < counted[at] else last
            for pair in range(len(pairs)):
                first, second = lanes[pairs[pair, 0]], lanes[pairs[pair, 1]]
                for at in range(size if pairs[pair, 1] < most else 0):
                    a, b = first[at], second[at]
                    first[at], second[at] = a if a < b else b, b if a < b else a
            for rank in range(int(most) // 2 + 1):
                lane, twice = lanes[rank], np.int16(2 * rank)
                for at in range(size):
                    value, below, above = lane[at], lower[at], upper[at]
                    lower[at] = value if twice < counted[at] else below
                    upper[at] = value if twice <= counted[at] else above
            result = out[band, start:]
            for at in range(size):
                result[at] = (F32(lower[at]) + F32(upper[at])) * F32(0.5)
