"""What a released version stored still opens, and gives what it gave then."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import forestmass
from forestmass.model.stored import load_model
from outputs import table

FORMAT_1 = Path(__file__).parent / "format-1"
SAMPLE = Path(__file__).parents[2] / "sample_data"


def assert_as_expected(path, kind):
    expected = table(FORMAT_1 / kind / "expected.csv")
    pd.testing.assert_frame_equal(table(path)[expected.columns], expected, rtol=1e-9)


@pytest.mark.parametrize("kind", ["map", "paper"])
def test_a_biomass_model(kind, tmp_path):
    expected = FORMAT_1 / kind / "expected.csv"
    found = forestmass.predict(FORMAT_1 / kind, table=expected, out=tmp_path / "o.csv")
    assert found["predicted"] == pytest.approx(table(expected)["predicted"].to_numpy(), rel=1e-9, nan_ok=True)
    model = load_model(FORMAT_1 / kind, [], None)
    assert (model.design, model.quantity) == ("purposive", "biomass")


def test_a_tree_equation(tmp_path):
    out = tmp_path / "o.csv"
    forestmass.plot_biomass(SAMPLE / "trees.csv", equation=FORMAT_1 / "equation", plot_size="20x30", out=out)
    assert_as_expected(out, "equation")


def test_a_timber_model(tmp_path):
    forestmass.predict_timber(FORMAT_1 / "timber", SAMPLE / "timber/new_stands.csv", out=tmp_path / "o.csv")
    assert_as_expected(tmp_path / "o.csv", "timber")


def test_a_height_model(tmp_path):
    forestmass.convert_heights(
        FORMAT_1 / "heights", SAMPLE / "heights/new_points.csv", out=tmp_path / "o.csv"
    )
    assert_as_expected(tmp_path / "o.csv", "heights")


def test_a_config_and_its_model_give_the_map_of_their_summary(tmp_path):
    forestmass.init(tmp_path, sample=True)
    config = shutil.copy(FORMAT_1 / "forestmass.toml", tmp_path)
    then = json.loads((FORMAT_1 / "map/summary.json").read_bytes())
    now = forestmass.predict(FORMAT_1 / "map", config=config, out=tmp_path / "again")
    assert now["map_total"] == pytest.approx(then["map_total"], rel=1e-5)
    assert now["area_ha"] == pytest.approx(then["area_ha"], rel=1e-6)
    assert (now["accuracy"], now["trees"]["equations"]) == (then["accuracy"], then["trees"]["equations"])
    assert forestmass.check(config)["plots"] == then["plots"]
