"""Lidar's network, calibrated on the plots and blended with the plots' own network by held-out errors.

With g the lidar's map and p the plots', each member is w·(a + b·g) + (1 - w)·p. Its line and its weight come from
the plots that its p learnt from, so it still gives held-out predictions for the others.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from forestmass.network.ensemble import Ensemble
from forestmass.network.folds import Ints
from forestmass.network.recipes import Fit
from forestmass.stored import FiniteArray
from forestmass.tables.numeric import Floats
from forestmass_tiles.grid import Array

# Priors that steady the line and the weight where plots are few, set by simulation.
SLOPE_SD = 0.3  # as a share of the prior slope
PRIOR_WEIGHT, WEIGHT_SD = 0.7, 0.4


@dataclass(frozen=True, eq=False)
class Blend(Ensemble):
    """The plots' ensemble, with an intercept a, a slope b and a weight w for each of its members."""

    lidar: Ensemble
    intercepts: FiniteArray
    slopes: FiniteArray
    weights: FiniteArray

    @property
    def weight(self) -> float:
        """The lidar's share of the map."""
        return float(self.weights @ self.shares)

    @property
    def slope(self) -> float:
        """How much the map rises with the lidar's own."""
        return float(self.slopes * self.weights @ self.shares)

    def predict(self, x: ArrayLike) -> Floats:
        """[n, 1] for `x` [n, inputs]."""
        return self._mixed(self.lidar.predict(x), self._plots.predict(x))

    def predict_rows(self, rows: Array) -> Array:
        """`predict` for a map."""
        return self._mixed(self.lidar.predict_rows(rows), self._plots.predict_rows(rows))

    def predict_held_out(self, x: Floats, fold: Ints) -> Floats:
        """Each row as member `fold` alone predicts it; NaN where `fold` is -1."""
        a, b, w = (each[fold, None] for each in (self.intercepts, self.slopes, self.weights))
        return self._floored(
            w * (a + b * self.lidar.predict(x)) + (1 - w) * super().predict_held_out(x, fold)
        )

    @cached_property
    def _plots(self) -> Ensemble:
        """The members' parts p, each with the share that the blend leaves it."""
        shares = np.multiply(self.shares, 1 - self.weights) + 1e-12  # all weights may be one
        return Ensemble(self.floor, tuple(shares / shares.sum()), self.members)

    def _mixed(self, lidar: Array, plots: Array) -> Array:
        intercept = float(self.intercepts * self.weights @ self.shares)
        return self._floored(intercept + self.slope * lidar + (1 - self.weight) * plots)

    def _check(self) -> Self:
        super()._check()
        if {self.intercepts.shape, self.slopes.shape, self.weights.shape} != {(len(self.members),)}:
            raise ValueError("the blend needs a line and a weight for each member")
        if not 0 <= self.weights.min() <= self.weights.max() <= 1:
            raise ValueError("the blend's weights are not from 0 to 1")
        self.predict([self.members[0].x_scaling.centre])  # fails if the lidar's network has other inputs
        return self


def blend(plots: Fit, lidar: Ensemble, x: Floats, y: Floats, power: float) -> Blend:
    """From the fit to plots `x` and `y`. `y` is expected to grow as this `power` of the lidar's value."""
    g, fold, network = lidar.predict(x)[:, 0], plots.fold, plots.network
    training = [fold != k for k in range(len(network.members))]
    intercepts, slopes = np.array([_line(g[rows], y[rows], power) for rows in training]).T
    of_lidar, of_plots = y - intercepts[fold] - slopes[fold] * g, y - plots.held_out[:, 0]
    weights = np.array([_weight(of_lidar[rows], of_plots[rows]) for rows in training])
    return Blend(network.floor, network.shares, network.members, lidar, intercepts, slopes, weights)


def _line(g: Floats, y: Floats, power: float) -> tuple[float, float]:
    """y = a + b·g with b ≥ 0. The prior slope is that of a power law through the two means."""
    prior = power * y.mean() / g.mean() if min(y.mean(), g.mean()) > 0 else 0.0
    dg, dy = g - g.mean(), y - y.mean()
    penalty = np.var(dy - prior * dg, ddof=1) / (SLOPE_SD * prior) ** 2 if prior else 0.0
    slope = max((dg @ dy + penalty * prior) / (dg @ dg + penalty or 1), 0.0)
    return y.mean() - slope * g.mean(), slope


def _weight(of_lidar: Floats, of_plots: Floats) -> float:
    """The w from 0 to 1 that minimises Σ(w·of_lidar + (1 - w)·of_plots)², for two sets of held-out errors."""
    gap, penalty = of_plots - of_lidar, min(np.mean(of_lidar**2), np.mean(of_plots**2)) / WEIGHT_SD**2
    return float(np.clip((gap @ of_plots + penalty * PRIOR_WEIGHT) / (gap @ gap + penalty or 1), 0, 1))
