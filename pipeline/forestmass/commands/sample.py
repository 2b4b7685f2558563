"""`forestmass sample`: the predictors at the plots."""

import logging
from pathlib import Path
from typing import Any

from forestmass.errors import Problems
from forestmass.field.survey import read_survey
from forestmass.mapping.at_plots import sample_plots
from forestmass.mapping.site import open_site, scratch_folder
from forestmass.model.imagery_column import imagery_column
from forestmass.options.config import input_paths, load_settings
from forestmass.options.groups import split
from forestmass.tables import write_table
from forestmass.tables.writing import Column
from forestmass_tiles.publish import staged_file

log = logging.getLogger(__name__)


def sample(config: str | Path | None = None, **options: Any) -> dict[str, Column]:
    """Write a row for every plot, with its features or why it has none. Returns the columns."""
    settings, problems = load_settings(config, options, "plots", "out"), Problems()
    assert settings.out
    with staged_file(settings.out, input_paths(settings)) as path, scratch_folder() as scratch:
        with problems.gather():
            survey = read_survey(settings, need_target=False)
        site = open_site(settings, scratch, problems)
        problems.raise_any()
        assert site
        sampled, plots = (
            sample_plots(site, survey, site.predictors.usual(split(settings.extra))),
            survey.plots,
        )
        columns = sampled.columns()
        if plots.target:
            # `train` reads a unit from the header, so one that states another than ours is not kept on it.
            stated = None if survey.trees else plots.table.unit(plots.target)
            as_read = stated and stated.name != plots.unit and not settings.unit
            columns[plots.target] = plots.table.numbers(plots.target) if as_read else plots.observed
            columns["observed"] = plots.observed
        columns["excluded"] = sampled.excluded()
        columns |= imagery_column(site.predictors.scenes, len(plots.ids))
        write_table(path, columns)
    log.info(
        "%s: %d plots%s",
        settings.out,
        len(plots.ids),
        f"; excluded: {sampled.tally()}" if sampled.tally() else "",
    )
    return columns
