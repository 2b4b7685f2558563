"""The sampling designs that benchmarks.coverage draws plots by."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from benchmarks.populations import Population
from forestmass.network.folds import spatial_blocks

SUBPLOTS = 3
SHARES = np.array([0.45, 0.33, 0.22])  # of the plots, in the low, middle and high third of the ground
ZONES = {"large zones": 16, "small zones": 256}


@dataclass(frozen=True)
class Survey:
    """The ways to place plots in a population. Each gives the plots' rows and their clusters."""

    forest: Population

    @cached_property
    def third(self):
        return np.searchsorted(np.quantile(self.forest.elevation, [1 / 3, 2 / 3]), self.forest.elevation)

    @cached_property
    def neighbours(self):
        return self.blocks(len(self.forest.y) // SUBPLOTS)

    @cached_property
    def zones(self):
        return {name: self.blocks(count) for name, count in ZONES.items() if self.forest.cell_m}

    def blocks(self, count):
        return spatial_blocks(*self.forest.positions_m.T, count)

    def random(self, count, rng):
        return (rng.choice(len(self.forest.y), count, replace=False),) * 2

    def systematic(self, count, rng):
        """A square grid with a random origin."""
        spacing = round((len(self.forest.y) / count) ** 0.5)
        cells = self.forest.positions_m / self.forest.cell_m
        return (np.flatnonzero((cells % spacing == rng.integers(spacing, size=2)).all(axis=1)),) * 2

    def stratified(self, count, rng):
        each = enumerate(np.round(SHARES * count).astype(int))
        return (np.hstack([rng.choice(np.flatnonzero(self.third == k), n, False) for k, n in each]),) * 2

    def clustered(self, count, rng):
        chosen = rng.choice(self.neighbours.max() + 1, count // SUBPLOTS, replace=False)
        rows = np.flatnonzero(np.isin(self.neighbours, chosen))
        return rows, self.neighbours[rows]
