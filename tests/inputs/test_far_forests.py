"""Checks and plans follow a region that is a speck of its grid. All rasters are synthetic."""

import re
import shutil

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from rasterio.transform import Affine

import forestmass
from far_forests import EAST, WEST, build
from forestmass import InputError
from forestmass.planning import blocks
from forestmass.reasons import COLOURS, Reason
from sample_data import landscape


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    return build(tmp_path_factory.mktemp("far"))


@pytest.fixture
def spoilt(far, tmp_path):
    """The options, with a function applied to one raster of the eastern forest."""

    def spoilt(key, change):
        folder = shutil.copytree(far[key], tmp_path / key)
        EAST.write(folder, change(EAST.fields()[key]))
        return far | {key: folder}

    return spoilt


def without(options, *keys):
    return {key: value for key, value in options.items() if key not in keys}


def with_fill(value, where=np.s_[100:180, 60:200]):
    def change(values):
        values[where] = value
        return values

    return change


@pytest.mark.parametrize("left_out", [(), ("region",)])
def test_good_data_passes(far, left_out, caplog):
    with caplog.at_level("INFO"):
        found = forestmass.check(**without(far, *left_out))
    assert found["plots"]["used"] > 0.9 * len(pd.read_csv(far["plots"]))
    assert "WGS 84 / Lambert azimuthal equal-area 31N 107E" in caplog.text
    assert not [record.message for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize("left_out", [(), ("region",)])
@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("layer", with_fill(255), "255 looks like fill"),
        ("layer", with_fill(0, ~np.pad(np.ones((220, 220), bool), 30)), "0 looks like fill"),
        ("dem", with_fill(0), "--dem-nodata 0"),
        ("dem", lambda metres: metres * 10, "--dem-unit"),
        ("mask", with_fill(2), r"several classes \(1,2\)"),
    ],
)
def test_bad_values_are_refused(spoilt, key, change, message, left_out, tmp_path):
    with pytest.raises(InputError, match=message):
        forestmass.plan(count=20, out=tmp_path / "p.csv", **without(spoilt(key, change), "plots", *left_out))


@pytest.mark.parametrize(("key", "percent"), [("dem", 0.79 * 68), ("mask", 68)])
def test_a_raster_that_misses_one_forest(far, key, percent):
    """The eastern one has 260² of 260² + 180² pixels, which is 68%. Only the mask's 79% of that needs a DEM."""
    with pytest.raises(InputError, match="% of the region") as refusal:
        forestmass.check(**far | {key: far[key] / "west.tif"})
    assert int(re.search(r"about (\d+)%", str(refusal.value))[1]) == pytest.approx(percent, abs=8)


def test_a_mask_with_no_forest(far):
    with pytest.raises(InputError, match="leaves nothing of the region"):
        forestmass.check(**far, mask_values="7")


@pytest.mark.parametrize("left_out", [(), ("layer", "dem", "mask")])
def test_a_stray_vertex_in_one_forest(far, left_out, tmp_path):
    spike = shapely.Polygon([*EAST.outline().exterior.coords[:2], (113, 33)]).union(EAST.outline())
    geopandas.GeoSeries([WEST.outline(), spike], crs=4326).to_file(region := tmp_path / "region.gpkg")
    with pytest.raises(InputError, match="stray vertex at 113, 33,"):
        forestmass.check(**without(far, *left_out) | {"region": region})


def test_one_dem_for_all_the_ground_between(far, tmp_path):
    """Its fill lies about one forest alone."""
    metres = 1500 + 20 * landscape.field(np.random.default_rng(0), 1600, (12, 36))
    place = Affine(0.01, 0, 99.3, 0, -0.01, 38)
    dem = landscape.write(tmp_path / "good.tif", metres, place, "EPSG:4326")
    assert forestmass.check(**far | {"dem": dem})["plots"]["used"]
    col, row = map(int, ~place @ EAST.outline().centroid.coords[0])
    metres[row - 5 : row + 5, col - 5 : col + 5] = -999
    with pytest.raises(InputError, match="-999"):
        forestmass.check(**far | {"dem": landscape.write(tmp_path / "bad.tif", metres, place, "EPSG:4326")})


def hectares(forest, left_out):
    fields = forest.fields()
    return (fields["mask"] if "region" in left_out else np.isfinite(fields["truth"])).sum() / 100


@pytest.mark.parametrize("left_out", [(), ("region",), ("layer", "dem")])
def test_a_plan_shares_its_plots_by_area(far, left_out, tmp_path):
    drawn = forestmass.plan(count=200, out=tmp_path / "p.csv", **without(far, "plots", *left_out))
    west, east = hectares(WEST, left_out), hectares(EAST, left_out)
    assert np.mean(drawn["lon"] > 107) == pytest.approx(east / (west + east), abs=0.03)
    noted_ha = float(re.search(r"on ([\d.]+) ha", drawn["plan"][0])[1])
    assert noted_ha == pytest.approx(west + east, rel=0.005)


def test_a_plan_in_zones_has_their_areas(far, tmp_path):
    drawn = forestmass.plan(count=60, zones=far["region"], out=tmp_path / "p.csv", **without(far, "plots"))
    areas = pd.DataFrame(drawn).groupby("stratum").weight_ha.sum()
    assert areas.to_dict() == pytest.approx({x.name: hectares(x, ()) for x in (WEST, EAST)}, rel=0.005)


def test_a_plans_map_shows_each_forest(far, tmp_path):
    forestmass.plan(count=20, out=tmp_path / "p.csv", **without(far, "plots"))
    is_forest = np.isclose(imread(tmp_path / "p_map.png"), to_rgb(COLOURS[Reason.MAPPED]), atol=0.003).all(
        axis=2
    )
    assert (
        is_forest[:, :315].sum() > 30_000 and is_forest[:, 315:630].sum() > 30_000
    )  # two panels of 306² dots


def test_a_plan_on_a_cluster_is_the_same(far, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = without(far, "plots") | {"count": 30, "zones": far["region"]}
    with distributed.LocalCluster(
        n_workers=1, processes=True, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        drawn = forestmass.plan(out=tmp_path / "a.csv", scheduler=cluster.scheduler_address, **options)
        assert cluster.scheduler.n_tasks > 4
    assert drawn["plan"] == forestmass.plan(out=tmp_path / "b.csv", **options)["plan"]


def test_a_model_maps_them_together_as_it_does_each_alone(far, tmp_path):
    together = forestmass.run(out=tmp_path / "both", design="random", zones=far["region"], **far)
    truth = sum(np.nansum(each.fields()["truth"]) / 100 for each in (WEST, EAST))
    assert together["estimate"]["low"] < truth < together["estimate"]["high"]
    totals = pd.read_csv(tmp_path / "both" / "zones.csv", index_col="zone").map_total
    for forest in (WEST, EAST):
        own = without(build(tmp_path / forest.name, [forest]), "plots")
        alone = forestmass.predict(model=tmp_path / "both" / "model.json", out=tmp_path / "out", **own)
        assert totals[forest.name] == pytest.approx(alone["map_total"], rel=0.003)
    with pytest.raises(InputError, match="trained this map"):
        forestmass.assess(
            map=tmp_path / "both" / "biomass.vrt", out=tmp_path / "a", **without(far, "layer", "dem")
        )


def test_a_coarse_map_is_refined_for_them(far, tmp_path):
    for forest in (WEST, EAST):
        coarse = np.full((forest.size // 20,) * 2, 140, "float32")
        landscape.write(
            tmp_path / "map" / f"{forest.name}.tif", coarse, forest.origin @ Affine.scale(20), forest.crs
        )
    found = forestmass.assess(
        map=tmp_path / "map", out=tmp_path / "a", design="random", **without(far, "layer", "dem")
    )
    assert found["grid"]["pixel_m"] < 35
    assert found["map_total"] == pytest.approx(140 * (hectares(WEST, ()) + hectares(EAST, ())), rel=0.01)


def test_the_grouping_of_blocks_changes_no_plot(far, tmp_path, monkeypatch):
    options = without(far, "plots") | {"count": 30, "resolution": 4}
    singly = forestmass.plan(out=tmp_path / "a.csv", **options)
    monkeypatch.setattr(blocks, "MAX_TASKS", 1)
    assert forestmass.plan(out=tmp_path / "b.csv", **options)["plan"] == singly["plan"]
