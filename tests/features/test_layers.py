"""The names and values of users' own predictors."""

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine

from forestmass.errors import InputError
from sample_data.landscape import ORIGIN, write

RAMP = np.arange(1, 37, dtype="float32").reshape(6, 6)


@pytest.mark.parametrize(
    ("file", "prefix", "bands", "names"),
    [
        ("p95.tif", "", [""], ["p95"]),
        ("p95.tif", "lidar=", ["top"], ["lidar"]),
        ("s1.tif", "", ["VV", "VH"], ["VV", "VH"]),
        ("s1.tif", "", ["Band 1", "Band 2"], ["s1_1", "s1_2"]),
        ("s2.tif", "", ["red", "edge"], ["s2_red", "s2_edge"]),
        ("ndvi.tif", "", [""], ["ndvi_layer"]),
    ],
)
def test_names(features, tmp_path, file, prefix, bands, names):
    path = write(tmp_path / file, np.stack([RAMP] * len(bands)), ORIGIN)
    with rasterio.open(path, "r+") as raster:
        raster.descriptions = bands
    assert list(features(layer=f"{prefix}{path}")) == names


def test_two_layers_cannot_share_a_name(features, tmp_path):
    with pytest.raises(InputError, match=r"the name hv is taken. Choose another: --layer NAME="):
        features(layer=[write(tmp_path / year / "hv.tif", RAMP, ORIGIN) for year in ("2019", "2020")])


@pytest.mark.parametrize("fill", [-9999, -32768, -3.4e38, np.inf])
def test_usual_fill_is_missing_though_undeclared(features, tmp_path, fill):
    layer = write(tmp_path / "a.tif", np.where(RAMP == 8, np.float32(fill), RAMP), ORIGIN)
    assert_array_equal(features(layer=layer)["a"], np.where(RAMP == 8, np.nan, RAMP))


def test_a_finer_layer_is_scaled_and_averaged(features, tmp_path):
    fine = np.random.default_rng(0).integers(0, 999, (18, 18), "int16")
    path = write(tmp_path / "fine.tif", fine, ORIGIN @ Affine.scale(1 / 3))
    with rasterio.open(path, "r+") as raster:
        raster.scales, raster.offsets = [0.1], [-20]
    found = features(layer=[write(tmp_path / "a.tif", RAMP, ORIGIN), path])
    assert_allclose(found["fine"], fine.reshape(6, 3, 6, 3).mean(axis=(1, 3)) * 0.1 - 20, atol=1e-3)
