"""The inputs of the `heights` commands, read and checked."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from forestmass.apps.heights.control import (
    SAME_PLACE_KM,
    LevelledPoints,
    find_anomaly,
    merge_repeats,
    read_levelled,
)
from forestmass.apps.heights.geoid import Geoid, read_geoid
from forestmass.apps.heights.model import geoid_heights
from forestmass.apps.heights.options import HeightFitOptions, PointOptions
from forestmass.apps.heights.positions import (
    LocalFrame,
    in_degrees,
    locate,
    on_one_line,
    positions_in,
    reproject,
)
from forestmass.apps.heights.spacing import nearest
from forestmass.apps.heights.splines import LEAST_POINTS
from forestmass.errors import InputError
from forestmass.notices import phrase, warn
from forestmass.tables import Table, read_table
from forestmass.tables.numeric import Floats
from forestmass.tables.results import named_or_as_fitted

log = logging.getLogger(__name__)

MOST_POINTS = 20_000
# Height datums differ by a metre or two. More is a site datum or a mistake.
DATUM_OFFSET_M = 5.0
# A point that is further out than both of these gets no height. A radius is the frame's `radius_km`.
FAR_RADII, FAR_KM = 10, 100

PointNamer = Callable[[int], str]  # from a point's index to its name in a message


def read_points(path: str | Path, options: PointOptions) -> Table:
    """A table of points, which may have no header."""
    names = options.columns.split(",") if options.columns else None
    return read_table(path, sheet=options.sheet, columns=names)


def read_fit_inputs(options: HeightFitOptions) -> tuple[list[LevelledPoints], LocalFrame, dict[str, str]]:
    """The control points and any check points; the frame around the control points; and their headers."""
    table, chosen = read_points(options.points, options), asdict(options)
    located = locate(table, chosen, options.crs)
    height_headers = find_anomaly(table, chosen)
    control = read_levelled(table, located.positions, height_headers, options.point_id)
    frame, headers = LocalFrame.around(control.positions, located.crs), located.headers | height_headers
    control = merge_repeats(control, frame)
    _check_control(control, frame, options.method)
    if not options.check:
        return [control], frame, headers
    table = read_points(options.check, replace(options, sheet=options.check_sheet))
    chosen = named_or_as_fitted(table, chosen, headers)
    positions = positions_in(frame, table, chosen, options.crs)
    check = read_levelled(table, positions, find_anomaly(table, chosen), options.point_id)
    distance = outside_km(frame, control.positions, check.positions, check.where)
    check = check.take(~too_far(distance, frame, check.where))
    return [control, _independent(check, control, frame)], frame, headers


def geoid_under(path: Path, groups: Sequence[LevelledPoints], frame: LocalFrame) -> Geoid:
    """The part of a geoid that covers these points. The first group is the control points."""
    if frame.crs is None:
        raise InputError(f"{groups[0].path}: plane coordinates cannot be placed on the geoid. Set --crs.")
    positions = np.vstack([group.positions for group in groups])
    geoid = read_geoid(path, reproject(positions, frame.crs, frame.lon_lat_crs))
    for group in groups:
        check_covered(geoid_heights(geoid, frame, group.positions), group.where)
    _check_datum(groups[0], geoid_heights(geoid, frame, groups[0].positions))
    return geoid


def _check_control(control: LevelledPoints, frame: LocalFrame, method: str | None) -> None:
    if not LEAST_POINTS <= len(control) <= MOST_POINTS:
        raise InputError(
            f"{control.path}: {len(control):,} distinct control points. "
            f"Give at least {LEAST_POINTS}, and at most {MOST_POINTS:,}."
        )
    places = frame.places(control.positions)
    _check_no_stray(control, places * frame.radius_km)
    if method != "offset" and on_one_line(places):
        raise InputError(
            f"{control.path}: the points lie on one line, so the slope across it is unknown. "
            "Add points to the side, or set --geoid with --method offset."
        )


def _check_no_stray(control: LevelledPoints, offsets_km: Floats) -> None:
    """One mistyped position would stretch the hull over ground that has no control."""
    distance = np.linalg.norm(offsets_km - np.median(offsets_km, axis=0), axis=1)
    worst = int(distance.argmax())
    if distance[worst] > max(FAR_KM, FAR_RADII * np.quantile(distance, 0.75)):
        raise InputError(
            f"{control.where(worst)} lies {distance[worst]:,.0f} km from the other points. "
            "Check its two coordinates, which may be swapped, or delete it."
        )


def _independent(check: LevelledPoints, control: LevelledPoints, frame: LocalFrame) -> LevelledPoints:
    """The check points that are not control points too."""
    distance_km = nearest(frame.places(control.positions), frame.places(check.positions)) * frame.radius_km
    apart = distance_km > SAME_PLACE_KM
    if not apart.any():
        raise InputError(
            f"{check.path}: every check point is also a control point. Give other points as --check."
        )
    if not apart.all():
        warn("heights.not_independent", point=check.where(int(apart.argmin())), count=int(sum(~apart)))
    if apart.sum() < max(3, len(control) / 10):  # what GB 50026 asks for
        warn("heights.few_checks", file=check.path.name)
    return check.take(apart)


def outside_km(frame: LocalFrame, control: Floats, positions: Floats, where: PointNamer) -> Floats:
    """How far each position lies outside the convex hull of `control`, to the metre.

    Refuses a far position that would lie among the control points with its coordinates swapped.
    """
    hull = shapely.multipoints(frame.places(control)).convex_hull

    def to_hull_km(points: Floats) -> Floats:
        return np.asarray(
            shapely.distance(hull, shapely.points(frame.places(points))) * frame.radius_km
        ).round(3)

    distance_km = to_hull_km(positions)
    far = np.flatnonzero(distance_km > min(FAR_RADII * frame.radius_km, FAR_KM))
    swapped = far[to_hull_km(positions[far, ::-1]) <= min(frame.radius_km, FAR_KM / FAR_RADII)]
    if len(swapped):
        flags = "--lon and --lat" if in_degrees(frame.crs) else "--easting and --northing"
        raise InputError(
            f"{where(int(swapped[0]))} lies far from the control points, and among them with its coordinates "
            f"swapped ({len(swapped)} such). Correct that, or set {flags}, here or when fitting."
        )
    return distance_km


def too_far(distance_km: Floats, frame: LocalFrame, where: PointNamer) -> NDArray[np.bool_]:
    """Which points lie so far outside the hull that they get no height. If all do, their CRS is wrong."""
    far = ~(distance_km <= max(FAR_KM, FAR_RADII * frame.radius_km))
    if far.any():
        first = int(far.argmax())
        cause = f"{where(first)} lies {distance_km[first]:,.0f} km from the control points"
        if far.all():
            raise InputError(f"{cause}, and none is near. Check the model, the coordinates and --crs.")
        warn("heights.too_far", point=where(first), km=float(distance_km[first]), count=int(far.sum()))
    return far


def check_covered(geoid_m: Floats, where: PointNamer) -> None:
    """Refuse points where the geoid grid has no value."""
    if (beyond := np.isnan(geoid_m)).any():
        raise InputError(
            f"{where(int(beyond.argmax()))} lies beyond the geoid grid ({beyond.sum()} such). Check its "
            "coordinates, leave it out, or fit with a --geoid and control points that reach it."
        )


def _check_datum(control: LevelledPoints, geoid_m: Floats) -> None:
    """Anomalies should be near the geoid height. If they are near its negative, the two columns are swapped."""
    offset, reversed_offset = (float(np.median(sign * control.anomaly - geoid_m)) for sign in (1, -1))
    if abs(reversed_offset) < DATUM_OFFSET_M < abs(offset):
        raise InputError(
            f"{control.path}: the anomalies have the opposite sign to the geoid. They are ellipsoidal minus "
            "normal height: check --ellipsoidal-height and --normal-height."
        )
    if abs(offset) > DATUM_OFFSET_M:
        warn("heights.datum_offset", offset=offset)
    else:
        log.info(phrase("heights.datum_offset", offset=offset).text())
