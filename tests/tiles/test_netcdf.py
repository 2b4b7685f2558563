"""Synthetic NetCDF files as rasters."""

import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose

from forestmass_tiles.errors import InputError
from forestmass_tiles.read.raster import open_raster
from netcdf_files import write_netcdf

VALUES = np.arange(1200, dtype="float32").reshape(30, 40)


def all_values(raster):
    return raster.values(raster.grid.window, raster.numbers)


@pytest.mark.parametrize("south_first", [False, True])
def test_each_variable_has_its_own_unit_scale_and_fill(tmp_path, south_first):
    variables = {
        "agb": (VALUES.astype("int16"), {"units": "Mg/ha", "scale_factor": 0.5, "_FillValue": np.int16(7)}),
        "height": (VALUES, {"units": "m", "_FillValue": np.float32(9)}),
    }
    degrees = Affine(0.01, 0, 100, 0, -0.01, 23)
    raster = open_raster(
        str(write_netcdf(tmp_path / "a.nc", variables, degrees, None, south_first=south_first))
    )
    assert (raster.names, raster.units, raster.crs_assumed) == (("agb", "height"), ("Mg/ha", "m"), True)
    assert_allclose(raster.grid.bounds, (100, 22.7, 100.4, 23))
    assert_allclose(
        all_values(raster), [np.where(VALUES == 7, np.nan, VALUES / 2), np.where(VALUES == 9, np.nan, VALUES)]
    )


def test_a_missing_value_counts_beside_a_fill_value(tmp_path):
    attributes = {"_FillValue": np.float32(1), "missing_value": np.float32(2)}
    raster = open_raster(str(write_netcdf(tmp_path / "a.nc", {"agb": (VALUES, attributes)})))
    assert np.flatnonzero(np.isnan(all_values(raster))).tolist() == [1, 2]


def test_values_that_are_packed_about_their_middle_may_be_stored_as_minus_9999(tmp_path):
    packed = (VALUES - 10_000).astype("int16"), {"scale_factor": 0.5, "add_offset": 5000.0}
    raster = open_raster(str(write_netcdf(tmp_path / "a.nc", {"agb": packed})))
    assert_allclose(raster.read(raster.grid.window)[0], VALUES / 2)


def test_each_step_in_time_is_a_band(tmp_path):
    path = write_netcdf(tmp_path / "a.nc", {"agb": (np.stack([VALUES, 2 * VALUES]), {})}, days=(0, 365))
    raster = open_raster(str(path))
    assert raster.names == ("agb_2015-01-01", "agb_2016-01-01")
    assert_allclose(raster.select([2]).values(raster.grid.window)[0], 2 * VALUES)


def test_a_truncated_file_is_not_read_as_zeros(tmp_path):
    path = write_netcdf(tmp_path / "a.nc", {"agb": (np.tile(VALUES, (5, 5)), {})})
    path.write_bytes(path.read_bytes()[:80_000])
    with pytest.raises(InputError, match="truncated"):
        open_raster(str(path))
