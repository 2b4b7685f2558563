"""The files of `change`."""

import logging
from pathlib import Path

import numpy as np

from forestmass.estimate.change import DATES, ChangeEstimate
from forestmass.estimate.sums import MapTotals
from forestmass.imagery.selection import describe
from forestmass.mapping.difference import GAIN, LOSS, OUTPUTS, WITHIN_ERROR
from forestmass.mapping.estimation import model_quantity
from forestmass.mapping.maps import Mapped
from forestmass.mapping.two_dates import FittedDates, VisitSet
from forestmass.notices import phrase
from forestmass.options.commands import ChangeOptions
from forestmass.report.console import announce_estimate, announce_map
from forestmass.report.estimates import change_summary
from forestmass.report.head_start import HeadStart
from forestmass.report.plot_list import PlotList
from forestmass.report.publication import Publication, output_names
from forestmass.report.styles import DIVERGING, SMALL, MapFigure, NamedClasses, Ramp, Style
from forestmass.report.summary import Summary, date_gap, model_summary
from forestmass.report.zone_tables import write_domain_tables

log = logging.getLogger(__name__)
_MAPS = ("change", "significant", "disturbed", *DATES)
CHANGE_FILES = (
    *output_names(_MAPS, (*_MAPS, "accuracy", "error_by_class", "importance")),
    "plots.csv",
    "model.json",
)
_SIGNIFICANT = NamedClasses(
    {
        WITHIN_ERROR: (phrase("change.within_error"), "#f6ecc0"),
        GAIN: (phrase("change.gain"), DIVERGING[-1]),
        LOSS: (phrase("change.loss"), DIVERGING[0]),
    }
)
_DISTURBED = NamedClasses(
    {0: (phrase("change.undisturbed"), "#f6ecc0"), 1: (phrase("change.disturbed"), DIVERGING[0])}
)


def publish_change(
    stage: Path,
    visits: VisitSet,
    fitted: FittedDates,
    mapped: Mapped,
    found: ChangeEstimate | None,
    options: ChangeOptions,
    ahead: HeadStart,
) -> Summary:
    """Write every output into `stage`, and return the summary. A bare map has no `found`."""
    site, model = visits.plots.site, fitted.model
    out = Publication(stage, site, mapped, model_quantity(model, options), model.target, options, ahead)
    stock = Ramp(
        out.name, model.unit, span=(min(0, *model.training["observed"]), max(model.training["observed"]))
    )
    styles: dict[str, Style] = dict.fromkeys(DATES, stock)
    styles |= {"change": Ramp(phrase("change.legend"), model.unit, DIVERGING), "significant": _SIGNIFICANT}
    styles["disturbed"] = _DISTURBED
    out.write_rasters(styles)
    model.save(stage)
    tables = write_domain_tables(stage, site, mapped.totals, out.quantity, found)
    sampled = visits.plots.features
    estimate = (found.change or found.before or found.after) if found else None
    plots = PlotList.of(sampled, estimate, visits.trained)
    summary = out.map_summary(OUTPUTS.index("change")) | (change_summary(found) if found else {})
    summary |= {"mapped": _mapped(mapped.totals, per_hectare=model.per_hectare), "dates": _dates(visits)}
    summary |= model_summary(model) | out.provenance() | out.write_plots(fitted.table, plots, sampled.survey)
    announce_map(summary, mapped.totals.ledger, estimated=found is not None)
    for key in (*DATES, "change"):
        if summary.get(key):
            announce_estimate(summary, key, key.capitalize())
    if visits.test:
        log.info("Disturbed ground: %s ha", f"{summary['mapped']['disturbed_ha']:,.1f}")
    if found and found.change:
        log.info("The change %s be told from zero", "can" if found.differs_from_zero else "cannot")
    summary = out.write_summary(summary)
    if found:
        maps = {
            name: MapFigure(name, styles[name], dots=SMALL) for name in _MAPS if name in mapped.store.layers
        }
        maps["change"] = MapFigure("change", styles["change"], plots)
        out.write_page(
            "change.html",
            summary,
            maps=maps,
            plots=plots,
            tables=tables,
            training=model.training,
            level=out.quantity.level,
        )
    return summary


def _mapped(totals: MapTotals, *, per_hectare: bool) -> Summary:
    """The maps' own sums, which no plot has corrected. Means over the mapped ground, where there are no totals."""
    sums = dict(zip(OUTPUTS, totals.region.total[:, 0].tolist(), strict=True))
    del sums["disturbed_before"], sums["disturbed_after"]
    sums["loss"] = sums["change"] - sums["gain"]
    size = 1 if per_hectare else totals.ledger.mapped
    return {name: value if name.endswith("_ha") else value / size for name, value in sums.items()}


def _dates(visits: VisitSet) -> Summary:
    """For each date, when its imagery was taken and its plots were measured, and the time between them."""
    dates = {}
    for date, years, observed in zip(DATES, visits.years.T, visits.observed.T, strict=True):
        known, imagery = years[np.isfinite(years + observed)], describe(visits.plots.site.stack.seasons[date])
        survey = date_gap(imagery, [float(known.min()), float(known.max())] if len(known) else None)
        dates[date] = {"imagery": {"dates": imagery["dates"]}, "survey": survey}
    return dates
