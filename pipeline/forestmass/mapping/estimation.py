"""The fifth stage of a run: from a map's sums and the plots to an estimate."""

from dataclasses import replace

import numpy as np

from forestmass.estimate.interval import Quantity
from forestmass.estimate.likeness import feature_excess
from forestmass.estimate.region import Estimate, estimate_total
from forestmass.estimate.region_box import lies_elsewhere
from forestmass.estimate.sample import Sample
from forestmass.field.plots.target import quantity_of
from forestmass.mapping.design import Evidence
from forestmass.mapping.maps import Mapped
from forestmass.mapping.site import Site
from forestmass.model.stored import Model
from forestmass.notices import warn
from forestmass.options.estimate import EstimateOptions, check_estimate_options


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
    if not evidence:
        if model.region_box:
            elsewhere = max(elsewhere, lies_elsewhere(site.grid, model.region_box))
        return estimate_total(totals, quantity, model.calibration.map_errors(model.design, elsewhere), None)
    layout, sampled = evidence.design.located(site), evidence.design.sampled
    sample = Sample.of(layout, sampled.survey.plots.observed, evidence.held_out, totals.region.mean[0, 0])
    estimate = estimate_total(totals, quantity, model.calibration.map_errors(model.design, elsewhere), sample)
    excess = feature_excess(
        totals, sample, np.column_stack([sampled.features[name] for name in model.features])
    )
    unlike = {model.features[at]: float(excess[at]) for at in np.argsort(-np.abs(excess)) if excess[at]}
    if unlike:
        listed = [f"{name} {value:+.1f}" for name, value in unlike.items()][:5]
        warn("estimate.unlike_sample" if layout.by_chance else "estimate.unlike_plots", features=listed)
    return replace(estimate, unlike_features=unlike)
