"""`forestmass train`: a model from any table."""

from typing import Any

from threadpoolctl import threadpool_limits

from forestmass.model.diagnostics import announce_accuracy, diagnose
from forestmass.model.table_features import table_inputs
from forestmass.options.commands import TrainOptions
from forestmass.options.entry import command
from forestmass.options.outputs import output_folder
from forestmass.tables import read_table


@command(TrainOptions)
def train(options: TrainOptions) -> dict[str, Any]:
    """Fit a model to a table's rows and write `out`/model.json. Returns its held-out accuracy."""
    training = table_inputs(read_table(options.table, sheet=options.sheet), options)
    with output_folder(options, ["model.json"]) as stage, threadpool_limits(1):
        fit = training.fit(options.recipe, options.seed)
        notes = {"diagnostics": diagnose(training, fit, options.recipe, options.seed)}
        model = training.model(fit, options.recipe, options.seed, notes=notes)
        announce_accuracy(model)
        model.save(stage)
    return dict(model.training["accuracy"])
