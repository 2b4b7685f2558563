"""The area of applicability (Meyer and Pebesma 2021): ground that is like some plot.

Their index is the distance to the nearest plot in standardised feature space, over the mean distance between
plots. Its threshold is the upper whisker of the plots' own indices, each measured to the other folds. The
mean distance divides both sides, so comparing plain distances with `radius` is the same test.
"""

from dataclasses import dataclass

import numpy as np

from forestmass.estimate.correlation import distances, thinned
from forestmass_tiles.grid import Array

_FIRST = 8  # plots that every pixel is tried against; most pixels need no more
_GROWTH = 3  # times as many plots in each later round, for the pixels that are left
_CELLS = 1 << 18  # distances at a time, to stay in the cache


@dataclass(frozen=True)
class Applicability:
    """`plots` are standardised, with those that cover the most others first."""

    centre: Array
    scale: Array
    plots: Array
    radius: float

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
                for part in np.array_split(plots[fold == k], len(plots) // 2000 + 1)
                if len(part)
            ]
        )
        lower, upper = np.quantile(nearest, [0.25, 0.75])
        radius = float(nearest[nearest <= upper + 1.5 * (upper - lower)].max())
        return cls(centre, scale, plots[_covering_first(plots, radius)], radius)

    def outside(self, rows: Array) -> Array:
        """The positions of the pixels that are unlike every plot. `rows` is (feature, pixel)."""
        # -|x - p|²/2 + r²/2 = p·x + (r² - |p|²)/2 - |x|²/2, so one product gives each plot's verdict.
        constant = (self.radius**2 - (self.plots**2).sum(axis=1)) / 2
        weights = np.column_stack([self.plots * self.scale, constant]).astype(np.float32)
        left, start = self._unmatched(rows, weights[:_FIRST]), _FIRST
        while start < len(weights) and len(left):
            left = left[self._unmatched(rows.take(left, axis=1), weights[start : _GROWTH * start])]
            start *= _GROWTH
        return left

    def _unmatched(self, rows: Array, weights: Array) -> Array:
        count, step = rows.shape[1], _CELLS // (len(weights) + 2 * len(rows))
        centre, half = self.centre.astype(np.float32)[:, None], (self.scale**2 / 2).astype(np.float32)
        buffer = np.ones((len(rows) + 1, min(step, count)), np.float32)
        far = np.empty(count, bool)
        for start in range(0, count, step):
            centred = buffer[:, : count - start]
            np.subtract(rows[:, start : start + step], centre, out=centred[:-1])
            best = (weights @ centred).max(axis=0)
            np.less(best, half @ np.square(centred[:-1], out=centred[:-1]), out=far[start : start + step])
        return np.flatnonzero(far)


def _covering_first(plots: Array, radius: float) -> Array:
    """An order that starts with the plots that between them lie near the most others."""
    some = thinned(len(plots), 500)
    near = distances(plots[some], plots[some]) <= radius
    chosen: list[int] = []
    while near.any() and len(chosen) < 8 * _FIRST:
        best = int(near.sum(axis=1).argmax())
        chosen.append(some[best])
        near = near[:, ~near[best]]
    return np.concatenate([chosen, np.setdiff1d(np.arange(len(plots)), chosen)]).astype(int)
