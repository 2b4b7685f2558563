"""The third stage of a run: fitting the model to the plots."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from forestmass.estimate.interval import LEVEL
from forestmass.estimate.model_based import share_elsewhere
from forestmass.estimate.region_box import region_box
from forestmass.mapping.plot_set import PlotSet
from forestmass.model.diagnostics import announce_accuracy, diagnose
from forestmass.model.provenance import provenance_column
from forestmass.model.stored import Model
from forestmass.network.folds import NEVER
from forestmass.network.recipes import Fit
from forestmass.options.estimate import EstimateOptions
from forestmass.options.fit import FitOptions
from forestmass.site.design import Evidence
from forestmass.site.grid import pixel_m
from forestmass.tables.writing import Column
from forestmass_tiles.grid import Array


@dataclass(frozen=True)
class Fitted:
    """A model, what its plots say of it, and the table of plots.csv."""

    model: Model
    evidence: Evidence
    table: dict[str, Column]


def fit_model(plots: PlotSet, options: FitOptions, *, full_diagnostics: bool) -> Fitted:
    """Fit by the chosen recipe, and say how accurate the model is on plots held out."""
    fit = plots.training.fit(options.recipe, options.seed)
    model, features = stored_model(plots, fit, options, full_diagnostics), plots.features
    announce_accuracy(model)
    held_out, fold = np.full(len(features.reason), np.nan), np.full(len(features.reason), None, object)
    held_out[features.usable] = fit.held_out[:, 0]
    fold[features.usable] = np.where(np.isfinite(fit.held_out[:, 0]), fit.fold, np.array(None))
    member = np.full(len(held_out), NEVER)
    member[features.usable] = fit.fold
    part = np.column_stack([features.forest_features[name] for name in model.features])
    on_forest = predict_apart(fit, part, member, features.usable)
    table: dict[str, Column] = {
        **features.columns(),
        "observed": features.survey.plots.observed,
        "predicted": held_out,
        "fold": fold,
        "in_region": features.in_region.astype(int),
        "excluded": features.excluded(),
        **provenance_column(plots.site.stack.scenes, features.features, features.survey.plots),
    }
    return Fitted(model, Evidence(plots.design, held_out, on_forest), table)


def predict_apart(fit: Fit, x: Array, fold: Array, trained: Array) -> Array:
    """Each row by the member that never saw its plot, or by the whole model if its plot `trained` none."""
    predicted = fit.network.predict_held_out(x, fold)[:, 0]
    if (others := ~trained & np.isfinite(x).all(axis=1)).any():
        predicted[others] = fit.network.predict(x[others])[:, 0]
    return predicted


def stored_model(plots: PlotSet, fit: Fit, options: FitOptions, full_diagnostics: bool) -> Model:
    """The fit as a model, with what it records of its plots."""
    survey, training = plots.features.survey, plots.training
    notes: dict[str, Any] = {
        "diagnostics": diagnose(training, fit, options.recipe, options.seed, full=full_diagnostics)
    }
    if survey.trees:
        notes["trees"] = survey.trees.description
    if survey.year_span:
        notes["survey_years"] = survey.year_span
    if elsewhere := share_elsewhere(plots.design.layout, plots.features.usable):
        notes["plots_elsewhere"] = elsewhere
    equation_se = survey.trees.relative_se if survey.trees else None
    return training.model(
        fit,
        options.recipe,
        options.seed,
        equation_se=equation_se,
        level=options.confidence if isinstance(options, EstimateOptions) else LEVEL,
        notes=notes,
        pixel_m=pixel_m(plots.site.grid),
        design=plots.design.name,
        region_box=region_box(plots.site.grid),
    )
