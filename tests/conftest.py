import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import forestmass
from sample_data import landscape

ROOT = Path(__file__).parents[1]
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

# A test that names another host by mistake meets a closed port on loopback.
for name, value in {
    "http": "http://127.0.0.1:9",
    "https": "http://127.0.0.1:9",
    "no": "127.0.0.1,localhost",
}.items():
    os.environ[f"{name}_proxy"] = os.environ[f"{name.upper()}_PROXY"] = value


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """What the tests fetch stays out of the user's cache."""
    os.environ["FORESTMASS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data beside the checkout. Tests that ask for it skip without it."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def forest(tmp_path_factory):
    """The folder of a synthetic landscape of 600² pixels, with a known truth. Tests must not change it."""
    folder = tmp_path_factory.mktemp("forest")
    landscape.build(folder, 600, 3)
    return folder


@pytest.fixture(scope="session")
def forest_rasters(forest):
    """The options that map that landscape."""
    return {"imagery": forest / "scenes", "dem": forest / "dem.tif", "all_land": True}


@pytest.fixture(scope="session")
def forest_run(forest, forest_rasters, tmp_path_factory):
    """The output folder and summary of a bare map of it, from 300 plots."""
    out = tmp_path_factory.mktemp("forest_run")
    return out, forestmass.run(plots=forest / "plots300.csv", out=out, map_only=True, **forest_rasters)


@pytest.fixture(scope="session")
def cli():
    """Runs the command in a process of its own."""

    def call(*arguments, cwd=None):
        command = [sys.executable, "-X", "utf8", "-m", "forestmass", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", cwd=cwd, timeout=300)

    return call
