import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from rasterio.transform import from_origin

import forestmass
import outputs
from forestmass import InputError
from forestmass.imagery.illumination import share_correction, with_correction
from forestmass.imagery.sources.deliveries import Hints, find_deliveries
from imagery import made
from sample_data import landscape

PLACE = from_origin(497000, 2675115, 30, 30)  # on the central meridian, where grid north is north
C = 0.4


def cosines(slope, aspect, elevation, azimuth):
    """cos i and cos s·cos z, as Soenen et al. write them."""
    s, a, z, phi = map(np.radians, (slope, aspect, 90 - elevation, azimuth))
    return np.cos(s) * np.cos(z) + np.sin(s) * np.sin(z) * np.cos(phi - a), np.cos(s) * np.cos(z)


def test_november_on_ridges_loses_its_shading(real_data, tmp_path):
    folder = real_data / "landsat7-ridge-valley-dem"

    def correlation(**options):
        found = made.features(
            tmp_path / "f.tif", folder / "nov.tif", dem=folder / "dem.tif", scale=0.004, **options
        )
        lit, _ = cosines(found[12], found[13], 26.2, 159.5)
        seen = np.isfinite(lit)
        assert seen.mean() > 0.98
        return np.corrcoef(lit[seen], found[4][seen])[0, 1]

    assert correlation() == pytest.approx(0.73, abs=0.015)
    assert abs(correlation(topographic_correction=True, sun_elevation=26.2, sun_azimuth=159.5)) < 0.15


@pytest.fixture(scope="module")
def hills(tmp_path_factory):
    """A synthetic scene shaded with a known C. Its folder, its reflectance on level ground, and the cosines."""
    folder, rng = tmp_path_factory.mktemp("hills"), np.random.default_rng(0)
    elevation, _, biomass = landscape.forest(rng, 200, 600)
    landscape.write(folder / "dem.tif", elevation, PLACE)
    terrain = made.features(folder / "terrain.tif", [], dem=folder / "dem.tif")
    lit, level = np.nan_to_num(cosines(terrain[1], terrain[2], 46, 140), nan=0.7)
    plain = made.reflectance(0, (200, 200))
    made.scene(folder / "scenes", plain * (lit + C).clip(0.01), transform=PLACE)
    made.stack(folder / "stack.tif", plain * (lit + C).clip(0.01), made.NAMES, PLACE)
    landscape.random_plots(biomass, 45, 0, PLACE).to_csv(folder / "plots.csv", index=False)
    return folder, plain, lit, level


def test_the_correction_is_the_formula_and_gives_up_in_deep_shade(hills, read):
    folder, plain, lit, level = hills
    found = read(folder / "scenes", dem=folder / "dem.tif", topographic_correction=True)
    gain = (level + C) / (lit + C).clip(1e-9)
    assert (gain > 3.3).any() and np.isnan(found[:, gain > 3.3]).all()
    np.testing.assert_allclose(found[:, gain < 2.5], (plain * (level + C))[:, gain < 2.5], rtol=0.03)


def test_a_stack_needs_the_sun_by_flag(hills, read):
    folder = hills[0]
    options = {"dem": folder / "dem.tif", "topographic_correction": True}
    with pytest.raises(InputError, match="--sun-elevation and --sun-azimuth"):
        read(folder / "stack.tif", **options)
    by_flag = read(folder / "stack.tif", sun_elevation=46, sun_azimuth=140, **options)
    assert np.nanmax(np.abs(by_flag - read(folder / "scenes", **options))) < 1e-4


def test_predict_repeats_the_correction_of_the_model(hills, tmp_path):
    folder = hills[0]
    options = {"imagery": folder / "scenes", "dem": folder / "dem.tif", "all_land": True, "map_only": True}
    first = forestmass.run(
        plots=folder / "plots.csv", topographic_correction=True, out=tmp_path / "a", **options
    )
    recorded = json.loads((tmp_path / "a" / "model.json").read_bytes())["imagery"]
    assert recorded["scenes"][0]["c"] == pytest.approx(dict.fromkeys(made.NAMES, C), abs=0.02)
    again = forestmass.predict(tmp_path / "a", out=tmp_path / "b", tile_size=64, **options)
    made.assert_same(*(outputs.band(tmp_path / name / "biomass.tif") for name in "ab"), atol=0.05)
    assert again["area_ha"]["no_data"] == pytest.approx(first["area_ha"]["no_data"])
    assert again["area_ha"]["no_data"] > 0


def test_a_sampled_table_hands_its_correction_to_the_model(hills, tmp_path):
    rasters, plots = {"imagery": hills[0] / "scenes", "dem": hills[0] / "dem.tif"}, hills[0] / "plots.csv"
    bare = {"all_land": True, "map_only": True, **rasters}
    whole = forestmass.run(plots=plots, topographic_correction=True, out=tmp_path / "a", **bare)
    forestmass.sample(plots=plots, topographic_correction=True, out=tmp_path / "t.xlsx", **rasters)
    forestmass.train(tmp_path / "t.xlsx", out=tmp_path / "m")
    staged = forestmass.predict(tmp_path / "m", out=tmp_path / "b", **bare)
    assert staged["imagery"]["topographic_correction"]
    assert staged["map_total"] == pytest.approx(whole["map_total"], rel=0.005)

    forestmass.sample(plots=plots, out=tmp_path / "plain.csv", **rasters)
    both = [pd.read_csv(path) for path in (tmp_path / "plain.csv", tmp_path / "a" / "plots.csv")]
    pd.concat([both[0][:20], both[1][20:].rename(columns={"observed": "biomass"})])[
        ["nir", "biomass", "sampled_from"]
    ].to_csv(tmp_path / "mixed.csv", index=False)
    with pytest.raises(InputError, match="rows differ in their kind of reflectance or topographic"):
        forestmass.train(tmp_path / "mixed.csv", out=tmp_path / "m")


def test_an_uncorrected_model_refuses_the_correction(model, forest_rasters, tmp_path):
    with pytest.raises(InputError, match="uncorrected imagery"):
        forestmass.predict(model, topographic_correction=True, out=tmp_path, **forest_rasters)


def test_a_model_with_no_record_of_its_imagery_says_so(model, forest_rasters, tmp_path):
    body = json.loads(model.read_bytes()) | {"imagery": None}  # as from a table of the user's own
    (tmp_path / "model.json").write_text(json.dumps(body), "utf-8")
    summary = forestmass.predict(tmp_path, map_only=True, out=tmp_path / "out", **forest_rasters)
    assert any("--topographic-correction" in line for line in summary["warnings"])


def test_the_pieces_of_one_overpass_share_the_fit_of_the_whole(hills, tmp_path):
    (scene,) = find_deliveries([str(hills[0] / "scenes")])[0].scenes(Hints(), tmp_path, lambda _: True)
    east, north = np.gradient(outputs.band(hills[0] / "dem.tif"), -30, 30)[::-1]

    def fitted(windows):
        return with_correction(scene, windows, lambda _, w: (east[w.toslices()], north[w.toslices()]))

    windows = scene.grid.tiles(100)
    pieces = [fitted([window]) for window in windows]
    other = replace(pieces[0], overpass="another day")
    *shared, alone = share_correction([*pieces, other])
    assert [piece.correction for piece in shared] == [pytest.approx(fitted(windows).correction)] * 4
    assert alone.correction == pieces[0].correction != shared[0].correction
