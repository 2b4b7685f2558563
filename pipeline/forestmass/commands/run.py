"""`forestmass run`: every stage."""

from pathlib import Path
from typing import Any

import numpy as np

from forestmass.commands.check import Checked, check_all
from forestmass.commands.stages import Evidence, make_map, workspace
from forestmass.estimate.region import Placement
from forestmass.mapping.grid import pixel_m
from forestmass.model.diagnostics import announce_accuracy, diagnose
from forestmass.model.imagery_column import imagery_column
from forestmass.model.stored import Model
from forestmass.network.recipes import Fit
from forestmass.options.config import load_settings
from forestmass.options.groups import Settings
from forestmass.report.summary import Summary
from forestmass.tables import write_table
from forestmass.tables.writing import Column


def run(config: str | Path | None = None, **options: Any) -> Summary:
    """Train on the plots, map the region and estimate its total. Returns the content of summary.json.

    Options have the names of the flags, as in `run(imagery="scenes", plots="plots.csv", out="out", ...)`,
    and take the place of the config's.
    """
    settings = load_settings(config, options, "plots", "out")
    assert settings.out
    with workspace(settings.out, settings, also_writes=("plots.csv", "model.json")) as work:
        ready = check_all(settings, work.scratch)
        fit = ready.training.fit(settings.recipe, settings.seed)
        model, evidence = _model(ready, fit, settings), _evidence(ready, fit)
        announce_accuracy(model)
        model.save(work.stage)
        write_table(work.stage / "plots.csv", evidence.table)
        used = len(ready.training.y)
        return make_map(
            work, ready.site, model, evidence, plots={"used": used, "excluded": len(evidence.held_out) - used}
        )


def _model(ready: Checked, fit: Fit, settings: Settings) -> Model:
    survey = ready.sampled.survey
    notes: dict[str, Any] = {
        "diagnostics": diagnose(
            ready.training, fit, settings.recipe, settings.seed, full=not settings.map_only
        )
    }
    if survey.trees:
        notes["trees"] = survey.trees.description
    if (years := survey.plots.years) is not None and np.isfinite(years).any():
        notes["survey_years"] = [float(np.nanmin(years)), float(np.nanmax(years))]
    return ready.training.model(
        fit,
        settings.recipe,
        settings.seed,
        equation_se=survey.trees.relative_se if survey.trees else None,
        notes=notes,
        pixel_m=pixel_m(ready.site.grid),
    )


def _evidence(ready: Checked, fit: Fit) -> Evidence:
    sampled, training = ready.sampled, ready.training
    held_out, fold = np.full(len(sampled.reason), np.nan), np.full(len(sampled.reason), None, object)
    checked = np.isfinite(fit.held_out[:, 0])
    held_out[sampled.usable], fold[sampled.usable] = (
        fit.held_out[:, 0],
        np.where(checked, fit.fold, np.array(None)),
    )
    table: dict[str, Column] = {
        **sampled.columns(),
        "observed": sampled.survey.plots.observed,
        "predicted": held_out,
        "fold": fold,
        "in_region": sampled.in_region.astype(int),
        "excluded": sampled.excluded(),
        **imagery_column(ready.site.predictors.scenes, len(fold)),
    }
    assert training.positions_m is not None
    return Evidence(
        ready.design, held_out, Placement(training.positions_m[checked], training.groups[checked]), table
    )
