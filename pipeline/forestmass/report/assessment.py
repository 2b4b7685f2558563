"""The files of `assess`."""

import logging
from pathlib import Path

import numpy as np

from forestmass.estimate.regression import Corrected
from forestmass.mapping.assessing import MapAtPlots
from forestmass.mapping.maps import Mapped
from forestmass.mapping.ready_map import MAP
from forestmass.network.accuracy import score
from forestmass.options.commands import AssessOptions
from forestmass.report.console import announce_estimate, announce_map
from forestmass.report.estimates import estimate_summary
from forestmass.report.head_start import HeadStart
from forestmass.report.plot_list import PlotList
from forestmass.report.publication import Publication, output_names
from forestmass.report.styles import MapFigure, Ramp
from forestmass.report.summary import Summary
from forestmass.report.zone_tables import write_domain_tables

log = logging.getLogger(__name__)
ASSESS_FILES = (*output_names([MAP], (MAP, "accuracy", "error_by_class")), "plots.csv")


def publish_assessment(
    stage: Path,
    assessed: MapAtPlots,
    mapped: Mapped,
    corrected: Corrected,
    options: AssessOptions,
    ahead: HeadStart,
) -> Summary:
    """Write every output into `stage`, and return the summary."""
    site, survey, estimate = assessed.site, assessed.features.survey, corrected.estimate
    out = Publication(stage, site, mapped, estimate.quantity, survey.plots.target, options, ahead)
    style = Ramp(out.name, survey.plots.unit)
    out.write_rasters({MAP: style})
    plots = PlotList.of(assessed.features, estimate)
    tables = write_domain_tables(stage, site, mapped.totals, estimate.quantity, estimate)
    ahead.figures()  # waits until Matplotlib is loaded
    from forestmass.report.model_figures import accuracy_figures, error_by_class

    use = assessed.features.usable
    observed, predicted = survey.plots.observed[use], assessed.mapped[use]
    accuracy = score(observed, predicted)
    summary = out.map_summary() | estimate_summary(estimate)
    del summary["outside_applicability"]  # it has no model
    summary |= {
        "accuracy": accuracy | {"by_class": error_by_class(observed, predicted)},
        "correction": {"intercept": corrected.intercept, "slope": corrected.slope},
        **out.write_plots(assessed.table, plots, survey),
        **({"trees": survey.trees.description} if survey.trees else {}),
        **out.provenance(survey.year_span),
    }
    log.info(
        "The map at %d plots: bias %+.3g %s, RMSE %.3g, R² %.2f",
        *(accuracy["n"], accuracy["bias"], survey.plots.unit, accuracy["rmse"], accuracy["r2"]),
    )
    announce_map(summary, mapped.totals.ledger)
    announce_estimate(summary)
    summary = out.write_summary(summary)
    out.write_page(
        "assess.html",
        summary,
        maps={MAP: MapFigure(MAP, style, plots)},
        figures=accuracy_figures(observed, predicted, survey.plots.unit, out.words),
        plots=plots,
        tables=tables,
        pairs=np.array([observed, predicted]),
    )
    return summary
