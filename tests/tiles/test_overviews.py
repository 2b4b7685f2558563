"""Overviews stand in for a layer's pixels only where they hold their means."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.enums import Resampling

from forestmass_tiles.grid import Grid
from forestmass_tiles.read.mosaic import Mosaic
from forestmass_tiles.read.raster import Raster, open_raster
from sample_data import landscape
from servers import serving

VALUES = np.random.default_rng(0).uniform(0, 40, (1024, 1024)).astype("float32")
MEANS = VALUES.reshape(256, 4, 256, 4).mean(axis=(1, 3))
GRID = Grid(landscape.CRS, landscape.ORIGIN @ Affine.scale(4), 256, 256)


@pytest.mark.parametrize("compress", ["deflate", "lzw", "lerc"])
@pytest.mark.parametrize(
    ("how", "nodata", "is_stale", "is_used"),
    [
        ("average", -1, False, True),
        ("nearest", -1, False, False),
        ("average", None, False, False),
        ("average", -1, True, False),
    ],
)
def test_a_coarse_grid_gets_the_means_near_and_far(tmp_path, compress, how, nodata, is_stale, is_used):
    path = landscape.write(
        tmp_path / "a.tif",
        VALUES * (1 + is_stale),
        landscape.ORIGIN,
        nodata=nodata,
        compress=compress,
        predictor=1,
    )
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4, 8], Resampling[how])
        file.write(VALUES, 1)
    size = path.stat().st_size
    with serving(tmp_path) as web:
        mosaics = [Mosaic((open_raster(at),)).with_overviews(GRID) for at in (str(path), f"{web.url}/a.tif")]
        near, far = (each.read(Raster.values, GRID, GRID.window)[0] for each in mosaics)
    np.testing.assert_allclose(near, MEANS, atol=1e-4)
    assert (near == far).all() and (web.bytes < 0.2 * size) == is_used
