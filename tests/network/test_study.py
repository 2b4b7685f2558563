import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.image import imread

import forestmass
from forestmass.apps.study.experiment import search
from forestmass.apps.study.options import StudyOptions
from forestmass.cli.main import make_app
from forestmass.model.stored import load_model
from forestmass.model.table_features import table_inputs
from forestmass.model.training import TrainingSet
from forestmass.network.folds import paper_split
from forestmass.network.recipes import fit_paper
from forestmass.options.commands import TrainOptions
from forestmass.tables import read_table


@pytest.fixture(scope="module")
def plots():
    """Synthetic plots, whose biomass follows one band."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((45, 5)), columns=["green", "red", "nir", "swir1", "aspect"])
    return table.assign(aspect=360 * table["aspect"], biomass=50 + 200 * table["nir"] + rng.normal(0, 15, 45))


@pytest.fixture(scope="module")
def out(plots, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    plots.to_csv(folder / "plots.csv", index=False)
    flags = ["--target", "biomass", "--out", str(folder / "out"), "--epochs", "150", "--workers", "1"]
    assert (
        CliRunner()
        .invoke(make_app("study"), ["study", str(folder / "plots.csv"), *flags], catch_exceptions=False)
        .exit_code
        == 0
    )
    return folder / "out"


def test_the_best_mean_of_five_runs_chooses_the_algorithm_and_the_best_size_wins(out):
    algorithms, sizes, bias = (pd.read_csv(out / f"{n}.csv") for n in ("algorithms", "hidden_units", "bias"))
    runs = algorithms.query("run != 'mean'").groupby("algorithm")["rmse"]
    assert runs.size().to_dict() == {"Fletcher-Reeves": 5, "Polak-Ribière": 5, "Powell-Beale": 5}
    assert algorithms.query("chosen == 1")["rmse"].item() == pytest.approx(runs.mean().min())
    assert {*sizes["algorithm"], *bias["algorithm"]} == {runs.mean().idxmin()}
    assert sizes["hidden_units"].tolist() == list(range(5, 16))
    assert sizes["chosen"].idxmax() == sizes["rmse"].idxmin()


def test_models_are_scored_on_the_same_plots_and_labelled(out, plots):
    models = pd.read_csv(out / "models.csv").query("plots == 'check third'").set_index("model")
    predictions = pd.read_csv(out / "predictions.csv")
    check = predictions["row"] - 2
    assert predictions["observed"].to_numpy() == pytest.approx(plots["biomass"][check])
    assert predictions["mean"].to_numpy() == pytest.approx(plots["biomass"].drop(check).mean())
    for name, rmse in models["rmse"].items():
        errors = predictions[name.replace(" ", "_")] - predictions["observed"]
        assert rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert models.query("score == 'used to choose'").index.tolist() == ["chosen network"]
    assert models["rmse"]["default"] < 0.5 * models["rmse"]["mean"]


def test_the_check_plots_are_those_of_the_paper_recipe(out, plots):
    training = table_inputs(
        read_table(out.parent / "plots.csv"), TrainOptions(table=None, target="biomass", recipe="paper")
    )
    check = training.rows[fit_paper(training.x, training.y).fold == 0]
    predictions = pd.read_csv(out / "predictions.csv")
    assert (predictions["row"] - 2).tolist() == sorted(check)
    assert predictions["observed"].tolist() == pytest.approx(plots["biomass"][sorted(check)].tolist())


def test_the_model_and_figures_are_written(out):
    assert load_model(out / "model.json", [], None).features[-2:] == ("aspect_sin", "aspect_cos")
    assert [imread(path).std() > 0.05 for path in out.glob("*.png")] == [True] * 3


def test_rows_are_those_of_the_file_and_a_blank_one_is_named_once(plots, tmp_path, caplog):
    plots.assign(red=plots["red"].mask(plots.index == 1)).to_csv(tmp_path / "plots.csv", index=False)
    forestmass.study(tmp_path / "plots.csv", target="biomass", epochs=5, workers=1, out=tmp_path / "out")
    predictions = pd.read_csv(tmp_path / "out/predictions.csv")
    assert predictions["observed"].to_numpy() == pytest.approx(plots["biomass"][predictions["row"] - 2])
    assert caplog.text.count("blank") == 1


def test_a_plot_has_no_say_in_the_choice_that_predicts_it(plots):
    x, y, fold = plots.to_numpy()[:, :-1], plots["biomass"].to_numpy(), paper_split(45)
    wild = np.where(np.arange(45) == np.flatnonzero(fold == 0)[0], -1e5, y)
    options = StudyOptions(table=None, epochs=15, workers=1)
    first, second = (search(TrainingSet([], x, values, "", ""), fold == 0, options) for values in (y, wild))
    assert first.chosen != second.chosen
    assert first.leave_one_out[0] == second.leave_one_out[0]


@pytest.mark.parametrize(
    ("rows", "epochs", "message"), [(6, 10, "few"), (5001, 10, "5,000"), (45, 0, "--epochs")]
)
def test_bad_input_is_refused_before_anything_is_written(plots, tmp_path, rows, epochs, message):
    plots.sample(rows, replace=True, random_state=0).to_csv(tmp_path / "plots.csv", index=False)
    with pytest.raises(forestmass.InputError, match=message):
        forestmass.study(tmp_path / "plots.csv", target="biomass", epochs=epochs, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
