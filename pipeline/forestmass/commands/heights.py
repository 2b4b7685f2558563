"""The `heights` commands."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from threadpoolctl import threadpool_limits

from forestmass.apps.heights import levelling
from forestmass.apps.heights.candidates import choose, run_schemes
from forestmass.apps.heights.conversion import converted_columns
from forestmass.apps.heights.grid import write_grid
from forestmass.apps.heights.model import KIND, HeightModel, geoid_heights
from forestmass.apps.heights.options import HeightConvertOptions, HeightFitOptions
from forestmass.apps.heights.reading import geoid_under, read_fit_inputs, read_points
from forestmass.apps.heights.results import announce, in_file_order, residual_columns, summarise
from forestmass.apps.heights.splines import find_blunders
from forestmass.errors import InputError
from forestmass.options.entry import command
from forestmass.options.outputs import output_file, output_folder
from forestmass.stored import read_model, write_json, write_model
from forestmass.tables import write_table
from forestmass.tables.results import as_columns, with_results

log = logging.getLogger(__name__)


@command(HeightFitOptions)
def fit_heights(options: HeightFitOptions) -> dict[str, Any]:
    """Fit the height anomaly, write the model into the folder `out`, and return what summary.json holds."""
    from forestmass.apps.heights.figures import draw_residual_map

    if options.recipe == "paper" and options.method:
        raise InputError("--recipe paper has its own networks. Leave out --method.")
    files = ["model.json", "summary.json", "anomaly.tif", "candidates.csv", "residuals.csv", "residuals.png"]
    with output_folder(options, files) as stage, threadpool_limits(1):
        limits = levelling.limits_for(options.tolerances, options.limit)
        groups, frame, headers = read_fit_inputs(options)
        control = groups[0]
        positions = np.vstack([group.positions for group in groups])
        geoid = geoid_under(Path(options.geoid), groups, frame) if options.geoid else None
        places = frame.places(positions)
        values = np.concatenate([group.anomaly for group in groups]) - geoid_heights(geoid, frame, positions)
        if options.recipe == "paper":
            choice = run_schemes(places, values, len(control), options.seed)
        else:
            choice = choose(places, values, len(control), options.method, options.seed)
        model = HeightModel(
            choice.method, frame, choice.surface, geoid, positions[choice.fitted], headers, options.degrees
        )
        blunders = find_blunders(places[: len(control)], values[: len(control)])
        residuals = residual_columns(model, groups, choice, blunders)
        summary = summarise(residuals, choice, limits)
        if frame.crs:
            summary["grid_difference_m"] = write_grid(stage / "anomaly.tif", model)
        write_model(stage / "model.json", KIND, vars(model))
        write_json(stage / "summary.json", summary)
        write_table(stage / "candidates.csv", as_columns(choice.trials))
        write_table(stage / "residuals.csv", in_file_order(residuals, groups))
        draw_residual_map(stage / "residuals.png", places * frame.radius_km, residuals["point"], choice)
    announce(summary, control, blunders)
    return summary


@command(HeightConvertOptions)
def convert_heights(options: HeightConvertOptions) -> None:
    """Write the points with their `normal_height`."""
    with output_file(options) as staged:
        model = read_model(options.model, KIND, TypeAdapter(HeightModel).validate_python)
        table = read_points(options.points, options)
        results = converted_columns(model, table, options)
        write_table(staged, with_results(table, results))
    log.info("%s: the normal heights of %d points", options.out, np.isfinite(results["normal_height"]).sum())
