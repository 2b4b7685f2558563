"""Bad input is named, with its fix, before any long work; and `check` names all of it at once."""

import zipfile

import numpy as np
import pytest
from pyproj import Transformer

import forestmass
from forestmass.errors import InputError


@pytest.fixture
def refused(survey, tmp_path):
    """Asserts that `check` and `run` both give a message, and that nothing is written."""

    def refused(message, **options):
        for command in (forestmass.check, forestmass.run):
            with pytest.raises(InputError, match=message):
                command(out=tmp_path / "out", **survey | options)
        assert not list((tmp_path / "out").glob("[!.]*"))

    return refused


def projected(plots, crs):
    easting, northing = Transformer.from_crs(4326, crs, always_xy=True).transform(plots.lon, plots.lat)
    return plots.drop(columns=["lon", "lat"]).assign(easting=easting, northing=northing)


def with_cell(plots, column, value):
    return plots.assign(**{column: plots[column].astype(object).mask(plots.index == 3, value)})


def with_fill(values):
    values[:, 40:44, 40:44] = -9999
    return values


BAD_PLOTS = {
    "swapped degrees": (
        lambda p: p.assign(lon=p.lat, lat=p.lon),
        None,
        "swapped.*--easting lat --northing lon",
    ),
    "swapped metres": (
        lambda p: projected(p, 32647).rename(columns={"easting": "northing", "northing": "easting"}),
        "EPSG:32647",
        "swapped.*--easting northing",
    ),
    "no crs": (lambda p: projected(p, 32647), None, "CRS is not given.*--plots-crs"),
    "wrong crs": (
        lambda p: projected(p, 32647),
        "EPSG:32648",
        "60 of 60 plots fall outside.*fit as EPSG:32647",
    ),
    "xian 1980": (lambda p: projected(p, 2378), "EPSG:2378", "Xian 1980.*--datum-shift"),
    "beijing 1954": (lambda p: projected(p, 2430), "EPSG:2430", "Beijing 1954.*--datum-shift"),
    "two targets": (lambda p: p.assign(agb=p.biomass), None, "'biomass', 'agb' could each be.*--target"),
    "text": (
        lambda p: with_cell(p, "biomass", "c. 90"),
        None,
        "row 5, column 'biomass': 'c. 90' is not a number",
    ),
    "repeated id": (lambda p: with_cell(p, "plot_id", "P0000"), None, "'P0000' is a repeated plot id.*row 5"),
    "negative": (lambda p: with_cell(p, "biomass", -4), None, "row 5.*'-4' is negative"),
    "kg/ha": (lambda p: p.assign(biomass=p.biomass * 1000), None, "in kg/ha, set --unit kg/ha"),
    "fill": (lambda p: with_cell(p, "biomass", -9999), None, "row 5.*code for a missing value"),
    "too few": (lambda p: p.head(5), None, "5 plots can be used: too few"),
}


@pytest.mark.parametrize("fault", BAD_PLOTS)
def test_bad_plots(refused, plots, tmp_path, fault):
    change, crs, message = BAD_PLOTS[fault]
    change(plots).to_csv(tmp_path / "bad.csv", index=False)
    refused(f"bad.csv.*{message}", plots=tmp_path / "bad.csv", plots_crs=crs)


@pytest.mark.parametrize(
    ("key", "change", "options", "message"),
    [
        ("dem", lambda values: values[:, :55], {}, "dem.tif: the DEM misses about [45].% of the region.*Add"),
        ("dem", with_fill, {}, "dem.tif: the DEM holds -9999.*Set --dem-nodata -9999"),
        ("dem", lambda values: np.vstack([values] * 3), {}, "dem.tif: it has 3 bands"),
        ("dem", np.copy, {"crs": None}, "dem.tif: the raster has no CRS"),
        ("dem", np.copy, {"crs": "EPSG:32648"}, "dem.tif: the DEM misses about 7.%"),
        ("dem", np.copy, {"crs": "EPSG:2378"}, "dem.tif.*Xian 1980.*--datum-shift"),
        ("mask", np.zeros_like, {}, "mask.tif: the mask leaves nothing"),
        ("mask", lambda values: values[:, :55], {}, "mask.tif: the mask does not reach over about 50%"),
        ("mask", lambda values: values + 1, {}, r"several classes \(1,2\).*--mask-values"),
        ("layer", np.copy, {"crs": "EPSG:32648"}, "radar.tif: this layer lies outside the region"),
        (
            "layer",
            np.copy,
            {"crs": "EPSG:4326"},
            "radar.tif: its CRS is in degrees, and its coordinates are not",
        ),
        ("layer", np.ones_like, {}, "the feature radar is constant"),
    ],
)
def test_bad_rasters(refused, changed, key, change, options, message):
    refused(message, **{key: changed(key, change, **options)})


def test_a_dem_that_is_the_only_predictor_must_cover_the_region(refused, changed, boundary):
    dem = changed("dem", lambda values: values[:, :55])
    refused("DEM misses about", dem=dem, imagery=None, layer=None, region=boundary())


@pytest.mark.parametrize("kept", [0.001, 0.5, 0.99])
@pytest.mark.parametrize("key", ["imagery", "dem", "layer", "mask"])
def test_a_truncated_geotiff(refused, survey, tmp_path, key, kept):
    content = survey[key].read_bytes()
    (tmp_path / "cut.tif").write_bytes(content[: int(len(content) * kept)])
    refused("cut.tif.*truncated.*again", **{key: tmp_path / "cut.tif"})


def test_a_feature_that_no_input_gives(refused, survey, tmp_path):
    refused("needs the feature slope.*Add --dem", dem=None, features="nir,slope")
    forestmass.run(out=tmp_path / "first", map_only=True, **survey)
    rasters = {key: survey[key] for key in ("imagery", "dem", "mask")}
    with pytest.raises(InputError, match=r"needs the feature radar.*Add --layer"):
        forestmass.predict(tmp_path / "first" / "model.json", out=tmp_path / "out", **rasters)


def test_features_are_named_in_any_case(survey):
    found = forestmass.check(features="NDVI, Aspect", **survey)
    assert found["features"] == ["ndvi", "aspect_sin", "aspect_cos"]


def test_limits_of_the_grid(refused, boundary):
    refused("540,000 x 540,000 pixels, past the limit of 200,000,000,000", resolution=0.005)
    refused("--resolution 30: the output CRS is in degrees", crs="EPSG:4326", resolution=30)
    refused("region.gpkg.*stray vertex", region=boundary([(10, 10), (80, 10), (80, 80_000), (10, 80)]))


def test_a_stray_plot_is_excluded_and_leaves_the_grid_alone(survey, plots, tmp_path, caplog):
    with_cell(plots, "lon", 9.96).to_csv(tmp_path / "stray.csv", index=False)
    with caplog.at_level("INFO", "forestmass"):
        found = forestmass.check(**survey | {"plots": tmp_path / "stray.csv"})
    assert found["plots"] == {"used": 59, "excluded": 1}
    assert "a grid of 90 x 90 pixels" in caplog.text


def test_a_zip_writes_nothing_outside_its_folder(survey, boundary, tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temp"))
    with zipfile.ZipFile(tmp_path / "region.zip", "w") as archive:
        archive.writestr("../../escaped.gpkg", boundary().read_bytes())
    assert forestmass.check(region=tmp_path / "region.zip", **survey)["plots"]["used"] == 60
    assert not list(tmp_path.rglob("escaped*"))


def test_the_command_reports_every_problem_at_once(survey, plots, changed, tmp_path, cli):
    with_cell(with_cell(plots, "biomass", -4), "plot_id", "P0000").to_csv(tmp_path / "p.csv", index=False)
    changed("dem", lambda values: with_fill(values)[:, :55])
    changed("mask", lambda values: values + 1)
    (tmp_path / "c.toml").write_text(
        f"imagery = '{survey['imagery']}'\ndem = 'dem.tif'\nmask = 'mask.tif'\nplots = 'p.csv'\nsead = 1\n"
        "layer = 'lost.tif'\nzones = 'lost.gpkg'\n"
        "topographic_correction = true\nsun_elevation = 45\nsun_azimuth = 140\n",
        "utf-8",
    )
    result = cli("check", tmp_path / "c.toml")
    causes = [
        "Did you mean seed?",
        "is negative",
        "repeated plot id",
        "lost.tif: no such",
        "lost.gpkg: no such",
    ]
    causes += ["--dem-nodata -9999", "DEM misses", "several classes"]
    errors = [line for line in result.stderr.splitlines() if line.startswith("Error: ")]
    assert result.returncode == 2 and len(errors) == len(causes), result.stderr
    assert all(cause in line for cause, line in zip(causes, errors, strict=True)), result.stderr


def test_unreadable_imagery_hides_no_fault_within_the_region(refused, changed, boundary, tmp_path):
    faulty = {"dem": changed("dem", with_fill), "mask": changed("mask", np.zeros_like)}
    lines = "^.*no such file.*\n.*--dem-nodata.*\n.*leaves nothing.*$"
    refused(lines, imagery=tmp_path / "lost.tif", region=boundary(), **faulty)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((100_001, 2), "too many plots.*100,000"), ((20, 502), "501 features, past the limit")],
)
def test_limits_of_a_training_table(tmp_path, shape, message):
    header = ",".join(["biomass", *(f"band{index}" for index in range(1, shape[1]))])
    values = np.random.default_rng(0).integers(1, 300, shape)
    np.savetxt(tmp_path / "t.csv", values, "%d", ",", header=header, comments="")
    with pytest.raises(InputError, match=message):
        forestmass.train(tmp_path / "t.csv", features=header.partition(",")[2], out=tmp_path / "out")
