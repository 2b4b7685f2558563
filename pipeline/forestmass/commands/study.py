"""`forestmass study`: the Pu'er study's comparisons on the user's plots, beside other models."""

import logging

from threadpoolctl import threadpool_limits

from forestmass.apps.study.experiment import read_study_plots, rival_predictions, search, split_in_thirds
from forestmass.apps.study.options import StudyOptions
from forestmass.apps.study.results import STUDY_FILES, StudyRow, announce, write_results
from forestmass.options.entry import command
from forestmass.options.outputs import output_folder

log = logging.getLogger(__name__)


@command(StudyOptions)
def study(options: StudyOptions) -> dict[str, list[StudyRow]]:
    """Compare trainers, sizes and models on a table's rows. Returns the rows of each CSV file, by name.

    `recipe` says what model.json holds.
    """
    with output_folder(options, STUDY_FILES) as stage, threadpool_limits(1):
        in_degrees, circular = read_study_plots(options)
        thirds = split_in_thirds(in_degrees.groups, options.seed)
        check = thirds == 0
        log.info("Fitting to %d plots and checking on %d", (~check).sum(), check.sum())
        found = search(in_degrees, check, options)
        rivals = rival_predictions(in_degrees, circular, thirds, options.epochs, options.seed)
        tables = write_results(stage, in_degrees, check, found, rivals)
        training = in_degrees if options.recipe == "paper" else circular
        training.model(training.fit(options.recipe, options.seed), options.recipe, options.seed).save(stage)
    announce(found.chosen, tables["models"], in_degrees.unit)
    return tables
