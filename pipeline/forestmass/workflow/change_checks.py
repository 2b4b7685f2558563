"""The checks of `change`: that no felling hides behind a blank."""

import numpy as np

from forestmass.errors import InputError
from forestmass.field.survey import Survey
from forestmass.tables.table import quoted
from forestmass_tiles.grid import Array

BLANKS_ALPHA = 0.002  # significance level of the Mann-Whitney test, at each date


def check_blank_visits(survey: Survey, predicted: Array, disturbed: Array | None) -> None:
    """Refuse blanks that go with the change in the imagery. Crews leave felled plots blank, which hides the loss."""
    plots, known = survey.plots, np.isfinite(survey.observed)

    def named(which: Array) -> list[str]:
        return sorted(np.compress(which, plots.ids).tolist())

    # Two independent samples leave every plot blank at one date, so only a remeasured survey is asked.
    not_revisited = known[:, 0] & ~known[:, 1] & known.all(axis=1).any()
    if disturbed is not None and (felled := not_revisited & (disturbed > 0)).any():
        raise InputError(
            f"{plots.path.name}: the imagery shows felling or damage at {felled.sum()} of the plots that have no "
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
                f"({quoted(named(blank)[:10])}). The imagery gives them a change of "
                f"{change[blank].mean():+.3g} {plots.unit}, and the others {change[filled].mean():+.3g}. "
                "Enter 0 where there were no trees. If they were missed by chance, set --skip-unvisited."
            )
