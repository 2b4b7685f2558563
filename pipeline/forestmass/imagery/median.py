"""Which views of a pixel count, and their median. A sorting network orders many pixels' values at once."""

from functools import cache

import numpy as np

from forestmass.imagery.quality import HAZY
from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.compiled import F32, Number, kernel
from forestmass_tiles.grid import Array

_LANES = 512  # pixels sorted side by side
_WATER = Reason.WATER.value


def tally(reasons: Array) -> tuple[Array, Array, Array]:
    """From (view, row, column): each pixel's best reason, its reason in the composite, and the views that count.

    Hazy views count only where none is clear. A pixel that is water more often than land is water.
    """
    if len(reasons) == 1:
        clear = reasons[0] <= HAZY
        return reasons[0], reasons[0] * ~clear, clear.view(np.uint8)
    best = reasons.min(axis=0)
    reason, views = np.empty_like(best), np.zeros(best.shape, np.uint16)
    _tally(
        reasons.reshape(len(reasons), -1),
        best.ravel(),
        np.zeros(best.size, np.int16),
        views.ravel(),
        reason.ravel(),
    )
    return best, reason, views


@kernel
def _tally(reasons: Array, best: Array, wetness: Array, views: Array, out: Array) -> None:
    for view in range(len(reasons)):
        own = reasons[view]
        for at in range(len(out)):
            land = own[at] <= HAZY
            views[at] += np.uint16(land & (own[at] == best[at]))
            wetness[at] += np.int16(own[at] == _WATER) - np.int16(land)
    for at in range(len(out)):
        dry = np.uint8(MAPPED) if best[at] == HAZY else best[at]
        out[at] = np.uint8(_WATER) if wetness[at] > 0 else dry


def median(values: Array, reasons: Array, best: Array, views: Array, wanted: Array) -> Array:
    """For (view, band, row, column), the mean of the two middle values of the views whose reason is the `best`."""
    count, bands = values.shape[:2]
    out = np.empty(values.shape[1:], F32)
    last = values.dtype.type(np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).max)
    flat = (
        values.reshape(count, bands, -1),
        reasons.reshape(len(reasons), -1),
        best.ravel(),
        (views * wanted).ravel(),
    )
    _median(
        *flat,
        last,
        sorting_network(count),
        np.empty((count + 2, _LANES), values.dtype),
        out.reshape(bands, -1),
    )
    return out


@cache
def sorting_network(size: int) -> Array:
    """The pairs to put in order, one after another, to sort so many values: Batcher's odd-even merge sort.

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
def _median(
    values: Array,
    reasons: Array,
    best: Array,
    views: Array,
    last: Number,
    pairs: Array,
    lanes: Array,
    out: Array,
) -> None:
    count = len(values)
    lower, upper = lanes[count], lanes[count + 1]
    for start in range(0, len(best), _LANES):
        counted, level, most = views[start : start + _LANES], best[start:], np.uint16(0)
        size = len(counted)
        for at in range(size):
            most = max(most, counted[at])
        for band in range(values.shape[1] if most else 0):
            for view in range(count):
                source, own, lane = values[view, band, start:], reasons[view, start:], lanes[view]
                for at in range(size):  # what does not count sorts to the end
                    value = source[at]
                    lane[at] = value if own[at] == level[at] else last
            for pair in range(len(pairs)):
                first, second = lanes[pairs[pair, 0]], lanes[pairs[pair, 1]]
                for at in range(size):
                    a, b = first[at], second[at]
                    first[at], second[at] = a if a < b else b, b if a < b else a
            for rank in range(min(int(most) // 2 + 1, count)):
                lane, twice = lanes[rank], np.uint16(2 * rank)
                for at in range(size):
                    value, below, above = lane[at], lower[at], upper[at]
                    lower[at] = value if twice < counted[at] else below
                    upper[at] = value if twice <= counted[at] else above
            result = out[band, start:]
            for at in range(size):
                result[at] = (F32(lower[at]) + F32(upper[at])) * F32(0.5)
