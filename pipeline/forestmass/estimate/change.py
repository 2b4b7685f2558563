"""Change between two dates: Δ = Σ a·(m₂ - m₁) + A·mean(d), with d the change in a plot's residual."""

from dataclasses import dataclass, replace

import numpy as np

from forestmass.estimate.correlation import Correlation
from forestmass.estimate.design_based import plot_mean, supports_a_mean
from forestmass.estimate.interval import Figure, Quantity
from forestmass.estimate.model_based import ErrorModel, MapErrors, share_elsewhere
from forestmass.estimate.region import Estimate, estimate_total
from forestmass.estimate.sample import MIN_SAMPLE, Layout, Sample
from forestmass.estimate.sums import MapTotals
from forestmass.notices import assume, phrase, warn
from forestmass_tiles.grid import Array

DATES = ("before", "after")
MIN_EXPLAINED = 0.1  # a poorer model would only add its noise to the change
SCALE_SE = 0.5  # of a map's contrasts, where no plots can check them


@dataclass(frozen=True)
class ChangeEstimate:
    """The estimates of two dates and of their difference. A date without plots has none, and nor has the change."""

    before: Estimate | None
    after: Estimate | None
    change: Estimate | None
    paired: int  # plots measured at both dates
    once: int
    years: float | None = None  # the mean time between the visits
    per_year: Figure | None = None

    @property
    def differs_from_zero(self) -> bool | None:
        """Whether the interval of the change leaves out zero."""
        if not self.change:
            return None
        low, high = self.change.mean.bounds(self.change.quantity.level)
        return bool(low > 0 or high < 0)


def estimate_change(
    totals: MapTotals,
    quantity: Quantity,
    layout: Layout,
    observed: Array,
    predicted: Array,
    years: Array | None = None,
    equation_se: float | None = None,
) -> ChangeEstimate:
    """The map's first two outputs are the dates. The arrays are (plot, date), and NaN where there is no value."""

    if _explained(observed, predicted) < MIN_EXPLAINED:
        assume("estimate.without_map")
        totals, predicted = totals.recast(np.zeros((2, 2))), predicted * 0

    def estimate(totals: MapTotals, observed: Array, dates: list[int], contrast: list[int]) -> Estimate:
        sample = Sample.of(layout, observed[:, dates], predicted[:, dates], totals.region.mean[dates, 0])
        sample, weights = replace(sample, contrast=np.array(contrast, float)), np.zeros(2)
        weights[dates] = contrast
        shown = replace(quantity, floor=None) if min(contrast) < 0 else quantity
        return _of_contrast(totals, weights, shown, sample, equation_se)

    known, useful = np.isfinite(observed), layout.on_mask if layout.by_chance else layout.seen
    paired, once = (int((useful & (known.sum(axis=1) == visits)).sum()) for visits in (2, 1))
    enough = [layout.clusters_among(useful & date) >= MIN_SAMPLE for date in known.T]
    if not all(enough):
        warn("estimate.one_date", date=phrase(f"estimate.{DATES[enough.index(False)]}"), least=MIN_SAMPLE)
        before, after = (estimate(totals, observed, [date], [1]) if enough[date] else None for date in (0, 1))
        return ChangeEstimate(before, after, None, paired, once)
    if paired and once:
        assume("estimate.measured_once", count=once)
    before, after, change = (estimate(totals, observed, [0, 1], c) for c in ([1, 0], [0, 1], [-1, 1]))
    result = ChangeEstimate(before, after, change, paired, once)
    if years is None or not (dated := useful[:, None] & known & np.isfinite(years)).any(axis=0).all():
        return result
    twice, spans = dated.all(axis=1), years[:, 1] - years[:, 0]
    span = float(
        spans[twice].mean() if twice.any() else years[dated[:, 1], 1].mean() - years[dated[:, 0], 0].mean()
    )
    if span <= 0:
        return result
    # A ratio estimator: the part of a plot's change that its longer or shorter interval explains is no error.
    levelled = observed.copy()
    levelled[twice, 1] -= change.mean.value * (spans[twice] / span - 1)
    rate = estimate(replace(totals, zones=None, types=None), levelled, [0, 1], [-1, 1]).mean
    return replace(result, years=span, per_year=replace(rate, value=change.mean.value).times(1 / span))


def _explained(observed: Array, predicted: Array) -> float:
    """The held-out R² of the stocks. That of the change would condemn a good map wherever no plot was felled."""
    known = np.isfinite(observed + predicted)
    spread = observed[known].var() if known.any() else 0
    return float(1 - np.mean((observed - predicted)[known] ** 2) / spread) if spread else 0.0


def _of_contrast(
    totals: MapTotals, weights: Array, quantity: Quantity, sample: Sample, equation_se: float | None
) -> Estimate:
    """A model of stocks understates change, so even purposive plots correct the map by their mean residual."""
    layout = sample.layout
    use = layout.seen & (sample.weight > 0)
    if not supports_a_mean(layout, sample.residual, np.flatnonzero(use), 2):
        use = layout.on_mask & (sample.weight > 0)
    mean = plot_mean(layout, sample.residual, np.ones(len(use)), np.flatnonzero(use))
    bias = mean.figure(replace(layout, spread_in=None), sample.contrast)
    totals, sample = (
        totals.recast(weights, bias.value),
        replace(sample, residual=sample.residual - mean.value),
    )
    errors = MapErrors(
        _error_model(sample, use, bias, totals.region.mean[0, 0]),
        _variance(sample, sample.observed[use]) ** 0.5,
        equation_se,
        design=layout.design,
        elsewhere=share_elsewhere(layout, use),
    )
    return estimate_total(totals, quantity, errors, sample)


def _variance(sample: Sample, values: Array) -> float:
    """Of the contrast of (plot, date) values. With few pairs, the dates are taken as independent."""
    if np.isfinite(combined := sample.combined(values)).sum() >= MIN_SAMPLE:
        return float(np.nanvar(combined, ddof=1))
    return float(np.nanvar(values, axis=0, ddof=1) @ sample.contrast**2)


def _error_model(sample: Sample, use: Array, bias: Figure, map_mean: float) -> ErrorModel:
    """Its one feature is the map. Where the map departs from its mean at the plots, it may be off in scale."""
    layout, known = sample.layout, use & np.isfinite(sample.errors)
    errors, variance = sample.errors[known], _variance(sample, sample.residual[use])
    centre, scale_variance, places = map_mean, SCALE_SE**2, None
    if layout.clusters_among(known) >= MIN_SAMPLE:
        mapped, places = sample.combined(sample.observed)[known] - errors, layout.positions_m[known]
        centre, squares = mapped.mean(), len(mapped) * mapped.var() + variance / SCALE_SE**2 or 1
        scale_variance = ((mapped - centre) @ errors / squares) ** 2 + variance / squares
    correlation = Correlation.fit(errors, places, layout.cluster[known])
    return ErrorModel(
        np.array([centre]), np.diag([bias.variance, scale_variance]), variance, correlation, bias.df
    )
