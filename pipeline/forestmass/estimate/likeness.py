"""Whether the plots are like the region in what the rasters show, and like the plots that have no position."""

import numpy as np

from forestmass.estimate.design_based import Strata
from forestmass.estimate.sample import MIN_SAMPLE, Sample
from forestmass.estimate.sums import MapTotals
from forestmass_tiles.grid import Array

SIGNIFICANCE = 0.001  # over all features; small, as a skewed feature passes a t-test's limit too easily
NOTABLE_SD = 0.2  # thousands of plots show any difference, however slight


def feature_excess(totals: MapTotals, sample: Sample, features: Array) -> Array:
    """The plots' mean of each feature less the region's, in the plots' standard deviations; zero if it may be chance.

    Each of the (plot, feature) columns has a t-test between clusters, with Bonferroni's correction.
    """
    from scipy.special import stdtrit

    layout = sample.layout
    weight = Strata.of(totals, sample).ground_ha if layout.by_chance else 1.0 * sample.measured
    use = layout.seen & (weight > 0)
    if (clusters := layout.clusters_among(use)) < MIN_SAMPLE:
        return np.zeros(features.shape[1])
    x, share = features[use], weight[use] / weight[use].sum()
    offsets, scores = x - share @ x, np.zeros((layout.cluster.max() + 1, x.shape[1]))
    np.add.at(scores, layout.cluster[use], share[:, None] * offsets)
    se = np.sqrt((scores**2).sum(axis=0) * clusters / (clusters - 1))
    gap, spread = share @ x - totals.region.mean_features[0], np.sqrt(share @ offsets**2)
    limit = stdtrit(clusters - 1, 1 - SIGNIFICANCE / 2 / x.shape[1])
    differs = (np.abs(gap) > np.maximum(limit * se, NOTABLE_SD * spread)) & (np.ptp(x, axis=0) > 0)
    return np.where(differs, gap / np.where(differs, spread, 1), 0)


def non_response_shift(sample: Sample) -> float:
    """How far the plots with no position would move the plots' mean; zero if their difference may be chance."""
    from scipy.special import stdtrit

    values, layout = sample.combined(sample.observed), sample.layout
    lost, kept = (
        values[where & np.isfinite(values)] for where in (np.isnan(layout.positions_m[:, 0]), layout.on_mask)
    )
    if not len(lost) or len(kept) < MIN_SAMPLE:
        return 0.0
    gap, se = lost.mean() - kept.mean(), kept.std(ddof=1) * np.sqrt(1 / len(lost) + 1 / len(kept))
    differs = abs(gap) > se * stdtrit(len(kept) - 1, 0.995)
    return float(differs * gap * len(lost) / (len(lost) + len(kept)))
