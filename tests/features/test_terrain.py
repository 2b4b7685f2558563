"""Terrain against richdem and against surfaces whose slopes are known. The surfaces are synthetic."""

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Transformer
from rasterio.transform import Affine, from_origin

from forestmass.errors import InputError
from outputs import band
from sample_data.landscape import ORIGIN, field, write

HILLS = 1500 + 200 * field(np.random.default_rng(0), 150, (8, 24))
INNER = np.s_[1:-1, 1:-1]
CURVATURES = "plan_curvature,profile_curvature"


def by_richdem(elevation, attribute):
    richdem = pytest.importorskip("richdem")
    surface = richdem.rdarray(elevation.astype(float), no_data=-9999)
    surface.geotransform = ORIGIN.to_gdal()
    return np.asarray(richdem.TerrainAttribute(surface, attribute))[INNER]


def assert_matches_richdem(found, elevation):
    slope = by_richdem(elevation, "slope_degrees")
    assert_allclose(found["slope"][INNER], slope, atol=0.001)
    turn = (found["aspect"][INNER] - by_richdem(elevation, "aspect") + 180) % 360 - 180
    assert np.abs(turn[slope > 0.5]).max() < 0.01


def test_slope_and_aspect_match_richdem(features, tmp_path):
    assert_matches_richdem(features(dem=write(tmp_path / "dem.tif", HILLS, ORIGIN)), HILLS)


def test_slope_and_aspect_of_real_ground_match_richdem(features, real_data):
    dem = next((real_data / "landsat7-ridge-valley-dem").glob("*dem*.tif"))
    assert_matches_richdem(features(dem=dem), band(dem))


def test_curvatures_match_richdem_across_tiles(features, tmp_path):
    plan, profile = (by_richdem(HILLS, f"{name}_curvature") for name in ("planform", "profile"))
    found = features(dem=write(tmp_path / "dem.tif", HILLS, ORIGIN), extra=CURVATURES, tile_size=64)
    assert_allclose(found["plan_curvature"][INNER], plan, rtol=1e-3, atol=1e-4)  # ours are in ground metres
    assert_allclose(found["profile_curvature"][INNER], profile, rtol=1e-3, atol=1e-4)


def test_curvature_refuses_oblong_pixels(features, tmp_path):
    pytest.importorskip("richdem")
    dem = write(tmp_path / "dem.tif", HILLS, from_origin(10, 60, 1 / 3600, 1 / 3600), "EPSG:4326")
    with pytest.raises(InputError, match=r"square pixels, and these are 15.5 x 30.9 m. Set --crs"):
        features(dem=dem, extra=CURVATURES)
    assert np.isfinite(features(dem=dem, extra=CURVATURES, crs="EPSG:32632")["plan_curvature"]).any()


def test_level_ground_has_no_aspect(features, tmp_path):
    found = features(dem=write(tmp_path / "dem.tif", np.full((9, 9), 812.3, "float32"), ORIGIN))
    assert (found["slope"] == 0).all() and (found["aspect"] == -1).all()


def test_a_plane_keeps_its_slope_at_borders_and_beside_a_void(features, tmp_path):
    rows, cols = np.indices((20, 20), "float32")
    plane = 1000 + 9 * cols - 12 * rows  # rises 0.3 eastwards and 0.4 northwards
    plane[8:11, 8:11] = -32768
    found = features(dem=write(tmp_path / "dem.tif", plane, ORIGIN, nodata=-32768))
    assert_array_equal(np.isnan(found["slope"]), plane == -32768)
    assert_allclose(found["slope"][plane > 0], 26.565, atol=0.001)
    assert_allclose(found["aspect"][plane > 0], 216.87, atol=0.001)


# Each is centred on 99° E, 60° N, where UTM's north is true north and Web Mercator doubles distances.
GRIDS = {
    "degrees": ("EPSG:4326", 1 / 3600, -1 / 3600, 0),
    "web mercator": ("EPSG:3857", 60, -60, 0),
    "feet": ("+proj=utm +zone=47 +datum=WGS84 +units=us-ft", 100, -100, 0),
    "oblong": ("EPSG:32647", 10, -45, 0),
    "south-up": ("EPSG:32647", 30, 30, 0),
    "rotated": ("EPSG:32647", 30, -30, 25),
    "sheared on the ground": ("+proj=sinu +lon_0=70 +datum=WGS84", 30, -30, 0),
}


@pytest.mark.parametrize("output", [None, "EPSG:32647"])
@pytest.mark.parametrize("form", GRIDS)
def test_a_plane_has_one_slope_on_any_grid(features, tmp_path, form, output):
    crs, width, height, turn = GRIDS[form]
    centre = Affine.translation(*Transformer.from_crs(4326, crs, always_xy=True).transform(99, 60))
    transform = centre @ Affine.rotation(turn) @ Affine.scale(width, height) @ Affine.translation(-20, -20)
    rows, cols = np.indices((40, 40)) + 0.5
    ground = Transformer.from_crs(crs, "+proj=aeqd +lon_0=99 +lat_0=60 +datum=WGS84", always_xy=True)
    east, north = ground.transform(*(transform @ (cols, rows)))
    plane = (2000 + 0.3 * east + 0.4 * north).astype("float32")
    found = features(dem=write(tmp_path / "dem.tif", plane, transform, crs), crs=output, dem_unit="m")
    row, col = np.array(found["slope"].shape) // 2
    middle = np.s_[row - 4 : row + 4, col - 4 : col + 4]
    assert_allclose(found["slope"][middle], 26.565, atol=0.02)
    if output or "shear" not in form:  # that grid's north is not true north
        assert_allclose(found["aspect"][middle], 216.87, atol=0.05)


@pytest.mark.parametrize("overlap", [0, 1])
def test_a_dem_in_tiles_is_joined_before_slope_is_taken(features, tmp_path, overlap):
    degrees = from_origin(100, 23, 1 / 3600, 1 / 3600)
    grid = write(tmp_path / "grid.tif", HILLS[:120, :120], from_origin(602700, 2543500, 30, 30))
    for row in (0, 50, 100):
        for col in (0, 50, 100):
            part = HILLS[row : row + 50 + overlap, col : col + 50 + overlap]
            place = degrees @ Affine.translation(col, row)
            write(tmp_path / "tiles" / f"{row}_{col}_dem.tif", part, place, "EPSG:4326")
            write(tmp_path / "tiles" / f"{row}_{col}_num.tif", part * 0, place, "EPSG:4326")
    whole = features(layer=grid, dem=write(tmp_path / "dem.tif", HILLS, degrees, "EPSG:4326"))
    joined = features(layer=grid, dem=tmp_path / "tiles", tile_size=32)
    assert np.isfinite(whole["slope"]).all()
    for name in ("elevation", "slope"):
        assert_allclose(joined[name], whole[name], atol=0.002)


@pytest.mark.parametrize("said_by", ["flag", "band", "crs"])
def test_elevations_in_feet(features, tmp_path, said_by):
    crs = "EPSG:32647+6360" if said_by == "crs" else "EPSG:32647"
    dem = write(tmp_path / "dem.tif", HILLS / 0.3048, ORIGIN, crs)
    if said_by == "band":
        with rasterio.open(dem, "r+") as file:
            file.units = ["ft"]
    found = features(dem=dem, dem_unit="ft" if said_by == "flag" else None)
    assert_allclose(found["elevation"], HILLS, atol=0.01)


@pytest.mark.parametrize("unit", ["m", "ft"])
@pytest.mark.parametrize("fill", ["-32768", "-9999", "-99", "-1", "0", "32767", "-3.40282e+38"])
def test_undeclared_fill_is_refused_and_the_advice_works(features, tmp_path, fill, unit):
    elevation = HILLS.copy()
    elevation[40:60, 40:60] = float(fill)
    dem = write(tmp_path / "dem.tif", elevation, ORIGIN)
    with pytest.raises(InputError) as error:
        features(dem=dem, dem_unit=unit)
    assert f"Set --dem-nodata {fill}," in str(error.value)
    found = features(dem=dem, dem_unit=unit, dem_nodata=float(fill))
    assert np.isnan(found["slope"]).sum() == 400


def test_a_shore_at_zero_is_no_fill(features, tmp_path):
    coast = np.maximum(HILLS - 1500, 0)
    assert_array_equal(features(dem=write(tmp_path / "dem.tif", coast, ORIGIN))["elevation"], coast)
