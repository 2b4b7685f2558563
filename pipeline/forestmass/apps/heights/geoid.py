"""A geoid model on a grid of longitude and latitude."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import rasterio
from numpy.typing import NDArray
from pydantic import PlainValidator
from rasterio.errors import RasterioIOError
from rasterio.windows import Window
from scipy.interpolate import RegularGridInterpolator

from forestmass.errors import InputError
from forestmass.stored import FiniteArray
from forestmass.tables import read_table
from forestmass.tables.numeric import Floats

TEXT_SUFFIXES = {".xyz", ".txt", ".dat", ".csv"}
LEAST_MARGIN_DEG = 0.5  # a model keeps the geoid at least this far around its points
# The geoid lies between -107 and +86 m. Beyond this is a nodata code, or another unit.
LARGEST_M = 150.0


def wrap_longitude(lon: Floats, centre: float) -> Floats:
    """The same longitudes, written within 180° of `centre`.

    >>> wrap_longitude(np.array([179.5, -179.5]), 180.0).tolist()
    [179.5, 180.5]
    """
    return lon - 360 * np.round((lon - centre) / 360)


@dataclass(frozen=True)
class Geoid:
    """Geoid heights in metres, `heights[latitude, longitude]`, on ascending axes."""

    lon: FiniteArray
    lat: FiniteArray
    heights: Annotated[Floats, PlainValidator(lambda values: np.array(values, float))]  # NaN for nodata

    def at(self, lon_lat: Floats) -> Floats:
        """Bilinear values, NaN beyond the nodes."""
        # Rounding keeps a point on the last node from falling a hair beyond it.
        values = RegularGridInterpolator(
            (self.lat.round(9), self.lon.round(9)), self.heights, bounds_error=False
        )
        return np.asarray(
            values((lon_lat[:, 1].round(9), wrap_longitude(lon_lat[:, 0], self.lon.mean()).round(9)))
        )


def read_geoid(path: Path, around: Floats) -> Geoid:
    """The part of a geoid model that covers the points `around` (longitude, latitude), with a margin."""
    read = _read_nodes if path.suffix.lower() in TEXT_SUFFIXES else _read_raster
    lon, lat, heights = read(path, around)
    return Geoid(lon, lat, np.where(np.abs(heights) < LARGEST_M, heights.round(5), np.nan))


def _read_raster(path: Path, around: Floats) -> tuple[Floats, Floats, Floats]:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check --geoid.")
    try:
        with rasterio.open(path) as source:
            place = source.transform
            if place.is_identity or not place.is_rectilinear or (source.crs and source.crs.is_projected):
                raise InputError(f"{path}: not a grid in degrees. Give --geoid in longitude and latitude.")
            lon = place.c + place.a * (np.arange(source.width) + 0.5)
            lat = place.f + place.e * (np.arange(source.height) + 0.5)
            lon, columns, rows = _crop(path, lon, lat, around)
            strip = Window(0, rows.min(), source.width, len(rows))
            raw = source.read(1, window=strip, masked=True)[np.ix_(rows - rows.min(), columns)]
            return lon, lat[rows], raw.astype(float).filled(np.nan) * source.scales[0] + source.offsets[0]
    except RasterioIOError as error:
        raise InputError(f"{path}: not a readable grid. Give --geoid as GeoTIFF, GTX or .xyz.") from error


def _read_nodes(path: Path, around: Floats) -> tuple[Floats, Floats, Floats]:
    table = read_table(path, columns=["lat", "lon", "geoid"])
    lat, row = np.unique(table.numbers("lat"), return_inverse=True)
    lon, column = np.unique(table.numbers("lon"), return_inverse=True)
    if not np.abs(lat).max() <= 90 or len(lat) * len(lon) > 4 * len(table):
        raise InputError(
            f"{path}: not a regular grid of latitude, longitude and geoid height, in that order."
        )
    heights = np.full((len(lat), len(lon)), np.nan)
    heights[row, column] = table.numbers("geoid")
    lon, columns, rows = _crop(path, lon, lat, around)
    return lon, lat[rows], heights[np.ix_(rows, columns)]


def _crop(
    path: Path, lon: Floats, lat: Floats, around: Floats
) -> tuple[Floats, NDArray[np.intp], NDArray[np.intp]]:
    """The longitudes, columns and rows of the nodes near the points. A global grid wraps around in longitude."""
    centre = float(around[0, 0])
    wanted_lon, shifted = wrap_longitude(around[:, 0], centre), wrap_longitude(lon, centre).round(9)
    columns, rows = _within_reach(shifted, wanted_lon), _within_reach(lat, around[:, 1])
    if min(len(columns), len(rows)) < 2:
        raise InputError(
            f"{path}: this grid (longitude {lon.min():g} to {lon.max():g}, latitude {lat.min():g} to "
            f"{lat.max():g}) misses the points (longitude {centre:g}, latitude {around[0, 1]:g}). "
            "Check that neither has the two swapped; a text grid has latitude first."
        )
    return shifted[columns], columns, rows


def _within_reach(nodes: Floats, wanted: Floats) -> NDArray[np.intp]:
    rising, index = np.unique(nodes, return_index=True)
    step = np.median(np.diff(rising)) if len(rising) > 1 else 0
    margin = max(LEAST_MARGIN_DEG, np.ptp(wanted) / 4) + step
    return index.compress((rising >= wanted.min() - margin) & (rising <= wanted.max() + margin))
