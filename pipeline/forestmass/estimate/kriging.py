"""The mean error of a map over small zones, kriged from the residuals of the plots near each."""

from dataclasses import dataclass

import numpy as np

from forestmass.estimate.correlation import Correlation, distances
from forestmass_tiles.grid import Array

NEAREST = 20  # plots for each zone; they screen the others
_BLOCK = 400  # plots, or tens of zones, at a time


@dataclass(frozen=True)
class Kriged:
    """For each zone, μ + cᵀC⁻¹(e - μ); and as shares of the residual variance, cᵀC⁻¹c and the error from μ.

    C holds the plots' correlations, c their mean correlation with the zone, and μ is the GLS mean.
    """

    error: Array
    explained: Array
    of_mean: Array


def krige(rho: Correlation, plots_m: Array, residual: Array, centres_m: Array, spread_m2: Array) -> Kriged:
    """A zone is known by its centre and by its mean squared distance from that."""
    from scipy.spatial import KDTree

    mean, mean_variance = _gls_mean(rho, plots_m, residual)
    tree, ranks, parts = KDTree(plots_m), np.arange(min(NEAREST, len(residual))) + 1, []
    for zones in np.array_split(np.arange(len(centres_m)), len(centres_m) // (10 * _BLOCK) + 1):
        apart, near = tree.query(centres_m[zones], ranks)
        c = rho.at(np.sqrt(apart**2 + spread_m2[zones, None]))
        order = near.argsort(axis=1)
        near, c = np.take_along_axis(near, order, 1), np.take_along_axis(c, order, 1)
        sets, which = np.unique(near, axis=0, return_inverse=True)  # neighbouring zones share their plots
        east, north = np.moveaxis(plots_m[sets], -1, 0)
        among = rho.at(np.hypot(east[:, None] - east[..., None], north[:, None] - north[..., None]))
        np.einsum("zii->zi", among)[:] = 1
        weights = np.linalg.solve(among[which.ravel()], c[..., None])[..., 0]
        error = mean + (weights * (residual[near] - mean)).sum(axis=1)
        parts.append([error, (weights * c).sum(axis=1), (1 - weights.sum(axis=1)) ** 2 * mean_variance])
    return Kriged(*np.hstack(parts))


def _gls_mean(rho: Correlation, plots_m: Array, residual: Array) -> tuple[float, float]:
    """The mean, and its variance as a share of the residuals'. Many plots are taken in interleaved sets."""
    sets, means, variances = (len(residual) - 1) // _BLOCK + 1, [], []
    for start in range(sets):
        among = rho.at(distances(plots_m[start::sets], plots_m[start::sets]))
        np.fill_diagonal(among, 1)
        weights = np.linalg.solve(among, np.ones(len(among)))
        means.append(weights @ residual[start::sets] / weights.sum())
        variances.append(1 / weights.sum())
    return float(np.mean(means)), float(np.mean(variances))
