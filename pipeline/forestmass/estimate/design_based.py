"""Means from plots that were placed by chance. They hold whatever the model's faults.

Given the residuals e, this is the correction of the difference estimator, T = Σ a·m + A·mean(e).
"""

from dataclasses import dataclass

import numpy as np

from forestmass.estimate.interval import Mean
from forestmass_tiles.grid import Array


@dataclass(frozen=True)
class PlotSample:
    """The plots of an estimate. Within a stratum, `weight` goes with the ground that a plot stands for."""

    observed: Array
    residual: Array
    weight: Array
    cluster: Array
    stratum: Array

    def take(self, which: Array) -> "PlotSample":
        """Some of the plots."""
        return PlotSample(*(column[which] for column in vars(self).values()))


def cluster_mean(values: Array, weight: Array, cluster: Array) -> Mean:
    """Σwy / Σw, with variance k/(k - 1)·Σ(Σw(y - mean))² / (Σw)² over k clusters. For single plots, s²/n.

    >>> cluster_mean(np.array([1.0, 2, 6]), np.ones(3), np.arange(3))
    Mean(value=3.0, variance=2.33333..., df=2)
    """
    mean = float(np.average(values, weights=weight))
    sums = np.bincount(np.unique(cluster, return_inverse=True)[1], weight * (values - mean) / weight.sum())
    return Mean(mean, float(sums @ sums) * len(sums) / (len(sums) - 1), len(sums) - 1)


def stratified_mean(values: Array, sample: PlotSample, stratum_ha: Array) -> Mean:
    """Stratum means weighted by area, their variances added, with Satterthwaite's degrees of freedom."""
    strata = np.flatnonzero(stratum_ha)
    means = [
        cluster_mean(values[here], sample.weight[here], sample.cluster[here])
        for here in sample.stratum == strata[:, None]
    ]
    value, variance, df = np.array([(mean.value, mean.variance, mean.df) for mean in means]).T
    share = stratum_ha[strata] / stratum_ha.sum()
    parts = share**2 * variance
    effective = parts.sum() ** 2 / (parts**2 / df).sum() if parts.any() else df.sum()
    return Mean(float(share @ value), float(parts.sum()), float(effective))


def ground_per_plot(sample: PlotSample, stratum_ha: Array) -> Array:
    """The hectares that each plot stands for."""
    result: Array = sample.weight * (
        stratum_ha[sample.stratum] / np.bincount(sample.stratum, sample.weight)[sample.stratum]
    )
    return result
