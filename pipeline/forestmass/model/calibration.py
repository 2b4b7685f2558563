"""What a model keeps of its plots, to give intervals and applicability wherever it is used."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forestmass.estimate.interval import LEVEL
from forestmass.estimate.model_based import ErrorModel, MapErrors
from forestmass.estimate.representativeness import distance_from_region
from forestmass.estimate.sums import Sums
from forestmass.model.applicability import Applicability
from forestmass.model.pixels import PixelInterval
from forestmass.network.recipes import Fit
from forestmass.network.ridge import fit_ridge
from forestmass.stored import Checked, NonNegative, Positive
from forestmass_tiles.grid import Array


@dataclass(frozen=True)
class Calibration(Checked):
    """A model's held-out errors and its area of applicability. It holds no plot's position.

    `equation_se` is the tree equation's relative standard error.
    """

    errors: ErrorModel
    applicability: Applicability
    pixels: PixelInterval | None
    observed_sd: Positive
    equation_se: NonNegative | None

    @classmethod
    def of(
        cls,
        fit: Fit,
        x: Array,
        observed: Array,
        cluster: Array,
        positions_m: Array | None = None,
        equation_se: float | None = None,
        level: float = LEVEL,
    ) -> "Calibration":
        """From a fit and its plots. Pixel intervals need every plot held out, so the paper recipe has none."""
        predicted = fit.held_out[:, 0]
        checked, residual = np.isfinite(predicted), observed - predicted
        places = None if positions_m is None else positions_m[checked]
        fitted = fit.network.predict(x[checked])[:, 0]
        penalty = _penalty(x[checked], observed[checked])
        return cls(
            ErrorModel.fit(
                x[checked], observed[checked], residual[checked], fitted, cluster[checked], places, penalty
            ),
            Applicability.fit(x, fit.fold),
            PixelInterval.fit(predicted, residual, fit.network.floor, level) if checked.all() else None,
            float(observed.std(ddof=1)),
            equation_se,
        )

    def map_errors(self, region: Sums, plots_mean: float, design: str, elsewhere: float = 0.0) -> MapErrors:
        """The inputs of a model-based interval for a region. `elsewhere`, 0 to 1, is how far the plots miss it."""
        growth, area = self.pixels.growth / self.pixels.base if self.pixels else 0.0, self.applicability
        return MapErrors(
            *(self.errors, self.observed_sd, self.equation_se, growth, design, elsewhere),
            distance=distance_from_region(area.plots, (region.mean_features[0] - area.centre) * area.scale),
            richer_plots=bool(plots_mean > region.mean[0, 0] - 1e-9 * self.observed_sd),
        )

    def _check(self) -> Self:
        errors, area, rho = self.errors, self.applicability, self.errors.correlation
        count = len(errors.centre)
        shapes = {errors.centre.shape, area.centre.shape, area.scale.shape, area.plots.shape[1:]}
        if shapes != {(count,)} or errors.covariance.shape != (count + 1, count + 1):
            raise ValueError("the calibration's parts differ in their number of features")
        if rho.shares.shape != (len(rho.ranges_m),) or rho.ranges_m.ndim != 1:
            raise ValueError("the calibration's ranges and shares differ in number")
        if area.scale.min() < 0 or rho.shares.min() < 0 or rho.ranges_m.min() < 1:
            raise ValueError("the calibration has a negative scale or share, or a range under 1 m")
        spectrum = np.linalg.eigvalsh(errors.covariance)
        if rho.shares.sum() > 1 or spectrum[0] < -1e-9 * spectrum[-1]:
            raise ValueError("the calibration's errors have no valid covariance")
        return self


def _penalty(x: Array, observed: Array) -> float:
    """The ridge penalty, on standardised features, with the least leave-one-out error."""
    spread = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    z, penalties = (x - x.mean(axis=0)) / spread, np.geomspace(1, 10 * len(x), 20)
    return float(fit_ridge(z, observed - observed.mean(), np.arange(len(x)), penalties)[2])
