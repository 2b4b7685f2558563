"""What a model keeps of its plots, to give intervals and applicability wherever it is used."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from forestmass.estimate.correlation import Correlation
from forestmass.estimate.interval import LEVEL
from forestmass.estimate.likeness import distance_from_region
from forestmass.estimate.model_based import ErrorModel, MapErrors
from forestmass.estimate.sums import Sums
from forestmass.model.applicability import Applicability
from forestmass.model.pixels import PixelInterval
from forestmass.network.recipes import Fit
from forestmass.network.ridge import fit_ridge
from forestmass_tiles.grid import Array


@dataclass(frozen=True)
class Calibration:
    """The errors and the range of a model's plots, without their positions.

    `equation_se` is the tree equation's relative standard error.
    """

    errors: ErrorModel
    applicability: Applicability
    pixels: PixelInterval | None
    observed_sd: float
    equation_se: float | None = None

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
        """From a fit and its plots. A single split's few check plots give no pixel intervals."""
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
        """What it says of the errors of a region's map, given the mean of its plots and how they were placed."""
        growth, area = self.pixels.growth / self.pixels.base if self.pixels else 0.0, self.applicability
        return MapErrors(
            *(self.errors, self.observed_sd, self.equation_se, growth, design, elsewhere),
            distance=distance_from_region(area.plots, (region.mean_features[0] - area.centre) * area.scale),
            richer_plots=bool(plots_mean > region.mean[0, 0] - 1e-9 * self.observed_sd),
        )

    @classmethod
    def from_dict(cls, body: dict[str, Any]) -> "Calibration":
        """The inverse of `dataclasses.asdict`. Raises ValueError for parts that do not fit together."""
        errors: dict[str, Any] = _arrays(body["errors"]) | {
            "correlation": Correlation(**_arrays(body["errors"]["correlation"]))
        }
        found = cls(
            ErrorModel(**errors),
            Applicability(**_arrays(body["applicability"])),
            body["pixels"] and PixelInterval(**body["pixels"]),
            body["observed_sd"],
            body["equation_se"],
        )
        found._validate()
        return found

    @property
    def feature_count(self) -> int:
        """How many features it was made for."""
        return len(self.errors.centre)

    def _validate(self) -> None:
        errors, area, rho, pixels = self.errors, self.applicability, self.errors.correlation, self.pixels
        count, ranges, plots = (
            np.shape(part)[:1] or (0,) for part in (errors.centre, rho.ranges_m, area.plots)
        )
        # For each part: its value, its shape, and the least that it may be.
        parts: dict[str, tuple[Any, tuple[int, ...], float]] = {
            "centre": (errors.centre, count, -np.inf),
            "covariance": (errors.covariance, (count[0] + 1,) * 2, -np.inf),
            "residual_variance": (errors.residual_variance, (), 0),
            "df": (errors.df, (), 1),
            "ranges_m": (rho.ranges_m, ranges, 1),
            "shares": (rho.shares, ranges, 0),
            "among_plots": (rho.among_plots, (), 0),
            "applicability centre": (area.centre, count, -np.inf),
            "scale": (area.scale, count, 0),
            "plots": (area.plots, plots + count, -np.inf),
            "radius": (area.radius, (), 0),
            "observed_sd": (self.observed_sd, (), 1e-300),
            "equation_se": (0 if self.equation_se is None else self.equation_se, (), 0),
        }
        if pixels:
            parts["pixel base"], parts["pixel growth"] = (pixels.base, (), 1e-300), (pixels.growth, (), 0)
            parts["pixel level"] = (pixels.level, (), 0.5)
            parts["pixel floor"] = (0 if pixels.floor is None else pixels.floor, (), -np.inf)
        for name, (value, shape, least) in parts.items():
            numbers = np.asarray(value)
            sound = numbers.dtype.kind in "fi" and numbers.shape == shape and numbers.size
            if not (sound and np.isfinite(numbers).all() and numbers.min() >= least):
                raise ValueError(f"the calibration's {name} is damaged")
        spectrum = np.linalg.eigvalsh(errors.covariance)
        if rho.shares.sum() > 1 or spectrum[0] < -1e-9 * spectrum[-1]:
            raise ValueError("the calibration's errors have no valid covariance")


def _penalty(x: Array, observed: Array) -> float:
    """The ridge penalty, on standardised features, with the least leave-one-out error."""
    spread = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    z, penalties = (x - x.mean(axis=0)) / spread, np.geomspace(1, 10 * len(x), 20)
    return float(fit_ridge(z, observed - observed.mean(), np.arange(len(x)), penalties)[2])


def _arrays(body: dict[str, Any]) -> dict[str, Any]:
    return {key: np.array(value, float) if isinstance(value, list) else value for key, value in body.items()}
