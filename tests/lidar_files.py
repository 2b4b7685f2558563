"""Reading lidar onto a grid with no imagery, for the tests of its readers."""

from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from affine import Affine

from forestmass.imagery.sources.opener import Opener
from forestmass.lidar.reading import read_lidar
from forestmass.options.commands import RunOptions
from forestmass_tiles.grid import LONLAT, Grid
from forestmass_tiles.grid.coverage import Coverage

GRID = Grid("EPSG:32647", Affine(30, 0, 700_000, 0, -30, 2_520_000), 200, 200)


def read(*paths, grid=GRID, years=None, **options):
    options = RunOptions(lidar=list(map(str, paths)), **options)
    with TemporaryDirectory() as scratch:
        return read_lidar(options, Opener(options, None, years or {}), Coverage(grid), Path(scratch))


def shots(count, seed=0):
    """Longitudes, latitudes and biomass, at random on GRID."""
    rng = np.random.default_rng(seed)
    lon, lat = GRID.world(*rng.uniform(1, 199, (2, count)), LONLAT)
    return lon, lat, rng.gamma(4, 35, count).round(2)


def assert_same(first, second, but=()):
    for name in {each.name for each in fields(first)} - {"name", *but}:
        np.testing.assert_equal(getattr(first, name), getattr(second, name), name)
