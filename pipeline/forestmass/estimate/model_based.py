"""The error of a map's mean where the plots are no probability sample. It assumes they represent the forest.

The fitted model's part is gᵀΣg. The network is replaced there by its linear approximation, so g is (1, the
area's mean features) and Σ is the sandwich covariance of a ridge regression, with the network's own residuals
as the filling. That takes a few numbers a zone where the weights' gradient takes hundreds.
"""

from dataclasses import dataclass

import numpy as np

from forestmass.estimate.correlation import Correlation, distances, thinned
from forestmass_tiles.grid import Array


@dataclass(frozen=True)
class ErrorModel:
    """All in the target's unit, squared."""

    centre: Array
    covariance: Array
    residual_variance: float
    correlation: Correlation
    df: float

    @classmethod
    def fit(
        cls,
        x: Array,
        observed: Array,
        residual: Array,
        fitted: Array,
        cluster: Array,
        positions_m: Array | None,
    ) -> "ErrorModel":
        """From plots with held-out residuals, and the values that the whole model `fitted` to them."""
        centre, spread = x.mean(axis=0), x.std(axis=0)
        spread[spread == 0] = np.inf
        left, singular, right = np.linalg.svd((x - centre) / spread, full_matrices=False)
        penalty = _penalty(left, singular, observed - observed.mean())
        directions = right / spread / (singular**2 + penalty)[:, None]
        influence = np.column_stack([np.full(len(x), 1 / len(x)), left * singular @ directions])
        _, cluster = np.unique(cluster, return_inverse=True)
        scores = np.zeros((cluster.max() + 1, influence.shape[1]))
        # Held-out residuals hold the fit's error, which g counts already, and fitted ones are too small.
        # Their geometric mean is the unbiased filling of a linear model (HC2).
        filling = np.sign(residual) * np.sqrt(np.abs(residual * (observed - fitted)))
        np.add.at(scores, cluster, influence * filling[:, None])
        variance = float(np.mean(residual**2))
        covariance = scores.T @ scores
        covariance[1:, 1:] += penalty * variance * directions.T @ directions  # what shrinkage leaves unknown
        correlation = Correlation.fit(residual, positions_m, cluster)
        return cls(centre, covariance, variance, correlation, _degrees_of_freedom(scores[:, 0] ** 2))

    def of_fit(self, mean_features: Array) -> Array:
        """gᵀΣg for each row of mean features. A row of NaN is taken to be like the plots."""
        offsets = np.nan_to_num(np.atleast_2d(mean_features) - self.centre)
        g = np.column_stack([np.ones(len(offsets)), offsets])
        result: Array = ((g @ self.covariance) * g).sum(axis=1)
        return result

    def of_placement(
        self, plots_m: Array | None, cluster: Array, ground_m: Array, area_ha: float, pixel_ha: float
    ) -> float:
        """The variance from correlated error that the plots miss, by lying in clumps or somewhere else.

        σ²·(ρ among plots - 2ρ between plots and ground + ρ over the ground): zero for well-spread plots.
        `ground_m` is a sample of the area. Without positions, the plots are taken to lie elsewhere.
        """
        rho = self.correlation
        if plots_m is None or len(ground_m) < 10:
            return self.residual_variance * (rho.among_plots + float(rho.within(area_ha, pixel_ha)))
        ground = ground_m[thinned(len(ground_m), 800)]
        across = rho.at(distances(plots_m[thinned(len(plots_m), 800)], ground)).mean()
        over = rho.between_clusters(ground, np.arange(len(ground))) + pixel_ha / area_ha
        return self.residual_variance * max(rho.between_clusters(plots_m, cluster) - 2 * across + over, 0)

    def of_zones(self, zone_ha: Array, region_ha: float, pixel_ha: float) -> Array:
        """The variance of zones' mean error about the region's (Krige's relation)."""
        excess = self.correlation.within(zone_ha, pixel_ha) - self.correlation.within(region_ha, pixel_ha)
        result: Array = self.residual_variance * np.maximum(excess, 0)
        return result


def _degrees_of_freedom(squares: Array) -> float:
    """Satterthwaite's, with one for each cluster's square: few where a few large errors make the variance.

    >>> _degrees_of_freedom(np.array([1.0] * 9 + [3]))
    8.0
    """
    return float(np.clip(squares.sum() ** 2 / (squares @ squares or 1), 4, max(len(squares) - 1, 1)))


def _penalty(left: Array, singular: Array, centred: Array) -> float:
    """The ridge penalty with the least leave-one-out error."""
    penalties = np.geomspace(1, 10 * len(centred), 20)
    kept = singular**2 / (singular**2 + penalties[:, None])
    errors = (centred - kept * (centred @ left) @ left.T) / (1 - 1 / len(centred) - kept @ (left**2).T)
    return float(penalties[(errors**2).sum(axis=1).argmin()])
