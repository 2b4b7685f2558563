import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import rasterio
from rio_cogeo import cog_validate

import forestmass
import outputs
from forestmass import InputError
from sample_data import landscape


def test_the_total_is_within_3_percent_of_the_truth(forest, forest_run):
    truth = np.nansum(outputs.band(forest / "truth.tif") * outputs.ground_ha(forest / "truth.tif"))
    assert forest_run[1]["map_total"] == pytest.approx(truth, rel=0.03)


def test_the_total_is_the_geotiff_times_ground_area_and_the_sum_of_the_tiles(forest, forest_run):
    out, summary = forest_run
    biomass, area = outputs.band(out / "biomass.tif"), outputs.ground_ha(out / "biomass.tif")
    assert summary["map_total"] == pytest.approx(np.nansum(biomass * area), rel=1e-6)
    assert summary["map_total"] == pytest.approx(outputs.table(out / "tiles.csv").total.sum(), rel=1e-12)
    qa = outputs.band(next(forest.glob("scenes/*/*QA_PIXEL.TIF")))
    clear, cloud = (area[qa == value].sum() for value in (landscape.QA_CLEAR, landscape.QA_CLOUD))
    assert summary["area_ha"] == pytest.approx(
        {"region": clear + cloud, "mapped": clear, "masked_out": 0, "no_data": cloud}
    )
    assert outputs.summary(out) == json.loads(json.dumps(summary))


def test_the_map_is_a_described_cog_with_a_style(forest_run):
    out, _ = forest_run
    assert {path.name for path in out.glob("*.*") if path.is_file()} == {
        *("biomass.tif", "biomass.qml", "project.qgz", "model.json", "plots.csv", "tiles.csv", "summary.json")
    }
    assert cog_validate(out / "biomass.tif", strict=True)[0]
    with rasterio.open(out / "biomass.tif") as file:
        assert (file.dtypes, file.units, file.descriptions) == (("float32",), ("t/ha",), ("biomass",))
    stops = [float(item.get("value")) for item in ElementTree.parse(out / "biomass.qml").iter("item")]
    biomass = outputs.band(out / "biomass.tif")
    assert 0 <= stops[0] <= np.nanmin(biomass) < stops[1] < stops[-2] < np.nanmax(biomass) <= stops[-1]


def test_tile_size_and_workers_change_nothing(forest, forest_rasters, tmp_path):
    def run(name, **engine):
        summary = forestmass.run(plots=forest / "plots.csv", out=tmp_path / name, **forest_rasters, **engine)
        return summary, [outputs.band(tmp_path / name / f"{layer}.tif") for layer in ("biomass", "flags")]

    (first, first_maps), (second, second_maps) = run("a", workers=1), run("b", workers=3, tile_size=100)
    assert (first["tiles"]["count"], second["tiles"]["count"]) == (4, 36)
    assert first["estimate"].pop("method") == second["estimate"].pop("method")
    for key in ("map_total", "area_ha", "estimate"):
        assert second[key] == pytest.approx(first[key], rel=1e-6)
    np.testing.assert_allclose(second_maps, first_maps, atol=0.05)


def test_the_stages_one_by_one_give_the_same_map(forest, forest_rasters, forest_run, tmp_path, cli):
    rasters = "--imagery", forest / "scenes", "--dem", forest / "dem.tif"
    for arguments in (
        ("sample", *rasters, "--plots", forest / "plots300.csv", "--out", "at_plots.csv"),
        ("train", "at_plots.csv", "--target", "biomass", "--out", "model"),
        ("predict", "model/model.json", *rasters, "--all-land", "--out", "map"),
        ("predict", "model", "--table", "at_plots.csv", "--out", "predicted.csv"),
    ):
        assert (done := cli(*arguments, cwd=tmp_path)).returncode == 0, done.stderr
    summary = outputs.summary(tmp_path / "map")
    assert summary["model"]["features"] == forest_run[1]["model"]["features"]
    assert summary["map_total"] == pytest.approx(forest_run[1]["map_total"], rel=2e-3)
    assert summary["estimate"]["method"] == "model-based"
    table = outputs.table(tmp_path / "predicted.csv")
    with rasterio.open(tmp_path / "map" / "biomass.tif") as file:
        places = zip(*rasterio.warp.transform("EPSG:4326", file.crs, table.lon, table.lat), strict=True)
        np.testing.assert_allclose([value for (value,) in file.sample(places)], table.predicted, atol=0.05)


def test_a_stored_model_gives_the_same_map_and_binds_features_by_name(forest_rasters, forest_run, tmp_path):
    out, summary = forest_run
    again = forestmass.predict(out / "model.json", out=tmp_path / "map", map_only=True, **forest_rasters)
    assert again["map_total"] == summary["map_total"]
    table = outputs.table(out / "plots.csv").drop(columns="predicted")
    table.to_csv(tmp_path / "a.csv", index=False)
    table.drop(columns=["aspect_sin", "aspect_cos"]).iloc[:, ::-1].to_csv(tmp_path / "b.csv", index=False)
    first, second = (
        forestmass.predict(out, table=tmp_path / f"{n}.csv", out=tmp_path / "p.csv")["predicted"]
        for n in "ab"
    )
    np.testing.assert_allclose(first, second, atol=0.01)


def test_any_fitted_regressor_can_be_mapped(forest_rasters, forest_run, tmp_path):
    from sklearn.linear_model import LinearRegression

    table = outputs.table(forest_run[0] / "plots.csv")
    fitted = LinearRegression().fit(table[["ndvi", "elevation"]], table.observed)
    forestmass.predict(fitted, out=tmp_path / "map", **forest_rasters)
    forestmass.write_features(out=tmp_path / "f.tif", **forest_rasters)
    line = (
        fitted.intercept_
        + fitted.coef_[0] * outputs.band(tmp_path / "f.tif", 10)
        + fitted.coef_[1] * outputs.band(tmp_path / "f.tif", 12)
    )
    np.testing.assert_allclose(outputs.band(tmp_path / "map" / "biomass.tif"), line.clip(0), atol=0.01)


def test_the_paper_recipe_reports_its_check_plots(forest, forest_rasters, tmp_path):
    summary = forestmass.run(
        plots=forest / "plots.csv", recipe="paper", design="random", out=tmp_path, **forest_rasters
    )
    plots = outputs.table(tmp_path / "plots.csv")
    residual = (plots.observed - plots.predicted).dropna()
    assert (len(residual), summary["accuracy"]["n"], len(summary["model"]["features"])) == (15, 15, 14)
    assert not summary["diagnostics"]["better_than_mean"]  # 145 weights from 30 plots
    assert summary["estimate"]["mean"] == pytest.approx(plots.observed.mean())
    assert not (tmp_path / "uncertainty.tif").exists()


def test_a_useless_model_is_called_so(forest, forest_rasters, tmp_path):
    plots = pd.read_csv(forest / "plots300.csv")
    plots.assign(biomass=np.random.default_rng(0).permutation(plots.biomass)).to_csv(
        tmp_path / "p.csv", index=False
    )
    summary = forestmass.run(plots=tmp_path / "p.csv", out=tmp_path / "out", map_only=True, **forest_rasters)
    assert any("no better than the mean" in line for line in summary["warnings"])


def test_mapping_needs_a_word_on_the_forest(forest, tmp_path, cli):
    done = cli("run", "--imagery", forest / "scenes", "--plots", forest / "plots.csv", "--out", tmp_path)
    assert done.returncode == 2 and "--mask" in done.stderr and "--all-land" in done.stderr


def test_the_plots_are_not_overwritten_by_plots_csv(forest, forest_rasters, tmp_path):
    plots = shutil.copy(forest / "plots.csv", tmp_path)
    with pytest.raises(InputError, match="this is an input"):
        forestmass.run(plots=plots, out=tmp_path, **forest_rasters)
    assert (tmp_path / "plots.csv").read_bytes() == (forest / "plots.csv").read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "Upgrade"),
        ({"kind": "timber"}, "a timber model"),
        ({"features": ["nir"]}, "not a whole"),
    ],
)
def test_a_wrong_model_file_is_refused(forest_run, tmp_path, change, message):
    body = json.loads((forest_run[0] / "model.json").read_bytes()) | change
    (tmp_path / "model.json").write_text(json.dumps(body), "utf-8")
    with pytest.raises(InputError, match=message):
        forestmass.predict(tmp_path, table=forest_run[0] / "plots.csv", out=tmp_path / "p.csv")


def test_heavy_libraries_stay_off_the_path_of_help_and_of_a_bare_map(forest, tmp_path):
    code = f"""
import sys, forestmass.cli.main
assert "numpy" not in sys.modules
forestmass.run(imagery={str(forest / "scenes")!r}, plots={str(forest / "plots.csv")!r}, all_land=True,
               map_only=True, out={str(tmp_path)!r})
# scipy.linalg is not listed, as Numba imports it when it has to compile.
heavy = {{"pandas", "scipy.special", "sklearn", "matplotlib", "geopandas", "forestmass.field.trees.biomass"}}
heavy.add("pydantic")  # only its core is needed, until a model is read
print(sorted(heavy & set(sys.modules)))
"""
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )
