"""The first two stages of a run: opening its inputs, and sampling the predictors at its plots."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from forestmass.errors import Problems
from forestmass.field.survey import Survey, read_survey
from forestmass.imagery.selection import describe
from forestmass.model.training import TrainingSet, in_fixed_order, model_features
from forestmass.options.commands import RunOptions
from forestmass.options.marks import split
from forestmass.site import Site, open_site
from forestmass.site.at_plots import PlotFeatures, sample_plots
from forestmass.site.class_layers import warn_of_thin_classes, with_plot_classes
from forestmass.site.design import Design, check_design_choice
from forestmass.site.preflight import check_mask_choice, check_site
from forestmass_tiles.grid.ground import positions_m

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Opened:
    """A run's site and survey, as far as they could be opened, and what is wrong with them."""

    site: Site | None
    survey: Survey | None
    problems: tuple[str, ...]


@dataclass(frozen=True)
class PlotSet:
    """A sound site and its plots: their features, those that train the model, and their design."""

    site: Site
    features: PlotFeatures
    training: TrainingSet
    design: Design


def open_inputs(options: RunOptions, scratch: Path, *, thorough: bool = False) -> Opened:
    """Each check runs if what it needs has passed, so one fault does not hide another."""
    problems, survey = Problems(), None
    check_mask_choice(options, problems)
    with problems.gather():
        check_design_choice(options)
    with problems.gather():
        survey = read_survey(options, options.datum_shift)
    if site := open_site(options, scratch, problems):
        check_site(site, problems, survey, thorough=thorough)
    return Opened(site, survey, tuple(problems.messages))


def sample_survey(opened: Opened, options: RunOptions) -> PlotSet:
    """Sample the plots, and raise their problems together with those of the inputs."""
    problems, site = Problems(opened.problems), opened.site
    if site and site.is_whole and opened.survey:
        with problems.gather():
            site = with_plot_classes(site, opened.survey)
            usual = in_fixed_order(site.stack.usual())
            names = model_features(
                as_spelled(split(options.features), site.stack.available) or usual, options.recipe
            )
            site.stack.require(names, "--features")
            features = sample_plots(site, opened.survey, [*usual, *names])
            plots = PlotSet(
                site, features, _training_set(site, features, names), Design.of(site, features, options)
            )
    problems.raise_any()
    return plots


def as_spelled(names: list[str], known: list[str]) -> list[str]:
    """The features that a user means, whatever their case. A class layer's name means all its classes."""
    spellings = {name.lower(): name for name in known}
    spelled = [name if name in known else spellings.get(name.lower(), name) for name in names]
    return [
        feature
        for name in spelled
        for feature in [each for each in known if each.lower().startswith(f"{name.lower()}=")] or [name]
    ]


def _training_set(site: Site, sampled: PlotFeatures, names: list[str]) -> TrainingSet:
    survey, use = sampled.survey, sampled.usable
    plots = survey.plots
    training = TrainingSet.checked(
        plots.path,
        {name: sampled.features[name][use] for name in names},
        plots.observed[use],
        left_out=sampled.tally(),
        target=plots.target,
        unit=plots.unit,
        quantity=plots.quantity,
        clusters=None if plots.clusters is None else np.array(plots.clusters)[use],
        positions_m=positions_m(survey.lon[use], survey.lat[use]),
        imagery=describe(site.stack.scenes) if site.stack.scenes else None,
    )
    warn_of_thin_classes(training)
    log.info("Plots: %d used%s", use.sum(), f"; excluded: {sampled.tally()}" if not use.all() else "")
    if beyond := int((use & ~sampled.in_region).sum()):
        log.info(
            "%d of them lie outside the region: they train the model, and are no sample of the region", beyond
        )
    return training
