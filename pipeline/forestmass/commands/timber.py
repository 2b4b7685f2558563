"""The `timber` commands."""

import logging
from typing import Any

from pydantic import TypeAdapter

from forestmass.apps.timber.comparisons import COMPARISON_FILES, compare
from forestmass.apps.timber.model import KIND, LEAST_STANDS, OutturnModel, accuracy, fit_outturn
from forestmass.apps.timber.options import TimberFitOptions, TimberPredictOptions, TimberTableOptions
from forestmass.apps.timber.outturn import read_shares
from forestmass.apps.timber.results import (
    class_stands,
    held_out_columns,
    log_accuracy,
    outturn_columns,
    range_columns,
)
from forestmass.apps.timber.stands import VARIABLES, assortment_headers, read_stands
from forestmass.errors import InputError
from forestmass.field.plots.order import content_order
from forestmass.options.entry import command
from forestmass.options.outputs import output_file, output_folder
from forestmass.stored import read_model, write_json, write_model
from forestmass.tables import write_table
from forestmass.tables.results import as_columns, with_results

log = logging.getLogger(__name__)


@command(TimberFitOptions)
def fit_timber(options: TimberFitOptions) -> list[dict[str, Any]]:
    """Fit outturn rates, write the model into the folder `out`, and return each assortment's held-out accuracy."""
    from forestmass.apps.timber.figures import draw_accuracy, draw_comparisons

    files = ["model.json", "summary.json", "accuracy.csv", "accuracy.png", "held_out.csv"]
    with output_folder(options, files if options.skip_comparisons else [*files, *COMPARISON_FILES]) as stage:
        felled = read_stands(options.stands, options, {})
        headers = assortment_headers(felled, options.assortments)
        names, shares = tuple(headers), read_shares(felled, list(headers.values()), options.outturn)
        complete = felled.complete
        rows = [row for row in content_order([felled.inputs, shares]) if complete[row]]
        if len(rows) < LEAST_STANDS:
            raise InputError(
                f"{options.stands}: only {len(rows)} complete stands. Give at least {LEAST_STANDS}."
            )
        inputs, shares = felled.inputs[rows], shares[rows]
        network, held_out = fit_outturn(inputs, shares, options.seed)
        scores = accuracy(names, shares, held_out)
        model = OutturnModel(names, network, inputs, felled.headers, options.volume_unit)
        write_model(stage / "model.json", KIND, vars(model))
        write_json(stage / "summary.json", {"stands": len(rows), "accuracy": scores})
        write_table(stage / "accuracy.csv", as_columns(scores))
        write_table(
            stage / "held_out.csv", held_out_columns(felled, rows, names, shares, held_out["network"])
        )
        draw_accuracy(stage / "accuracy.png", scores, shares, held_out["network"])
        if not options.skip_comparisons:
            tables = compare(inputs, shares, options.seed)
            for setting, table in tables.items():
                write_table(stage / f"compare_{setting}.csv", table)
            draw_comparisons(stage / "comparisons.png", tables)
    log_accuracy(scores)
    return scores


@command(TimberPredictOptions)
def predict_timber(options: TimberPredictOptions) -> None:
    """Write the stands with each assortment's rate and volume."""
    with output_file(options) as staged:
        model = read_model(options.model, KIND, TypeAdapter(OutturnModel).validate_python)
        new = read_stands(options.stands, options, model.headers)
        if model.volume_unit and not new.table.given_unit(new.headers["volume"], options.volume_unit):
            raise InputError(
                f"{options.stands}: the model was fitted with --volume-unit {model.volume_unit}. Set it here too."
            )
        results = outturn_columns(model, new.inputs, new.volume) | range_columns(model, new)
        write_table(staged, with_results(new.table, results))
    log.info("%s: the outturn of %d stands", options.out, new.complete.sum())


@command(TimberTableOptions)
def timber_table(options: TimberTableOptions) -> None:
    """Write rates and m³/ha by DBH and height class.

    `out` is a file, or a folder for table.csv and table.xlsx.
    """
    out = options.out
    targets = [out / "table.csv", out / "table.xlsx"] if out.is_dir() or not out.suffix else [out]
    with output_file(options, targets[0], [target.name for target in targets[1:]]) as staged:
        model = read_model(options.model, KIND, TypeAdapter(OutturnModel).validate_python)
        classes = class_stands(model, options)
        inputs = dict(zip(VARIABLES, classes.T, strict=True))
        columns = inputs | outturn_columns(model, classes, inputs["volume"])
        for target in targets:
            write_table(staged.with_name(target.name), columns)
    log.info("%s: the outturn of %d classes", ", ".join(map(str, targets)), len(classes))
