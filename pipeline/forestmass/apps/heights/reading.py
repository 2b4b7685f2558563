"""The inputs of the `heights` commands, read and checked."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from forestmass.apps.heights import checks
from forestmass.apps.heights.control import (
    Levelled,
    find_anomaly,
    merge_repeats,
    read_levelled,
)
from forestmass.apps.heights.frame import Frame, reproject
from forestmass.apps.heights.geoid import Geoid, read_geoid
from forestmass.apps.heights.model import geoid_heights, outside_km
from forestmass.apps.heights.options import HeightFitOptions, PointOptions
from forestmass.apps.heights.positions import locate, positions_in
from forestmass.errors import InputError
from forestmass.tables import Table, read_table
from forestmass.tables.results import named_or_as_fitted


def read_points(path: str | Path, options: PointOptions) -> Table:
    """A table of points, which may have no header."""
    names = options.columns.split(",") if options.columns else None
    return read_table(path, sheet=options.sheet, columns=names)


def read_control(path: str | Path, options: HeightFitOptions) -> tuple[Levelled, Frame, dict[str, str]]:
    """The control points, the frame around them, and the headers that they were read by."""
    table = read_points(path, options)
    located = locate(table, asdict(options), options.crs)
    height_headers = find_anomaly(table, asdict(options))
    control = read_levelled(table, located.positions, height_headers, options.point_id)
    frame = Frame.around(control.positions, located.crs)
    control = merge_repeats(control, frame)
    checks.check_control(control, frame, options.method)
    return control, frame, located.headers | height_headers


def read_check(
    path: Path, options: HeightFitOptions, control: Levelled, frame: Frame, headers: Mapping[str, str]
) -> Levelled:
    """The check points that are near the control points, and are none of them."""
    table = read_points(path, replace(options, sheet=options.check_sheet))
    chosen = named_or_as_fitted(table, asdict(options), headers)
    positions = positions_in(frame, table, chosen, options.crs)
    check = read_levelled(table, positions, find_anomaly(table, chosen), options.point_id)
    checks.check_not_swapped(check.positions, control.positions, frame, check.where)
    distance = outside_km(frame, control.positions, check.positions)
    check = check.take(~checks.too_far(distance, frame, check.where))
    return checks.independent(check, control, frame)


def geoid_under(path: Path, groups: Sequence[Levelled], frame: Frame) -> Geoid:
    """The part of a geoid that covers these points. The first group is the control points."""
    if frame.crs is None:
        raise InputError(f"{groups[0].path}: plane coordinates cannot be placed on the geoid. Set --crs.")
    positions = np.vstack([group.positions for group in groups])
    geoid = read_geoid(path, reproject(positions, frame.crs, frame.lon_lat_crs))
    for group in groups:
        checks.check_covered(geoid_heights(geoid, frame, group.positions), group.where)
    checks.check_datum(groups[0], geoid_heights(geoid, frame, groups[0].positions))
    return geoid
