from itertools import islice, product

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit

from forestmass.errors import InputError
from forestmass.network.descent import levenberg_marquardt
from forestmass.network.layers import ACTIVATIONS, Architecture, SquaredError, with_ones
from forestmass.network.trainers import TRAINERS, find_trainer, train_network

X = np.linspace(0, 3, 25)
BETWEEN = (X[:-1] + X[1:])[:, None] / 2


def problem(hidden_activation="tansig", output_activation="linear", outputs=2, rows=7):
    rng = np.random.default_rng(0)
    layers = Architecture(3, 4, outputs, hidden_activation, output_activation)
    objective = SquaredError(layers, with_ones(rng.random((rows, 3))), rng.random((rows, outputs)))
    return objective, layers.initial_weights(rng, (0, 1))


@pytest.mark.parametrize(("hidden", "output", "outputs"), list(product(ACTIVATIONS, ACTIVATIONS, (1, 3))))
def test_gradient_and_jacobian_match_finite_differences(hidden, output, outputs):
    objective, weights = problem(hidden, output, outputs)
    assert objective(weights)[1] == pytest.approx(approx_fprime(weights, lambda w: objective(w)[0]), abs=1e-6)
    assert objective.jacobian(weights) == pytest.approx(approx_fprime(weights, objective.residuals), abs=1e-6)


def test_logsig_is_the_logistic_function_and_does_not_overflow():
    z = np.array([-1e4, -2, 0, 3, 1e4])
    assert ACTIVATIONS["logsig"].apply(z) == pytest.approx(expit(z))


def test_nguyen_widrow_start_has_the_stated_length_and_spread():
    layers, gain = Architecture(2, 9, 1), 0.7 * 9**0.5
    first, _ = layers.split(layers.initial_weights(np.random.default_rng(0), (-1, 1)))
    assert np.linalg.norm(first[:-1], axis=0) == pytest.approx(gain)
    assert np.abs(first[-1]) == pytest.approx(np.abs(np.linspace(-gain, gain, 9)))


@pytest.mark.parametrize("k", [2, 5, 10, 20])
@pytest.mark.parametrize("name", ["powell-beale", "fletcher-reeves", "polak-ribiere"])
def test_conjugate_gradients_solve_a_quadratic_in_about_k_steps(name, k):
    rng = np.random.default_rng(k)
    rotation = np.linalg.qr(rng.normal(size=(k, k)))[0]
    hessian, best = rotation * np.linspace(1, 100, k) @ rotation.T, rng.normal(size=k)

    def quadratic(w):
        return (w - best) @ hessian @ (w - best) / 2, hessian @ (w - best)

    quadratic.error = lambda w: quadratic(w)[0]
    *_, (weights, _) = islice(TRAINERS[name].epochs(quadratic, np.zeros(k)), k + 2)
    assert weights == pytest.approx(best, abs=1e-5)


def test_momentum_steps_match_a_hand_calculation():
    steps = islice(TRAINERS["momentum"].epochs(lambda w: (w @ w, 2 * w), np.ones(1)), 2)
    assert [w[0] for w, _ in steps] == pytest.approx([0.998, 0.998 - 0.9 * 0.002 - 0.001 * 1.996])


def test_adaptive_descent_never_takes_a_step_that_raises_the_error_by_over_four_per_cent():
    history = train_network(X, np.sin(3 * X), trainer="traingdx", epochs=1000).history
    assert (history[1:] <= 1.04 * history[:-1]).all()
    assert (history[1:] == history[:-1]).any()


@pytest.mark.parametrize("rows", [4, 40], ids=["fewer rows than weights", "more rows"])
def test_levenberg_marquardt_with_decay_ends_where_the_penalised_gradient_vanishes(rows):
    objective, start = problem(rows=rows)
    *_, (weights, _) = islice(levenberg_marquardt(objective, start, decay=0.1), 500)
    assert objective(weights)[1] * objective.y.size + 0.2 * weights == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("name", TRAINERS)
def test_each_trainer_fits_a_sine(name):
    slow = name in ("gradient-descent", "momentum")
    training = train_network(X, np.sin(X), hidden=4, trainer=name, epochs=10_000 if slow else 4000)
    errors = training.network.predict(BETWEEN) - np.sin(BETWEEN)
    assert np.sqrt(np.mean(errors**2)) < (0.05 if slow else 0.015)


@pytest.mark.parametrize(
    ("hidden", "output"), list(product(("tansig", "logsig"), ("tansig", "logsig", "purelin")))
)
def test_activations_fit_two_outputs_in_their_own_units(hidden, output):
    def truth(x):
        return np.column_stack([500 + 100 * np.sin(x), -(x**2)])

    network = train_network(
        X,
        truth(X),
        hidden=6,
        trainer="trainlm",
        hidden_activation=hidden,
        output_activation=output,
        goal=1e-7,
        epochs=300,
    ).network
    assert (np.abs(network.predict(BETWEEN) - truth(BETWEEN)) < [0.5, 0.05]).all()


def test_training_stops_at_the_goal_or_the_epoch_limit():
    history = train_network(X, np.sin(X), goal=1e-3).history
    assert history[-1] <= 1e-3 < history[-2]
    assert train_network(X, np.sin(X), goal=0, epochs=7).epochs == 7


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", TRAINERS)
def test_a_goal_out_of_reach_ends_at_the_least_squares_answer(name):
    network = train_network([0, 0, 1, 1], [0, 2, 4, 6], hidden=2, trainer=name, epochs=3000).network
    assert network.predict([[0], [1]])[:, 0] == pytest.approx([1, 5], abs=0.02)


def test_matlab_names_are_accepted_and_unknown_ones_refused():
    assert find_trainer("TrainCGB") is TRAINERS["powell-beale"]
    with pytest.raises(InputError, match=r"trainscg.*traincgp"):
        find_trainer("trainscg")
