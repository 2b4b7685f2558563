import numpy as np
import pytest
import rasterio
import shapely
from pyproj import Geod
from rasterio.transform import Affine, array_bounds, from_origin
from rasterio.warp import reproject, transform_bounds

import forestmass
import outputs
from forestmass import InputError
from imagery import made
from sample_data import landscape

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN")


@pytest.fixture
def predict(forest, model, tmp_path):
    defaults = {"dem": forest / "dem.tif", "all_land": True, "map_only": True, "out": tmp_path / "out"}
    return lambda imagery, **options: forestmass.predict(model, imagery=imagery, **defaults | options)


def cloudy_scenes(folder, count):
    """What each of some scenes sees, with NaN under its clouds."""
    seen = []
    for index in range(count):
        values, clear = made.reflectance(index), np.random.default_rng(100 + index).random((40, 50)) < 0.6
        qa = np.where(clear, landscape.QA_CLEAR, landscape.QA_CLOUD).astype("uint16")
        made.scene(folder, np.where(clear, values, 0.6), qa, made.product_id(f"201502{index + 1:02d}"))
        seen.append(np.where(clear, values, np.nan))
    return np.array(seen)


@pytest.mark.parametrize("count", [2, 3, 6, 13])
def test_a_composite_is_the_median_of_the_clear_views(tmp_path, read, count):
    seen = cloudy_scenes(tmp_path, count)
    made.assert_same(read(tmp_path, views="all"), np.nanmedian(seen, axis=0))


def test_dates_choose_the_scenes_and_views_counts_them(tmp_path, read, predict):
    seen = cloudy_scenes(tmp_path / "scenes", 5)[1:4]
    made.assert_same(read(tmp_path / "scenes", dates="2015-02-02/2015-02-04"), np.nanmedian(seen, axis=0))
    predict(tmp_path / "scenes", dates="2015-02-02/2015-02-04")
    made.assert_same(outputs.band(tmp_path / "out" / "views.tif"), np.isfinite(seen[:, 0]).sum(axis=0))


def test_a_copy_of_a_scene_gets_no_second_vote(tmp_path, read):
    seen = cloudy_scenes(tmp_path / "a", 3)
    cloudy_scenes(tmp_path / "b", 1)
    made.stack(tmp_path / "LC08_130044_20150201.tif", np.float32(seen[0]), made.LEVEL2_NAMES)
    made.assert_same(read(tmp_path), np.nanmedian(seen, axis=0))


def test_scenes_over_a_year_apart_are_blended_only_when_asked(tmp_path, read):
    old, new = made.reflectance(0), made.reflectance(1)
    made.scene(tmp_path, old)
    made.scene(tmp_path, new, name=made.product_id("20160301"))
    with pytest.raises(InputError, match="--dates 2015-02-16/2016-03-01"):
        read(tmp_path)
    made.assert_same(read(tmp_path, dates="2015/2016"), (old + new) / 2)
    made.assert_same(read(tmp_path, dates="2016/2016"), new)


def test_dates_cannot_choose_undated_imagery_and_say_so(tmp_path, read, caplog):
    read(made.stack(tmp_path / "mosaic.tif", made.reflectance()), dates="2015/2015")
    assert "mosaic: its name gives no date" in caplog.text


def test_the_two_kinds_of_reflectance_never_meet(tmp_path, read, predict):
    surface = made.scene(tmp_path, made.reflectance())
    toa = made.stack(tmp_path / "LC08_L1TP_130044_20150131_20200909_02_T1.tif", made.reflectance())
    with pytest.raises(InputError, match="cannot be mixed"):
        read([surface, toa])
    with pytest.raises(InputError, match="learnt from imagery that is surface reflectance; this is top-of"):
        predict(toa)
    with pytest.raises(InputError, match="this is top-of"):
        predict(made.stack(tmp_path / "plain.tif", made.reflectance()), reflectance="toa")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("LC09_130044_20220116", set()),
        ("LE07_130044_20150216", {"sensor"}),
        ("LC08_130044_20150716", {"season"}),
    ],
)
def test_another_sensor_or_season_is_warned_of(tmp_path, predict, name, expected):
    path = made.stack(tmp_path / f"{name}.tif", made.reflectance(), made.NAMES)
    warnings = " ".join(predict(path, reflectance="surface")["warnings"])
    assert {word for word in ("sensor", "season") if word in warnings} == expected


def test_a_scene_twice_or_in_overlapping_pieces_gives_its_total_once(forest, forest_run, tmp_path, predict):
    whole = forest / "scenes" / landscape.SCENE
    for index, (top, bottom, left, right) in enumerate(
        [(0, 600, 0, 350), (0, 330, 280, 600), (250, 600, 300, 600)]
    ):
        for path in whole.glob("*.TIF"):
            with rasterio.open(path) as file:
                piece = file.read(1)[top:bottom, left:right]
            place = landscape.ORIGIN @ Affine.translation(left, top)
            landscape.write(tmp_path / "pieces" / str(index) / path.name, piece, place)
    for imagery in ([whole, made.bundle(whole, tmp_path / "copy.tar")], tmp_path / "pieces"):
        summary = predict(imagery)
        assert summary["map_total"] == pytest.approx(forest_run[1]["map_total"], rel=1e-6)
        assert summary["area_ha"] == pytest.approx(forest_run[1]["area_ha"], rel=1e-6)


class Canopy:
    """A regressor that undoes how `two_zones` made near infrared from biomass."""

    def predict(self, x):
        return (x[:, 0] - 0.2) * 1000


@pytest.fixture(scope="module")
def two_zones(tmp_path_factory):
    """A synthetic forest astride 102° E, seen from UTM 47 and UTM 48. Its folder, total and area."""
    folder = tmp_path_factory.mktemp("zones")
    degrees = from_origin(101.94, 22.84, 0.0002, 0.0002)
    truth = 110 + 25 * landscape.field(np.random.default_rng(0), 600, (24, 96))
    for crs, west, east, day in (
        ("EPSG:32647", 101.945, 102.01, "20150216"),
        ("EPSG:32648", 101.99, 102.055, "20150209"),
    ):
        left, bottom, right, top = transform_bounds(4326, crs, west, 22.725, east, 22.835)
        place = from_origin(left // 30 * 30 + 15, top // 30 * 30 + 15, 30, 30)
        biomass = np.zeros((int(top - bottom) // 30, int(right - left) // 30), "float32")
        reproject(
            truth, biomass, degrees, src_crs="EPSG:4326", dst_transform=place, dst_crs=crs, resampling=1
        )
        values = made.reflectance(0, biomass.shape)
        values[3] = 0.2 + biomass / 1000
        made.scene(folder, values, name=made.product_id(day), transform=place, crs=crs)
    box = 101.95, 22.73, 102.05, 22.83
    (folder / "region.geojson").write_text(shapely.to_geojson(shapely.box(*box).segmentize(0.01)), "ascii")
    area_ha = abs(Geod(ellps="WGS84").geometry_area_perimeter(shapely.box(*box))[0]) / 1e4
    return folder, truth, degrees, truth[50:550, 50:550].mean() * area_ha, area_ha


@pytest.mark.parametrize(
    "grid", [{}, {"crs": "EPSG:4522", "resolution": 25}, {"crs": "EPSG:4490"}, {"resolution": 60}]
)
def test_two_utm_zones_give_the_true_total_with_no_seam(two_zones, tmp_path, grid):
    folder, truth, degrees, total, area_ha = two_zones
    summary = forestmass.predict(
        Canopy(),
        features="nir",
        imagery=folder,
        region=folder / "region.geojson",
        all_land=True,
        out=tmp_path,
        **grid,
    )
    assert summary["map_total"] == pytest.approx(total, rel=0.005)
    assert summary["area_ha"]["mapped"] == pytest.approx(area_ha, rel=0.005)
    assert summary["area_ha"]["no_data"] == 0
    with rasterio.open(tmp_path / "biomass.tif") as file:
        assert file.crs.to_string() in ([grid["crs"]] if "crs" in grid else ["EPSG:32647", "EPSG:32648"])
        assert file.res[0] == grid.get("resolution", 0.00027 if grid else 30)
        expected = np.zeros(file.shape, "float32")
        reproject(
            truth,
            expected,
            degrees,
            src_crs="EPSG:4326",
            dst_transform=file.transform,
            dst_crs=file.crs,
            resampling=1,
        )
    error = outputs.band(tmp_path / "biomass.tif") - expected
    columns = np.isfinite(error).sum(axis=0) > 100
    assert np.nanmax(np.abs(error)) < 5 and np.abs(np.nanmean(error[:, columns], axis=0)).max() < 1


def test_a_scene_that_misses_the_region_is_not_read(tmp_path, read):
    made.scene(tmp_path, values := made.reflectance())
    far = made.scene(
        tmp_path, values, None, made.product_id("20100216"), from_origin(700005, 2675115, 30, 30)
    )
    (far / f"{far.name}_SR_B5.TIF").write_bytes(b"not a raster")
    box = shapely.box(*transform_bounds(landscape.CRS, 4326, *array_bounds(40, 50, landscape.ORIGIN)))
    (tmp_path / "region.geojson").write_text(shapely.to_geojson(box), "ascii")
    assert np.nanmean(read(tmp_path, region=tmp_path / "region.geojson")) == pytest.approx(values.mean())
