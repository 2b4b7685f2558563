"""`forestmass check`: all that can be wrong with a run's inputs, at once and before any long work."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from forestmass.errors import Problems
from forestmass.field.survey import read_survey
from forestmass.imagery.selection import describe
from forestmass.mapping.at_plots import Sampled, sample_plots
from forestmass.mapping.design import Design, check_design_choice
from forestmass.mapping.preflight import check_mask_choice, check_site
from forestmass.mapping.site import Site, open_site, scratch_folder
from forestmass.model.training import TrainingSet, model_features
from forestmass.options.config import load_settings
from forestmass.options.groups import Settings, split
from forestmass_tiles.ground import positions_m

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checked:
    """A run that is ready to train and map."""

    site: Site
    sampled: Sampled
    training: TrainingSet
    design: Design


def check(config: str | Path | None = None, **options: Any) -> dict[str, Any]:
    """Check the inputs of `run`, writing nothing. Raises `InputError` with a line for each problem."""
    problems = Problems()
    with problems.gather(), scratch_folder() as scratch:
        ready = check_all(load_settings(config, options, "plots", unknown=problems), scratch, thorough=True)
    problems.raise_any()
    grid, used = ready.site.grid, len(ready.training.y)
    log.info("All inputs are sound: %d plots, and a grid of %d x %d pixels", used, grid.width, grid.height)
    return {
        "plots": {"used": used, "excluded": len(ready.sampled.reason) - used},
        "features": ready.training.names,
    }


def check_all(settings: Settings, scratch: Path, *, thorough: bool = False) -> Checked:
    """Each check runs if what it needs has passed, so one fault does not hide another."""
    problems, survey = Problems(), None
    check_mask_choice(settings, problems)
    with problems.gather():
        check_design_choice(settings)
    with problems.gather():
        survey = read_survey(settings)
    if site := open_site(settings, scratch, problems):
        check_site(site, problems, thorough=thorough)
    if site and site.is_whole and survey:
        with problems.gather():
            usual = site.predictors.usual(split(settings.extra))
            names = model_features(_as_spelled(split(settings.features), site) or usual, settings.recipe)
            site.predictors.require(names, "--features")
            sampled = sample_plots(site, survey, [*usual, *names])
            training, design = _training_set(site, sampled, names), Design.of(site, sampled)
    problems.raise_any()
    assert site
    return Checked(site, sampled, training, design)


def _as_spelled(names: list[str], site: Site) -> list[str]:
    """The features that a user means, whatever their case."""
    known = site.predictors.available
    spellings = {name.lower(): name for name in known}
    return [name if name in known else spellings.get(name.lower(), name) for name in names]


def _training_set(site: Site, sampled: Sampled, names: list[str]) -> TrainingSet:
    survey, use = sampled.survey, sampled.usable
    plots = survey.plots
    training = TrainingSet.checked(
        plots.path,
        {name: sampled.features[name][use] for name in names},
        plots.observed[use],
        left_out=sampled.tally(),
        target=plots.target,
        unit=plots.unit,
        clusters=None if plots.clusters is None else np.array(plots.clusters)[use],
        positions_m=positions_m(survey.lon[use], survey.lat[use]),
        imagery=describe(site.predictors.scenes) if site.predictors.scenes else None,
    )
    log.info("Plots: %d used%s", use.sum(), f"; excluded: {sampled.tally()}" if not use.all() else "")
    if beyond := int((use & ~sampled.in_region).sum()):
        log.info(
            "%d of them lie outside the region: they train the model, and are no sample of the region", beyond
        )
    return training
