"""`forestmass study`: the Pu'er study's comparisons on the user's plots, beside other models."""

import logging

from threadpoolctl import threadpool_limits

from forestmass.apps.study.experiment import read_study_plots, rival_predictions, search, split_in_thirds
from forestmass.apps.study.options import StudyOptions
from forestmass.apps.study.results import (
    CHOSEN,
    LEAVE_ONE_OUT,
    STUDY_FILES,
    StudyRow,
    announce,
    draw_figures,
    model_rows,
    search_tables,
    write_predictions,
)
from forestmass.options.entry import command
from forestmass.options.outputs import output_folder
from forestmass.tables import write_table
from forestmass.tables.results import as_columns

log = logging.getLogger(__name__)


@command(StudyOptions)
def study(options: StudyOptions) -> dict[str, list[StudyRow]]:
    """Compare trainers, sizes and models on a table's rows. Returns the rows of each CSV file, by name.

    `recipe` says what model.json holds.
    """
    with output_folder(options, STUDY_FILES) as stage, threadpool_limits(1):
        in_degrees, circular, row_numbers = read_study_plots(options)
        thirds = split_in_thirds(in_degrees.groups, options.seed)
        check = thirds == 0
        log.info("Fitting to %d plots and checking on %d", (~check).sum(), check.sum())
        found = search(in_degrees, check, options)
        rivals = rival_predictions(in_degrees, circular, thirds, options.epochs, options.seed)
        on_check = {CHOSEN: found.trials[found.chosen].predicted, LEAVE_ONE_OUT: found.leave_one_out}
        on_check |= {name: predicted[check] for name, predicted in rivals.items()}
        tables = search_tables(found, in_degrees.y[check])
        tables["models"] = model_rows("check third", in_degrees.y[check], on_check)
        tables["models"] += model_rows("each third in turn", in_degrees.y, rivals)
        for name, rows in tables.items():
            write_table(stage / f"{name}.csv", as_columns(rows))
        write_predictions(stage / "predictions.csv", row_numbers[check], in_degrees.y[check], on_check)
        draw_figures(stage, in_degrees.y[check], in_degrees.unit, found, tables["hidden_units"], on_check)
        training = in_degrees if options.recipe == "paper" else circular
        training.model(training.fit(options.recipe, options.seed), options.recipe, options.seed).save(stage)
    announce(found.chosen, tables["models"], in_degrees.unit)
    return tables
