"""What the commands may replace in `--out`."""

import shutil
from pathlib import Path

import pytest

from forestmass import InputError, fit_allometry, plot_biomass
from forestmass.options.commands import FeaturesOptions, PredictOptions, RunOptions
from forestmass.options.outputs import output_file, output_folder
from forestmass_tiles.written import PRIVATE

SAMPLE = Path(__file__).parents[2] / "sample_data"


def write(options, *names):
    with output_folder(options, names) as stage:
        for name in names:
            (stage / name).write_text("ours", "utf-8")


def test_an_equation_survives_the_commands_that_read_it(tmp_path):
    fit_allometry(SAMPLE / "weighed_trees.csv", out=tmp_path)
    flags = {"trees": SAMPLE / "trees.csv", "plot_size": "20x30"}
    for equation in (tmp_path, tmp_path / "equations.csv"):
        with pytest.raises(InputError, match="this is an input"):
            plot_biomass(**flags, equation=equation, out=tmp_path / "model.json", overwrite=True)
        plot_biomass(**flags, equation=equation, out=tmp_path / "plots.csv")
    with pytest.raises(InputError, match="an output of `allometry fit`"):
        plot_biomass(**flags, equation=tmp_path, out=tmp_path / "residuals.csv")
    fit_allometry(SAMPLE / "weighed_trees.csv", out=tmp_path)
    assert (tmp_path / "plots.csv").exists()


def test_a_table_with_no_record_needs_overwrite(plots, tmp_path):
    lines = "plot,dbh,height A,20,16 A,10,9"
    plots(lines)
    shutil.rmtree(tmp_path / PRIVATE)
    with pytest.raises(InputError, match="--overwrite"):
        plots(lines)


def test_a_models_folder_is_not_searched_for_rasters_and_a_folder_of_tiles_is(tmp_path):
    write(RunOptions(out=tmp_path), "biomass.tif", "model.json")
    write(PredictOptions(model=tmp_path, out=tmp_path / "again"), "biomass.tif")
    (tmp_path / "dem.tif").write_text("mine", "utf-8")
    options = FeaturesOptions(dem=[str(tmp_path)], out=tmp_path / "dem.tif", overwrite=True)
    with pytest.raises(InputError, match="this is an input"), output_file(options):
        pytest.fail("the work began")
