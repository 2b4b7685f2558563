"""Estimates for zones. Their map totals add up to the region's; their estimates need not."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from forestmass.estimate.design_based import cluster_mean, ground_per_plot
from forestmass.estimate.interval import margin
from forestmass.estimate.region import Estimator
from forestmass_tiles.grid import Array

MIN_PLOTS = 10  # plots or clusters, under which a sample's own variance is too unsure to use
DESIGN_BASED, MODEL_BASED = "design-based", "model-based"


@dataclass(frozen=True)
class ZoneSums:
    """One value a zone; `mean_features` is NaN for zones too small to have been sampled."""

    total: Array
    mapped_ha: Array
    unseen_ha: Array
    mean_features: Array


def estimate_zones(estimator: Estimator, zones: ZoneSums, plots_in: Mapping[int, Array]) -> dict[str, Array]:
    """Each zone's mean, its standard error and margin, and the method; NaN for a zone with no forest.

    `plots_in` lists the members of the estimator's sample that lie in each zone.
    """
    region, errors = estimator.sums, estimator.calibration.errors
    area = zones.mapped_ha + zones.unseen_ha
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = (zones.total + zones.unseen_ha * region.mean) / area
        seen = zones.mapped_ha / area
    variance = errors.of_fit(zones.mean_features) + estimator.placement_variance
    variance += (seen * _spread(estimator, mean)) ** 2 * errors.of_zones(
        zones.mapped_ha, region.mapped_ha, region.pixel_ha
    )
    variance += ((1 - seen) * estimator.calibration.observed_sd) ** 2  # a zone may be unlike the rest
    df, method = np.full(len(area), float(errors.df)), np.where(area > 0, MODEL_BASED, "").astype(object)
    if (sample := estimator.sample) is not None:
        weight = ground_per_plot(sample, region.stratum_ha)
        for zone, plots in plots_in.items():
            if area[zone] > 0 and len(np.unique(sample.cluster[plots])) >= MIN_PLOTS:
                correction = cluster_mean(sample.residual[plots], weight[plots], sample.cluster[plots])
                mean[zone] += correction.value
                variance[zone], df[zone], method[zone] = correction.variance, correction.df, DESIGN_BASED
    se = np.sqrt(variance + mean**2 * estimator.equation_variance(1))
    return {"mean": mean, "se": se, "margin": margin(se, df), "method": method}


def _spread(estimator: Estimator, mean: Array) -> Array | float:
    """How much larger errors are than usual, in zones with more biomass than the region."""
    if (pixels := estimator.calibration.pixels) is None:
        return 1
    result: Array = np.maximum(pixels.half_width(mean) / pixels.half_width(np.array(estimator.sums.mean)), 1)
    return result
