import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import numpy as np
import pytest
from pydantic import TypeAdapter
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from benchmarks.accuracy import compare
from forestmass.errors import InputError
from forestmass.network import ridge
from forestmass.network.accuracy import score
from forestmass.network.ensemble import Ensemble
from forestmass.network.recipes import RECIPES, fit_paper, fit_robust
from forestmass.network.trainers import train_network
from forestmass.network.validation import baselines, permutation_importance
from forestmass_tiles.products import BATCH


def plots(count, seed=0, noise=5.0):
    """Synthetic: the target follows a reflectance and, less, an elevation; the third feature is idle."""
    rng = np.random.default_rng(seed)
    x = rng.uniform([0.1, 1000, -1], [0.4, 2500, 1], (count, 3))
    y = 100 + 120 * np.tanh(15 * (x[:, 0] - 0.25)) + 30 * np.sin(x[:, 1] / 300)
    return x, np.maximum(y + rng.normal(0, noise, count), 0)


def as_json(network):
    return json.loads(json.dumps(asdict(network), default=np.ndarray.tolist))


@pytest.fixture(scope="module")
def fit():
    return fit_robust(*plots(60))


def test_the_default_learns_a_known_function(fit):
    x, truth = plots(2000, seed=1, noise=0)
    assert score(truth, fit.network.predict(x))["rmse"] < 7
    assert sum(member.layers.hidden for member in fit.network.members) <= 50
    assert fit.network.shares == pytest.approx(np.bincount(fit.fold) / 60)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_held_out_plot_has_no_say_in_the_network_that_predicts_it(recipe):
    x, y = plots(24)
    groups = np.arange(24) // 2
    before = RECIPES[recipe](x, y, groups=groups)
    held = before.fold == 0
    assert (before.fold[::2] == before.fold[1::2]).all()
    after = RECIPES[recipe](np.where(held[:, None], 9 * x, x), np.where(held, 1e4, y), groups=groups)
    assert as_json(after.network.members[0]) == as_json(before.network.members[0])
    assert before.held_out[held] == pytest.approx(np.maximum(before.network.members[0].predict(x[held]), 0))


def test_the_seed_fixes_the_model(fit):
    assert as_json(fit_robust(*plots(60)).network) == as_json(fit.network)
    assert (fit_robust(*plots(60), seed=1).fold != fit.fold).any()


def test_the_paper_recipe_fits_thirty_plots_to_the_goal_and_checks_fifteen():
    rng = np.random.default_rng(0)
    x, y = rng.random((45, 14)), rng.uniform(20, 200, 45)
    paper = fit_paper(x, y)
    fitting = np.isnan(paper.held_out[:, 0])
    assert fitting.sum() == 30
    assert paper.network.members[0].weights.size == 145
    assert np.mean(((paper.network.predict(x)[:, 0] - y)[fitting] / np.ptp(y[fitting])) ** 2) <= 1e-5


def test_noise_is_not_mistaken_for_signal_even_in_repeated_subplots():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 4)
    x = rng.normal(size=(40, 8))[groups] + rng.normal(0, 0.02, (160, 8))
    y = rng.normal(size=40)[groups]
    clustered = fit_robust(x, y, groups=groups, floor=None)
    assert score(y, clustered.held_out)["r2"] < 0.05
    assert clustered.network.predict(rng.normal(size=(500, 8))).std() < 0.35


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [2, 3, 6, 10])
def test_few_plots_with_constant_and_repeated_columns(count):
    line = np.linspace(1, 2, count)
    x = np.column_stack([line, 2 * line, np.full(count, 0.1)])
    predicted = fit_robust(x, np.column_stack([-line, np.full(count, 7.0)]), floor=None).network.predict(x)
    assert predicted[:, 1] == pytest.approx(7, abs=1e-3)
    assert predicted[:, 0] == pytest.approx(-line, abs=0.02 if count >= 6 else 0.51)


@pytest.mark.parametrize(
    ("x", "y", "groups", "message"),
    [
        ([1, 2, np.nan], [1, 2, 3], None, "missing"),
        ([1, 2], [1, 2, 3], None, "2 rows"),
        ([1, 2], [1, 2], "aa", "two"),
    ],
)
def test_unusable_arrays_are_refused(x, y, groups, message):
    with pytest.raises(InputError, match=message):
        fit_robust(x, y, groups=groups and list(groups))


@pytest.mark.parametrize("count", [0, 1, BATCH, 2 * BATCH + 5])
def test_the_maps_path_equals_the_plain_one(fit, count):
    rows = plots(count, seed=2)[0].T.astype(np.float32)
    assert fit.network.predict_rows(rows) == pytest.approx(fit.network.predict(rows.T).T, abs=0.005)


@pytest.mark.parametrize("activation", ["linear", "logsig"])
def test_the_maps_path_with_several_outputs(activation):
    x, y = plots(30)
    members = tuple(
        train_network(
            x, np.column_stack([y, -y]), hidden=hidden, output_activation=activation, epochs=20
        ).network
        for hidden in (2, 3)
    )
    expected = 0.25 * members[0].predict(x) + 0.75 * members[1].predict(x)
    predicted = Ensemble(None, (0.25, 0.75), members).predict_rows(x.T.astype(np.float32))
    assert predicted == pytest.approx(expected.T, abs=0.005)


@pytest.mark.parametrize("recipe", RECIPES)
def test_wild_pixels_give_finite_values_that_are_never_negative(recipe):
    rows = np.random.default_rng(0).choice([-3e38, -1, 0, 1e4, 3e38], (3, 500)).astype(np.float32)
    predicted = RECIPES[recipe](*plots(15)).network.predict_rows(rows)
    assert np.isfinite(predicted).all()
    assert predicted.min() >= 0


def test_threads_can_share_a_model(fit):
    tiles = [plots(3 * BATCH, seed)[0].T.astype(np.float32) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(
            list(pool.map(fit.network.predict_rows, tiles)), list(map(fit.network.predict_rows, tiles))
        )


def test_a_model_survives_json_and_pickle(fit):
    x = plots(50, seed=3)[0]
    stored = TypeAdapter(Ensemble).validate_python(as_json(fit.network))
    assert np.array_equal(pickle.loads(pickle.dumps(stored)).predict(x), fit.network.predict(x))


@pytest.mark.parametrize(
    "damage",
    [
        lambda body: body["members"][0]["weights"].pop(),
        lambda body: body["members"][0]["weights"].__setitem__(0, None),
        lambda body: body["members"][0]["layers"].update(hidden_activation="relu"),
        lambda body: body["members"][0]["x_scaling"].update(centre=[0.0]),
        lambda body: body["members"].pop(),
        lambda body: body.pop("floor"),
        lambda body: body["members"][0].pop("limits"),
        lambda body: body["members"][0]["layers"].update(hiden_activation="logsig"),
    ],
)
def test_a_damaged_model_is_refused(fit, damage):
    body = as_json(fit.network)
    damage(body)
    with pytest.raises((ValueError, LookupError)):
        TypeAdapter(Ensemble).validate_python(body)


@pytest.mark.parametrize("size", [1, 3, 10])
def test_errors_with_a_group_left_out_equal_those_of_refits(monkeypatch, size):
    x, y = plots(30)
    z, t, groups = (x - x.mean(axis=0)) / x.std(axis=0), y - y.mean(), np.arange(30) // size
    monkeypatch.setattr(ridge, "PENALTIES", np.array([2.0]))
    predicted, left_out = ridge.teach(z, t, groups, z)
    assert predicted == pytest.approx(Ridge(2.0).fit(z, t).predict(z))
    assert left_out == pytest.approx(
        cross_val_predict(Ridge(2.0), z, t, groups=groups, cv=LeaveOneGroupOut())
    )


def test_baselines_come_from_the_other_folds():
    x = np.arange(12.0)[:, None]
    simple = baselines(x, 2 * x[:, 0], np.repeat([0, 1, -1], 4))
    assert simple["mean"] == pytest.approx(np.repeat([15, 11, np.nan], 4), nan_ok=True)
    assert simple["ridge"][:8] == pytest.approx(2 * x[:8, 0], abs=0.01)


def test_importance_ranks_the_features_as_they_were_made(fit):
    reflectance, elevation, idle = permutation_importance(fit, *plots(60))
    assert reflectance > 2 * elevation > 20
    assert abs(idle) < 1


def test_the_default_needs_neither_scipy_nor_scikit_learn():
    code = (
        "import sys, forestmass.network.validation as v, forestmass.network.recipes as r;"
        "r.fit_robust(range(10), range(10)); sys.exit(bool({'scipy', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_default_holds_its_own_on_real_plots(real_data):
    table = compare(real_data, range(4), sizes=[45])
    assert table["over_better"].max() < 5
    assert (table[["over_ridge", "over_forest"]].mean() < 0).all()
