"""`forestmass sample`: the predictors at the plots."""

import logging

from forestmass.field.survey import Survey
from forestmass.model.provenance import provenance_column
from forestmass.options.commands import SampleOptions
from forestmass.options.entry import command
from forestmass.options.outputs import output_file
from forestmass.site.at_plots import sample_plots
from forestmass.site.class_layers import with_plot_classes
from forestmass.tables import units, write_table
from forestmass.tables.writing import Column
from forestmass.workflow.open import open_inputs, scratch_folder

log = logging.getLogger(__name__)


@command(SampleOptions)
def sample(options: SampleOptions) -> dict[str, Column]:
    """Write a row for every plot, with its features or why it has none. Returns the columns."""
    with output_file(options) as path, scratch_folder() as scratch:
        inputs = open_inputs(options, scratch)
        survey = inputs.survey
        assert survey
        site = with_plot_classes(inputs.site, survey)
        sampled, plots = sample_plots(site, survey, site.stack.usual()), survey.plots
        measured = _measured(survey, options.unit)
        converted = [header for header, values in measured.items() if values is plots.observed]
        columns = survey.in_file_order(
            sampled.columns()
            | measured
            | {"excluded": sampled.excluded()}
            | provenance_column(site.stack.scenes, sampled.features, plots, converted)
        )
        write_table(path, columns)
    log.info(
        "%s: %d plots%s",
        options.out,
        len(plots.ids),
        f"; excluded: {sampled.tally()}" if sampled.tally() else "",
    )
    return columns


def _measured(survey: Survey, stated: str | None) -> dict[str, Column]:
    """The target as `observed`, and under its own header as long as the unit in that stays true."""
    plots = survey.plots
    if not plots.target:
        return {}
    own = None if survey.trees else plots.table.unit(plots.target)
    header, values = plots.target, plots.observed
    if own and own.name != plots.unit and own.name != "ha":
        if stated or own.kind == "mass per plot":
            header = f"{units.split_header(header).name} ({plots.unit})"
        else:
            values = plots.table.numbers(header)
    return {header: values, "observed": plots.observed}
