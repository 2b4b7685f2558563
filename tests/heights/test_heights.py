import json
import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from pyproj import Transformer

from benchmarks import survey
from forestmass import InputError, convert_heights, fit_heights
from sample_data import generate_survey
from survey_tables import numbers, saved

SAMPLE = Path(__file__).parents[2] / "sample_data" / "heights"
SPLINE = {"method": "thin-plate-spline"}


def fit(folder, columns, **options):
    return fit_heights(saved(folder, columns, "control.csv"), out=folder / "model", **options)


def convert(folder, columns, model=None, **options):
    convert_heights(model or folder / "model", saved(folder, columns), out=folder / "out.csv", **options)
    return numbers(folder / "out.csv")


def levelled(lon, lat, anomaly):
    return {
        "lon": lon,
        "lat": lat,
        "ellipsoidal_height": 500 + anomaly,
        "normal_height": np.full(len(lon), 500.0),
    }


def gauss_krueger(points, crs="EPSG:4522"):
    east, north = Transformer.from_crs(4490, crs, always_xy=True).transform(points["lon"], points["lat"])
    return {"X": north, "Y": east} | {key: points[key] for key in points if "height" in key}


def rough_geoid(folder, suffix):
    """Nodes 0.05° apart round the sample, too rough for any surface to follow without them."""
    lat, lon = np.mgrid[23.2:22.39:-0.05, 100.6:101.41:0.05].round(2)
    heights = (-36 + np.random.default_rng(0).normal(0, 0.3, lon.shape)).round(4)
    path = folder / f"geoid{suffix}"
    if suffix == ".xyz":
        np.savetxt(path, np.column_stack([lat.ravel(), lon.ravel(), heights.ravel()]), "%.4f")
    else:
        transform = Affine(0.05, 0, 100.575, 0, -0.05, 23.225)
        with rasterio.open(
            path, "w", "GTiff", *lon.shape[::-1], 1, "EPSG:4326", transform, "float32"
        ) as target:
            target.write(heights, 1)
    return path


@pytest.fixture
def control():
    return numbers(SAMPLE / "control.csv")


@pytest.fixture
def new():
    return numbers(SAMPLE / "new_points.csv")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    out = tmp_path_factory.mktemp("heights")
    fit_heights(SAMPLE / "control.csv", check=SAMPLE / "check.csv", limit=["fifth=30"], out=out)
    return out


def test_auvergne_without_a_geoid(real_data, tmp_path):
    rmse, grid_difference = survey.auvergne(real_data, tmp_path)
    assert rmse <= 0.145
    assert grid_difference < 0.002


def test_auvergne_on_its_geoid(real_data, tmp_path):
    rmse, grid_difference = survey.auvergne(
        real_data, tmp_path, "--geoid", real_data / "gnss-auvergne/model.xyz"
    )
    assert rmse < 0.04
    assert grid_difference < 0.002


def test_istanbul(real_data, tmp_path):
    rmse, grid_difference = survey.istanbul(real_data, tmp_path)
    assert rmse <= 0.006
    assert grid_difference < 0.002


def test_the_sample_is_what_its_generator_writes(tmp_path):
    generate_survey.main(tmp_path)
    paths = sorted(tmp_path.glob("*/*.csv"))
    assert len(paths) == 5
    for path in paths:
        assert path.read_text("utf-8") == (SAMPLE.parent / path.relative_to(tmp_path)).read_text("utf-8")


def test_converted_heights_match_the_known_truth_and_proj(model, new):
    normal, grid_difference = survey.converted(model, SAMPLE / "new_points.csv")
    truth = new["ellipsoidal_height"] - generate_survey.true_anomaly(new["lon"], new["lat"])
    assert survey.rmse(normal - truth) < 0.03
    assert grid_difference < 0.002


def test_check_points_are_judged_and_choose_nothing(model, tmp_path):
    summary = json.loads((model / "summary.json").read_bytes())
    assert summary["method"] == min(summary["candidates"], key=lambda row: row["held_out_rmse_m"])["method"]
    out = convert(tmp_path, numbers(SAMPLE / "check.csv"), model)
    errors = out["normal_height"] - out["normal_height_input"]
    assert summary["external"]["accuracy_m"] == pytest.approx(np.sqrt(np.sum(errors**2) / 9), abs=1e-4)
    assert not summary["external"]["used_for_choosing"]
    assert [row["k"] for row in summary["levelling"]["limits"]] == [12, 20, 30]
    assert summary["suspects"] == []


def test_a_check_point_that_is_a_control_point_is_skipped(tmp_path, control):
    check = {key: np.append(values, control[key][0]) for key, values in numbers(SAMPLE / "check.csv").items()}
    assert fit(tmp_path, control, check=saved(tmp_path, check), method="plane")["external"]["n"] == 10


def test_points_outside_the_hull_are_flagged_and_far_ones_get_no_height(model, tmp_path):
    points = {"lon": [100.97, 101.2, 110.0, None], "lat": [22.79] * 4, "ellipsoidal_height": [1000.0] * 4}
    out = convert(tmp_path, points, model)
    np.testing.assert_array_equal(out["outside_hull"], [0, 1, 1, np.nan])
    assert np.isfinite(out["normal_height"]).tolist() == [True, True, False, False]


def test_six_points_on_a_plane_across_longitude_180(tmp_path):
    east, lat = np.array([[-0.2, 0.2, -0.1, 0.15, 0.02, -0.18], [-17, -17.02, -16.7, -16.72, -16.85, -16.9]])
    summary = fit(tmp_path, levelled((east + 360) % 360 - 180, lat, 50 + 2 * east - (lat + 17)))
    assert (summary["method"], summary["external"]["used_for_choosing"]) == ("plane", True)
    points = saved(tmp_path, {"lon": [179.95, -179.95], "lat": [-16.9] * 2, "ellipsoidal_height": [100] * 2})
    normal, grid_difference = survey.converted(tmp_path / "model", points)
    np.testing.assert_allclose(normal, [50.2, 50.0], atol=1e-4)
    assert grid_difference < 0.002


def test_five_points_are_too_few_however_often_they_are_given(tmp_path, control):
    with pytest.raises(InputError, match="5 distinct control points"):
        fit(tmp_path, {key: np.tile(values[:5], 2) for key, values in control.items()})


def test_repeated_points_do_not_flatter_the_held_out_error(tmp_path, control):
    once = fit(tmp_path, control, **SPLINE)["external"]
    twice = fit(tmp_path, {key: np.tile(values, 2) for key, values in control.items()}, **SPLINE)["external"]
    assert twice == pytest.approx(once)


def test_clusters_do_not_flatter_the_held_out_error(tmp_path, control):
    rng = np.random.default_rng(0)
    lon, lat = (np.repeat(control[key][:8], 4) + rng.normal(0, 0.001, 32) for key in ("lon", "lat"))
    summary = fit(tmp_path, levelled(lon, lat, generate_survey.true_anomaly(lon, lat)), **SPLINE)
    out = convert(tmp_path, control)
    between = (out["height_anomaly"] - generate_survey.true_anomaly(out["lon"], out["lat"]))[8:]
    assert summary["external"]["rmse_m"] > survey.rmse(between[out["outside_hull"][8:] == 0]) > 0.005
    assert numbers(tmp_path / "model/residuals.csv")["nearest_km"].min() > 0.5


def test_points_with_no_heights_are_refused(model, tmp_path, new):
    with pytest.raises(InputError, match="no row has both"):
        convert(tmp_path, new | {"ellipsoidal_height": new["lon"] * np.nan}, model)


def test_points_on_a_line_are_refused_and_one_beside_it_is_enough(tmp_path):
    along = np.linspace(0, 0.2, 7)
    with pytest.raises(InputError, match="on one line"):
        fit(tmp_path, levelled(101 + along, 23 + along, along))
    fit(
        tmp_path,
        levelled(np.append(101 + along, 101.2), np.append(23 + along, 23), np.append(along, 0.2)),
        **SPLINE,
    )
    out = convert(tmp_path, {"lon": [101.15], "lat": [23.05], "ellipsoidal_height": [10]})
    assert out["normal_height"] == pytest.approx(9.85, abs=1e-3)


def test_swapped_coordinates_are_refused(tmp_path, control):
    with pytest.raises(InputError, match="swapped"):
        fit(tmp_path, control | {"lon": control["lat"], "lat": control["lon"]})
    control["lon"] -= 90
    fit(tmp_path, control, method="plane")
    with pytest.raises(InputError, match="swapped"):
        convert(tmp_path, control | {"lon": control["lat"], "lat": control["lon"]})
    control["lon"][3], control["lat"][3] = control["lat"][3], control["lon"][3]
    with pytest.raises(InputError, match=r"row 5 lies .* swapped"):
        fit(tmp_path, control)


def test_a_blunder_is_named_and_its_neighbours_are_not(tmp_path, control, caplog):
    control["normal_height"][0] += 0.3
    assert fit(tmp_path, control, **SPLINE)["suspects"] == ["row 2"]
    assert float(re.search(r"anomaly is (\S+) m", caplog.text)[1]) == pytest.approx(-0.3, abs=0.04)


def test_gauss_krueger_with_a_crs_takes_degrees_too_and_exports_a_grid(tmp_path, control, new):
    fit(tmp_path, gauss_krueger(control), crs="EPSG:4522", **SPLINE)
    normal, grid_difference = survey.converted(tmp_path / "model", SAMPLE / "new_points.csv")
    assert grid_difference < 0.002
    for crs, flag in (("EPSG:4522", None), ("EPSG:4543", None), ("EPSG:4495", "EPSG:4495")):
        out = convert(tmp_path, gauss_krueger(new, crs), crs=flag)
        np.testing.assert_allclose(out["normal_height"], normal, atol=2e-4)


def test_plane_coordinates_need_no_crs(tmp_path, control, new):
    fit(tmp_path, control, **SPLINE)
    in_degrees = convert(tmp_path, new)["normal_height"]
    with pytest.raises(InputError, match="--crs EPSG:4522"):
        convert(tmp_path, gauss_krueger(new))
    fit(tmp_path, gauss_krueger(control), **SPLINE)
    np.testing.assert_allclose(convert(tmp_path, gauss_krueger(new))["normal_height"], in_degrees, atol=0.002)
    assert numbers(tmp_path / "model/residuals.csv")["northing"].max() < 3e6
    assert not (tmp_path / "model/anomaly.tif").exists()
    for points in (new, gauss_krueger(new, "EPSG:4543")):
        with pytest.raises(InputError, match="--crs"):
            convert(tmp_path, points)


def test_gnss_degrees_are_not_taken_for_beijing_1954(tmp_path, control, new):
    fit(tmp_path, gauss_krueger(control), crs="EPSG:2410", method="plane")
    with pytest.raises(InputError, match="no shift is known"):
        convert(tmp_path, new)


def test_a_headerless_file_of_anomalies(tmp_path, control, new):
    fit(tmp_path, control, method="quadratic")
    expected = convert(tmp_path, new)["normal_height"]
    anomaly = control["ellipsoidal_height"] - control["normal_height"]
    np.savetxt(tmp_path / "points.dat", np.column_stack([control["lat"], control["lon"], anomaly]), "%14.7f")
    fit_heights(
        tmp_path / "points.dat", columns="lat,lon,anomaly", method="quadratic", out=tmp_path / "model"
    )
    np.testing.assert_allclose(convert(tmp_path, new)["normal_height"], expected, atol=1e-4)


@pytest.mark.parametrize("suffix", [".tif", ".xyz"])
def test_the_model_carries_its_geoid(tmp_path, control, new, suffix):
    proj = Transformer.from_pipeline(f'+proj=vgridshift +grids="{rough_geoid(tmp_path, ".tif")}"')
    for points in (control, new):
        points["normal_height"] = (
            proj.transform(points["lon"], points["lat"], points["ellipsoidal_height"])[2] + 0.9
        )
    (tmp_path / "geoid").mkdir()
    geoid = rough_geoid(tmp_path / "geoid", suffix)
    with pytest.raises(InputError, match="opposite sign"):
        fit(
            tmp_path,
            control,
            geoid=geoid,
            ellipsoidal_height="normal_height",
            normal_height="ellipsoidal_height",
        )
    with pytest.raises(InputError, match="misses the points"):
        fit(tmp_path, control | {"lon": control["lon"] - 50}, geoid=geoid)
    fit(tmp_path, control, geoid=geoid, method="offset")
    geoid.unlink()
    normal, grid_difference = survey.converted(tmp_path / "model", saved(tmp_path, new))
    np.testing.assert_allclose(normal, new["normal_height"], atol=2e-4)
    assert grid_difference < 0.002
    new["lon"][1] = 101.45
    with pytest.raises(InputError, match="row 3 lies beyond the geoid"):
        convert(tmp_path, new)


def test_the_paper_recipe_runs_the_two_schemes(tmp_path, control):
    summary = fit(tmp_path, {key: values[:15] for key, values in control.items()}, recipe="paper")
    runs = summary["candidates"]
    assert [(run["trainer"], run["hidden_units"]) for run in runs[:4]] == [
        ("traingd", 12), ("trainbfg", 12), ("traingdx", 12), ("trainlm", 12)
    ]  # fmt: skip
    assert [run["hidden_units"] for run in runs[4:]] == [6, 8, 12, 15, 18, 20] * 2
    assert [(run["fitting_points"], run["check_points"]) for run in runs] == [(6, 9)] * 4 + [(8, 7)] * 12
    assert summary["external"]["accuracy_m"] == pytest.approx(min(run["external_m"] for run in runs[4:]))
    assert summary["external"]["used_for_choosing"]


@pytest.mark.parametrize(
    "options",
    [
        {"method": "kriging"},
        {"limit": ["30"]},
        {"seed": -1},
        {"crs": "UTM"},
        {"normal_height": "ellipsoidal_height"},
        {"geoid": "none.tif"},
        {"recipe": "paper", **SPLINE},
    ],
)
def test_wrong_options_name_their_flag(tmp_path, control, options):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        fit(tmp_path, control, **options)


def test_the_order_of_the_points_changes_no_result(tmp_path, control):
    residuals = []
    for rows in (np.arange(20), np.random.default_rng(0).permutation(20)):
        fit(tmp_path, {header: values[rows] for header, values in control.items()}, **SPLINE)
        held_out = numbers(tmp_path / "model/residuals.csv")["held_out_residual_m"]
        residuals.append(held_out[np.argsort(rows)].tolist())
    assert residuals[0] == residuals[1]


def test_packed_degrees_are_stated_when_fitting_and_when_converting(tmp_path):
    """On a plane that rises by 1 mm for each second of longitude, from 100°58′."""
    east, north = np.arange(0, 60, 3), np.arange(0, 140, 7) % 59
    control = levelled(100.58 + east / 1e4, 22.47 + north / 1e4, east / 1000)
    with pytest.raises(InputError, match="--degrees dms"):
        fit(tmp_path, control, method="plane")
    fit(tmp_path, control, method="plane", degrees="dms")
    point = {"lon": [100.583], "lat": [22.473], "ellipsoidal_height": [500.0]}
    with pytest.raises(InputError, match="--degrees dms"):
        convert(tmp_path, point)
    assert convert(tmp_path, point, degrees="dms")["normal_height"] == pytest.approx([499.97], abs=1e-4)
