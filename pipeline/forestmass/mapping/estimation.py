"""The fifth stage of a run: from a map's sums and the plots to an estimate."""

from forestmass.errors import InputError
from forestmass.estimate.interval import Quantity
from forestmass.estimate.model_based import share_elsewhere
from forestmass.estimate.region import Estimate, estimate_total
from forestmass.estimate.sample import Sample
from forestmass.mapping.design import Evidence
from forestmass.mapping.maps import Mapped
from forestmass.mapping.site import Site
from forestmass.model.stored import Model
from forestmass.options.estimate import EstimateOptions

Estimates = Estimate


def quantity_of(unit: str, kind: str | None, floor: float | None, options: EstimateOptions) -> Quantity:
    """What is estimated, with the options that say how to report it."""
    if not 0.5 <= options.confidence < 1:
        raise InputError(f"--level {options.level:g}: give a level from 50% to 99.9%, as 0.9 or 90.")
    return Quantity(unit, kind, floor, options.confidence, options.carbon_fraction, options.root_shoot)


def model_quantity(model: Model, options: EstimateOptions) -> Quantity:
    """What a model maps. One that does not say so is known by its unit and its target's name."""
    kind = model.quantity
    if kind is None and model.unit == "t/ha":
        kind = "carbon" if any(word in model.target.lower() for word in ("carbon", "碳")) else "biomass"
    return quantity_of(model.unit, kind, model.network.floor, options)


def estimate_map(
    site: Site, mapped: Mapped, model: Model, evidence: Evidence | None, options: EstimateOptions
) -> Estimate | None:
    """None for a bare or an empty map. Without `evidence`, the model was fitted in an earlier run."""
    totals, sample = mapped.totals, None
    if not (mapped.job.detailed and totals.ledger.mapped and model.calibration):
        return None
    errors = model.calibration.map_errors(model.design)
    if evidence:
        layout, sampled = evidence.design.located(site), evidence.design.sampled
        sample = Sample.of(layout, sampled.survey.plots.observed, evidence.held_out, totals.region.mean[0, 0])
        errors = model.calibration.map_errors(layout.design, share_elsewhere(layout, sampled.usable))
    return estimate_total(totals, model_quantity(model, options), errors, sample)
