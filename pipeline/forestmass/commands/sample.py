"""`forestmass sample`: the predictors at the plots."""

import logging

from forestmass.errors import Problems
from forestmass.field.survey import read_survey
from forestmass.mapping.at_plots import sample_plots
from forestmass.mapping.site import open_site, scratch_folder
from forestmass.model.imagery_column import imagery_column
from forestmass.options.commands import SampleOptions
from forestmass.options.entry import command
from forestmass.options.outputs import output_file
from forestmass.tables import write_table
from forestmass.tables.writing import Column

log = logging.getLogger(__name__)


@command(SampleOptions)
def sample(options: SampleOptions) -> dict[str, Column]:
    """Write a row for every plot, with its features or why it has none. Returns the columns."""
    problems = Problems()
    with output_file(options) as path, scratch_folder() as scratch:
        with problems.gather():
            survey = read_survey(options, options.datum_shift, need_target=False)
        site = open_site(options, scratch, problems)
        problems.raise_any()
        assert site
        sampled, plots = (
            sample_plots(site, survey, site.stack.usual()),
            survey.plots,
        )
        columns = sampled.columns()
        if plots.target:
            # `train` reads a unit from the header, so one that states another than ours is not kept on it.
            stated = None if survey.trees else plots.table.unit(plots.target)
            as_read = stated and stated.name != plots.unit and not options.unit
            columns[plots.target] = plots.table.numbers(plots.target) if as_read else plots.observed
            columns["observed"] = plots.observed
        columns["excluded"] = sampled.excluded()
        columns |= imagery_column(site.stack.scenes, len(plots.ids))
        write_table(path, columns)
    log.info(
        "%s: %d plots%s",
        options.out,
        len(plots.ids),
        f"; excluded: {sampled.tally()}" if sampled.tally() else "",
    )
    return columns
