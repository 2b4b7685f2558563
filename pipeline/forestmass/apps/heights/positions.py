"""Where the points lie: in a CRS, read as plots are, or on a site's own grid."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from pyproj import CRS

from forestmass.apps.heights.frame import Frame, in_degrees, reproject
from forestmass.errors import InputError
from forestmass.field.coordinates import could_be_degrees
from forestmass.field.datum import parse_crs, resolve_crs, unbound
from forestmass.field.plots.positions import CRS_FLAG, read_positions
from forestmass.tables import Role, Table
from forestmass.tables.numeric import Floats

log = logging.getLogger(__name__)

SITE_GRID = "local"
EASTING = Role("easting", "--easting", ("east", "e", "x", "x坐标", "东坐标", "横坐标"))
NORTHING = Role("northing", "--northing", ("north", "n", "y", "y坐标", "北坐标", "纵坐标"))

Chosen = Mapping[str, str | None]


@dataclass(frozen=True)
class Located:
    """[n, 2] positions, east first and NaN where blank. `crs` is None on a site's own grid."""

    positions: Floats
    crs: str | None
    headers: dict[str, str]


def locate(table: Table, chosen: Chosen, crs: str | None) -> Located:
    """Read the coordinates. Without `crs` they are WGS 84 or, if too large for degrees, on a site's grid."""
    if crs == SITE_GRID:
        return _on_site_grid(table, chosen)
    try:
        return _in_crs(table, chosen, crs)
    except InputError:
        has_plane = chosen["easting"] or (table.candidates(EASTING) and table.candidates(NORTHING))
        if crs or chosen["lon"] or chosen["lat"] or not has_plane:
            raise
        site = _on_site_grid(table, chosen)
        if could_be_degrees(*site.positions.T):
            raise
        return site


def positions_in(frame: Frame, table: Table, chosen: Chosen, crs: str | None) -> Floats:
    """Further points, as positions of `frame`. Plane coordinates with no `crs` are taken to be in its own."""
    located = locate(table, chosen, crs or _default_crs(frame, table, chosen))
    if (located.crs is None) != (frame.crs is None):
        given, fitted = (
            CRS(name).name if name else "a plane with no CRS" for name in (located.crs, frame.crs)
        )
        raise InputError(
            f"{table.path}: these points are in {given}, and the control points in {fitted}. "
            "Set --crs wherever plane coordinates are read."
        )
    if located.crs and frame.crs and CRS(located.crs).datum != CRS(frame.crs).datum:
        try:
            for name in (located.crs, frame.crs):
                resolve_crs(name, "--crs", None)
        except InputError as error:
            raise InputError(
                f"{table.path}: no shift is known from {CRS(located.crs).name} to the control points' "
                f"{CRS(frame.crs).name}. Give the points on that datum, and set --crs."
            ) from error
    return reproject(located.positions, located.crs, frame.crs)


def _default_crs(frame: Frame, table: Table, chosen: Chosen) -> str | None:
    has_plane = chosen["easting"] or table.candidates(EASTING)
    if in_degrees(frame.crs) or (has_plane and not chosen["lon"]):
        return frame.crs or SITE_GRID
    return None


def _in_crs(table: Table, chosen: Chosen, crs: str | None) -> Located:
    east, north = chosen["lon"] or chosen["easting"], chosen["lat"] or chosen["northing"]
    try:
        # A surface is fitted and applied on one datum, so none needs a shift.
        system = parse_crs(crs, "--crs") if crs else None
        found = read_positions(table, east, north, system, "none", chosen["degrees"])
    except InputError as error:
        raise InputError(str(error).replace(CRS_FLAG, "--crs")) from error
    headers = dict(zip(("easting", "northing"), found.columns or (), strict=True))
    return Located(np.column_stack([found.easting, found.northing]), unbound(found.crs).to_string(), headers)


def _on_site_grid(table: Table, chosen: Chosen) -> Located:
    east, north = table.find(EASTING, chosen["easting"]), table.find(NORTHING, chosen["northing"])
    positions = np.column_stack([table.quantity(header, "m") for header in (east, north)])
    positions[np.isnan(positions).any(axis=1)] = np.nan
    seven_digits = ((positions >= 1e6) & (positions < 1e7)).any(axis=0).tolist()
    if not chosen["easting"] and "x" in east.casefold() and seven_digits == [True, False]:
        east, north, positions = north, east, positions[:, ::-1]
    log.info(
        "%s: easting '%s' and northing '%s' are metres on a plane with no CRS", table.path.name, east, north
    )
    return Located(positions, None, {"easting": east, "northing": north})
