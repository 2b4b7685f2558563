"""The checks of `change`: that a layer means the same at both dates, and that no felling hides behind a blank."""

import numpy as np

from forestmass.errors import InputError
from forestmass.estimate.disturbance import Felling
from forestmass.field.survey import Survey
from forestmass.mapping.disturbed import correlation, dated_layers
from forestmass.predictors.stack import Stack
from forestmass.site.at_plots import PlotFeatures
from forestmass.tables.table import quoted
from forestmass_tiles.grid import Array

BLANKS_ALPHA = 0.002  # significance level of the Mann-Whitney test, at each date
SCALE_RATIO = 1.8  # carbon and biomass differ by 2.1 times, and feet and metres by 3.3
SWAPPED_Z = 3.3  # a one-sided test at 0.05% of the correlation, by Fisher's transformation


def check_dated_layers(stack: Stack, sampled: PlotFeatures) -> None:
    """Refuse a pair of layers that is one layer twice, is in two units, or has its dates swapped."""
    observed = sampled.survey.observed
    for name, values in dated_layers(stack, sampled).items():
        start = f"--layer-before and --layer-after: at the plots, {name}"
        if not np.nan_to_num(np.diff(values)).any() and len(stack.usual()) == 1:
            raise InputError(
                f"{start} is the same at both dates, so it cannot show a change. Check the two files."
            )
        if not (known := np.isfinite(values + observed)).any(axis=0).all():
            continue
        layer, plots = (_later_over_earlier(np.where(known, each, np.nan)) for each in (values, observed))
        limit = np.log(SCALE_RATIO)
        if (np.abs(np.log(layer)) > limit).all() and abs(np.log(plots[0])) < limit / 2:
            raise InputError(
                f"{start} is {layer[0]:.3g} times as large at the later date, and their own values {plots[0]:.3g} "
                "times. One model serves both dates, so give both files in one unit and scale."
            )
        agreement = correlation(np.diff(values), np.diff(observed)) * np.sign(correlation(values, observed))
        if agreement < -np.tanh(SWAPPED_Z / max(known.all(axis=1).sum() - 3, 1e-9) ** 0.5):
            raise InputError(
                f"{start} shows a gain where they lost, and a loss where they gained. Swap the two files, "
                "or --target-before and --target-after."
            )


def _later_over_earlier(values: Array) -> Array:
    """The ratios of the two dates' mean sizes and standard deviations. A change of unit multiplies both."""
    sizes = np.array([np.nanmean(np.abs(values), axis=0), np.nanstd(values, axis=0)]) + 1e-12
    return np.asarray(sizes[:, 1] / sizes[:, 0])


def check_blank_visits(survey: Survey, predicted: Array, felling: Felling | None) -> None:
    """Crews leave felled plots blank, which hides the loss. Refuse blanks unless the predictors show them harmless."""
    plots, known = survey.plots, np.isfinite(survey.observed)

    def named(which: Array) -> list[str]:
        return sorted(np.compress(which, plots.ids).tolist())

    # Two independent samples leave every plot blank at one date, so only a remeasured survey is asked.
    not_revisited = known[:, 0] & ~known[:, 1] & known.all(axis=1).any()
    if (felled := not_revisited & (felling.share > 0 if felling else survey.observed[:, 0] > 0)).any():
        shown = "the predictors show felling or damage" if felling else "no predictor rules out felling"
        raise InputError(
            f"{plots.path.name}: {shown} at {felled.sum()} of the plots that have no "
            f"value at the later date: {quoted(named(felled))}. Enter 0 for each "
            "that had no trees left. If the rest of them were not visited, then set --skip-unvisited."
        )
    change = np.diff(predicted)[:, 0]
    seen = np.isfinite(change) & known.any(axis=1)
    for date, measured in zip(("earlier", "later"), known.T, strict=True):
        blank, filled = seen & ~measured, seen & measured
        if not (blank.any() and filled.any()):
            continue
        from scipy.stats import mannwhitneyu

        if mannwhitneyu(change[blank], change[filled]).pvalue < BLANKS_ALPHA:
            raise InputError(
                f"{plots.path.name}: {blank.sum()} plots have no value at the {date} date "
                f"({quoted(named(blank)[:10])}). The predictors give them a change of "
                f"{change[blank].mean():+.3g} {plots.unit}, and the others {change[filled].mean():+.3g}. "
                "Enter 0 where there were no trees. If they were missed by chance, set --skip-unvisited."
            )
