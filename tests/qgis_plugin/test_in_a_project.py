"""The plugin on layers that are open in QGIS. `in_qgis.py` does the clicking."""

import json
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import rasterio

from forestmass.field.plots.reading import read_plots
from forestmass.field.vectors import read_polygons


@pytest.fixture(scope="module")
def plots(home):
    return pd.read_csv(home / "sample" / "plots.csv")


@pytest.fixture(scope="module")
def seen(home, call, qgis_process, plots):
    points = gpd.GeoDataFrame(
        plots[["plot_id", "biomass"]], geometry=gpd.points_from_xy(plots.lon, plots.lat), crs=4326
    )
    points.to_file(home / "all.gpkg", layer="样地", VERSION="1.2")
    gpd.read_file(home / "sample" / "zones.geojson").to_file(home / "all.gpkg", layer="其他")
    gpd.read_file(home / "sample" / "region.geojson").to_file(home / "all.gpkg", layer="边界")
    with pd.ExcelWriter(home / "调查.xlsx") as book:
        plots[:5].to_excel(book, sheet_name="其他", index=False)
        plots.to_excel(book, sheet_name="样地", index=False)
    done = call(qgis_process.with_name("python3"), Path(__file__).with_name("in_qgis.py"))
    assert done.returncode == 0, done.stderr
    return json.loads((home / "seen.json").read_bytes())


def read(flags):
    return read_plots(flags["plots"], sheet=flags.get("sheet"))


def polygons(path):
    return read_polygons(path, crs_flag="")


@pytest.mark.parametrize(
    ("case", "rows"),
    [
        ("sublayer", "index >= 0"),
        ("sheet", "index >= 0"),
        ("text", "index >= 0"),
        ("chosen", "biomass > 150"),
        ("filtered", "biomass < 150"),
        ("filtered sheet", "biomass < 150"),
        ("scratch", "index < 7"),
    ],
)
def test_the_plots_are_those_that_qgis_shows(seen, plots, case, rows):
    found, meant = read(seen[case]), plots.query(rows)
    assert found.ids == list(meant.plot_id)
    assert [*found.observed, *found.easting] == pytest.approx([*meant.biomass, *meant.lon], rel=1e-12)


def test_unsaved_edits_and_computed_columns_count(seen, plots):
    assert list(read_plots(seen["computed"]["plots"], target="doubled", unit="t/ha").observed) == list(
        2 * plots.biomass
    )
    assert list(read(seen["edited"]).observed) == [321.5, *plots.biomass[1:]]


def test_a_layer_that_is_just_its_file_is_not_copied(seen, home):
    assert seen["plain"]["zones"] == str(home / "sample" / "zones.geojson")
    assert seen["bare text"]["trees"] == str(home / "sample" / "trees.csv")
    assert seen["sheet"]["plots"] == str(home / "调查.xlsx")


def test_polygons_of_a_sublayer_and_of_a_selection(seen, home):
    assert (
        polygons(seen["sublayer"]["region"])
        .geometry[0]
        .equals(polygons(home / "sample/region.geojson").geometry[0])
    )
    assert polygons(seen["selected"]["zones"]).labels == polygons(home / "sample/zones.geojson").labels[:1]


def test_a_crs_that_was_assigned_in_qgis_holds(seen, home):
    assert read(seen["assigned"]).crs.to_epsg() == read(seen["text"]).crs.to_epsg() == 4490
    assigned, own = rasterio.open(seen["assigned"]["dem"]), rasterio.open(str(home / "sample" / "dem.tif"))
    assert (assigned.crs.to_epsg(), assigned.transform) == (32648, own.transform)


def test_a_form_passes_on_only_what_was_filled_in(seen):
    for name in ("run", "plan", "assess", "change"):
        assert seen[f"untouched {name}"] == [name, "--out"]
    assert seen["form"].keys() == {"zones", "design", "scale", "out"}
    assert (seen["form"]["scale"], seen["form"]["design"], seen["columns"]) == (
        "0.0000275",
        "random",
        ["name"],
    )


def test_layers_that_would_be_misread_are_refused(seen):
    assert "several layers have this name" in seen["ambiguous"]
    assert "additional no data value" in seen["nodata"]


def test_addresses_named_layers_and_numbered_choices(seen, home):
    assert (seen["named"]["imagery"], seen["named"]["crs"]) == ("stac:landsat", "EPSG:4543")
    assert seen["named"]["design"] == "random"
    assert seen["named"]["layer"] == f"height={home / 'sample' / 'dem.tif'}"


def test_a_cancelled_run_writes_nothing_and_is_resumed(seen):
    message, has_summary = seen["cancelled"]
    assert "Cancelled" in message and not has_summary
    assert seen["tiles"][1] < 0.95 * seen["tiles"][0]


def test_results_are_loaded_as_their_project_has_them_and_replace_earlier_ones(seen):
    *results, own = seen["loaded"]
    assert own == ["", "zones", True, True]
    assert all(group == "forestmass run: 结果" and is_valid for group, _, _, is_valid in results)
    assert [name[:5] for _, name, is_shown, _ in results if is_shown] == ["Plots", "Zones", "Bioma"]
    assert seen["loaded again"] == seen["loaded"][1:]  # the plots were hidden
    assert seen["groups"] == ["forestmass run: 结果", "empty"]
    assert seen["renderer"] == "singlebandpseudocolor"
