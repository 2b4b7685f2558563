import json
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from exactextract import exact_extract
from scipy import stats

import forestmass
import outputs
from forestmass import InputError
from forestmass.estimate.interval import Statistic
from sample_data import landscape
from sample_data.landscape import CRS, ORIGIN

SAMPLE = Path(__file__).parents[2] / "sample_data"


@pytest.fixture(scope="module")
def sample_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("sample")
    return out, forestmass.run(SAMPLE / "forestmass.toml", out=out, tile_size=128)


def save(path, shapes, **columns):
    placed = shapely.transform(np.array(shapes), lambda xy: np.column_stack(ORIGIN @ xy.T))
    gpd.GeoDataFrame(columns, geometry=placed, crs=CRS).to_file(path)
    return path


def test_the_sample_goes_from_weighed_trees_to_an_interval_round_its_truth(sample_run):
    out, summary = sample_run
    truth, estimate = json.loads((SAMPLE / "truth.json").read_bytes()), summary["estimate"]
    assert estimate["area_ha"] == pytest.approx(truth["forest_ha"], rel=1e-3)
    assert estimate["low"] < truth["total_t"] < estimate["high"]
    assert summary["carbon"]["co2e_t"]["total"] == pytest.approx(estimate["total"] * 0.47 * 44 / 12)
    low, high = (outputs.band(out / "uncertainty.tif", index) for index in (1, 2))
    with rasterio.open(SAMPLE / "truth.tif") as file, rasterio.open(out / "biomass.tif") as mapped:
        true = file.read(1, window=file.window(*mapped.bounds))
    seen = np.isfinite(low + true)
    assert 0.88 < ((low <= true) & (true <= high))[seen].mean() < 0.999


def test_the_difference_estimator_by_hand_with_a_clouded_plot_and_the_equations_error(sample_run):
    out, summary = sample_run
    plots, area, estimate = outputs.table(out / "plots.csv"), summary["area_ha"], summary["estimate"]
    assert (plots.excluded == "cloud").any()
    residual = plots.observed - plots.predicted.fillna(summary["map_mean"])
    hectares = area["mapped"] + area["no_data"]
    total = summary["map_total"] + area["no_data"] * summary["map_mean"] + hectares * residual.mean()
    se = np.hypot(hectares * residual.sem(), total * summary["trees"]["relative_se"])
    expected = Statistic(
        total, se**2, 44, stats.skew(residual) / 45**0.5 * (hectares * residual.sem()) ** 3
    ).bounds()
    assert [estimate["total"], estimate["se"], estimate["low"], estimate["high"]] == pytest.approx(
        [total, se, *expected]
    )


def test_the_flags_account_for_the_ledger(sample_run):
    out, summary = sample_run
    flags, area = outputs.band(out / "flags.tif"), outputs.ground_ha(out / "flags.tif")
    ledger = summary["ledger"]["masked_out"] | summary["ledger"]["no_data"]
    for name, code in (("not_forest", 10), ("cloud", 20), ("shadow", 21)):
        assert area[flags == code].sum() == pytest.approx(ledger[name], rel=1e-6)
    biomass = outputs.band(out / "biomass.tif")
    np.testing.assert_array_equal(flags <= 1, np.isfinite(biomass))
    assert summary["outside_applicability"] == pytest.approx(
        {
            "area_share": area[flags == 1].sum() / area[flags <= 1].sum(),
            "total_share": (area * biomass)[flags == 1].sum() / summary["map_total"],
        },
        rel=1e-5,
    )


def by_exactextract(out, zones):
    found = exact_extract(str(out / "biomass.tif"), gpd.read_file(zones).to_crs(CRS), "sum", output="pandas")
    return found["sum"] * outputs.ground_ha(out / "biomass.tif").mean()


def test_zones_that_tile_the_region_add_up_and_agree_with_exactextract(sample_run):
    out, summary = sample_run
    zones = outputs.table(out / "zones.csv")
    assert zones.map_total.sum() == pytest.approx(summary["map_total"], rel=1e-5)
    assert zones.area_ha.sum() == pytest.approx(summary["area_ha"]["region"], rel=1e-5)
    np.testing.assert_allclose(
        zones.map_total, by_exactextract(out, SAMPLE / "zones.geojson"), atol=1e-3 * summary["map_total"]
    )
    stored = gpd.read_file(out / "zones.gpkg")
    assert stored.zone.tolist() == zones.zone.tolist() and stored.total.tolist() == pytest.approx(zones.total)


def test_zones_may_overlap_be_tiny_or_lie_outside_and_split_by_forest_type(forest, tmp_path):
    shapes = [
        shapely.Point(300, 300).buffer(220),
        shapely.Point(350, 280).buffer(20.3),
        shapely.box(310.2, 290.1, 310.7, 290.6),
        shapely.box(900, 0, 950, 9),
    ]
    names = ["=large", "007", "tiny", "outside"]
    classes = np.random.default_rng(0).choice(np.array([1, 2, 2, 2, 5], "uint8"), (600, 600))
    classes[290, 310] = 1
    out = tmp_path / "out"
    summary = forestmass.run(
        imagery=forest / "scenes",
        plots=forest / "plots300.csv",
        design="random",
        out=out,
        tile_size=256,
        zones=save(tmp_path / "z.gpkg", shapes, name=names),
        mask=landscape.write(tmp_path / "m.tif", classes, ORIGIN),
        mask_values="1,2",
        beyond_mask="ignore",
    )
    zones = outputs.table(out / "zones.csv")
    np.testing.assert_allclose(zones.map_total, by_exactextract(out, tmp_path / "z.gpkg"), rtol=2e-4)
    assert zones.method.fillna("").tolist() == ["design-based", "model-based", "model-based", ""]
    assert zones.zone[1] == "007" and not zones.zone[0].startswith("=")
    per_ha = zones.se / (zones.mapped_ha + zones.no_data_ha)
    assert per_ha[0] < per_ha[1] < per_ha[2] and per_ha[2] == pytest.approx(
        summary["accuracy"]["rmse"], rel=0.1
    )
    by_type = outputs.table(out / "zones_by_type.csv")
    np.testing.assert_allclose(
        by_type.groupby("zone", sort=False).map_total.sum(), zones.map_total[:3], rtol=1e-6
    )
    assert by_type.mapped_ha[1] / by_type.mapped_ha[0] == pytest.approx(3, rel=0.03)


@pytest.mark.parametrize("kind", ["raster", "polygons"])
def test_the_stratified_estimator_by_hand(forest, forest_rasters, tmp_path, kind):
    west = np.indices((600, 600))[1] < 200
    strata = landscape.write(tmp_path / "s.tif", np.where(west, 0, 7).astype("uint8"), ORIGIN)
    if kind == "polygons":
        strata = save(
            tmp_path / "s.gpkg", [shapely.box(0, 0, 200, 600), shapely.box(200, 0, 600, 600)], name=["w", "e"]
        )
    truth = outputs.band(forest / "truth.tif")
    plots = [
        landscape.random_plots(np.where(side, truth, np.nan), count, 1)
        for side, count in ((west, 30), (~west, 12))
    ]
    pd.concat(plots).drop(columns="plot_id").to_csv(tmp_path / "p.csv", index=False)
    out = tmp_path / "out"
    summary = forestmass.run(
        plots=tmp_path / "p.csv", design="stratified", strata=strata, out=out, **forest_rasters
    )
    table, counted = outputs.table(out / "plots.csv"), np.isfinite(outputs.band(out / "flags.tif"))
    residuals = np.split((table.observed - table.predicted).to_numpy(), [30])
    areas = np.array(
        [
            outputs.ground_ha(strata if kind == "raster" else out / "flags.tif")[counted & side].sum()
            for side in (west, ~west)
        ]
    )
    parts = (areas * [stats.sem(e) for e in residuals]) ** 2
    total = areas.sum() * summary["map_mean"] + areas @ [e.mean() for e in residuals]
    expected = total, parts.sum() ** 0.5, parts.sum() ** 2 / (parts**2 / [29, 11]).sum()
    assert [summary["estimate"][key] for key in ("total", "se", "df")] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("alone", "message"), [(1, "stratum 2 has one plot"), (0, "or in one with no plots")]
)
def test_a_stratum_needs_two_plots(forest, forest_rasters, tmp_path, alone, message):
    west, truth = np.indices((600, 600))[1] < 200, outputs.band(forest / "truth.tif")
    plots = [
        landscape.random_plots(np.where(side, truth, np.nan), count, 1)
        for side, count in ((west, 30), (~west, alone))
    ]
    pd.concat(plots).drop(columns="plot_id").to_csv(tmp_path / "p.csv", index=False)
    strata = landscape.write(tmp_path / "s.tif", np.where(west, 1, 2).astype("uint8"), ORIGIN)
    with pytest.raises(InputError, match=message):
        forestmass.run(
            plots=tmp_path / "p.csv",
            design="stratified",
            strata=strata,
            out=tmp_path / "out",
            **forest_rasters,
        )


def test_clusters_set_the_folds_and_the_variance(forest, forest_rasters, tmp_path):
    plots = pd.read_csv(forest / "plots300.csv").head(60).assign(tract=np.arange(60) // 4, year=2011)
    plots.to_csv(tmp_path / "p.csv", index=False)
    summary = forestmass.run(
        plots=tmp_path / "p.csv", cluster="tract", design="systematic", out=tmp_path / "out", **forest_rasters
    )
    table, estimate = outputs.table(tmp_path / "out" / "plots.csv"), summary["estimate"]
    assert (table.groupby("cluster").fold.nunique() == 1).all()
    means = (table.observed - table.predicted).groupby(table.cluster).mean()
    assert (estimate["se"], estimate["df"]) == pytest.approx((estimate["area_ha"] * means.sem(), 14))
    assert summary["survey"]["gap_flagged"]


def test_ground_beyond_the_scenes_is_estimated_and_widens_a_purposive_interval(
    forest, forest_rasters, tmp_path
):
    def run(name, right):
        region = save(tmp_path / f"{name}.gpkg", [shapely.box(150, 150, right, 450)])
        return forestmass.run(
            plots=forest / "plots300.csv", region=region, out=tmp_path / name, **forest_rasters
        )

    within, beyond = run("within", 450), run("beyond", 900)
    assert beyond["area_ha"]["region"] == pytest.approx(750 * 300 * 0.09, rel=2e-3)
    assert beyond["ledger"]["no_data"]["no_scene"] > 0.4 * beyond["area_ha"]["region"]
    assert beyond["estimate"]["total"] == pytest.approx(beyond["map_mean"] * beyond["area_ha"]["region"])
    widths = [summary["estimate"]["se"] / summary["estimate"]["total"] for summary in (within, beyond)]
    assert (
        widths[1] > 1.5 * widths[0]
        and beyond["se_by_source"]["unseen_ground"] > 0.4 * beyond["estimate"]["se"]
    )
