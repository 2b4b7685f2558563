"""What must hold of the points before a surface is fitted to them or applied to them."""

import logging
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from forestmass.apps.heights.blunders import LEAST_POINTS
from forestmass.apps.heights.control import SAME_PLACE_KM, Levelled
from forestmass.apps.heights.frame import Frame, in_degrees, on_one_line
from forestmass.apps.heights.model import outside_km
from forestmass.apps.heights.spacing import nearest
from forestmass.errors import InputError
from forestmass.notices import phrase, warn
from forestmass.tables.numeric import Floats

log = logging.getLogger(__name__)

MOST_POINTS = 20_000
# Height datums differ by a metre or two. More is a site datum or a mistake.
DATUM_OFFSET_M = 5.0
# Past this many radii of the control points and this distance, a surface says nothing at all.
FAR_RADII, FAR_KM = 10, 100

Where = Callable[[int], str]


def check_control(control: Levelled, frame: Frame, method: str | None) -> None:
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


def _check_no_stray(control: Levelled, offsets_km: Floats) -> None:
    """One mistyped position would stretch the hull over ground that has no control."""
    distance = np.linalg.norm(offsets_km - np.median(offsets_km, axis=0), axis=1)
    worst = int(distance.argmax())
    if distance[worst] > max(FAR_KM, FAR_RADII * np.quantile(distance, 0.75)):
        raise InputError(
            f"{control.where(worst)} lies {distance[worst]:,.0f} km from the other points. "
            "Check its two coordinates, which may be swapped, or delete it."
        )


def independent(check: Levelled, control: Levelled, frame: Frame) -> Levelled:
    """The check points that are not control points too."""
    distance_km = nearest(frame.places(control.positions), frame.places(check.positions)) * frame.radius_km
    apart = distance_km > SAME_PLACE_KM
    if not apart.any():
        raise InputError(
            f"{check.path}: all are control points too, and check nothing. Give others as --check."
        )
    if not apart.all():
        warn("heights.not_independent", point=check.where(int(apart.argmin())), count=int(sum(~apart)))
    if apart.sum() < max(3, len(control) / 10):
        warn("heights.few_checks", file=check.path.name)
    return check.take(apart)


def check_not_swapped(positions: Floats, control: Floats, frame: Frame, where: Where) -> None:
    """Refuse a position far from the control points that would lie among them with its coordinates swapped."""
    far = np.flatnonzero(outside_km(frame, control, positions) > min(FAR_RADII * frame.radius_km, FAR_KM))
    swapped = far[
        outside_km(frame, control, positions[far, ::-1]) <= min(frame.radius_km, FAR_KM / FAR_RADII)
    ]
    if len(swapped):
        flags = "--lon and --lat" if in_degrees(frame.crs) else "--easting and --northing"
        raise InputError(
            f"{where(int(swapped[0]))} lies far from the control points, and among them with its coordinates "
            f"swapped ({len(swapped)} such). Correct that, or set {flags}, here or when fitting."
        )


def too_far(distance_km: Floats, frame: Frame, where: Where) -> NDArray[np.bool_]:
    """Which points lie so far outside the hull that they get no height. If all do, their CRS is wrong."""
    far = ~(distance_km <= max(FAR_KM, FAR_RADII * frame.radius_km))
    if far.any():
        first = int(far.argmax())
        cause = f"{where(first)} lies {distance_km[first]:,.0f} km from the control points"
        if far.all():
            raise InputError(f"{cause}, and none is near. Check the model, the coordinates and --crs.")
        warn("heights.too_far", point=where(first), km=float(distance_km[first]), count=int(far.sum()))
    return far


def check_covered(geoid_m: Floats, where: Where) -> None:
    if (beyond := np.isnan(geoid_m)).any():
        raise InputError(
            f"{where(int(beyond.argmax()))} lies beyond the geoid grid ({beyond.sum()} such). Check its "
            "coordinates, leave it out, or fit with a --geoid and control points that reach it."
        )


def check_datum(control: Levelled, geoid_m: Floats) -> None:
    """Levelled anomalies lie near the geoid. Near its negative, the two heights have changed places."""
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
