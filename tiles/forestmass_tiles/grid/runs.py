"""Run-length selection and sums. Masks and classes have long runs of equal pixels, so this beats indexing."""

from dataclasses import dataclass

import numpy as np

from forestmass_tiles.compiled import F32, Number, kernel
from forestmass_tiles.grid import Array


def run_edges(plane: Array, *others: Array) -> Array:
    """The flat index at which each run starts, and lastly the size. A run ends where any of the planes changes."""
    flat, starts = plane.ravel(), np.empty(plane.size + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=starts[1:-1])
    for other in map(np.ravel, others):
        starts[1:-1] |= other[1:] != other[:-1]
    starts[0] = starts[-1] = True
    return starts.nonzero()[0]


@dataclass(frozen=True)
class Selection:
    """The pixels of a window where a mask is true, in the order of its rows."""

    mask: Array
    edges: Array  # each run's start and stop, in turn
    count: int

    @classmethod
    def of(cls, mask: Array) -> "Selection":
        """From a boolean array."""
        edges = run_edges(mask)[0 if mask.flat[0] else 1 :]
        return cls(mask, edges, int(np.count_nonzero(mask)))

    def take(self, plane: Array, out: Array | None = None, scale: float = 1.0, offset: float = 0.0) -> Array:
        """These pixels of a plane as float32, times `scale` and plus `offset`."""
        out = np.empty(self.count, F32) if out is None else out
        _take(plane.ravel(), self.edges, F32(scale), F32(offset), out)
        return out

    def places(self, flat: Array) -> Array:
        """Convert flat indices in the window, which must be of selected pixels, to indices in the selection."""
        starts, stops = self.edges[:-1:2], self.edges[1::2]
        run = np.searchsorted(stops, flat, "right")
        result: Array = flat - (stops - np.cumsum(stops - starts))[run]
        return result

    def put(self, values: Array, plane: Array) -> None:
        """Write a value for each of these pixels into a contiguous plane."""
        assert len(values) == self.count and plane.shape == self.mask.shape
        _put(np.ascontiguousarray(values, plane.dtype), self.edges, plane.reshape(-1, copy=False))

    def spread(self, bands: Array, fill: float, dtype: str = "float32") -> Array:
        """(band, pixel) in their places as (band, row, column), with `fill` between."""
        result = np.full((len(bands), *self.mask.shape), fill, dtype)
        for values, plane in zip(bands, result, strict=True):
            self.put(values, plane)
        return result


@kernel
def _take(flat: Array, edges: Array, scale: Number, offset: Number, out: Array) -> None:
    done = 0
    for run in range(len(edges) // 2):
        source, target = flat[edges[2 * run] : edges[2 * run + 1]], out[done:]
        for at in range(len(source)):
            target[at] = F32(source[at]) * scale + offset
        done += len(source)


@kernel
def _put(values: Array, edges: Array, flat: Array) -> None:
    done = 0
    for run in range(len(edges) // 2):
        source, target = values[done:], flat[edges[2 * run] : edges[2 * run + 1]]
        for at in range(len(target)):
            target[at] = source[at]
        done += len(target)


def sum_by_run(field: Array, edges: Array, owner: Array, owners: int) -> Array:
    """In float64, the sum of a field over the runs between `edges` that belong to each owner."""
    sums = np.zeros(owners)
    _sum_by_run(field.ravel(), edges, owner.astype(np.intp), sums)
    return sums


@kernel
def _sum_by_run(flat: Array, edges: Array, owner: Array, sums: Array) -> None:
    for run in range(len(owner)):
        values, total = flat[edges[run] : edges[run + 1]], 0.0
        for at in range(len(values)):
            total += values[at]
        sums[owner[run]] += total


def weighted_sums(weights: Array, rows: Array) -> Array:
    """In float64, the sum of each row times the weights."""
    lanes = np.zeros((len(rows), 64))
    _weighted_sums(weights, np.ascontiguousarray(rows, F32), lanes)
    result: Array = lanes.sum(axis=1)
    return result


@kernel
def _weighted_sums(weights: Array, rows: Array, lanes: Array) -> None:
    """Each row has many partial sums, so that the loop can use SIMD and still add in a fixed order."""
    for row in range(len(rows)):
        sums = lanes[row]
        for start in range(0, len(weights), len(sums)):
            weight, value = weights[start : start + len(sums)], rows[row, start:]
            for at in range(len(weight)):
                sums[at] += np.float64(weight[at]) * value[at]


def running_sums(field: Array) -> Array:
    """In float64, the cumulative sum along each row."""
    out = np.empty(field.shape)
    _running_sums(np.ascontiguousarray(field), out)
    return out


@kernel
def _running_sums(field: Array, out: Array) -> None:
    for row in range(len(field)):
        values, sums, total = field[row], out[row], 0.0
        for col in range(len(values)):
            total += values[col]
            sums[col] = total
