from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import shapely

import forestmass
from forestmass.report.map_sheet import Panel, half_label
from report_page import HOSTILE

collect_ignore = ["in_qgis.py"]  # only the Python of QGIS can import it
SAMPLE = Path(__file__).parents[2] / "sample_data"
SITE = {"plots": SAMPLE / "plots.csv", "region": SAMPLE / "region.geojson", "mask": SAMPLE / "mask.tif"}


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


@pytest.fixture(scope="session")
def crowded(tmp_path_factory):
    """A report with a long title, and zones that are long-named, nested, tiny and close; and its map's labels."""
    out, region = tmp_path_factory.mktemp("crowded"), gpd.read_file(SITE["region"]).to_crs(32647)
    whole, labels, label = region.geometry[0], {}, Panel.label
    x, y = whole.centroid.coords[0]
    zones = {
        "云南省普洱市思茅区万掌山国有林场": whole,
        "Tongue District " * 12: shapely.Point(x, y).buffer(2000),
    }
    zones |= {"เชียงใหม่": shapely.Point(x + 3000, y - 2000).buffer(900)}
    zones |= {f"Stand {k}": shapely.Point(x - 2500 + 300 * k, y - 3000).buffer(40) for k in range(9)}
    frame = gpd.GeoDataFrame({"name": list(zones)}, geometry=list(zones.values()), crs=region.crs)

    def noted(panel, place, text, points_to):
        label(panel, place, text, points_to)
        anchor = place if points_to is None else points_to
        half = half_label(text)
        labels[text] = (
            shapely.box(*place - half, *place + half),
            shapely.Point(panel.frame.dots.world(*anchor)),
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Panel, "label", noted)
        forestmass.assess(
            SAMPLE / "truth.tif", **SITE, zones=frame, title=HOSTILE * 9, root_shoot=0.2, out=out
        )
    return out, list(zones.values()), labels
