"""The plots of a change: their features at each date, and the one model that is fitted to both."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from forestmass.errors import InputError, Problems
from forestmass.estimate.change import DATES, ChangeEstimate, estimate_change
from forestmass.estimate.interval import Quantity
from forestmass.estimate.likeness import distance_from_region
from forestmass.estimate.sample import Sample
from forestmass.estimate.sums import MapTotals
from forestmass.field.visits import Visits, read_visits
from forestmass.imagery.periods import parse_period
from forestmass.imagery.selection import compare_dates, describe
from forestmass.mapping.disturbed import DisturbanceTest, disturbance_test
from forestmass.mapping.fitting import predict_apart, stored_model
from forestmass.mapping.plot_set import PlotSet, as_spelled
from forestmass.model.diagnostics import announce_accuracy
from forestmass.model.stored import Model
from forestmass.model.training import TrainingSet, in_fixed_order, model_features
from forestmass.network.folds import NEVER, group_labels
from forestmass.options.commands import ChangeOptions
from forestmass.options.fit import FitOptions
from forestmass.options.marks import split
from forestmass.predictors.stack import Stack, in_all_seasons, in_season
from forestmass.reasons import MAPPED
from forestmass.site import Site, open_site
from forestmass.site.at_plots import PlotFeatures, sample_plots
from forestmass.site.class_layers import with_plot_classes
from forestmass.site.design import Design, check_design_choice
from forestmass.site.preflight import check_mask_choice, check_site
from forestmass.tables.table import quoted
from forestmass.tables.writing import Column
from forestmass_tiles.grid import Array
from forestmass_tiles.grid.ground import positions_m

log = logging.getLogger(__name__)
BLANKS_ALPHA = 0.002  # significance level of the rank test, at each date


@dataclass(frozen=True)
class VisitSet:
    """The plots at two dates. Its arrays are (plot, date), and `plots.training` has a row for each `usable` visit."""

    plots: PlotSet
    observed: Array
    years: Array
    x: Array  # (plot, date, feature); NaN where the plot is unseen
    x_on_forest: Array  # likewise, for the part of each plot that lies on the mask
    usable: Array
    test: DisturbanceTest | None
    disturbed: Array | None  # the part of each plot that the test marks
    equation_change_se: float | None  # what the tree equation's error does to the plots' mean change

    @property
    def trained(self) -> Array:
        """The plots of which a visit trains the model."""
        return np.asarray(self.usable.any(axis=1))


@dataclass(frozen=True)
class FittedDates:
    """The model of both dates, its (plot, date) predictions with each plot held out, and the table of plots.csv."""

    model: Model
    held_out: Array
    on_forest: Array
    table: dict[str, Column]


def open_dates(options: ChangeOptions, scratch: Path) -> tuple[Site, Visits]:
    """A site whose seasons are the two dates, and the plots' visits. All problems are raised together."""
    periods = {date: parse_period(getattr(options, date), f"--{date}") for date in DATES}
    if periods["before"][1] >= periods["after"][0]:
        raise InputError(f"--before {options.before} must end before --after {options.after} begins.")
    if options.season or not options.imagery:
        raise InputError(
            "Give --imagery for both dates, and no --season: --before and --after choose the scenes."
        )
    problems, visits = Problems(), None
    check_mask_choice(options, problems)
    with problems.gather():
        check_design_choice(options)
    with problems.gather():
        visits = read_visits(options, options.datum_shift, before=periods["before"], after=periods["after"])
    if site := open_site(options, scratch, problems, periods):
        check_site(site, problems, visits.survey if visits else None)
        if site.is_whole:
            with problems.gather():
                compare_dates(*(site.stack.seasons[date] for date in DATES))
    problems.raise_any()
    assert site and visits
    return site, visits


def at_date(stack: Stack, date: str, names: list[str] | tuple[str, ...]) -> list[str]:
    """The stack's names for a model's features at one date. Terrain and layers are the same at both."""
    available = set(stack.available)
    return [in_season(date, name) if in_season(date, name) in available else name for name in names]


def sample_visits(site: Site, visits: Visits, options: ChangeOptions) -> VisitSet:
    """Sample each date alone, so that a plot under cloud at one date still trains the model at the other."""
    survey, site = visits.survey, with_plot_classes(site, visits.survey)
    usual = [name.removeprefix("before_") for name in site.stack.usual() if not name.startswith("after_")]
    known = [name.removeprefix("before_") for name in site.stack.available]
    names = model_features(
        as_spelled(split(options.features), known) or in_fixed_order(usual), options.recipe
    )
    dated = [at_date(site.stack, date, names) for date in DATES]
    site.stack.require(dated[0], "--features")
    if dated[0] == dated[1]:
        raise InputError(
            "--features: none of them comes from the imagery, so no change can show. Add a band."
        )
    each = [sample_plots(site, survey, some) for some in dated]
    observed = np.column_stack([visits.before, visits.after])
    x, x_on_forest = (
        np.array(
            [[values[name] for name in some] for values, some in zip(parts, dated, strict=True)]
        ).transpose(2, 0, 1)
        for parts in ([found.features for found in each], [found.forest_features for found in each])
    )
    usable = np.column_stack([found.reason == MAPPED for found in each]) & np.isfinite(observed)
    both, plot = _at_both(*each), np.nonzero(usable)[0]
    training = TrainingSet.checked(
        survey.plots.path,
        dict(zip(names, x[usable].T, strict=True)),
        observed[usable],
        left_out=both.tally(),
        target=survey.plots.quantity or survey.plots.target,
        unit=survey.plots.unit,
        quantity=survey.plots.quantity,
        clusters=group_labels(len(observed), survey.plots.clusters)[
            plot
        ],  # a plot's visits are held out together
        positions_m=positions_m(survey.lon[plot], survey.lat[plot]),
        imagery=describe([replace(scene, season="") for scene in site.stack.scenes]),
    )
    log.info("Plots: %d visits to %d plots train the model", len(plot), len(set(plot.tolist())))
    plots = PlotSet(site, both, training, Design.of(site, both, options, observed))
    kept, years = (
        [names.index(name) for name in training.names],
        np.column_stack([visits.year_before, visits.year_after]),
    )
    test = disturbance_test(site, both)
    disturbed = test.at_plots(site, survey) if test else None
    change_se = visits.censuses.change_se_t_ha if visits.censuses else None
    return VisitSet(
        plots, observed, years, x[..., kept], x_on_forest[..., kept], usable, test, disturbed, change_se
    )


def _at_both(before: PlotFeatures, after: PlotFeatures) -> PlotFeatures:
    """The plots as the map of change has them: mapped only where both dates see them."""
    reason = in_all_seasons([before.reason, after.reason])[0]
    assert reason is not None
    features = before.features | after.features
    return replace(before, features=features, reason=reason, in_region=before.in_region & after.in_region)


def fit_dates(visits: VisitSet, options: FitOptions, *, full_diagnostics: bool) -> FittedDates:
    """Fit the model. Both dates of a plot are predicted by the member that saw neither of its visits."""
    plots, features = visits.plots, visits.plots.features
    fit = plots.training.fit(options.recipe, options.seed)
    model = stored_model(plots, fit, options, full_diagnostics)
    announce_accuracy(model)
    fold = np.full(len(visits.observed), NEVER)
    fold[np.nonzero(visits.usable)[0]] = fit.fold
    held_out = np.column_stack([fit.network.predict_held_out(x, fold)[:, 0] for x in visits.x.swapaxes(0, 1)])
    table: dict[str, Column] = {
        **features.columns(),
        **{f"observed_{date}": values for date, values in zip(DATES, visits.observed.T, strict=True)},
        **{f"predicted_{date}": values for date, values in zip(DATES, held_out.T, strict=True)},
        "fold": np.where(fold == NEVER, np.array(None), fold),
        "in_region": features.in_region.astype(int),
        "excluded": features.excluded(),
    }
    held_out[features.reason != MAPPED] = np.nan
    on_forest = np.column_stack(
        [predict_apart(fit, x, fold, visits.trained) for x in visits.x_on_forest.swapaxes(0, 1)]
    )
    on_forest[np.isnan(on_forest).any(axis=1)] = np.nan
    return FittedDates(model, held_out, on_forest, table)


def check_blank_visits(visits: VisitSet, held_out: Array) -> None:
    """Refuse blanks that go with the change in the imagery. Crews leave felled plots blank, which hides the loss."""
    plots, known = visits.plots.features.survey.plots, np.isfinite(visits.observed)
    # Two independent samples leave every plot blank at one date.
    disturbed = (
        visits.disturbed > 0 if visits.disturbed is not None and known.all(axis=1).any() else np.False_
    )
    if (felled := disturbed & known[:, 0] & ~known[:, 1]).any():
        raise InputError(
            f"{plots.path.name}: the imagery shows felling or damage at {felled.sum()} of the plots that have no "
            f"value at the later date: {quoted(sorted(np.compress(felled, plots.ids).tolist()))}. Enter 0 for each "
            "that had no trees left. If the rest of them were not visited, then set --skip-unvisited."
        )
    change = np.diff(held_out)[:, 0]
    seen = np.isfinite(change) & np.isfinite(visits.observed).any(axis=1)
    for date, observed in zip(("earlier", "later"), visits.observed.T, strict=True):
        blank, filled = seen & np.isnan(observed), seen & np.isfinite(observed)
        if not (blank.any() and filled.any()):
            continue
        from scipy.stats import mannwhitneyu

        if mannwhitneyu(change[blank], change[filled]).pvalue < BLANKS_ALPHA:
            raise InputError(
                f"{plots.path.name}: {blank.sum()} plots have no value at the {date} date "
                f"({quoted(sorted(np.compress(blank, plots.ids).tolist())[:10])}). The imagery gives them a change of "
                f"{change[blank].mean():+.3g} {plots.unit}, and the others {change[filled].mean():+.3g}. "
                "Enter 0 where there were no trees. If they were missed by chance, set --skip-unvisited."
            )


def estimate_dates(
    visits: VisitSet, fitted: FittedDates, totals: MapTotals, quantity: Quantity
) -> ChangeEstimate:
    """The estimates of both dates and of the change, from the sums of a finished map."""
    plots, trees = visits.plots, visits.plots.features.survey.trees
    layout, dates = plots.design.located(plots.site, totals.ledger), len(DATES)
    sample = Sample.of(
        layout, visits.observed, fitted.held_out, totals.region.mean[:dates, 0], fitted.on_forest
    )
    features = np.column_stack(
        [plots.features.features[name] for name in dated_features(plots.site, fitted.model)]
    )
    return estimate_change(
        totals,
        quantity,
        sample,
        disturbed=visits.disturbed,
        years=visits.years,
        equation_se=trees.relative_se if trees else None,
        equation_change_se=visits.equation_change_se,
        distance=distance_from_region(features, totals.region.mean_features[0, : features.shape[1]]),
    )


def dated_features(site: Site, model: Model) -> list[str]:
    """The stack's names for a model's features at either date, each once."""
    return list(dict.fromkeys(name for date in DATES for name in at_date(site.stack, date, model.features)))
