"""The config file, and `forestmass init`."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import pytest

import forestmass
from forestmass.errors import InputError
from forestmass.options.commands import RunOptions
from forestmass.options.config import load_options
from outputs import summary

SAMPLE = Path(__file__).parents[2] / "sample_data"


@dataclass(frozen=True, kw_only=True)
class PartialRun(RunOptions):
    """The options of a run, with none required."""

    plots: Annotated[Path | None, ""] = None
    out: Annotated[Path | None, ""] = None


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **flags):
        (tmp_path / "c.toml").write_bytes(text.encode(encoding))
        return load_options(PartialRun, {"config": tmp_path / "c.toml"} | flags)

    return load


def test_the_sample_is_copied_and_its_config_runs(tmp_path, cli):
    assert cli("init", "普洱 demo", "--sample", cwd=tmp_path).returncode == 0
    result = cli("run", "普洱 demo/forestmass.toml", "--map-only", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    truth = json.loads((tmp_path / "普洱 demo" / "truth.json").read_bytes())
    assert summary(tmp_path / "普洱 demo" / "out")["map_total"] == pytest.approx(truth["total_t"], rel=0.1)


def test_the_working_folders_config_is_read_only_if_no_input_is_given(tmp_path, monkeypatch):
    forestmass.init(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert load_options(RunOptions, {"out": "maps"}).plots == Path("plots.csv")
    assert load_options(RunOptions, {"imagery": "mine", "out": "maps"}).plots is None


def test_the_plain_config_passes_beside_files_of_the_usual_names(tmp_path):
    config = forestmass.init(tmp_path)
    assert list(tmp_path.iterdir()) == [config]
    shutil.copytree(SAMPLE, tmp_path, ignore=shutil.ignore_patterns("*.toml"), dirs_exist_ok=True)
    assert sum(forestmass.check(config)["plots"].values()) == 45


def test_init_writes_a_short_config_and_overwrites_nothing(tmp_path):
    text = forestmass.init(tmp_path).read_text("utf-8")
    assert set(tomllib.loads(text)) == {"imagery", "dem", "plots", "region", "mask", "out"}
    assert len(text.splitlines()) < 30 and "forestmass run --help" in text
    with pytest.raises(InputError, match=r"forestmass.toml: this file exists"):
        forestmass.init(tmp_path, sample=True)
    assert [path.read_text("utf-8") for path in tmp_path.iterdir()] == [text]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_config_saved_on_windows(load, tmp_path, encoding):
    settings = load("# 普洱\r\nPlots = '数据\\样地.csv'\r\nplot-size = [20, 30]\r\n", encoding)
    assert (settings.plots, settings.plot_size) == (tmp_path / "数据" / "样地.csv", "20x30")


def test_values_as_people_write_them(load, tmp_path):
    settings = load(
        "dem = 'd.tif'\nlayer = ['hv=r.tif']\nmask = 'm.tif'\nmask_values = [1, 2]\nseed = '3'\n"
        "dates = [2015-01-01, 2015-03-31]\nplots_crs = 4543\ndem_nodata = 0\n"
    )
    assert (settings.dem, settings.layer) == ([str(tmp_path / "d.tif")], [f"hv={tmp_path / 'r.tif'}"])
    assert (settings.mask_values, settings.seed, settings.dem_nodata) == ("1,2", 3, "0")
    assert (settings.dates, settings.plots_crs) == ("2015-01-01/2015-03-31", "4543")


def test_an_empty_value_is_no_setting(load):
    assert (
        replace(load("region = ''\nout = ''\ndem = ''\nreflectance = ''\nlayer = []"), config=None)
        == PartialRun()
    )


def test_flags_win(load):
    settings = load("seed = 1\nmask = 'm.tif'\nmask_values = 2", seed=0, all_land=True)
    assert replace(settings, config=None) == PartialRun(seed=0, all_land=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("imagry = 'a'", "imagry: there is no such setting. Did you mean imagery?"),
        ("[inputs]\ndem = 'a'", "Keys need no [section]"),
        ("design = 'randm'", "'purposive', 'random', 'systematic', 'stratified' or 'balanced'"),
        ("workers = 0", "workers: 0 is out of range. Give 1 to 1024"),
        ("root_shoot = 0", "root_shoot: 0 is not valid. Input should be greater than 0"),
        ("cache_gb = 0", "greater than or equal to 0.001"),
        ("seed = 1.5", "valid integer"),
        ("plots = 3", "plots: 3 is not valid"),
        ('dem = "data\\new.tif"', "was read as an escape. Use single quotes"),
        ("dem = ‘a.tif’", "straight single quotes"),
        ("equation = 'e.csv'", "--equation needs --trees too"),
    ],
)
def test_bad_configs(load, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text)


def test_the_command_line_is_built_without_numpy():
    code = "import sys, forestmass.cli.main; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"
