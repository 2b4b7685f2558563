"""The CRS of ground that is too wide for one UTM zone."""

import math

import numpy as np
from pyproj import CRS
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import LambertAzimuthalEqualAreaConversion

from forestmass_tiles.grid import LONLAT, Array, Grid, is_geographic, same_crs
from forestmass_tiles.grid.ground import pixel_shape

NAME = "WGS 84 / Lambert azimuthal equal-area"
DEGREE_M = 111_320
ZONE_DEGREES, MAX_ZONES = 6, 2
MIN_WIDTH_M = 400_000  # near the poles, one scene may cross three zones
MAX_AREA_SCALE = 1.1  # national grids keep areas so close to true; Web Mercator does not


def equal_area_crs(lon: Array, lat: Array) -> str | None:
    """A projection centred on some places to the nearest degree, if they span more than two UTM zones.

    >>> CRS(equal_area_crs(np.array([170, -172]), np.array([-20, -10]))).name
    'WGS 84 / Lambert azimuthal equal-area 15S 179E'
    """
    if not np.isfinite(lon + lat).all():
        return None
    west, east = longitudes_spanned(lon)
    zones = math.ceil(east / ZONE_DEGREES - 1e-6) - math.floor(west / ZONE_DEGREES + 1e-6)
    width_m = (east - west) * DEGREE_M * math.cos(math.radians(np.abs(lat).min()))
    if zones <= MAX_ZONES or width_m < MIN_WIDTH_M:
        return None
    north, middle = round((lat.min() + lat.max()) / 2), (round((west + east) / 2) + 180) % 360 - 180
    name = f"{NAME} {abs(north)}{'NS'[north < 0]} {abs(middle)}{'EW'[middle < 0]}"
    conversion = LambertAzimuthalEqualAreaConversion(north, middle)
    return str(ProjectedCRS(conversion, name, geodetic_crs=CRS(LONLAT)).to_wkt())


def longitudes_spanned(lon: Array) -> tuple[float, float]:
    """The ends of the shortest arc that holds these longitudes. The eastern one may be past 180°."""
    lon = np.sort(lon % 360)
    gaps = np.diff(lon, append=lon[0] + 360)
    west = float(lon[(gaps.argmax() + 1) % len(lon)])
    return west, west + 360 - float(gaps.max())


def suits_wide_ground(sources: list[Grid], lon: Array, lat: Array) -> bool:
    """Whether the sources share an equal-area or national grid that holds these places, or go round the world."""
    first = sources[0]
    if not all(same_crs(source.crs, first.crs) for source in sources):
        return False
    if is_geographic(first.crs):
        return bool(np.ptp(longitudes_spanned(lon)) > 180)
    if (crs := CRS(first.crs)).name.startswith("WGS 84 / UTM"):
        return False
    with np.errstate(invalid="ignore"):
        pixel = pixel_shape(first, *first.pixels(lon, lat, LONLAT))
    nominal = abs(first.transform.determinant) * crs.axis_info[0].unit_conversion_factor ** 2
    return bool((np.abs(np.log(pixel.width * pixel.height / nominal)) < math.log(MAX_AREA_SCALE)).all())
