"""Fill, units and class codes that a DEM or a layer does not declare. All rasters are synthetic."""

import re

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import uniform_filter

import forestmass
from forestmass.errors import InputError
from sample_data.landscape import ORIGIN, field, random_plots, write

SIZE = 120
RNG = np.random.default_rng(0)
SMOOTH, OTHER = field(RNG, SIZE, (8, 24)), field(RNG, SIZE, (12, 36))
ROWS, COLS = np.indices((SIZE, SIZE))
HOLE, COLLAR = np.hypot(ROWS - 50, COLS - 70) < 25, ROWS + COLS < 90
HEIGHT = (20 + 3.5 * SMOOTH + RNG.normal(0, 1, SMOOTH.shape)).astype("float32")
HILLS = 1500 + 60 * SMOOTH


def stands(values):
    """Square stands, each with one of the values."""
    return np.kron(np.random.default_rng(1).choice(values, (12, 12)), np.ones((10, 10), int))


def advice(error, flag):
    return re.search(rf"[Ss]et {flag} ([^ ]+?)[,.]?( |$)", str(error.value))[1]


FILLED = {
    "255": (HEIGHT.astype("uint8"), 255, HOLE),
    "255 in specks": (HEIGHT.astype("uint8"), 255, RNG.random(HOLE.shape) < 0.01),
    "255 beside ages": ((100 + 30 * SMOOTH).clip(1, 200).astype("uint8"), 255, HOLE),
    "255 round a stretched picture": ((130 + 40 * SMOOTH).clip(1, 254).astype("uint8"), 255, COLLAR),
    "65535": ((HEIGHT * 100).astype("uint16"), 65535, COLLAR),
    "-999": (HEIGHT, -999, HOLE),
    "-999.9": (HEIGHT, -999.9, HOLE),
    "-1": (HEIGHT, -1, COLLAR),
    "101 for water": (HEIGHT.astype("uint8"), 101, HOLE),
    "0 round heights": (HEIGHT, 0, COLLAR),
    "0 in rainfall": (1200 + 50 * SMOOTH, 0, HOLE),
    "0 round decibels": (-12 + 2 * SMOOTH, 0, COLLAR),
    "0 round an index of either sign": (0.5 + 0.25 * SMOOTH, 0, COLLAR),
}


@pytest.mark.parametrize("case", FILLED)
def test_undeclared_fill_in_a_layer_is_refused_and_the_advice_works(features, tmp_path, case):
    values, fill, where = FILLED[case]
    layer = write(tmp_path / "a.tif", np.where(where, values.dtype.type(fill), values), ORIGIN)
    with pytest.raises(InputError, match=f"{fill} looks like fill") as error:
        features(layer=layer)
    found = features(layer=layer, layer_nodata=advice(error, "--layer-nodata"))["a"]
    assert_array_equal(found, np.where(where, np.nan, values))
    assert np.isfinite(features(layer=layer, layer_nodata="none")["a"]).all()


def test_two_codes_above_a_percentage_are_both_named(features, tmp_path):
    cover = np.select([HOLE, COLLAR], [200, 253], (50 + 15 * SMOOTH).clip(0, 90)).astype("uint8")
    with pytest.raises(InputError, match="--layer-nodata a=200,253"):
        features(layer=write(tmp_path / "a.tif", cover, ORIGIN))


REAL = {
    "heights that come down to zero": (HEIGHT - 18).clip(0),
    "whole metres": (HEIGHT - 15).clip(0).astype("uint8"),
    "young stands in whole metres": (HEIGHT / 4 + RNG.normal(0, 0.7, HEIGHT.shape) - 3)
    .clip(0, 6)
    .astype("uint8"),
    "a clear-cut": np.where(HOLE, 0, HEIGHT),
    "a saturated picture": (200 + 50 * SMOOTH).clip(0, 255).astype("uint8"),
    "per cent cover": (70 + 45 * SMOOTH).clip(0, 100).astype("uint8"),
    "ages": stands(np.arange(3, 140)).astype("uint8"),
    "ages by fives": stands(np.arange(5, 90, 5)).astype("uint8"),
    "heights by stand": stands(np.arange(12, 28)).astype("uint8"),
    "whole degrees": (18 + SMOOTH).astype("int16"),
    "a long tail": np.exp(2 * SMOOTH + 3).astype("uint16"),
    "yes or no": (SMOOTH > 0).astype("uint8") * 255,
}


@pytest.mark.parametrize("case", REAL)
def test_real_values_run(features, tmp_path, case):
    assert_array_equal(features(layer=write(tmp_path / "a.tif", REAL[case], ORIGIN))["a"], REAL[case])


def test_zeros_beyond_the_forest_run(features, tmp_path):
    mask = write(tmp_path / "mask.tif", (~COLLAR).astype("uint8"), ORIGIN)
    found = features(layer=write(tmp_path / "a.tif", np.where(COLLAR, 0, HEIGHT), ORIGIN), mask=mask)
    assert_array_equal(found["a"], np.where(COLLAR, np.nan, HEIGHT))


@pytest.mark.parametrize(
    ("where", "biomass", "is_fill"),
    [(HOLE, 0, False), (COLLAR, 0, False), (HOLE, 120, True), (HOLE, np.nan, True)],
    ids=["clear-cut", "clear-cut at the edge", "tall plots on it", "no plots on it"],
)
def test_plots_tell_a_clear_cut_from_fill(tmp_path, where, biomass, is_fill):
    random_plots(np.where(where, biomass, 6 * HEIGHT), 60, 0).to_csv(tmp_path / "p.csv", index=False)
    layer = write(tmp_path / "a.tif", np.where(where, 0, HEIGHT), ORIGIN)
    options = {"layer": layer, "plots": tmp_path / "p.csv", "all_land": True, "unit": "t/ha"}
    if is_fill:
        with pytest.raises(InputError, match="--layer-nodata a=0"):
            forestmass.check(**options)
    else:
        assert forestmass.check(**options)["plots"]["used"] == 60


def test_fill_is_named_as_the_file_stores_it(features, tmp_path):
    layer = write(
        tmp_path / "a.tif", np.select([HOLE, COLLAR], [-9999, 32767], HEIGHT * 10).astype("int16"), ORIGIN
    )
    with rasterio.open(layer, "r+") as file:
        file.scales = [0.1]
    assert_array_equal(np.isnan(features(layer=layer, layer_nodata=32767)["a"]), HOLE | COLLAR)


@pytest.mark.parametrize(
    ("text", "message"), [("b=0", "no b layer. The layers are: a"), ("lots", "give a number")]
)
def test_a_wrong_layer_nodata(features, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        features(layer=write(tmp_path / "a.tif", HEIGHT, ORIGIN), layer_nodata=text)


CODES = {
    "types": np.digitize(SMOOTH, [-0.7, 0, 0.7]) + 1,
    "specks": RNG.integers(1, 6, HOLE.shape),
    "land cover": stands([10, 20, 30, 40, 50, 60, 80, 90, 95, 100]),
    "soils": stands(np.arange(1, 15)),
    "three digits": stands(np.r_[111:125, 211:225, 311:315]),
    "townships": stands(530802100 + np.arange(80)),
}


@pytest.mark.parametrize("case", CODES)
def test_a_layer_of_codes_stops_and_asks(features, tmp_path, case):
    layer = write(tmp_path / "a.tif", CODES[case].astype("int32"), ORIGIN)
    with pytest.raises(InputError, match="--class-layer, or set --continuous a"):
        features(layer=layer)
    assert_allclose(features(layer=layer, continuous="a")["a"], CODES[case])


@pytest.mark.parametrize(
    ("ground", "fill", "width"), [(HILLS, 0, 3), (HILLS, 0, 7), (HILLS, -9999, 3), (HILLS / 15, 0, 1)]
)
def test_a_dem_with_feathered_edges(features, tmp_path, ground, fill, width):
    elevation = np.where(COLLAR, fill, ground).astype("float32")
    share = uniform_filter(COLLAR.astype(float), width).round(6)
    dem = write(tmp_path / "dem.tif", (ground * (1 - share) + fill * share).astype("float32"), ORIGIN)
    with pytest.raises(InputError, match=f"Set --dem-nodata {fill},"):
        features(dem=dem)
    found = features(dem=dem, dem_nodata=fill, tile_size=32)["elevation"]
    assert_array_equal(found[share == 0], elevation[share == 0])
    assert np.nanmax(np.abs(found - ground)) < 0.07 * ground.mean()
    assert_array_equal(found, features(dem=dem, dem_nodata=fill)["elevation"])


def test_edges_that_are_blended_with_declared_nodata(features, tmp_path):
    blended = HILLS * uniform_filter((~COLLAR).astype(float), 3).round(6)
    dem = write(tmp_path / "dem.tif", blended.astype("float32"), ORIGIN, nodata=0)
    with pytest.raises(InputError, match=r"blended.*Set --dem-nodata 0 "):
        features(dem=dem)
    assert np.nanmin(features(dem=dem, dem_nodata=0)["elevation"]) > 1200


@pytest.mark.parametrize(
    ("unit", "size", "ground"),
    [("dm", 0.1, HILLS - 1200), ("dm", 0.1, HILLS), ("cm", 0.01, HILLS), ("ft", 0.3048, HILLS + 1500)],
)
def test_a_dem_in_another_unit_is_refused_with_the_factor(features, tmp_path, unit, size, ground):
    dem = write(tmp_path / "dem.tif", ground / size, ORIGIN)
    with pytest.raises(InputError) as error:
        features(dem=dem)
    assert advice(error, "--dem-unit") == unit
    assert_allclose(features(dem=dem, dem_unit=unit)["elevation"], ground, atol=0.01)


def test_a_dem_in_a_crs_of_feet_must_state_its_unit(features, tmp_path):
    dem = write(tmp_path / "dem.tif", HILLS, ORIGIN, "EPSG:2264")
    with pytest.raises(InputError, match="--dem-unit ft or --dem-unit m"):
        features(dem=dem)
    assert_allclose(features(dem=dem, dem_unit="ft")["elevation"], HILLS * 0.3048, atol=0.01)


def test_steep_mountains_and_their_shore_run(features, tmp_path):
    ground = np.maximum(250 + 185 * SMOOTH, 0)
    found = features(dem=write(tmp_path / "dem.tif", ground, ORIGIN))
    assert np.median(found["slope"]) > 38
    assert_array_equal(found["elevation"], ground)


def test_blanks_in_the_layer_that_stands_for_the_region_are_pointed_out(features, tmp_path, caplog):
    features(layer=write(tmp_path / "a.tif", np.where(HOLE, 255, HEIGHT), ORIGIN), layer_nodata=255)
    assert re.search(r"no value on about 1\d% of the forest.*--region", caplog.text)


@pytest.mark.parametrize(("fill", "named"), [(-9999, None), (-999, -999), (65535, 65535)])
def test_a_layer_that_is_blended_with_its_fill(features, tmp_path, fill, named):
    share = uniform_filter(HOLE.astype(float), 3).round(6)
    layer = write(tmp_path / "a.tif", (HEIGHT * (1 - share) + fill * share).astype("float32"), ORIGIN)
    if named:
        with pytest.raises(InputError, match=f"{fill} looks like fill"):
            features(layer=layer)
    with pytest.raises(InputError, match="fill is blended in"):
        features(layer=layer, layer_nodata=named)


def test_zero_fill_in_a_dem_that_goes_below_sea_level(features, tmp_path):
    ground = np.where(COLLAR, 0, (COLS + ROWS - 200) * -8 - 20 + SMOOTH).astype("float32")
    with pytest.raises(InputError, match="Set --dem-nodata 0,"):
        features(dem=write(tmp_path / "dem.tif", ground, ORIGIN))


def test_real_rasters_run_as_layers_and_dems(features, real_data):
    """Saturated clouds, lidar cover with zeros, a collar of zeros in eleven bands, and a coast."""
    for name in (
        "landsat7*/july.tif",
        "bc-foster*/ALS_metrics_cov_mean.tif",
        "bartlett/dem_slope_lolosptc.img",
    ):
        assert features(layer=next(real_data.glob(name)))
    coast = features(dem=next(real_data.glob("dem-copernicus*/*.tif")), crs="EPSG:32632", resolution=300)
    assert np.nanmin(coast["elevation"]) <= 0 < 1000 < np.nanmax(coast["elevation"])


@pytest.mark.parametrize(
    ("values", "where"),
    [
        ((150 + 40 * SMOOTH).clip(1, 250), HOLE),
        ((150 + 40 * SMOOTH).clip(1, 250), ROWS == COLS),
        (150 + 40 * OTHER, HOLE),
        (150 + 70 * OTHER, HOLE),
    ],
    ids=["a lake", "a river", "next to the largest value", "within the range"],
)
def test_a_code_for_water_beside_a_declared_nodata(features, tmp_path, values, where):
    stored = np.select([where, COLLAR], [254, 65535], values.clip(1)).astype("uint16")
    layer = write(tmp_path / "a.tif", stored, ORIGIN, nodata=65535)
    with pytest.raises(InputError, match="254 looks like fill") as error:
        features(layer=layer)
    found = features(layer=layer, layer_nodata=advice(error, "--layer-nodata"))["a"]
    assert_array_equal(np.isnan(found), np.isin(stored, (254, 65535)))


@pytest.mark.parametrize("code", [0, 254, 8888])
def test_a_dem_with_two_codes_is_asked_about_both(features, tmp_path, code):
    dem = write(tmp_path / "dem.tif", np.select([HOLE, COLLAR], [code, -9999], HILLS).astype("int16"), ORIGIN)
    with pytest.raises(InputError, match=f"Set --dem-nodata -9999,{code},"):
        features(dem=dem, dem_nodata=-9999)
    void = np.isnan(features(dem=dem, dem_nodata=f"-9999,{code}")["elevation"])
    assert (
        void[HOLE | COLLAR].all() and void[~(HOLE | COLLAR)].sum() < 5
    )  # the steepest of the rim is trimmed


def test_a_lake_is_no_fill(features, tmp_path):
    ground = np.maximum(HILLS, 1460).astype("int16")
    found = features(dem=write(tmp_path / "dem.tif", ground, ORIGIN), layer=f"z={tmp_path / 'dem.tif'}")
    assert_array_equal([found["elevation"], found["z"]], [ground, ground])


def test_a_stated_unit_of_a_dem_is_checked_too(features, tmp_path):
    with pytest.raises(InputError, match=r"--dem-unit dm") as error:
        features(dem=write(tmp_path / "dem.tif", (HILLS - 1200) * 10, ORIGIN), dem_unit="m")
    assert "If it is this steep" not in str(error.value)
