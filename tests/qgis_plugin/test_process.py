"""The algorithms through qgis_process."""

import json

import pandas as pd
import pytest

import forestmass
from outputs import summary


@pytest.fixture
def process(call, qgis_process):
    return lambda name, *values: call(qgis_process, "--json", "run", f"forestmass:{name}", "--", *values)


def test_the_sample_gives_the_total_of_the_command_line(process, home, cli):
    assert cli("run", "sample/forestmass.toml", "--out", "typed", cwd=home).returncode == 0
    done = process("run", "config=sample/forestmass.toml")
    assert done.returncode == 0, done.stderr
    results, typed = json.loads(done.stdout)["results"], summary(home / "typed")
    assert results["out"] == str(home / "sample" / "out")
    for name in ("total", "low", "high", "mean"):
        assert results[name] == pytest.approx(typed["estimate"][name], rel=1e-12)
    assert summary(home / "sample" / "out")["settings"] == typed["settings"]


def test_values_are_those_of_the_flags(process, home):
    values = {"design": "systematic", "topographic_correction": "false", "map_only": "true", "seed": 3}
    layers = [f"height={home}/sample/truth.tif", f"later={home}/sample/later/truth.tif"]
    given = [f"{key}={value}" for key, value in values.items()] + [f"layer={layer}" for layer in layers]
    done = process("run", "config=sample/forestmass.toml", "imagery=sample/scenes", "out=地图 1", *given)
    assert done.returncode == 0, done.stderr
    called = forestmass.run(home / "sample/forestmass.toml", layer=layers, out=home / "called", **values)
    assert summary(home / "地图 1")["settings"] == called["settings"]
    assert "topographic_correction" not in called["settings"]


def test_a_plan(process, home):
    done = process("plan", "region=sample/region.geojson", "count=12", "out=plan.csv")
    assert done.returncode == 0, done.stderr
    assert len(pd.read_csv(home / "plan.csv")) == 12


def test_a_refusal_is_a_plain_message(call, qgis_process):
    done = call(qgis_process, "run", "forestmass:assess", "--", "map=sample/truth.tif", "design=randm")
    assert done.returncode and "--design: 'randm' is not valid" in done.stdout + done.stderr
    assert "Traceback" not in done.stdout + done.stderr
