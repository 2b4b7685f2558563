"""The fifth stage of a run: from a map's sums and the plots to an estimate."""

from dataclasses import replace

import numpy as np

from forestmass.estimate.interval import Quantity
from forestmass.estimate.likeness import feature_excess
from forestmass.estimate.region import Estimate, estimate_total
from forestmass.estimate.region_box import lies_elsewhere
from forestmass.estimate.sample import Sample
from forestmass.field.plots.target import quantity_of
from forestmass.mapping.maps import Mapped
from forestmass.model.stored import Model
from forestmass.notices import assume, warn
from forestmass.options.estimate import EstimateOptions, check_estimate_options
from forestmass.site import Site
from forestmass.site.design import Evidence


def reported_quantity(unit: str, kind: str | None, floor: float | None, options: EstimateOptions) -> Quantity:
    """What is estimated, with the options that say how to report it."""
    return Quantity(unit, kind, floor, options.confidence, options.carbon_fraction, options.root_shoot)


def model_quantity(model: Model, options: EstimateOptions) -> Quantity:
    """What a model maps. One that does not say so is known by its target's name and its unit."""
    check_estimate_options(options, model.unit, model.training.get("trees"))
    kind = model.quantity or quantity_of(model.target, model.unit)
    return reported_quantity(model.unit, kind, model.network.floor, options)


def estimate_map(
    site: Site, mapped: Mapped, model: Model, evidence: Evidence | None, options: EstimateOptions
) -> Estimate | None:
    """None for a bare or an empty map. Without `evidence`, the model was fitted in an earlier run."""
    totals = mapped.totals
    if not (mapped.job.detailed and totals.ledger.mapped and model.calibration):
        return None
    quantity, elsewhere = model_quantity(model, options), model.training.get("plots_elsewhere", 0.0)
    if not evidence and model.region_box:
        elsewhere = max(elsewhere, lies_elsewhere(site.grid, model.region_box))
    sampled = evidence.design.sampled if evidence else None
    # With the paper's recipe, the model keeps only its check plots.
    plots_mean = float(
        np.mean(sampled.survey.plots.observed[sampled.usable] if sampled else model.training["observed"])
    )
    if is_noise := not model.training.get("diagnostics", {}).get("better_than_mean", True):
        assume("estimate.without_map")
        totals = totals.recast(np.zeros(1), plots_mean)
    errors = model.calibration.map_errors(totals.region, plots_mean, model.design, elsewhere)
    if not (evidence and sampled):
        return estimate_total(totals, quantity, errors, None)
    layout, observed = evidence.design.located(site, totals.ledger), sampled.survey.plots.observed
    flat = np.full(len(observed), plots_mean)
    held_out, on_forest = (flat, flat) if is_noise else (evidence.held_out, evidence.on_forest)
    sample = Sample.of(layout, observed, held_out, totals.region.mean[0, 0], on_forest)
    estimate = estimate_total(totals, quantity, errors, sample)
    excess = feature_excess(
        totals, sample, np.column_stack([sampled.features[name] for name in model.features])
    )
    unlike = {model.features[at]: float(excess[at]) for at in np.argsort(-np.abs(excess)) if excess[at]}
    if unlike:
        listed = [f"{name} {value:+.1f}" for name, value in unlike.items()][:5]
        warn("estimate.unlike_sample" if layout.by_chance else "estimate.unlike_plots", features=listed)
    return replace(estimate, unlike_features=unlike)
