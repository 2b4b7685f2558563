"""`forestmass run`, `change` and `assess`: from plots to an estimate."""

from forestmass.options.commands import AssessOptions, ChangeOptions, RunOptions
from forestmass.options.entry import command
from forestmass.report.summary import Summary
from forestmass.workflow.stages import from_plots


@command(RunOptions)
def run(options: RunOptions) -> Summary:
    """Train on the plots, map the region and estimate its total. Returns the content of summary.json.

    Keywords have the names of the flags, as in `run(imagery="scenes", plots="plots.csv", out="out", ...)`,
    and take the place of the config's.
    """
    return from_plots(options)


@command(ChangeOptions)
def change(options: ChangeOptions) -> Summary:
    """Map two dates with one model, and estimate the net change. Returns the content of summary.json.

    Its `change`, `before` and `after` are shaped like the `estimate` of `run`. With plots from one date only,
    `change` is None.
    """
    return from_plots(options)


@command(AssessOptions)
def assess(options: AssessOptions) -> Summary:
    """Check a ready-made map against the plots, and correct its total. Returns the content of summary.json.

    It has the map's `accuracy`, its plain sum `map_total`, and the corrected `estimate`. No network is fitted.
    """
    return from_plots(options)
