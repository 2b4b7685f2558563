"""Rasters of classes: as masks, zones and predictors."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine

import forestmass
from forestmass.errors import InputError
from outputs import band
from sample_data.landscape import ORIGIN, field, random_plots, write

BIG = 530802101  # float32 holds neither this code nor the next
ROWS, COLS = np.indices((90, 90))
SOIL = np.select([COLS < 30, COLS < 60], [BIG, BIG + 1], BIG + 2).astype("int32")
SOIL[:9, :9] = 7
HEIGHT = 20 + 3 * field(np.random.default_rng(0), 90, (12, 36))
TRUTH = 5 * HEIGHT + 60 * (SOIL == BIG + 1)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Biomass that depends on the soil, with no plot on soil 7. The soil map's pixels are 90 m."""
    folder = tmp_path_factory.mktemp("soil")
    random_plots(np.where(SOIL == 7, np.nan, TRUTH), 60, 0).to_csv(folder / "plots.csv", index=False)
    return {
        "layer": write(folder / "height.tif", HEIGHT, ORIGIN),
        "class_layer": write(folder / "soil.tif", SOIL[::3, ::3], ORIGIN @ Affine.scale(3)),
        "plots": folder / "plots.csv",
        "all_land": True,
    }


@pytest.fixture(scope="module")
def mapped(site, tmp_path_factory):
    out = tmp_path_factory.mktemp("soil_run")
    return out, forestmass.run(out=out, zones=site["class_layer"], design="random", **site)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "float64"])
def test_large_codes_stay_apart_in_a_mask(site, tmp_path, dtype):
    mask = write(tmp_path / "m.tif", SOIL[::3, ::3].astype(dtype), ORIGIN @ Affine.scale(3))
    path = forestmass.write_features(
        layer=site["layer"], mask=mask, mask_values=BIG + 1, out=tmp_path / "f.tif"
    )
    assert_array_equal(np.isfinite(band(path)), SOIL == BIG + 1)


def test_classes_are_learnt_and_never_interpolated(mapped):
    out, summary = mapped
    assert sorted(summary["model"]["features"]) == ["height", *(f"soil={BIG + k}" for k in range(3))]
    error = (band(out / "biomass.tif") - TRUTH)[9:]
    assert np.abs(error[:, [29, 30, 59, 60]]).mean() < 6


def test_a_class_that_no_plot_has_is_outside_the_area_of_applicability(mapped):
    flags = band(mapped[0] / "flags.tif")
    assert (flags[SOIL == 7] == 1).all() and (flags[SOIL != 7] == 0).mean() > 0.8


def test_zones_may_be_a_raster(mapped):
    zones = pd.read_csv(mapped[0] / "zones.csv", dtype={"zone": str})
    codes, counts = np.unique(SOIL, return_counts=True)
    assert list(zones.zone) == list(map(str, codes))
    assert_allclose(zones.mapped_ha, counts * 0.09, rtol=0.002)
    assert zones.map_total.sum() == pytest.approx(mapped[1]["map_total"])


def test_predict_takes_the_classes_of_the_model(site, mapped, tmp_path):
    rasters = {"layer": site["layer"], "all_land": True, "map_only": True, "out": tmp_path}
    again = forestmass.predict(mapped[0], class_layer=site["class_layer"], **rasters)
    assert again["map_total"] == pytest.approx(mapped[1]["map_total"], rel=1e-6)
    with pytest.raises(InputError, match="Add --class-layer soil=PATH"):
        forestmass.predict(mapped[0], **rasters)


def test_sample_writes_indicators_and_features_the_codes(site, tmp_path):
    options = site | {"class_layer": f"kind={write(tmp_path / 's.tif', SOIL % 100, ORIGIN)}"}
    columns = forestmass.sample(out=tmp_path / "s.csv", **options)
    assert_array_equal(sum(np.asarray(columns[f"kind={code}"]) for code in (1, 2, 3)), 1)
    assert "kind=7" not in columns
    assert_array_equal(band(forestmass.write_features(out=tmp_path / "f.tif", **options), 2), SOIL % 100)


def test_the_name_of_a_class_layer_stands_for_its_classes(site):
    assert sorted(forestmass.check(features="Soil", **site)["features"]) == [
        f"soil={BIG + k}" for k in range(3)
    ]


def test_one_class_at_all_plots_still_marks_the_others(site, tmp_path):
    soil = write(tmp_path / "soil.tif", np.where(SOIL == 7, 7, 1).astype("uint8"), ORIGIN)
    summary = forestmass.run(out=tmp_path / "out", **site | {"class_layer": soil})
    assert "All plots lie in one class of soil" in json.dumps(summary["warnings"])
    assert (band(tmp_path / "out" / "flags.tif")[SOIL == 7] == 1).all()


def test_a_class_with_one_plot_is_named_and_does_no_harm(site, mapped, tmp_path):
    rare = np.zeros((90, 90), "uint8")
    rare[np.isin(HEIGHT, forestmass.sample(out=tmp_path / "s.csv", **site)["height"][:1])] = 9
    layers = [site["class_layer"], write(tmp_path / "rare.tif", rare, ORIGIN)]
    summary = forestmass.run(out=tmp_path / "out", map_only=True, **site | {"class_layer": layers})
    assert "rare=9: one plot each" in json.dumps(summary["warnings"])
    assert summary["map_total"] == pytest.approx(mapped[1]["map_total"], rel=0.01)


@pytest.mark.parametrize(
    ("key", "values", "message"),
    [
        ("class_layer", (ROWS // 5 * 100 + COLS // 5).astype("int16"), "classes, too many to learn"),
        ("class_layer", HEIGHT, "classes are whole numbers"),
        ("zones", HEIGHT, "--zones needs whole numbers"),
        ("zones", np.full((90, 90), -9999, "int16"), "no zone lies in the region"),
    ],
)
def test_rasters_that_hold_no_usable_classes(site, tmp_path, key, values, message):
    with pytest.raises(InputError, match=message):
        forestmass.check(**site | {key: write(tmp_path / "bad.tif", values, ORIGIN)})
