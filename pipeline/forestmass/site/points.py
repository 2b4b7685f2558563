"""Reading rasters at scattered places. Neighbours are read together."""

from collections.abc import Callable

import numpy as np
from rasterio.windows import Window

from forestmass.site import Site
from forestmass_tiles.grid import LONLAT, Array, around
from forestmass_tiles.read.classes import ClassWindow
from forestmass_tiles.read.mosaic import Masked
from forestmass_tiles.run.runner import on_threads

SQUARE = 512  # pixels: the usual block of a file
_FAR = 1e7  # pixels: a place beyond this has no position in the grid's CRS


def grouped(keys: Array, values: Array) -> dict[float, Array]:
    """The values of each key, in the keys' order.

    >>> grouped(np.array([2, 1, 2]), np.arange(3))
    {1: array([1]), 2: array([0, 2])}
    """
    order = np.argsort(keys, kind="stable")
    distinct, first = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(values[order], first[1:]), strict=False))


def by_square(cols: Array, rows: Array, places: Array) -> list[Array]:
    """The indices `places`, grouped by the square of the grid that they lie in, row by row."""
    return list(grouped(rows[places] // SQUARE * _FAR + cols[places] // SQUARE, places).values())


def at_places(site: Site, read: Callable[[Window], Masked], lon: Array, lat: Array) -> Array:
    """What `read` gives at the pixel of each place, as (band, place). NaN where that is not valid."""
    cols, rows = site.grid.pixels(lon, lat, LONLAT)
    groups = by_square(cols, rows, np.flatnonzero(np.abs(cols) + np.abs(rows) < _FAR))

    def pick(group: Array) -> Array:
        col, row = np.floor(cols[group]).astype(int), np.floor(rows[group]).astype(int)
        values, valid = read(around(np.r_[col, col + 1], np.r_[row, row + 1]))
        at = np.s_[:, row - row.min(), col - col.min()]
        return np.where(valid[at], values[at].astype(float), np.nan)

    values = np.full((len(read(Window(0, 0, 1, 1))[0]), len(lon)), np.nan)
    for group, found in zip(groups, on_threads(pick, groups, site.workers), strict=True):
        values[:, group] = found
    return values


def classes_at(site: Site, read: Callable[[Window], ClassWindow | None], lon: Array, lat: Array) -> Array:
    """The class at each place, or NaN."""

    def masked(window: Window) -> Masked:
        found = read(window)
        assert found
        return found.codes[None], found.known[None]

    return np.asarray(at_places(site, masked, lon, lat)[0])
