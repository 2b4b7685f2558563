"""Neither the antimeridian nor the order of the files changes a result. All rasters are synthetic."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Geod
from rasterio.transform import Affine, from_origin

import forestmass
from outputs import band
from sample_data.landscape import ORIGIN, field, write

STEP = 0.001
RNG = np.random.default_rng(0)
HEIGHT, HILLS = 20 + 3 * field(RNG, 100, (12, 36)), 500 + 60 * field(RNG, 100, (12, 36))
FOREST = (field(RNG, 100, (12,)) > -1).astype("uint8")


def island(folder, middle, form):
    """The options of a run on 0.1° square about a meridian. Files end at 180°, as public ones do."""

    def wrap(lon):
        return (lon + 180) % 360 - 180

    def halves(name, values):
        for at, part in enumerate(np.hsplit(values, 2)):
            corner = from_origin(wrap(middle - 0.05 + 0.05 * at), -16.75, STEP, STEP)
            write(folder / name / f"{at}.tif", part, corner, "EPSG:4326")
        return folder / name

    def polygons(name, shapes):
        geopandas.GeoSeries(shapes, crs=4326).to_file(folder / name)
        return folder / name

    west = shapely.box(middle - 0.04, -16.84, middle, -16.76)
    east = shapely.box(wrap(middle), -16.84, wrap(middle + 0.04), -16.76)
    regions = {
        "split": [shapely.MultiPolygon([west, east])],
        "two features": [west, east],
        "past 180": [shapely.box(middle - 0.04, -16.84, middle + 0.04, -16.76)],
        "unsplit": [shapely.box(middle - 0.04, -16.84, wrap(middle + 0.04), -16.76)],
    }
    rows, cols = np.random.default_rng(1).permutation(np.argwhere(FOREST[10:90, 10:90]) + 10)[:30].T
    plots = {"lon": wrap(middle - 0.05 + (cols + 0.5) * STEP), "lat": -16.75 - (rows + 0.5) * STEP}
    options = {"layer": halves("height", HEIGHT), "dem": halves("dem", HILLS), "mask": halves("mask", FOREST)}
    pd.DataFrame(plots | {"agb_t_ha": 6 * HEIGHT[rows, cols]}).to_csv(folder / "plots.csv", index=False)
    shapes = {"region": polygons("region.gpkg", regions[form]), "zones": polygons("zones.gpkg", [west, east])}
    return options | shapes | {"plots": folder / "plots.csv"}


@pytest.mark.parametrize(
    ("form", "crs"),
    [
        ("split", None),
        ("split", "EPSG:32760"),
        ("two features", "EPSG:32701"),
        ("past 180", None),
        ("unsplit", "EPSG:4326"),
    ],
)
def test_a_map_across_the_antimeridian(tmp_path, form, crs):
    options = island(tmp_path, 180, form)
    summary = forestmass.run(out=tmp_path / "out", crs=crs, map_only=True, **options)
    cell_ha = abs(Geod(ellps="WGS84").geometry_area_perimeter(shapely.box(0, -16.801, STEP, -16.8))[0]) / 1e4
    truth = (6 * HEIGHT * FOREST * cell_ha)[10:90, 10:90]
    assert summary["plots"]["used"] >= 28 and summary["area_ha"]["no_data"] == 0
    assert summary["map_total"] == pytest.approx(truth.sum(), rel=0.015)
    zones = pd.read_csv(tmp_path / "out" / "zones.csv")
    assert_allclose(zones.map_total, [half.sum() for half in np.hsplit(truth, 2)], rtol=0.02)


def test_tiles_on_both_sides_need_no_region_and_plans_stay_within_180(tmp_path):
    options = {
        key: value for key, value in island(tmp_path, 180, "split").items() if key in ("layer", "mask")
    }
    assert_array_equal(
        band(forestmass.write_features(out=tmp_path / "f.tif", **options)), np.where(FOREST, HEIGHT, np.nan)
    )
    lon = forestmass.plan(count=20, out=tmp_path / "p.csv", **options)["lon"]
    assert (np.abs(np.abs(lon) - 179.975) < 0.025).all() and 5 < (lon > 0).sum() < 15


def test_a_raster_of_the_whole_world_has_no_seam(tmp_path):
    lon = np.arange(-179.75, 180, 0.5)
    world = np.tile(100 * np.sin(np.radians(lon)), (360, 1)).astype("float32")
    layers = [
        write(tmp_path / "a.tif", HEIGHT, from_origin(770000, 8146000, 1000, 1000), "EPSG:32760"),
        write(tmp_path / "b.tif", world, from_origin(-180, 90, 0.5, 0.5), "EPSG:4326"),
    ]
    found = band(forestmass.write_features(layer=layers, out=tmp_path / "f.tif"), 2)
    assert found.max() > 0.5 and found.min() < -0.5 and np.abs(np.diff(found, axis=1)).max() < 0.02


@pytest.fixture(scope="module")
def overlapping(tmp_path_factory):
    """DEM tiles that disagree where they overlap, and layers on three grids with the same band names."""
    folder = tmp_path_factory.mktemp("order")
    dems = [
        write(folder / "w.tif", HILLS[:, :60], ORIGIN),
        write(folder / "e.tif", HILLS[:, 40:] + 3, ORIGIN @ Affine.translation(40, 0)),
        write(folder / "coarse.tif", HILLS[::2, ::2] - 5, ORIGIN @ Affine.scale(2)),
    ]
    places = [ORIGIN, ORIGIN @ Affine.translation(0.3, 0.4), ORIGIN @ Affine.scale(1.1)]
    layers = [write(folder / f"s{at}.tif", HEIGHT + at, place) for at, place in enumerate(places)]
    for layer in layers:
        with rasterio.open(layer, "r+") as file:
            file.descriptions = ["VV"]
    return folder, dems, layers


def written(folder, **options):
    with rasterio.open(forestmass.write_features(out=folder / "f.tif", **options)) as file:
        return file.transform, file.descriptions, file.read().tobytes()


@settings(max_examples=6)
@given(st.permutations(range(3)), st.permutations(range(3)))
def test_the_order_of_files_changes_no_pixel(overlapping, dem_order, layer_order):
    folder, dems, layers = overlapping
    shuffled = written(folder, dem=[dems[at] for at in dem_order], layer=[layers[at] for at in layer_order])
    assert shuffled == written(folder, dem=dems, layer=layers)


def test_the_finer_dem_wins(overlapping):
    folder, dems, _ = overlapping
    found = band(forestmass.write_features(dem=dems[::-1], resolution=30, out=folder / "g.tif"))
    assert_allclose(found[:, :40], HILLS[:, :40], atol=0.01)


def test_a_datum_shift_stays_bound_to_the_output(tmp_path):
    """So a GIS puts the output where the run did."""
    layer = write(tmp_path / "a.tif", HEIGHT, ORIGIN, "EPSG:2378")
    path = forestmass.write_features(layer=layer, datum_shift="100,-50,30", out=tmp_path / "f.tif")
    with rasterio.open(path) as file:
        assert "TOWGS84[100,-50,30" in file.crs.to_wkt(version="WKT1_GDAL")
