"""A population in the terms that the product's estimators take: a map's sums, and the layout of its plots."""

from dataclasses import dataclass, field

import numpy as np

from benchmarks.populations import Population
from forestmass.estimate.interval import Quantity
from forestmass.estimate.ledger import Ledger, area_by_reason, is_unseen
from forestmass.estimate.sample import Layout
from forestmass.estimate.spreading import spreading_space
from forestmass.estimate.sums import Domains, MapTotals, Sums
from forestmass.network.folds import random_folds
from forestmass.network.recipes import Fit
from forestmass.reasons import MAPPED, Reason

BIOMASS = Quantity("t/ha", "biomass", floor=0.0)
STAND_M = 400  # a stand of Tally Lake has about 16 ha


@dataclass(frozen=True)
class Ground:
    """Each unit's reason, whether it is in the region, and its class of each kind of domain."""

    forest: Population
    reason: np.ndarray
    inside: np.ndarray
    classes: dict = field(default_factory=dict)

    @classmethod
    def whole(cls, forest, **classes):
        """All of it in the region, and seen."""
        return cls(forest, np.zeros(len(forest.y), np.uint8), np.ones(len(forest.y), bool), classes)

    @property
    def pixel_m(self):
        return self.forest.cell_m or STAND_M

    @property
    def pixel_ha(self):
        return self.pixel_m**2 / 1e4

    def totals(self, *outputs, unlike=0):
        """The sums that the tiles would give of these maps."""
        area, places = self.inside * self.pixel_ha, self.forest.positions_m
        mapped, pixels = area * (self.reason == MAPPED), places.T / self.pixel_m

        def sums(code):
            def add(*columns):
                return np.array([np.bincount(code, column) for column in columns])

            return Sums(
                add(*(mapped * output for output in outputs)),
                *add(mapped, area * is_unseen(self.reason), area, mapped * unlike),
                add(mapped, *(mapped * self.forest.x.T)),
                add(*(mapped * pixels), mapped * (pixels**2).sum(axis=0)),
            )

        forest = self.inside & ((self.reason == MAPPED) | is_unseen(self.reason))
        domains = dict.fromkeys(("strata", "types", "zones"))
        for kind, code in self.classes.items():
            domains[kind] = Domains(np.unique(code), np.unique(code).astype(str).tolist(), sums(code))
        return MapTotals(
            Ledger(area_by_reason(self.reason, area)),
            sums(np.zeros(len(area), int)),
            np.array([(mapped * unlike) @ output for output in outputs]),
            **domains,
            zones_by_type=[],
            pixel_ha=self.pixel_ha,
            ground_m=places[forest],
            ground_stratum=self.classes.get("strata", np.zeros(len(area)))[forest],
        )

    def layout(self, design, rows, cluster):
        """Of plots on these units."""
        places, classes = (
            self.forest.positions_m[rows],
            {kind: code[rows] for kind, code in self.classes.items()},
        )
        return Layout(
            design,
            self.reason[rows],
            self.inside[rows],
            cluster,
            classes.pop("strata", np.zeros(len(rows))),
            places,
            places / self.pixel_m,
            beyond_mask=None if design == "purposive" else "count",
            spread_in=spreading_space(self.forest.x[rows], places) if design == "balanced" else None,
            domains={
                kind: {value: np.flatnonzero(code == value) for value in np.unique(code).tolist()}
                for kind, code in classes.items()
            },
        )


def reasons(where, why: Reason):
    """`why` on some units, and mapped on the rest."""
    return (where * why.value).astype(np.uint8)


def holds(figure, truth):
    """Whether the 95% interval holds the truth."""
    low, high = figure.bounds()
    return (low <= truth) & (truth <= high)


def width(figure):
    """Of the 95% interval."""
    low, high = figure.bounds()
    return high - low


def map_of(fit, x):
    """A fit's value for each unit."""
    return fit.network.predict(x)[:, 0].astype(float)


@dataclass(frozen=True)
class _Line:
    weights: np.ndarray
    intercept: float
    floor: float = 0.0

    def predict(self, x):
        return (x @ self.weights + self.intercept).clip(self.floor)[:, None]


def fit_ridge(x, y, *, seed, groups):
    """A quick stand-in for the network: the mean of seven folds' ridge regressions."""
    fold, held_out, lines = random_folds(len(y), 7, seed=seed, groups=groups), np.empty((len(y), 1)), []
    centre, spread = x.mean(axis=0), x.std(axis=0) + 1e-12
    for k in range(fold.max() + 1):
        z, t = (x[fold != k] - centre) / spread, y[fold != k]
        z = z - z.mean(axis=0)
        weights = np.linalg.solve(z.T @ z + 5 * np.eye(z.shape[1]), z.T @ t) / spread
        lines.append(_Line(weights, t.mean() - x[fold != k].mean(axis=0) @ weights))
        held_out[fold == k] = lines[-1].predict(x[fold == k])
    mean = _Line(
        np.mean([line.weights for line in lines], axis=0), np.mean([line.intercept for line in lines])
    )
    return Fit(mean, held_out, fold)
