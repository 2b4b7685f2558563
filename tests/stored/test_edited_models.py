"""A model that was edited by hand is refused by name, or else works."""

import copy
import json
from pathlib import Path

import pytest

from forestmass.errors import InputError
from forestmass.model.stored import load_model

MODEL = json.loads((Path(__file__).parent / "format-1/map/model.json").read_bytes())


def edited(path, value):
    body = part = copy.deepcopy(MODEL)
    *parents, last = path.split(".")
    for key in parents:
        part = part[key]
    part[last] = value
    return body


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("unit", None, "unit"),
        ("pixel_m", "30", "pixel_m"),
        ("pixel_m", 0, "pixel_m"),
        ("features", ["nir"] * 15, "named twice"),
        ("features", ["nir", "red"], "do not fit the weights"),
        ("training", {}, "training.recipe"),
        ("training.predicted", [1.0], "differ in number"),
        ("training.accuracy.rmse", "small", "training.accuracy.rmse"),
        ("training.trees", {"pool": "above-ground"}, "training.trees"),
        ("imagery.months", None, "imagery.months"),
        ("calibration.applicability.centre", [0.0], "not a whole"),
        ("calibration.observed_sd", -1, "not a whole"),
        ("network.members", [], "not a whole"),
        ("format", 99, "Upgrade forestmass"),
        ("format", "1", "not a whole"),
    ],
)
def test_it_is_refused(tmp_path, path, value, cause):
    (tmp_path / "model.json").write_text(json.dumps(edited(path, value)), "utf-8")
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path, [], None)


def test_a_key_of_the_users_own_does_no_harm(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(edited("note", "for the audit")), "utf-8")
    assert load_model(tmp_path, [], None).features == tuple(MODEL["features"])
