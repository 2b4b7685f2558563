"""The third stage: the surface that is to be mapped, and its values at the plots."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from forestmass.estimate.disturbance import Felling
from forestmass.estimate.interval import Quantity
from forestmass.estimate.model_based import share_elsewhere
from forestmass.estimate.passes import LIDAR_ALLOWANCE
from forestmass.estimate.region_box import region_box
from forestmass.estimate.sample import PURPOSIVE
from forestmass.field.plots.target import quantity_of
from forestmass.mapping.difference import DifferenceSurface, change_interval
from forestmass.mapping.disturbed import disturbance_test
from forestmass.mapping.map_unit import map_factor
from forestmass.mapping.ready_map import MAP, ReadySurface
from forestmass.mapping.surface import BlankSurface, ModelSurface, Surface
from forestmass.mapping.tile import MapJob
from forestmass.model.diagnostics import announce_accuracy, diagnose
from forestmass.model.stored import Model
from forestmass.model.training import TrainingSet
from forestmass.network.accuracy import score
from forestmass.network.blend import blend
from forestmass.network.folds import NEVER
from forestmass.network.recipes import Fit
from forestmass.notices import warn
from forestmass.options.commands import AssessOptions, ResultOptions, RunOptions
from forestmass.options.estimate import check_estimate_options
from forestmass.reasons import MAPPED
from forestmass.site import Site
from forestmass.site.class_layers import with_plot_classes
from forestmass.site.design import Design
from forestmass.site.grid import pixel_m
from forestmass.workflow.change_checks import check_blank_visits
from forestmass.workflow.lidar import LidarFit, fit_lidar
from forestmass.workflow.open import Inputs
from forestmass.workflow.sample import Sampled, SurveyFeatures, feature_names
from forestmass_tiles.grid import Array

# The parts of a record that may state an `allowance`, and its key in the summary.
ALLOWANCES = {"trees": "equation_allowance", "lidar": "lidar_allowance"}
HEIGHT_POWER = 1.5  # a stand's biomass or volume grows about as this power of its height


@dataclass(frozen=True)
class AtPlots:
    """A surface at the plots, as (plot, date). A model's values are from the member that never saw the plot."""

    visits: SurveyFeatures
    design: Design
    predicted: Array
    on_forest: Array  # the same for the part of each plot that lies on the mask
    fold: Array | None = None  # that member, for each plot
    felling: Felling | None = None  # in a change, where a predictor shows disturbed ground

    @property
    def as_mapped(self) -> Array:
        """`predicted`, but NaN at all dates where the map has no value."""
        return np.where((self.visits.plots.reason == MAPPED)[:, None], self.predicted, np.nan)


@dataclass(frozen=True)
class Fitted:
    """What is to be mapped. `target` is the user's name for it.

    `record` is what is known of the surface and its plots, with the keys of a model's `training`.
    """

    site: Site
    job: MapJob
    quantity: Quantity
    target: str
    record: dict[str, Any]
    model: Model | None = None
    at_plots: AtPlots | None = None  # None for the model of an earlier run, and for lidar alone
    lidar: LidarFit | None = None

    @property
    def has_map(self) -> bool:
        """False for an estimate from plots alone."""
        return bool(self.job.rasters)

    @property
    def variant(self) -> str | None:
        """The file of wording/ that rewords the report, where there is no map or the model never saw a plot."""
        if not self.has_map:
            return "alone"
        return "footprints" if "lidar" in self.record and not self.record["lidar"]["calibrated"] else None


def fit_surface(sampled: Sampled, options: RunOptions) -> Fitted:
    """Fit the network to the plots, bring a ready-made map to their unit, or go without a map."""
    if isinstance(options, AssessOptions):
        return _ready_made(sampled, options)
    if sampled.training:
        return _network(sampled, sampled.training, options)
    visits, zeros = sampled.visits, np.zeros(sampled.visits.usable.shape)
    if len(visits.by_date) > 1 and not options.skip_unvisited:
        check_blank_visits(visits.survey, zeros, None)
    record = {"plots_sd": float(visits.survey.observed[visits.usable].std(ddof=1))}
    return _without_model(
        AtPlots(visits, sampled.design, zeros, zeros), BlankSurface(tuple(visits.by_date)), record, options
    )


def fit_footprints(inputs: Inputs, options: RunOptions) -> Fitted:
    """Fit the network to lidar alone."""
    assert inputs.lidar
    site = with_plot_classes(inputs.site, inputs.lidar)
    lidar = fit_lidar(site, inputs.lidar, feature_names(site.stack, options), options)
    (training, fit), record = lidar.thinned(site), lidar.record | {"weight": 1.0, "calibrated": False}
    if training.quantity:
        record["allowance"] = LIDAR_ALLOWANCE
    notes = {"lidar": record, "survey_years": record["years"]}
    design = "random" if lidar.by_chance else PURPOSIVE
    model = _as_model(site, training, fit, options, notes, lidar.footprints.parameter_se(), design)
    # The baselines are compared on the few footprints that are kept, and the accuracy is that of them all.
    model.training["diagnostics"] |= {
        "network": model.training["accuracy"],
        "better_than_mean": lidar.is_useful,
    }
    model.training["accuracy"] = model.training["accuracy"] | record["accuracy"]
    announce_accuracy(model)
    return replace(stored_surface(site, model, options), lidar=lidar)


def stored_surface(site: Site, model: Model, options: ResultOptions) -> Fitted:
    """A model at one date. Without a calibration, as for another library's regressor, there is only a map."""
    detailed = not options.map_only and model.calibration is not None
    job = MapJob.on(site, ModelSurface(replace(model, training={}), detailed), detailed=detailed)
    return Fitted(site, job, model_quantity(model, options), model.target, model.training, model)


def model_quantity(model: Model, options: ResultOptions) -> Quantity:
    """What a model maps. One that does not say so is known by its target's name and its unit."""
    check_estimate_options(options, model.unit, model.training.get("trees"))
    kind = model.quantity or quantity_of(model.target, model.unit)
    return _quantity(model.unit, kind, model.network.floor, model.training, options)


def _quantity(
    unit: str, kind: str | None, floor: float | None, record: dict[str, Any], options: ResultOptions
) -> Quantity:
    allowances = {
        key: sd for part, key in ALLOWANCES.items() if (sd := record.get(part, {}).get("allowance"))
    }
    quantity = Quantity(
        unit, kind, floor, options.confidence, options.carbon_fraction, options.root_shoot, allowances
    )
    return replace(
        quantity, conservative_level=options.conservative_confidence, precision=options.precision_share
    )


def _network(sampled: Sampled, training: TrainingSet, options: RunOptions) -> Fitted:
    visits, site, layout, trees = (
        sampled.visits,
        sampled.visits.site,
        sampled.design.layout,
        sampled.visits.survey.trees,
    )
    fit, notes, lidar = training.fit(options.recipe, options.seed), visits.survey.record, None
    if elsewhere := share_elsewhere(layout, visits.plots.usable):
        notes["plots_elsewhere"] = elsewhere
    if sampled.lidar:
        lidar = fit_lidar(site, sampled.lidar, training.names, options)
        fit, notes["lidar"] = _with_lidar(training, fit, lidar)
    model = _as_model(
        site, training, fit, options, notes, trees.relative_se if trees else None, layout.design
    )
    announce_accuracy(model)
    fitted, at_plots = stored_surface(site, model, options), _held_out(sampled, fit, training.names)
    if len(visits.by_date) == 1:
        return replace(fitted, at_plots=at_plots, lidar=lidar)
    test, observed = disturbance_test(site, visits.plots), visits.survey.observed
    at_plots = replace(at_plots, felling=test.at_plots(site, visits.survey) if test else None)
    if not options.skip_unvisited:
        check_blank_visits(visits.survey, at_plots.as_mapped, at_plots.felling)
    error = change_interval(model, observed, at_plots.as_mapped, options.confidence)
    surface = DifferenceSurface.of(site.stack, model, error, test, detailed=fitted.job.detailed)
    return replace(fitted, job=replace(fitted.job, surface=surface), at_plots=at_plots)


def _with_lidar(training: TrainingSet, fit: Fit, lidar: LidarFit) -> tuple[Fit, dict[str, Any]]:
    """The blend of the plots' fit with the lidar's, and the lidar's record."""
    record = lidar.record | {
        "weight": 0.0,
        "calibrated": True,
        "plots_own_rmse": score(training.y, fit.held_out)["rmse"],
    }
    if not lidar.is_useful:
        warn("lidar.useless", file=lidar.footprints.name)
        return fit, record
    power = HEIGHT_POWER if lidar.footprints.target == "height" and training.unit.endswith("/ha") else 1.0
    blended = blend(fit, lidar.fit.network, training.x, training.y, power)
    held_out = blended.predict_held_out(training.x, fit.fold)
    return Fit(blended, held_out, fit.fold), record | {"weight": blended.weight}


def _as_model(
    site: Site,
    training: TrainingSet,
    fit: Fit,
    options: RunOptions,
    notes: dict[str, Any],
    equation_se: float | None,
    design: str,
) -> Model:
    """The fit as a model that can be stored, with what it records of its training."""
    # Holding out blocks of ground means fitting again, which could be done only to the plots, without the lidar.
    diagnosed = replace(training, positions_m=None) if options.lidar else training
    diagnostics = diagnose(diagnosed, fit, options.recipe, options.seed, full=not options.map_only)
    return training.model(
        fit,
        options.recipe,
        options.seed,
        equation_se=equation_se,
        level=options.confidence,
        notes={"diagnostics": diagnostics} | notes,
        pixel_m=pixel_m(site.grid),
        design=design,
        region_box=region_box(site.grid),
    )


def _held_out(sampled: Sampled, fit: Fit, names: list[str]) -> AtPlots:
    """Every date of a plot is predicted by the member that saw none of its visits."""
    visits, network, trained = sampled.visits, fit.network, sampled.visits.used
    fold = np.full(len(trained), NEVER)
    fold[np.nonzero(visits.usable)[0]] = fit.fold

    def by_member(x: Array) -> Array:
        return np.column_stack([network.predict_held_out(date, fold) for date in x.swapaxes(0, 1)])

    x_on_forest = visits.x(names, on_forest=True)
    on_forest = by_member(x_on_forest)
    # A plot that lies mostly off the mask trained no member, so the whole ensemble predicts it.
    if (others := ~trained[:, None] & np.isfinite(x_on_forest).all(axis=2)).any():
        on_forest[others] = network.predict(x_on_forest[others])[:, 0]
    on_forest[np.isnan(on_forest).any(axis=1)] = np.nan
    return AtPlots(visits, sampled.design, by_member(visits.x(names)), on_forest, fold)


def _ready_made(sampled: Sampled, options: AssessOptions) -> Fitted:
    visits, (layer,) = sampled.visits, sampled.visits.site.stack.layers
    plots, use = visits.survey.plots, visits.usable
    factor = map_factor(layer.mosaic.rasters[0], options, plots, visits.plots.features[MAP])
    predicted, on_forest = (factor * visits.x([MAP], on_forest=part)[..., 0] for part in (False, True))
    record = {"observed": visits.survey.observed[use], "predicted": predicted[use]}
    at_plots = AtPlots(visits, sampled.design, predicted, on_forest)
    return _without_model(at_plots, ReadySurface.of(layer, plots, factor), record, options)


def _without_model(
    at_plots: AtPlots, surface: Surface, record: dict[str, Any], options: RunOptions
) -> Fitted:
    site, survey = at_plots.visits.site, at_plots.visits.survey
    floor = None if (survey.observed < 0).any() else 0.0
    quantity = _quantity(survey.plots.unit, survey.plots.quantity, floor, survey.record, options)
    job = MapJob.on(site, surface, detailed=True)
    return Fitted(site, job, quantity, survey.plots.target, record | survey.record, at_plots=at_plots)
