"""The last stage: the files of a model's map. `run`, `predict` and `batch` all end here."""

from dataclasses import replace
from pathlib import Path

from forestmass.estimate.region import Estimate
from forestmass.mapping.estimation import model_quantity
from forestmass.mapping.fitting import Fitted
from forestmass.mapping.maps import Mapped
from forestmass.model.stored import Model
from forestmass.notices import phrase, warn
from forestmass.options.commands import BatchOptions, RunOptions
from forestmass.report.console import announce_estimate, announce_map
from forestmass.report.estimates import estimate_summary
from forestmass.report.head_start import HeadStart
from forestmass.report.plot_list import PlotList
from forestmass.report.publication import Publication, output_names
from forestmass.report.styles import REDS, SMALL, MapFigure, Ramp
from forestmass.report.summary import Summary, model_summary
from forestmass.report.zone_tables import write_domain_tables
from forestmass.site import Site

MAP_FILES = output_names(
    ("biomass", "uncertainty"), ("map", "uncertainty", "accuracy", "error_by_class", "importance")
)
RUN_FILES = (*MAP_FILES, "plots.csv", "model.json")


def publish_map(
    stage: Path,
    site: Site,
    source: Fitted | Model,
    mapped: Mapped,
    estimate: Estimate | None,
    options: RunOptions | BatchOptions,
    ahead: HeadStart,
    **more: object,
) -> Summary:
    """Write every output into `stage`, and return the summary, which `more` joins."""
    fitted, model = (source, source.model) if isinstance(source, Fitted) else (None, source)
    out = Publication(stage, site, mapped, model_quantity(model, options), model.target, options, ahead)
    style = Ramp(out.name, model.unit)
    out.write_rasters({"biomass": style, "uncertainty": replace(style, prefix="≥ ")})
    tables = write_domain_tables(stage, site, mapped.totals, out.quantity, estimate)
    summary = out.map_summary() | (estimate_summary(estimate) if estimate else {})
    summary |= model_summary(model) | out.provenance(model.training.get("survey_years"))
    if "uncertainty" in mapped.store.layers and model.calibration and model.calibration.pixels:
        summary["uncertainty_level"] = model.calibration.pixels.level
    plots = None
    if fitted:
        model.save(stage)
        sampled = fitted.evidence.design.sampled
        summary |= out.write_plots(fitted.table, plots := PlotList.of(sampled, estimate), sampled.survey)
    else:
        _recall_warnings(model)
    announce_map(summary, mapped.totals.ledger, estimated=estimate is not None)
    if estimate:
        announce_estimate(summary)
    summary = out.write_summary(summary | more)
    if estimate:
        maps = {"map": MapFigure("biomass", style, plots)}
        if "uncertainty" in mapped.store.layers:
            margin = Ramp(phrase("figure.margin"), model.unit, REDS)
            maps["uncertainty"] = MapFigure("uncertainty", margin, None, SMALL, lambda b: (b[1] - b[0]) / 2)
        out.write_page("report.html", summary, maps=maps, plots=plots, tables=tables, training=model.training)
    return summary


def _recall_warnings(model: Model) -> None:
    """Warn again of the faults that a stored model records of its training."""
    if not model.training.get("diagnostics", {}).get("better_than_mean", True):
        warn("result.useless_model")
    if mean_dbh := model.training.get("trees", {}).get("mean_dbh"):
        warn("result.of_stored_model", warning=phrase(f"trees.mean_tree_{mean_dbh}"))
