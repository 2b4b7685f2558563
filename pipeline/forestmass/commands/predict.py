"""`forestmass predict`: a stored model over rasters or over a table."""

import logging
from typing import Any

import numpy as np

from forestmass.errors import InputError, Problems
from forestmass.mapping.estimation import estimate_map, model_quantity
from forestmass.mapping.maps import make_map, model_job, workspace
from forestmass.mapping.stored_model import check_fit, open_model
from forestmass.model.stored import Model
from forestmass.model.table_features import feature_columns
from forestmass.notices import warn
from forestmass.options.commands import PredictOptions
from forestmass.options.entry import command
from forestmass.options.outputs import output_file
from forestmass.report.head_start import head_start
from forestmass.report.publish import MAP_FILES, publish_map
from forestmass.site import open_site
from forestmass.site.preflight import check_mask_choice, check_site
from forestmass.tables import read_table, write_table
from forestmass.tables.results import with_results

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
    with workspace(options, MAP_FILES) as work, head_start(options) as ahead:
        problems = Problems()
        check_mask_choice(options, problems)
        if site := open_site(options, work.scratch, problems):
            if site.is_whole:
                with problems.gather():
                    site = check_fit(site, model)
            check_site(site, problems)
        problems.raise_any()
        assert site
        ahead.begin_report(model)
        mapped = make_map(work, site, model_job(site, model, map_only=options.map_only), options)
        estimate = estimate_map(site, mapped, model, None, options)
        return publish_map(work.stage, site, model, mapped, estimate, options, ahead)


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
