"""Heights of unmeasured trees, from those that were measured."""

from collections.abc import Sequence

import numpy as np

from forestmass.tables.numeric import Floats, Indices

MIN_HEIGHTS = 5  # a few more than the curve has parameters
LEVELLING_CM = (2.0, 5.0, 10.0, 20.0, 40.0)  # the values of c to try: the larger, the later H levels off


def can_fit_heights(dbh_cm: Floats, height_m: Floats) -> bool:
    """Whether enough trees, of more than one diameter, have a height."""
    measured = dbh_cm[~np.isnan(height_m)]
    return len(measured) >= MIN_HEIGHTS and bool(np.ptp(measured) > 0)


def fill_heights(dbh_cm: Floats, height_m: Floats, groupings: Sequence[Indices]) -> tuple[Floats, float]:
    """Every tree's height, measured or modelled, and the curve's standard deviation in ln H.

    ln H = a + b·f(D) + an offset for the tree's group in each grouping (its plot, its species), where f is
    ln D or 1/(D + c), whichever fits best. A modelled height is the mean, exp(ln H + σ²/2).
    """
    known = ~np.isnan(height_m)
    log_height = np.log(height_m[known])
    shapes = [np.log(dbh_cm), *(1 / (dbh_cm + c) for c in LEVELLING_CM)]
    offsets = np.zeros((len(groupings), len(dbh_cm)))
    # Plots differ in both diameter and site, so the curve is fitted again once their offsets are known.
    for _ in range(3):
        level = log_height - offsets.sum(axis=0)[known]
        curves = (np.polyval(np.polyfit(shape[known], level, 1), shape) for shape in shapes)
        curve = min(curves, key=lambda values: float(np.var(level - values[known])))
        for offset, groups in zip(offsets, groupings, strict=True):
            others = curve + offsets.sum(axis=0) - offset
            offset[:] = _group_offsets(log_height - others[known], groups[known], groups.max() + 1)[groups]
    modelled = curve + offsets.sum(axis=0)
    sigma = float(np.std(log_height - modelled[known], ddof=2))
    return np.where(known, height_m, np.exp(modelled + sigma**2 / 2)), sigma


def _group_offsets(residuals: Floats, groups: Indices, size: int) -> Floats:
    """Random effects: each group's mean residual times τ²/(τ² + σ²/n), with the variances from a one-way ANOVA."""
    counts = np.bincount(groups, minlength=size)
    sums = np.bincount(groups, residuals - residuals.mean(), minlength=size)
    total, present = len(residuals), np.count_nonzero(counts)
    if not 1 < present < total:
        return np.zeros(size)
    explained = np.sum(sums**2 / np.maximum(counts, 1))
    within = max((total * residuals.var() - explained) / (total - present), 1e-12)
    between = max((explained - (present - 1) * within) / (total - counts @ counts / total), 0.0)
    return np.asarray(between * sums / (counts * between + within))
