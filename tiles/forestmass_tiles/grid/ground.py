"""The true size of pixels on the ellipsoid."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pyproj import CRS, Geod
from rasterio.windows import Window

from forestmass_tiles.grid import LONLAT, Array, Grid
from forestmass_tiles.grid.lattice import nodes, spread

ELLIPSOID = Geod(ellps="WGS84")
_MEAN_EARTH_RADIUS_M = 6_371_000
_MAX_SCALE_ERROR = 0.0025  # UTM stays within 0.1% in its zone, and scenes reach somewhat beyond it
_MAX_CONVERGENCE = 3  # degrees between grid north and true north: the most in a UTM zone


class PixelShape(NamedTuple):
    """A pixel as a parallelogram on the ground, in metres."""

    width: Array  # at right angles to the columns
    height: Array  # along the columns
    shear: Array  # how far up the columns one step along a row goes
    north: Array  # azimuth of the columns, degrees clockwise from true north


def pixel_shape(grid: Grid, cols: ArrayLike, rows: ArrayLike) -> PixelShape:
    """The shape of the pixels centred at these positions."""
    cols, rows = np.asarray(cols, float), np.asarray(rows, float)
    lon, lat = grid.world([cols - 0.5, cols, cols + 0.5, cols], [rows, rows + 0.5, rows, rows - 0.5], LONLAT)
    (along, up), _, (length, height) = ELLIPSOID.inv(lon[:2], lat[:2], lon[2:], lat[2:])
    angle = np.radians(along - up)
    return PixelShape(length * np.abs(np.sin(angle)), height, length * np.cos(angle), up)


@lru_cache(maxsize=64)
def central_pixel(grid: Grid) -> PixelShape:
    """The shape of the pixel in the middle of a grid."""
    return pixel_shape(grid, grid.width / 2, grid.height / 2)


def area_ha(grid: Grid, window: Window) -> Array:
    """The ground area of each pixel of a window."""
    shape = pixel_shape(grid, *nodes(window))
    return spread(shape.width * shape.height / 1e4, window)


def spacing_m(grid: Grid, window: Window) -> tuple[Array | float, Array | float, Array | None]:
    """Width, height and shear of each pixel of a window, for slopes.

    Where the grid's metres are true to 0.25%, as in UTM, they are taken as they stand, as GIS programs do.
    """
    if _is_true_to_scale(grid):
        return grid.transform.a, -grid.transform.e, None
    width, height, shear, _ = pixel_shape(grid, *nodes(window))
    return spread(width, window), spread(height, window), spread(shear, window)


@lru_cache(maxsize=64)
def is_turned(grid: Grid) -> bool:
    """Whether grid north is too far from true north to stand for it, as it does in and near a UTM zone."""
    if not np.abs(_at_edges(grid).north).max() > _MAX_CONVERGENCE:
        return False
    return not ("Transverse Mercator" in CRS(grid.crs).to_wkt() and _is_true_to_scale(grid))


def grid_north(grid: Grid, window: Window) -> tuple[Array, Array]:
    """The sine and cosine of the columns' azimuth, at each pixel of a window."""
    azimuth = np.radians(pixel_shape(grid, *nodes(window)).north)
    return spread(np.sin(azimuth), window), spread(np.cos(azimuth), window)


def _at_edges(grid: Grid) -> PixelShape:
    return pixel_shape(grid, *np.meshgrid([0, grid.width / 2, grid.width], [0, grid.height]))


@lru_cache(maxsize=64)
def _is_true_to_scale(grid: Grid) -> bool:
    shape = _at_edges(grid)
    errors = [
        shape.width / grid.transform.a - 1,
        shape.height / -grid.transform.e - 1,
        shape.shear / shape.width,
    ]
    return bool(np.abs(errors).max() < _MAX_SCALE_ERROR)


def positions_m(lon: Array, lat: Array) -> Array:
    """Earth-centred coordinates, one row a place: their distances are ground distances within a region."""
    lon, lat = np.radians(lon), np.radians(lat)
    from_axis = _MEAN_EARTH_RADIUS_M * np.cos(lat)
    return np.column_stack(
        [from_axis * np.cos(lon), from_axis * np.sin(lon), _MEAN_EARTH_RADIUS_M * np.sin(lat)]
    )
