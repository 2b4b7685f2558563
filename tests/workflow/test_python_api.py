"""The public functions: their keywords, and inputs that are objects."""

import inspect
import logging
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import shapely

import forestmass
from forestmass.cli.commands import COMMANDS, options_class
from forestmass.options.marks import options_of

SAMPLE = Path(__file__).parents[2] / "sample_data"
FILES = {
    "imagery": SAMPLE / "scenes",
    "mask": SAMPLE / "mask.tif",
    "plots": SAMPLE / "plots.csv",
    "region": SAMPLE / "region.geojson",
    "zones": SAMPLE / "zones.geojson",
    "map_only": True,
}


@pytest.fixture(scope="module")
def from_files(tmp_path_factory):
    out = tmp_path_factory.mktemp("files")
    return forestmass.run(**FILES, out=out), pd.read_csv(out / "zones.csv")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_function_names_its_keywords(command):
    name, group = COMMANDS[command][0], options_class(command)
    assert group.command == command
    function = getattr(forestmass, name)
    assert set(inspect.signature(function).parameters) == set(options_of(group))
    assert function.__name__ == name and function.__doc__


def test_a_wrong_keyword_names_the_nearest():
    with pytest.raises(forestmass.InputError, match="Did you mean imagery"):
        forestmass.run(imagry="scenes")


def objects():
    plots, region = pd.read_csv(FILES["plots"]), gpd.read_file(FILES["region"])
    points = gpd.GeoDataFrame(
        plots[["plot_id", "biomass"]], geometry=shapely.points(plots.lon, plots.lat), crs=4326
    )
    return {
        "frames": {"plots": plots, "region": region, "zones": gpd.read_file(FILES["zones"])},
        "points, and a shape in degrees": {"plots": points, "region": region.geometry[0]},
        "an index, and a shape in metres": {
            "plots": plots.set_index("plot_id"),
            "region": region.to_crs(32647).geometry[0],
            "region_crs": "EPSG:32647",
        },
    }


@pytest.mark.parametrize("given", objects().values(), ids=list(objects()))
def test_objects_give_what_their_files_give(given, from_files, tmp_path):
    summary = forestmass.run(**FILES | given, out=tmp_path)
    assert summary["map_total"] == pytest.approx(from_files[0]["map_total"], rel=1e-6)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "zones.csv"), from_files[1], rtol=1e-4)
    assert pd.read_csv(tmp_path / "plots.csv").plot_id[0] == "P0000"


def test_a_shape_is_a_mask(tmp_path):
    west = shapely.box(100.9, 22.7, 101.1, 22.9)
    summary = forestmass.run(**FILES | {"mask": west}, out=tmp_path)
    assert summary["ledger"]["masked_out"]["not_forest"] == 0


def test_a_shape_in_metres_needs_its_crs(tmp_path):
    with pytest.raises(forestmass.InputError, match="region_crs"):
        forestmass.run(**FILES | {"region": shapely.box(7e5, 2.52e6, 7.1e5, 2.53e6)}, out=tmp_path)


def test_no_logging_level_hides_a_warning(tmp_path, caplog):
    caplog.set_level(logging.CRITICAL, "forestmass")
    old = pd.read_csv(FILES["plots"]).assign(survey_date=2001)
    warnings = forestmass.run(**FILES | {"plots": old}, out=tmp_path)["warnings"]
    assert any("between the survey and the imagery" in warning for warning in warnings)


def test_predict_records_no_setting_that_it_ignored(tmp_path):
    config = forestmass.init(tmp_path, sample=True)
    model = Path(__file__).parents[1] / "stored/format-1/map"
    summary = forestmass.predict(model, config=config, seed=5, map_only=True, out=tmp_path / "o")
    assert not {"plots", "design", "trees", "seed", "plot_size"} & set(summary["settings"])
    assert summary["settings"]["mask"] == "mask.tif"
