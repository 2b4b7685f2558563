"""What the numbers alone tell about coordinates: whether they can be in a CRS, and which would fit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS, Proj, Transformer

from forestmass.field.datum import WGS84, unbound
from forestmass.tables.numeric import Floats
from forestmass_tiles.grid import Bounds

ZONE_PREFIX_M = 1_000_000  # a Gauss-Krüger easting may carry its zone's number in the millions
_FALSE_EASTING = 500_000
# A projection is often used somewhat beyond its own zone.
_MARGIN_DEGREES = 7
_ROUND_TRIP_M = 100  # a valid point comes back far nearer than this when it is unprojected and projected
_MIN_DISTINCT_SECONDS = 15  # by chance, so many decimals are all under 60 once in 2,000 times (0.6 ** 15)


def wrap_longitude(longitude: Floats) -> Floats:
    """Longitudes of 180 to 360 as -180 to 0."""
    return np.where((longitude > 180) & (longitude <= 360), longitude - 360, longitude)


def mostly(true: NDArray[np.bool_], easting: Floats) -> bool:
    """Whether something holds for most of the points that have coordinates."""
    return bool(2 * np.count_nonzero(true) > np.count_nonzero(np.isfinite(easting)))


def could_be_degrees(easting: Floats, northing: Floats) -> bool:
    """Whether most points are small enough to be degrees, in either order."""
    return mostly((np.abs(easting) <= 360) & (np.abs(northing) <= 360), easting)


def possible(easting: Floats, northing: Floats, crs: CRS) -> NDArray[np.bool_]:
    """Which points can be in `crs`: on the Earth, and near the area that it is made for."""
    crs = unbound(crs)
    if crs.is_geographic:
        return (np.abs(easting) <= 360) & (np.abs(northing) <= 90)
    project = Transformer.from_crs(crs.geodetic_crs, crs, always_xy=True)
    longitude, latitude = project.transform(easting, northing, direction="INVERSE")
    with np.errstate(invalid="ignore"):
        # Far beyond the poles an inverse projection wraps round, so the round trip fails.
        back = project.transform(longitude, latitude)
        near: NDArray[np.bool_] = np.hypot(back[0] - easting, back[1] - northing) < _ROUND_TRIP_M
        if crs.area_of_use is None:
            return near
        west, south, east, north = crs.area_of_use.bounds
        span = east - west if east > west else east - west + 360
        near &= (longitude - west + _MARGIN_DEGREES) % 360 <= span + 2 * _MARGIN_DEGREES
    # Landsat carries the northern UTM zones on south of the equator.
    south = -90 if crs.utm_zone else south
    near &= (latitude > south - _MARGIN_DEGREES) & (latitude < north + _MARGIN_DEGREES)
    return near


@dataclass(frozen=True)
class GaussKrueger:
    """A Gauss-Krüger zone, whose eastings may carry its number as their millions."""

    crs: CRS
    meridian: float
    prefix: int

    @classmethod
    def of(cls, crs: CRS) -> "GaussKrueger | None":
        """The zone of `crs`, if it is transverse Mercator with a scale of 1 and a false easting of 500 km."""
        crs = unbound(crs)
        projection = crs.coordinate_operation
        if projection is None or projection.method_name != "Transverse Mercator":
            return None
        values = {parameter.name: float(parameter.value) for parameter in projection.params}
        prefix, rest = divmod(values["False easting"], ZONE_PREFIX_M)
        if values["Scale factor at natural origin"] != 1 or rest != _FALSE_EASTING:
            return None
        return cls(crs, values["Longitude of natural origin"], int(prefix))

    def eastings(self, easting: Floats, northing: Floats) -> tuple[Floats, Floats]:
        """Points with or without a prefix, as the CRS has them. Those of the next zone are reprojected."""
        prefix = np.floor(easting / ZONE_PREFIX_M)
        zones = {3: self.meridian / 3, 6: (self.meridian + 3) / 6}
        own = np.isin(prefix, [0, *zones.values()])
        x, y = np.where(own, easting - prefix * ZONE_PREFIX_M, np.nan), northing.copy()
        for width, zone in zones.items():
            for step in (-1, 1) if (prefix == zone).any() else ():
                rows = prefix == zone + step
                place = self._projection(step * width)(easting[rows] % ZONE_PREFIX_M, y[rows], inverse=True)
                x[rows], y[rows] = self._projection(0)(*place)
        return np.where(np.isnan(x), easting, x + self.prefix * ZONE_PREFIX_M), y

    def _projection(self, offset: float) -> Proj:
        shape = self.crs.get_geod()
        assert shape is not None
        return Proj(proj="tmerc", lon_0=self.meridian + offset, x_0=_FALSE_EASTING, a=shape.a, b=shape.b)


def as_in(easting: Floats, northing: Floats, crs: CRS) -> tuple[Floats, Floats]:
    """Coordinates as `crs` counts them: longitudes within ±180, and the zone prefix that it has."""
    if crs.is_geographic:
        return wrap_longitude(easting), northing
    zone = GaussKrueger.of(crs)
    return zone.eastings(easting, northing) if zone else (easting, northing)


def fits(easting: Floats, northing: Floats, crs: CRS) -> bool:
    """Whether most points can be in `crs`."""
    if crs.is_projected and could_be_degrees(easting, northing):
        return False
    return mostly(possible(*as_in(easting, northing, crs), crs), easting)


def misfit(x: Floats, y: Floats, given: CRS | None, flag: str, columns: tuple[str, str] | None = None) -> str:
    """Why points do not fit the CRS `given` (or with none, WGS 84), and what would fix it."""
    first, crs = np.flatnonzero(np.isfinite(x))[0], given or WGS84
    start = f"coordinates such as ({x[first]:.10g}, {y[first]:.10g})"
    if fits(y, x, crs):
        return f"{start} cannot be in {crs.name}. {swap_advice(columns)}"
    cause = f"cannot be in {given.name}" if given else "are not degrees, and their CRS is not given"
    return f"{start} {cause}. {suggest_crs(x, y, flag)}"


def swap_advice(columns: tuple[str, str] | None) -> str:
    """What to do about coordinates that fit the other way round, in two `columns` or in a vector file."""
    if columns is None:
        return "They fit with the two coordinates swapped: export the file with the easting first."
    first, second = (f'"{name}"' if not name.replace("_", "").isalnum() else name for name in columns)
    return (
        f"They fit with the two coordinates swapped: is column {first} the northing? "
        f"Set --easting {second} --northing {first}."
    )


def suggest_crs(easting: Floats, northing: Floats, flag: str) -> str:
    """A sentence on the CRS to set, as far as the size of the numbers tells."""
    if could_be_degrees(easting, northing):
        return f"They look like degrees: if they are WGS 84, set {flag} EPSG:4326."
    zone = int(max(np.nanmedian(easting), np.nanmedian(northing)) // ZONE_PREFIX_M)
    if 13 <= zone <= 45 and zone != 24:  # China's 6° zones are 13 to 23, and its 3° zones 25 to 45
        cgcs2000, xian = (4478 + zone, 2314 + zone) if zone < 24 else (4488 + zone, 2324 + zone)
        return (
            f"They look like Gauss-Krüger zone {zone}: set {flag} EPSG:{cgcs2000} for CGCS2000, "
            f"or EPSG:{xian} for Xian 1980."
        )
    return f"Set {flag} to the CRS that they were recorded in, such as EPSG:32647 for UTM zone 47N."


def likely_systems(longitude: float, latitude: float) -> list[CRS]:
    """The systems in which people record a place: degrees, UTM, Gauss-Krüger in China, and Web Mercator."""
    utm = int(longitude + 180) // 6
    codes = [4326] + [(32601 if latitude >= 0 else 32701) + (utm + step) % 60 for step in (0, -1, 1)]
    if 73 < longitude < 136 and 17 < latitude < 54:  # China
        three, six = round(longitude / 3), int(longitude // 6) + 1
        codes += [4488 + zone for zone in (three, three - 1, three + 1) if 25 <= zone <= 45]
        codes += [4478 + zone for zone in (six, six - 1, six + 1) if 13 <= zone <= 23]
    return [CRS.from_epsg(code) for code in (*codes, 3857)]


def inside(easting: Floats, northing: Floats, crs: CRS, bounds: Bounds, bounds_crs: CRS) -> NDArray[np.bool_]:
    """Which points, given in `crs`, lie within bounds that are given in `bounds_crs`."""
    x, y = Transformer.from_crs(crs, bounds_crs, always_xy=True).transform(*as_in(easting, northing, crs))
    left, bottom, right, top = bounds
    return np.asarray((x >= left) & (x <= right) & (y >= min(bottom, top)) & (y <= max(bottom, top)))


def look_packed(degrees: Floats) -> bool:
    """Whether values look like 22.4712 for 22°47′12″: no "minutes" or "seconds" ever reach 60."""
    digits = np.unique(np.floor(np.abs(degrees[np.isfinite(degrees)]) * 1e4 + 1e-6))
    enough = len(np.unique(digits % 100)) >= _MIN_DISTINCT_SECONDS
    return bool(enough and (digits % 100 < 60).all() and (digits // 100 % 100 < 60).all())


def unpack(packed: Floats) -> Floats:
    """Decimal degrees from DD.MMSS; NaN where the minutes or seconds reach 60.

    >>> unpack(np.array([-22.4715, 22.61])).tolist()
    [-22.7875, nan]
    """
    degrees, rest = np.divmod(np.round(np.abs(packed) * 1e4, 6), 1e4)
    minutes, seconds = np.divmod(rest, 100)
    decimal = np.sign(packed) * (degrees + minutes / 60 + seconds / 3600)
    return np.where((minutes < 60) & (seconds < 60), decimal, np.nan)
