"""The area of applicability (Meyer and Pebesma 2021): pixels whose features are near those of some plot.

Their dissimilarity index is the distance to the nearest plot in standardised feature space, over the mean distance
between plots. Its threshold is the upper box-plot whisker of the plots' own indices, each measured to the other folds.
The mean distance divides both sides, so comparing plain distances with `radius` is the same test.
"""

from dataclasses import dataclass

import numpy as np

from forestmass.estimate.correlation import distances, fixed_subsample
from forestmass.stored import FiniteArray, NonNegative
from forestmass_tiles.compiled import F32, formula, kernel
from forestmass_tiles.grid import Array
from forestmass_tiles.products import BATCH, batch_of, four_at, four_products, in_fours

_FIRST = 96  # plots in the first round of the search, in which most pixels find a near one
_GROWTH = 3  # times as many plots in each later round, for the pixels that are left
_LANES = 32  # pixels are processed in multiples of this, which suits SIMD
_MATRIX_ROWS = 2000  # bounds the memory of a distance matrix


@dataclass(frozen=True)
class Applicability:
    """`plots` are (features - centre)·scale. Those near the most others come first, to end searches early."""

    centre: FiniteArray
    scale: FiniteArray
    plots: FiniteArray
    radius: NonNegative

    @classmethod
    def fit(cls, x: Array, fold: Array) -> "Applicability":
        """From the plots' unclipped features and their folds."""
        centre, spread = x.mean(axis=0), x.std(axis=0, ddof=1)
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        plots = (x - centre) * scale
        nearest = np.concatenate(
            [
                distances(part, plots[fold != k]).min(axis=1)
                for k in np.unique(fold)
                for part in np.array_split(plots[fold == k], len(plots) // _MATRIX_ROWS + 1)
                if len(part)
            ]
        )
        lower, upper = np.quantile(nearest, [0.25, 0.75])
        radius = float(nearest[nearest <= upper + 1.5 * (upper - lower)].max())
        return cls(centre, scale, plots[_covering_first(plots, radius)], radius)

    def outside(self, rows: Array) -> Array:
        """The indices of the pixels further than `radius` from every plot. `rows` is (feature, pixel)."""
        left, start = self._far_from(self.plots[:_FIRST], rows), _FIRST
        while start < len(self.plots) and len(left):  # the few pixels that are left fill new batches
            left = left[self._far_from(self.plots[start : _GROWTH * start], rows.take(left, axis=1))]
            start *= _GROWTH
        return left

    def _far_from(self, plots: Array, rows: Array) -> Array:
        # |x - p| ≤ r exactly when p·x + (r² - |p|²)/2 ≥ |x|²/2, so one dot product tests a pixel against a plot.
        constant = in_fours((self.radius**2 - (plots**2).sum(axis=1)) / 2, 0, fill=-np.inf)
        standard, far = np.array([self.centre, self.scale], F32), np.zeros(rows.shape[1], bool)
        spaces = batch_of(len(rows)), batch_of(4), batch_of(1), np.empty((2, BATCH), np.uintp)
        order = np.arange(0, len(constant), 4)
        _mark_far(
            np.ascontiguousarray(rows, F32), standard, in_fours(plots, 0, 1), constant, order, *spaces, far
        )
        return far.nonzero()[0]


@kernel
def _mark_far(
    rows: Array,
    standard: Array,
    plots: Array,
    constant: Array,
    order: Array,
    batch: Array,
    products: Array,
    needs: Array,
    indices: Array,
    far: Array,
) -> None:
    """Try a batch of pixels against four plots at a time, and drop those that have found one near enough.

    `needs` is |x|²/2 for a pixel with no near plot yet, and -inf once it has one. Neighbouring pixels are alike,
    so plots that matched in one batch move to the front of `order` for the next.
    """
    places = indices[0]
    for start in range(0, len(far), BATCH):
        left = count = min(BATCH, len(far) - start)
        _standardise(rows, start, count, standard, batch, needs, places)
        front = 0
        for turn in range(len(order)):
            first, lanes = order[turn], min(-(-count // _LANES) * _LANES, BATCH)
            four_products(plots[first:], constant[first:], batch, lanes, products)
            unmatched = _count_unmatched(products, lanes, needs)
            if unmatched < left:
                order[turn], order[front] = order[front], first
                front, left = front + 1, unmatched
            if left == 0:
                break
            if 2 * max(left, _LANES) <= lanes and turn + 2 < len(order):
                _compact(len(rows), count, batch, needs, places, indices[1])
                count = left
        for at in range(count if left else 0):
            far[places[at]] = needs[at] >= 0


@formula
def _standardise(
    rows: Array, start: int, count: int, standard: Array, batch: Array, needs: Array, places: Array
) -> None:
    for at in range(BATCH):
        needs[at], places[at] = F32(0) if at < count else F32(-np.inf), start + at
    for feature in range(len(rows)):
        values, line = rows[feature, start:], batch[feature * BATCH :]
        centre, scale = standard[0, feature], standard[1, feature]
        for at in range(count):
            x = (values[at] - centre) * scale
            line[at] = x
            needs[at] += F32(0.5) * x * x


@formula
def _count_unmatched(products: Array, lanes: int, needs: Array) -> int:
    """Set `needs` to -inf for the pixels near one of these four plots, and count those that still have no near plot.

    Adding -inf or 0, and counting in int32, give faster SIMD code than a conditional assignment and an int64.
    """
    unmatched = np.int32(0)
    for at in range(lanes):
        (a, b, c, d), need = four_at(products, at), needs[at]
        need += F32(-np.inf) if (a >= need) | (b >= need) | (c >= need) | (d >= need) else F32(0)
        needs[at], unmatched = need, np.int32(unmatched + np.int32(need >= F32(0)))
    return int(unmatched)


@formula
def _compact(features: int, count: int, batch: Array, needs: Array, places: Array, kept: Array) -> None:
    """Move the pixels with no near plot yet to the start of the batch."""
    left = 0
    for at in range(count):
        kept[left] = at
        left += needs[at] >= F32(0)
    for feature in range(features):
        line = batch[feature * BATCH :]
        for at in range(left):
            line[at] = line[kept[at]]
    for at in range(left):
        needs[at], places[at] = needs[kept[at]], places[kept[at]]
    for at in range(left, count):
        needs[at] = -np.inf


def _covering_first(plots: Array, radius: float) -> Array:
    """The plots in order, starting with a greedy set cover: a few that have all the others within `radius`."""
    some = fixed_subsample(len(plots), _MATRIX_ROWS)
    near = distances(plots[some], plots[some]) <= radius
    chosen, covers, left = [], near.sum(axis=1), np.ones(len(some), bool)
    while left.any():
        best = int(covers.argmax())
        chosen.append(some[best])
        now = (near[best] | (np.arange(len(some)) == best)) & left
        covers -= near[now].sum(axis=0)
        covers[best], left = -1, left & ~now
    return np.concatenate([chosen, np.setdiff1d(np.arange(len(plots)), chosen)]).astype(int)
