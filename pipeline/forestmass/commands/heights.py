"""The `heights` commands."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from forestmass.errors import InputError
from forestmass.heights import checks, levelling
from forestmass.heights.blunders import find_blunders
from forestmass.heights.candidates import Choice, choose
from forestmass.heights.control import (
    ELLIPSOIDAL,
    Levelled,
    find_anomaly,
    merge_repeats,
    read_heights,
    read_levelled,
)
from forestmass.heights.frame import Frame, reproject
from forestmass.heights.geoid import Geoid, read_geoid
from forestmass.heights.grid import write_grid
from forestmass.heights.model import HeightModel, geoid_heights, outside_km
from forestmass.heights.options import HeightConvertOptions, HeightFitOptions, PointOptions
from forestmass.heights.paper import run_schemes
from forestmass.heights.positions import locate, positions_in
from forestmass.heights.results import residual_columns, summarise, tell
from forestmass.network.layers import Array
from forestmass.options.entry import command
from forestmass.options.outputs import output_file, output_folder
from forestmass.stored import read_model, write_json, write_model
from forestmass.tables import Table, read_table, write_table
from forestmass.tables.results import as_columns, named_or_as_fitted, with_results

log = logging.getLogger(__name__)

KIND = "heights"


@command(HeightFitOptions)
def fit_heights(given: HeightFitOptions) -> dict[str, Any]:
    """Fit the height anomaly, write the model into the folder `out`, and return what summary.json holds."""
    from forestmass.heights.figures import draw_residuals

    limits = levelling.limits_for(given.tolerances, given.limit)
    control, frame, headers = _read_control(given.points, given)
    groups = [control, _read_check(given.check, given, control, frame, headers)] if given.check else [control]
    positions = np.vstack([group.positions for group in groups])
    geoid = _read_geoid(Path(given.geoid), groups, frame) if given.geoid else None
    places = frame.places(positions)
    values = np.concatenate([group.anomaly for group in groups]) - geoid_heights(geoid, frame, positions)
    with output_folder(given, ["model.json"]) as folder, threadpool_limits(1):
        choice = _choose(places, values, len(control), given)
        model = HeightModel(choice.method, frame, choice.surface, geoid, positions[choice.fitted], headers)
        blunders = find_blunders(places[: len(control)], values[: len(control)])
        residuals = residual_columns(model, groups, choice, blunders)
        summary = summarise(residuals, choice, limits)
        if frame.crs:
            summary["grid_difference_m"] = write_grid(folder / "anomaly.tif", model)
        write_model(folder / "model.json", KIND, model.to_dict())
        write_json(folder / "summary.json", summary)
        write_table(folder / "candidates.csv", as_columns(choice.trials))
        write_table(folder / "residuals.csv", residuals)
        draw_residuals(folder / "residuals.png", places * frame.radius_km, residuals["point"], choice)
    tell(summary, control, blunders)
    return summary


@command(HeightConvertOptions)
def convert_heights(given: HeightConvertOptions) -> None:
    """Write the points with their `normal_height`."""
    fitted = read_model(given.model, KIND, HeightModel.from_dict)
    table = _read_table(given.points, given)
    chosen = named_or_as_fitted(table, asdict(given), fitted.headers)
    positions = positions_in(fitted.frame, table, chosen, given.crs)
    ellipsoidal = read_heights(table, table.find(ELLIPSOIDAL, chosen["ellipsoidal_height"]))
    if np.isnan(ellipsoidal + positions.sum(axis=1)).all():
        raise InputError(f"{table.path}: no row has both a position and an ellipsoidal height. Fill them in.")
    anomaly, outside = _anomaly_and_distance(fitted, table, positions)
    results = {
        "normal_height": (ellipsoidal - anomaly).round(4),
        "height_anomaly": anomaly.round(4),
        "outside_hull": [None if np.isnan(km) else int(km > 0) for km in outside],
        "outside_km": outside,
    }
    with output_file(given) as path:
        write_table(path, with_results(table, results))
    log.info("%s: the normal heights of %d points", given.out, np.isfinite(ellipsoidal - anomaly).sum())
    if (blank := np.isnan(ellipsoidal + outside)).any():
        log.warning("%d rows lack a position or an ellipsoidal height, and are left blank", blank.sum())
    if (outside > 0).any():
        log.warning(
            "%d points lie outside the control points' hull, by up to %.3f km, where the accuracy is unknown: "
            "see outside_hull", np.sum(outside > 0), np.nanmax(outside),
        )  # fmt: skip


def _read_table(path: str | Path, given: PointOptions) -> Table:
    names = given.columns.split(",") if given.columns else None
    return read_table(path, sheet=given.sheet, columns=names)


def _read_control(path: str | Path, given: HeightFitOptions) -> tuple[Levelled, Frame, dict[str, str]]:
    table = _read_table(path, given)
    located = locate(table, asdict(given), given.crs)
    height_headers = find_anomaly(table, asdict(given))
    control = read_levelled(table, located.positions, height_headers, given.point_id)
    frame = Frame.around(control.positions, located.crs)
    control = merge_repeats(control, frame)
    checks.check_control(control, frame, given.method)
    return control, frame, located.headers | height_headers


def _read_check(
    path: Path, given: HeightFitOptions, control: Levelled, frame: Frame, headers: Mapping[str, str]
) -> Levelled:
    table = _read_table(path, replace(given, sheet=given.check_sheet))
    chosen = named_or_as_fitted(table, asdict(given), headers)
    positions = positions_in(frame, table, chosen, given.crs)
    check = read_levelled(table, positions, find_anomaly(table, chosen), given.point_id)
    checks.check_not_swapped(check.positions, control.positions, frame, check.where)
    distance = outside_km(frame, control.positions, check.positions)
    check = check.take(~checks.too_far(distance, frame, check.where))
    return checks.independent(check, control, frame)


def _read_geoid(path: Path, groups: Sequence[Levelled], frame: Frame) -> Geoid:
    if frame.crs is None:
        raise InputError(f"{groups[0].path}: plane coordinates cannot be placed on the geoid. Set --crs.")
    positions = np.vstack([group.positions for group in groups])
    geoid = read_geoid(path, reproject(positions, frame.crs, frame.lon_lat_crs))
    for group in groups:
        checks.check_covered(geoid_heights(geoid, frame, group.positions), group.where)
    checks.check_datum(groups[0], geoid_heights(geoid, frame, groups[0].positions))
    return geoid


def _choose(places: Array, values: Array, control: int, given: HeightFitOptions) -> Choice:
    if given.recipe == "robust":
        return choose(places, values, control, given.method, given.seed)
    if given.method:
        raise InputError("--recipe paper has its own networks. Leave out --method.")
    return run_schemes(places, values, control, given.seed)


def _anomaly_and_distance(model: HeightModel, table: Table, positions: Array) -> Array:
    """[2, n]: the anomaly, and the km outside the hull. Both are NaN where a position is blank."""
    placed = np.flatnonzero(np.isfinite(positions).all(axis=1))
    known = positions[placed]

    def where(index: int) -> str:
        return f"{table.path}: row {table.row_number(placed[index])}"

    checks.check_not_swapped(known, model.control, model.frame, where)
    results = np.full((2, len(table)), np.nan)
    anomaly, distance = model.anomaly(known), outside_km(model.frame, model.control, known)
    checks.check_covered(anomaly, where)
    results[:, placed] = np.where(checks.too_far(distance, model.frame, where), np.nan, anomaly), distance
    return results
