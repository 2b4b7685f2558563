"""The ways to place plots in a population. Each gives the plots' rows and their clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from benchmarks.populations import Population
from forestmass.estimate.spreading import local_pivotal, spreading_space
from forestmass.field.plots.groups import tight_groups
from forestmass.network.folds import spatial_blocks

SUBPLOTS = 3
SHARES = np.array([0.45, 0.33, 0.22])  # of the plots, in the low, middle and high third of the ground


def _single(rows):
    return rows, np.arange(len(rows))


@dataclass(frozen=True)
class Survey:
    """A population, its strata, zones and forest types, and the designs that sample it."""

    forest: Population

    @cached_property
    def third(self):
        return np.searchsorted(np.quantile(self.forest.elevation, [1 / 3, 2 / 3]), self.forest.elevation)

    @cached_property
    def types(self):
        """Three made-up classes on 15%, 30% and 55% of the ground. They tell of the truth, and no model has them."""
        y = self.forest.y
        score = y + np.random.default_rng(0).normal(0, 2 * y.std(), len(y))
        return np.searchsorted(np.quantile(score, [0.15, 0.45]), score)

    @cached_property
    def zones(self):
        counts = {"large zones": 16, "small zones": 256} if self.forest.cell_m else {"groups of stands": 64}
        return {name: self._blocks(count) for name, count in counts.items()}

    @cached_property
    def space(self):
        return spreading_space(self.forest.x, self.forest.positions_m)

    @cached_property
    def _tracts(self):
        return self._blocks(len(self.forest.y) // SUBPLOTS)

    @cached_property
    def _tree(self):
        return KDTree(self.forest.positions_m)

    def _blocks(self, count):
        return spatial_blocks(*self.forest.positions_m.T, count)

    def _weighted(self, count, rng, weight):
        return _single(rng.choice(len(weight), count, replace=False, p=weight / weight.sum()))

    def random(self, count, rng):
        return _single(rng.choice(len(self.forest.y), count, replace=False))

    def systematic(self, count, rng):
        """A square grid with a random origin."""
        spacing = round((len(self.forest.y) / count) ** 0.5)
        cells = self.forest.positions_m / self.forest.cell_m
        return _single(np.flatnonzero((cells % spacing == rng.integers(spacing, size=2)).all(axis=1)))

    def stratified(self, count, rng):
        each = enumerate(np.round(SHARES * count).astype(int))
        return _single(np.hstack([rng.choice(np.flatnonzero(self.third == k), n, False) for k, n in each]))

    def clustered(self, count, rng):
        chosen = rng.choice(self._tracts.max() + 1, count // SUBPLOTS, replace=False)
        rows = np.flatnonzero(np.isin(self._tracts, chosen))
        return rows, np.unique(self._tracts[rows], return_inverse=True)[1]

    def balanced(self, count, rng):
        return _single(local_pivotal(self.space, count, rng))

    def undeclared_clusters(self, count, rng):
        """Squares of four cells. The clusters are those that the product finds from the positions."""
        corners = self.forest.positions_m[self.random(-(-count // 4), rng)[0]]
        rows = self._tree.query(corners + self.forest.cell_m / 2, 4)[1].ravel()
        return rows, tight_groups(self.forest.positions_m[rows])

    def poorest_fifth_skipped(self, count, rng):
        return self._weighted(count, rng, 1.0 * (self.forest.y > np.quantile(self.forest.y, 0.2)))

    def poorest_third_skipped(self, count, rng):
        return self._weighted(count, rng, 1.0 * (self.forest.y > np.quantile(self.forest.y, 1 / 3)))

    def poorest_half_skipped(self, count, rng):
        return self._weighted(count, rng, 1.0 * (self.forest.y > np.median(self.forest.y)))

    def richest_third_skipped(self, count, rng):
        return self._weighted(count, rng, 1.0 * (self.forest.y < np.quantile(self.forest.y, 2 / 3)))

    def good_stands_favoured(self, count, rng):
        """The better half is three times likelier."""
        return self._weighted(count, rng, 1.0 + 2 * (self.forest.y > np.median(self.forest.y)))

    def spanning_the_range(self, count, rng):
        """Five classes of equal width, between the 1st and the 99th percentile, are equally likely."""
        y = self.forest.y
        classes = np.searchsorted(np.linspace(*np.quantile(y, [0.01, 0.99]), 6)[1:-1], y)
        return self._weighted(count, rng, 1 / np.bincount(classes)[classes])

    def half(self, rng):
        """One side of a line through the middle of the forest."""
        along = self.forest.positions_m @ rng.normal(size=2)
        return along > np.median(along)
