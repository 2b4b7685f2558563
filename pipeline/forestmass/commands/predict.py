"""`forestmass predict`: a stored model over rasters or over a table."""

import logging
from typing import Any

import numpy as np

from forestmass.errors import InputError
from forestmass.model.stored import Model
from forestmass.model.table_features import feature_columns
from forestmass.notices import warn
from forestmass.options.commands import PredictOptions
from forestmass.options.entry import command
from forestmass.options.outputs import output_file
from forestmass.tables import read_table, write_table
from forestmass.tables.results import with_results
from forestmass.workflow.fit import model_quantity, stored_surface
from forestmass.workflow.head_start import head_start
from forestmass.workflow.map import workspace
from forestmass.workflow.open import open_inputs
from forestmass.workflow.publish import output_names
from forestmass.workflow.stages import from_surface
from forestmass.workflow.stored_model import open_model

log = logging.getLogger(__name__)


@command(PredictOptions)
def predict(options: PredictOptions) -> dict[str, Any]:
    """Map a model and return the summary; or, given `table`, add a column `predicted` and return the columns.

    `model` is a model.json, or any fitted scikit-learn regressor. A regressor that does not know its
    features' names needs them as `features`; it gives a map and its sum, with no interval.
    """
    model, options = open_model(options)
    if options.table:
        if options.imagery and not options.config:
            raise InputError("Give --table or --imagery, not both.")
        return _predict_table(model, options)
    model_quantity(model, options)
    with workspace(options, output_names(options)) as work, head_start(options) as ahead:
        site = open_inputs(options, work.scratch, model=model).site
        return from_surface(stored_surface(site, model, options), options, work, ahead)


def _predict_table(model: Model, options: PredictOptions) -> dict[str, Any]:
    with output_file(options) as staged:
        table = read_table(options.table, sheet=options.sheet)
        x = np.column_stack(list(feature_columns(table, model.features).values()))
        complete, predicted = np.isfinite(x).all(axis=1), np.full(len(x), np.nan)
        if complete.any():
            predicted[complete] = model.network.predict(x[complete])[:, 0]
        if not complete.all():
            warn("mapping.blank_features", file=table.path.name, count=int((~complete).sum()))
        columns = with_results(table, {"predicted": predicted})
        write_table(staged, columns)
    log.info("%s: %d predictions, in %s", options.out, complete.sum(), model.unit)
    return columns
