from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest

import forestmass
from report_page import HOSTILE

SAMPLE = Path(__file__).parents[2] / "sample_data"


@pytest.fixture(scope="session")
def sample_rasters():
    """The options that map the synthetic sample."""
    names = {"imagery": "scenes", "dem": "dem.tif", "region": "region.geojson", "mask": "mask.tif"}
    return {option: SAMPLE / name for option, name in names.items()}


@pytest.fixture(scope="session")
def english(tmp_path_factory):
    """The folder of the sample's run."""
    out = tmp_path_factory.mktemp("english")
    forestmass.run(SAMPLE / "forestmass.toml", out=out)
    return out


@pytest.fixture(scope="session")
def chinese(tmp_path_factory):
    out = tmp_path_factory.mktemp("chinese")
    forestmass.run(SAMPLE / "forestmass.toml", out=out, language="zh")
    return out


@pytest.fixture(scope="session")
def measured(english):
    """The sample's plots with their biomass in a column."""
    plots = pd.read_csv(english / "plots.csv")
    return plots[["plot_id", "lon", "lat"]].assign(biomass=plots.observed)


@pytest.fixture(scope="session")
def hostile(tmp_path_factory, measured, sample_rasters):
    """A run in which every name that a user can give is markup."""
    folder = tmp_path_factory.mktemp("hostile")
    plots = measured.rename(columns={"biomass": HOSTILE}).assign(plot_id=HOSTILE + measured.plot_id)
    plots.to_csv(folder / "plots.csv", index=False)
    zones = gpd.read_file(SAMPLE / "zones.geojson")
    zones.assign(name=HOSTILE + zones["name"]).to_file(folder / "zones.gpkg")
    options = {"target": HOSTILE, "unit": HOSTILE, "zones": folder / "zones.gpkg", "zone_field": "name"}
    forestmass.run(plots=folder / "plots.csv", out=folder / "out", **options, **sample_rasters)
    return folder / "out"
