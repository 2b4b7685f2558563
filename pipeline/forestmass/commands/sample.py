"""`forestmass sample`: the predictors at the plots."""

import logging

from forestmass.errors import Problems
from forestmass.field.survey import Survey, read_survey
from forestmass.model.provenance import provenance_column
from forestmass.options.commands import SampleOptions
from forestmass.options.entry import command
from forestmass.options.outputs import output_file
from forestmass.site import open_site, scratch_folder
from forestmass.site.at_plots import sample_plots
from forestmass.site.class_layers import with_plot_classes
from forestmass.site.value_checks import check_values
from forestmass.tables import units, write_table
from forestmass.tables.writing import Column

log = logging.getLogger(__name__)


@command(SampleOptions)
def sample(options: SampleOptions) -> dict[str, Column]:
    """Write a row for every plot, with its features or why it has none. Returns the columns."""
    problems, survey = Problems(), None
    with output_file(options) as path, scratch_folder() as scratch:
        with problems.gather():
            survey = read_survey(options, options.datum_shift, need_target=False)
        if site := open_site(options, scratch, problems):
            check_values(site, problems, survey)
        problems.raise_any()
        assert site and survey
        site = with_plot_classes(site, survey)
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
