"""The mean error of a map over small zones, kriged from the residuals of the plots near each."""

from dataclasses import dataclass

import numpy as np

from forestmass.estimate.correlation import Correlation, distances
from forestmass_tiles.grid import Array

NEAREST = 20  # plots used for each zone; further ones would get next to no weight (the screening effect)
_BLOCK = 400  # bounds memory: this many plots, or ten times as many zones, are solved at a time


@dataclass(frozen=True)
class Kriged:
    """Block kriging by zone. The two variances are shares of the residual variance.

    e holds the plots' residuals, μ their GLS mean, C their correlations and c their mean correlation with the zone.
    """

    error: Array  # the zone's mean error, μ + cᵀC⁻¹(e - μ)
    explained: Array  # the variance that the plots remove, cᵀC⁻¹c
    of_mean: Array  # the variance that estimating μ adds, (1 - 1ᵀC⁻¹c)²·var(μ)


def krige(rho: Correlation, plots_m: Array, residual: Array, centres_m: Array, spread_m2: Array) -> Kriged:
    """Each zone is given by its centre, and by `spread_m2`, its pixels' mean squared distance from that."""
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
    """1ᵀC⁻¹e / 1ᵀC⁻¹1, and its variance 1 / 1ᵀC⁻¹1. With many plots, both are means over interleaved subsets."""
    sets, means, variances = (len(residual) - 1) // _BLOCK + 1, [], []
    for start in range(sets):
        among = rho.at(distances(plots_m[start::sets], plots_m[start::sets]))
        np.fill_diagonal(among, 1)
        weights = np.linalg.solve(among, np.ones(len(among)))
        means.append(weights @ residual[start::sets] / weights.sum())
        variances.append(1 / weights.sum())
    return float(np.mean(means)), float(np.mean(variances))
