"""The estimate for the whole region."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from forestmass.estimate.design_based import PlotSample, stratified_mean
from forestmass.estimate.interval import Mean
from forestmass_tiles.grid import Array

# With no sample of it, unseen ground's mean is put at the map's, give or take this many of the plots'
# standard deviations: the interval then allows it to lie about one standard deviation off.
UNSEEN_SE = 0.5


@dataclass(frozen=True)
class RegionSums:
    """What the tiles add up to."""

    total: float
    mapped_ha: float
    unseen_ha: float
    pixel_ha: float
    stratum_ha: Array  # mapped and unseen; one stratum unless the design has more
    mean_features: Array
    ground_m: Array  # a sample of the mapped pixels' positions

    @property
    def mean(self) -> float:
        """The map's mean, which also stands for unseen ground."""
        return self.total / self.mapped_ha

    @property
    def area_ha(self) -> float:
        """The ground that is estimated."""
        return self.mapped_ha + self.unseen_ha


@dataclass(frozen=True)
class Placement:
    """Where the plots that checked the model lie."""

    positions_m: Array
    cluster: Array


@dataclass(frozen=True)
class Estimator:
    """Design-based with a `sample` of the region; else model-based."""

    sums: RegionSums
    calibration: Any
    sample: PlotSample | None = None
    placement: Placement | None = None

    def estimate(self) -> Mean:
        """The mean over mapped and unseen ground."""
        if self.sample is not None:
            correction = stratified_mean(self.sample.residual, self.sample, self.sums.stratum_ha)
            mean, variance, df = self.sums.mean + correction.value, correction.variance, correction.df
        else:
            errors, seen = self.calibration.errors, self.sums.mapped_ha / self.sums.area_ha
            variance = float(errors.of_fit(self.sums.mean_features)[0]) + self.placement_variance
            variance += ((1 - seen) * UNSEEN_SE * self.calibration.observed_sd) ** 2
            mean, df = self.sums.mean, errors.df
        return Mean(mean, variance + self.equation_variance(mean), df)

    def plots_alone(self, sample: PlotSample) -> Mean:
        """The mean that the plots would give with no map."""
        mean = stratified_mean(sample.observed, sample, self.sums.stratum_ha if self.sample else np.ones(1))
        return Mean(mean.value, mean.variance + self.equation_variance(mean.value), mean.df)

    def equation_variance(self, mean: float) -> float:
        """One error in the tree equation's coefficients moves every plot, and so the mean, together."""
        return (mean * (self.calibration.equation_se or 0)) ** 2

    @cached_property
    def placement_variance(self) -> float:
        """From correlated error that the plots do not sample."""
        places, cluster = (
            (self.placement.positions_m, self.placement.cluster) if self.placement else (None, np.empty(0))
        )
        sums = self.sums
        return float(
            self.calibration.errors.of_placement(
                places, cluster, sums.ground_m, sums.mapped_ha, sums.pixel_ha
            )
        )
