"""`forestmass run`: every stage."""

from forestmass.mapping.estimation import estimate_map
from forestmass.mapping.fitting import fit_model
from forestmass.mapping.maps import make_map, model_job, workspace
from forestmass.mapping.plot_set import open_inputs, sample_survey
from forestmass.options.commands import RunOptions
from forestmass.options.entry import command
from forestmass.report.head_start import head_start
from forestmass.report.publish import RUN_FILES, publish_map
from forestmass.report.summary import Summary


@command(RunOptions)
def run(options: RunOptions) -> Summary:
    """Train on the plots, map the region and estimate its total. Returns the content of summary.json.

    Keywords have the names of the flags, as in `run(imagery="scenes", plots="plots.csv", out="out", ...)`,
    and take the place of the config's.
    """
    with workspace(options, RUN_FILES) as work, head_start(options) as ahead:
        opened = open_inputs(options, work.scratch)
        plots = sample_survey(opened, options)
        fitted = fit_model(plots, options, full_diagnostics=not options.map_only)
        ahead.begin_report(fitted.model)
        mapped = make_map(
            work, plots.site, model_job(plots.site, fitted.model, map_only=options.map_only), options
        )
        estimate = estimate_map(plots.site, mapped, fitted.model, fitted.evidence, options)
        return publish_map(work.stage, plots.site, fitted, mapped, estimate, options, ahead)
