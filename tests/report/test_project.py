"""project.qgz, as files and in real QGIS. QGIS_PYTHON names another QGIS's Python than the system's."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import geopandas
import numpy as np
import pytest
import rasterio

import forestmass
import outputs
from far_forests import build
from forestmass import InputError
from forestmass.report.styles import PURPLES
from forestmass_tiles.write.outputs import is_intact
from report_page import HOSTILE

SAMPLE = Path(__file__).parents[2] / "sample_data"
QGIS_PYTHON = os.environ.get("QGIS_PYTHON", "/usr/bin/python3")
ZONES = ["东坡 East", "北坡 North", "南坡 South", "西坡 West"]


@pytest.fixture(scope="module")
def in_qgis(tmp_path_factory):
    """What QGIS shows of each of some files."""
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PROJ_", "GDAL_"))
    }
    env |= {
        "QT_QPA_PLATFORM": "offscreen",
        "QGIS_CUSTOM_CONFIG_PATH": str(tmp_path_factory.mktemp("profile")),
    }

    def python(*arguments):
        return subprocess.run([QGIS_PYTHON, *arguments], capture_output=True, env=env, timeout=300)

    if not shutil.which(QGIS_PYTHON) or python("-c", "import qgis.core").returncode:
        pytest.skip("QGIS is not installed")

    def shown(*paths):
        done = python(Path(__file__).with_name("in_qgis.py"), *paths)
        assert done.stdout, done.stderr.decode()
        return json.loads(done.stdout.splitlines()[-1])

    return shown


def document(folder):
    with ZipFile(folder / "project.qgz") as archive:
        return ElementTree.fromstring(archive.read("project.qgs"))


def sources(folder):
    return [source.text for source in document(folder).iter("datasource")]


def bare_map(out, **options):
    return forestmass.run(SAMPLE / "forestmass.toml", map_only=True, out=out, **options)


def test_qgis_draws_every_layer_of_a_moved_folder_and_changes_no_file(in_qgis, english, tmp_path):
    moved = shutil.copytree(english, tmp_path / "普洱 #1 & 2")
    (project,) = in_qgis(moved / "project.qgz")
    assert [(layer["name"], layer["ticked"]) for layer in project["layers"]] == [
        ("Plots", True),
        ("Zones, by estimated mean", True),
        ("Width of the 95% interval (t/ha)", False),
        ("Flags: why a pixel has no value", False),
        ("Clear views", False),
        ("Biomass (t/ha)", True),
    ]
    assert all(layer["valid"] and layer["colours"] for layer in project["layers"])
    _, zones, width, flags, _, biomass = project["layers"]
    assert zones["labels"] == ZONES
    assert zones["legend"] == [f"{low} to {low + 10} t/ha" for low in (110, 120, 130, 140)]
    assert {PURPLES[0], PURPLES[-1]} <= set(zones["colours"])
    assert biomass["legend"][-5:] == [f"{value} t/ha" for value in range(50, 251, 50)]
    assert not set(width["colours"]) & set(biomass["colours"]) and "Cloud" in flags["legend"]
    with rasterio.open(moved / "biomass.tif") as file:
        assert project["crs"] == file.crs.to_string()
        assert project["view"] == pytest.approx(list(file.bounds), abs=500)
    assert is_intact(moved)


def test_qgis_styles_files_that_are_opened_alone(in_qgis, english, tmp_path):
    copy = shutil.copytree(english, tmp_path / "copy")
    zones, low, width = in_qgis(
        *(copy / name for name in ("zones.gpkg", "uncertainty.tif", "interval_width.vrt"))
    )
    assert zones["labels"] == ZONES and {PURPLES[0], PURPLES[-1]} <= set(zones["colours"])
    assert "≥ 100 t/ha" in low["legend"] and "100 t/ha" in width["legend"]
    assert is_intact(copy)


def test_qgis_opens_a_change_a_chinese_map_markup_and_sheets(in_qgis, chinese, hostile, tmp_path):
    title = HOSTILE + "\a[% 1 + 1 %]"
    forestmass.change(SAMPLE / "change.toml", map_only=True, title=title, out=tmp_path / "change")
    forestmass.run(**build(tmp_path), out=tmp_path / "far")
    folders = tmp_path / "change", chinese, hostile, tmp_path / "far"
    change, in_chinese, marked, far = projects = in_qgis(*(folder / "project.qgz" for folder in folders))
    assert all(layer["valid"] for project in projects for layer in project["layers"])
    assert change["title"] == HOSTILE + " [ % 1 + 1 %]"
    assert [layer["name"] for layer in change["layers"] if layer["ticked"]] == [
        *("Plots", "Zones, by the map's mean", "Change (t/ha)")
    ]
    assert not any(layer["name"].isascii() for layer in in_chinese["layers"])
    assert marked["layers"][-1]["name"] == f"{HOSTILE} ({HOSTILE})"
    assert f"120 to 125 {HOSTILE}" in marked["layers"][1]["legend"]
    assert far["crs"] == outputs.summary(tmp_path / "far")["grid"]["crs"]
    assert "./biomass.vrt" in sources(tmp_path / "far")
    assert far["bookmarks"] == ["24.2°N 99.6°E", "37.0°N 114.8°E"]
    assert all(layer["colours"] for layer in far["layers"]) and far["view"][2] - far["view"][0] < 4000


def test_the_width_is_high_less_low_and_has_no_value_where_they_have_none(english):
    low, high = (outputs.band(english / "uncertainty.tif", index) for index in (1, 2))
    assert 0 < np.isnan(low).mean() < 1
    np.testing.assert_array_equal(outputs.band(english / "interval_width.vrt"), high - low)


def test_a_project_is_the_same_anywhere_and_hidden_plots_are_not_in_it(tmp_path):
    for name in ("one", "other"):
        bare_map(tmp_path / name, hide_plots=True)
    assert (tmp_path / "one/project.qgz").read_bytes() == (tmp_path / "other/project.qgz").read_bytes()
    with ZipFile(tmp_path / "one/project.qgz") as archive:
        assert [(each.filename, each.date_time[0]) for each in archive.infolist()] == [("project.qgs", 1980)]
    assert sources(tmp_path / "one") == ["./zones.gpkg", "./views.tif", "./biomass.tif"]


def test_many_zones_start_unticked_and_those_with_no_forest_are_drawn_too(tmp_path):
    region = geopandas.read_file(SAMPLE / "region.geojson").to_crs(32647)
    stands = region.sample_points(60, rng=0).explode().buffer(40).to_frame("geometry")
    bare_map(tmp_path, zones=stands.assign(name=range(60)).reset_index(drop=True))
    project = document(tmp_path)
    assert project.find(".//layer-tree-layer[@id='forestmass_zones']").get("checked") == "Qt::Unchecked"
    assert project.find(".//rule[@label='No value']").get("filter") == "ELSE"


def test_a_project_that_the_user_saved_is_not_replaced(tmp_path):
    bare_map(tmp_path)
    with ZipFile(tmp_path / "project.qgz", "a") as archive:
        archive.writestr("styles.db", "my layout")
    saved = (tmp_path / "project.qgz").read_bytes()
    with pytest.raises(InputError, match=r"project\.qgz: this file has changed"):
        bare_map(tmp_path)
    (tmp_path / "project.qgz").rename(tmp_path / "mine.qgz")
    bare_map(tmp_path)
    assert (tmp_path / "mine.qgz").read_bytes() == saved != (tmp_path / "project.qgz").read_bytes()
