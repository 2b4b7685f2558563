"""Where the points lie: their coordinates, in a CRS or on a local site grid, and the frame for fitting."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from pyproj import CRS

from forestmass.apps.heights.geoid import wrap_longitude
from forestmass.errors import InputError
from forestmass.field.coordinates import could_be_degrees
from forestmass.field.datum import parse_crs, resolve_crs, unbound
from forestmass.field.plots.positions import CRS_FLAG, read_positions
from forestmass.stored import FiniteArray, Positive
from forestmass.tables import Role, Table
from forestmass.tables.numeric import Floats
from forestmass_tiles import grid

log = logging.getLogger(__name__)

KM_PER_DEGREE = 111.2
# Points whose width is under this share of their length count as collinear: the slope across them is unknown.
LEAST_WIDTH = 0.005
SITE_GRID = "local"
EASTING = Role("easting", "--easting", ("east", "e", "x", "x坐标", "东坐标", "横坐标"))
NORTHING = Role("northing", "--northing", ("north", "n", "y", "y坐标", "北坐标", "纵坐标"))

ColumnFlags = Mapping[str, str | None]  # the options by name, such as "lon": the column that each one names


@dataclass(frozen=True)
class LocalFrame:
    """Turns `positions` into `places`, the centred and scaled plane coordinates that surfaces are fitted in.

    Positions are (longitude, latitude) or (easting, northing) in `crs`, which is None for a local site grid.
    place = (position - centre)·km_per_unit / radius_km, the control points' RMS distance from their centre.
    """

    crs: str | None
    centre: FiniteArray
    km_per_unit: FiniteArray
    radius_km: Positive

    @classmethod
    def around(cls, positions: Floats, crs: str | None) -> Self:
        """The frame centred on these positions. They may straddle the antimeridian."""
        if in_degrees(crs):
            positions = np.column_stack([wrap_longitude(positions[:, 0], positions[0, 0]), positions[:, 1]])
            km_per_unit = KM_PER_DEGREE * np.array([np.cos(np.radians(positions[:, 1].mean())), 1])
        else:
            km_per_unit = np.full(2, (CRS(crs).axis_info[0].unit_conversion_factor if crs else 1) / 1000)
        radius_km = float(np.linalg.norm(positions.std(axis=0) * km_per_unit))
        return cls(crs, positions.mean(axis=0), km_per_unit, radius_km or 1.0)

    def places(self, positions: Floats) -> Floats:
        offsets = positions - self.centre
        if in_degrees(self.crs):
            offsets[:, 0] = wrap_longitude(offsets[:, 0], 0)
        return offsets * self.km_per_unit / self.radius_km

    @property
    def lon_lat_crs(self) -> str:
        """Longitude and latitude on the frame's own datum, so that no datum shift comes into a height."""
        return str(CRS(self.crs).geodetic_crs)


def in_degrees(crs: str | None) -> bool:
    return crs is not None and CRS(crs).is_geographic


def reproject(positions: Floats, source: str | None, target: str | None) -> Floats:
    """Positions in another CRS, east first in both."""
    if source == target:
        return positions
    assert source and target
    return np.column_stack(grid.reproject(source, target, *positions.T))


def on_one_line(places: Floats) -> bool:
    """Whether the places span no area.

    >>> on_one_line(np.array([[0, 0], [1, 1], [3, 3.001]]))
    True
    """
    length, width = np.linalg.svd(places - places.mean(axis=0), compute_uv=False)
    return bool(width <= LEAST_WIDTH * length)


@dataclass(frozen=True)
class PointPositions:
    """[n, 2] positions, east first and NaN where blank. `crs` is None on a site's own grid."""

    positions: Floats
    crs: str | None
    headers: dict[str, str]


def locate(table: Table, chosen: ColumnFlags, crs: str | None) -> PointPositions:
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


def positions_in(frame: LocalFrame, table: Table, chosen: ColumnFlags, crs: str | None) -> Floats:
    """Read check points or new points into the frame's CRS, which is also the default for plane coordinates."""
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


def _default_crs(frame: LocalFrame, table: Table, chosen: ColumnFlags) -> str | None:
    has_plane = chosen["easting"] or table.candidates(EASTING)
    if in_degrees(frame.crs) or (has_plane and not chosen["lon"]):
        return frame.crs or SITE_GRID
    return None


def _in_crs(table: Table, chosen: ColumnFlags, crs: str | None) -> PointPositions:
    east, north = chosen["lon"] or chosen["easting"], chosen["lat"] or chosen["northing"]
    try:
        # A surface is fitted and applied on one datum, so no datum shift is needed.
        system = parse_crs(crs, "--crs") if crs else None
        found = read_positions(table, east, north, system, "none", chosen["degrees"])
    except InputError as error:
        raise InputError(str(error).replace(CRS_FLAG, "--crs")) from error
    headers = dict(zip(("easting", "northing"), found.columns or (), strict=True))
    return PointPositions(
        np.column_stack([found.easting, found.northing]), unbound(found.crs).to_string(), headers
    )


def _on_site_grid(table: Table, chosen: ColumnFlags) -> PointPositions:
    east, north = table.find(EASTING, chosen["easting"]), table.find(NORTHING, chosen["northing"])
    positions = np.column_stack([table.quantity(header, "m") for header in (east, north)])
    positions[np.isnan(positions).any(axis=1)] = np.nan
    # In Gauss-Krüger grids X is the northing. That has seven digits, where an easting has six or eight.
    seven_digits = ((positions >= 1e6) & (positions < 1e7)).any(axis=0).tolist()
    if not chosen["easting"] and "x" in east.casefold() and seven_digits == [True, False]:
        east, north, positions = north, east, positions[:, ::-1]
    log.info(
        "%s: easting '%s' and northing '%s' are metres on a plane with no CRS", table.path.name, east, north
    )
    return PointPositions(positions, None, {"easting": east, "northing": north})
