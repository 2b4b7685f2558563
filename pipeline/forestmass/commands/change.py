"""`forestmass change`: what was gained and lost between two dates."""

from dataclasses import replace

from forestmass.mapping.difference import difference_job
from forestmass.mapping.estimation import model_quantity
from forestmass.mapping.maps import make_map, workspace
from forestmass.mapping.two_dates import (
    check_blank_visits,
    estimate_dates,
    fit_dates,
    open_dates,
    sample_visits,
)
from forestmass.options.commands import ChangeOptions
from forestmass.options.entry import command
from forestmass.report.change import CHANGE_FILES, publish_change
from forestmass.report.head_start import head_start
from forestmass.report.summary import Summary


@command(ChangeOptions)
def change(options: ChangeOptions) -> Summary:
    """Map two dates with one model, and estimate the net change. Returns the content of summary.json.

    Its `change`, `before` and `after` are shaped like the `estimate` of `run`. With plots from one date only,
    `change` is None.
    """
    options = replace(options, dates=None)  # a config that also serves `run` may have them
    with workspace(options, CHANGE_FILES) as work, head_start(options) as ahead:
        visits = sample_visits(*open_dates(options, work.scratch), options)
        site, fitted = visits.plots.site, fit_dates(visits, options, full_diagnostics=not options.map_only)
        if not options.skip_unvisited:
            check_blank_visits(visits, fitted.held_out)
        ahead.begin_report(fitted.model)
        job = difference_job(visits, fitted, options.confidence, map_only=options.map_only)
        mapped, quantity = make_map(work, site, job, options), model_quantity(fitted.model, options)
        found = None if options.map_only else estimate_dates(visits, fitted, mapped.totals, quantity)
        return publish_change(work.stage, visits, fitted, mapped, found, options, ahead)
