"""The stages in their order. `run` has one date, `change` two, `assess` a ready-made map, and `predict` no plots."""

from forestmass.errors import Problems
from forestmass.options.commands import AssessOptions, MapOptions, RunOptions
from forestmass.report.summary import Summary
from forestmass.workflow.assess_checks import check_gaps
from forestmass.workflow.estimate import estimate_map
from forestmass.workflow.fit import Fitted, fit_footprints, fit_surface
from forestmass.workflow.head_start import HeadStart, head_start
from forestmass.workflow.map import Workspace, decoding_ahead, make_map, workspace
from forestmass.workflow.open import open_inputs
from forestmass.workflow.publish import output_names, publish
from forestmass.workflow.sample import sample_survey


def from_plots(options: RunOptions) -> Summary:
    """All six stages. Returns the content of summary.json."""
    with workspace(options, output_names(options)) as work, head_start(options) as ahead:
        return from_surface(to_surface(options, work), options, work, ahead)


def to_surface(options: RunOptions, work: Workspace) -> Fitted:
    """The first three stages."""
    problems = Problems()
    inputs = open_inputs(options, work.scratch, deferred=problems)
    if not inputs.survey:
        return fit_footprints(inputs, options)
    sampled = sample_survey(inputs, options, problems)
    with decoding_ahead(inputs.site, options):
        return fit_surface(sampled, options)


def from_surface(
    fitted: Fitted, options: MapOptions, work: Workspace, ahead: HeadStart, **more: object
) -> Summary:
    """The last three stages. `more` are further keys of the summary."""
    ahead.begin_report(fitted.record, fitted.quantity.unit)
    mapped = make_map(work, fitted.site, fitted.job, options)
    if isinstance(options, AssessOptions) and fitted.at_plots:
        check_gaps(fitted.at_plots.design.layout, mapped.totals.ledger, options)
    return publish(work.stage, estimate_map(fitted, mapped), options, ahead, more)
