"""`forestmass study`: the Pu'er study's comparisons on the user's plots, beside other models."""

import logging

import numpy as np
from threadpoolctl import threadpool_limits

from forestmass.apps.study.options import StudyOptions
from forestmass.apps.study.plots import read_study_plots, split_in_thirds
from forestmass.apps.study.results import (
    CHOSEN,
    STUDY_FILES,
    UNAIDED,
    Row,
    announce,
    draw_figures,
    model_rows,
    search_tables,
    write_predictions,
)
from forestmass.apps.study.rivals import rival_predictions
from forestmass.apps.study.search import search
from forestmass.network.folds import NEVER
from forestmass.options.entry import command
from forestmass.options.outputs import output_folder
from forestmass.tables import write_table
from forestmass.tables.results import as_columns

log = logging.getLogger(__name__)


@command(StudyOptions)
def study(options: StudyOptions) -> dict[str, list[Row]]:
    """Compare trainers, sizes and models on a table's rows. Returns the rows of each CSV file, by name.

    `recipe` says what model.json holds.
    """
    with output_folder(options, STUDY_FILES) as stage, threadpool_limits(1):
        raw, usual, row_numbers = read_study_plots(options.table, options)
        thirds, epochs = split_in_thirds(raw.groups, options.seed), options.epochs
        check = thirds == 0
        log.info("Fitting to %d plots and checking on %d", (~check).sum(), check.sum())
        fold = np.where(check, 0, NEVER)
        found = search(
            raw.x,
            raw.y,
            fold,
            groups=raw.groups,
            floor=raw.floor,
            epochs=epochs,
            seed=options.seed,
            workers=options.workers,
        )
        rivals = rival_predictions(raw, usual, thirds, epochs, options.seed)
        on_check = {CHOSEN: found.trials[found.chosen].predicted, UNAIDED: found.unaided}
        on_check |= {name: predicted[check] for name, predicted in rivals.items()}
        tables = search_tables(found, raw.y[check])
        tables["models"] = model_rows("check third", raw.y[check], on_check)
        tables["models"] += model_rows("each third in turn", raw.y, rivals)
        for name, rows in tables.items():
            write_table(stage / f"{name}.csv", as_columns(rows))
        write_predictions(stage / "predictions.csv", row_numbers[check], raw.y[check], on_check)
        draw_figures(stage, raw.y[check], raw.unit, found, tables["hidden_units"], on_check)
        training = raw if options.recipe == "paper" else usual
        training.model(training.fit(options.recipe, options.seed), options.recipe, options.seed).save(stage)
    announce(found.chosen, tables["models"], raw.unit)
    return tables
