"""The table of trainers, and the training of a single network."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from forestmass.errors import InputError
from forestmass.network import descent
from forestmass.network.ensemble import Network
from forestmass.network.layers import ACTIVATIONS, Architecture, SquaredError, with_ones
from forestmass.network.scaling import Scaling
from forestmass.tables.numeric import Floats

GOAL, EPOCHS = 1e-5, 15_000  # where the Pu'er study stopped: mean squared error on scaled targets, and epochs


class Trainer(NamedTuple):
    """A training algorithm, with its name in MATLAB and its title in tables."""

    matlab: str
    title: str
    epochs: Callable[[SquaredError, Floats], descent.Epochs]


_with_momentum = partial(descent.gradient_descent, momentum=0.9)
_adaptive = partial(_with_momentum, adapt=True)
TRAINERS = {
    "powell-beale": Trainer("traincgb", "Powell-Beale", descent.PowellBeale.epochs),
    "fletcher-reeves": Trainer("traincgf", "Fletcher-Reeves", descent.FletcherReeves.epochs),
    "polak-ribiere": Trainer("traincgp", "Polak-Ribière", descent.PolakRibiere.epochs),
    "gradient-descent": Trainer("traingd", "Gradient descent", descent.gradient_descent),
    "momentum": Trainer("traingdm", "Gradient descent with momentum", _with_momentum),
    "adaptive": Trainer("traingdx", "Adaptive gradient descent with momentum", _adaptive),
    "bfgs": Trainer("trainbfg", "BFGS", descent.QuasiNewton.epochs),
    "levenberg-marquardt": Trainer("trainlm", "Levenberg-Marquardt", descent.levenberg_marquardt),
}


def find_trainer(name: str) -> Trainer:
    """The trainer with this name, ours or MATLAB's.

    >>> find_trainer("traincgp").title
    'Polak-Ribière'
    """
    named = TRAINERS | {trainer.matlab: trainer for trainer in TRAINERS.values()}
    return named[_one_of(named, name, "trainer")]


def _activation(name: str) -> str:
    """Our name for an activation; MATLAB's `purelin` is `linear`."""
    return _one_of(ACTIVATIONS, "linear" if name == "purelin" else name, "activation")


def _one_of(names: Iterable[str], name: str, kind: str) -> str:
    if name.lower() not in names:
        raise InputError(f"There is no {kind} called {name!r}. Choose one of {', '.join(names)}.")
    return name.lower()


@dataclass(frozen=True, eq=False)
class Training:
    """A trained network. `history` is the mean squared error on scaled targets, at the start and by epoch."""

    network: Network
    history: Floats

    @property
    def epochs(self) -> int:
        """How many epochs were run."""
        return len(self.history) - 1


def as_matrix(values: ArrayLike) -> Floats:
    """[n, columns] of float64, from that or from [n]."""
    array = np.asarray(values, float)
    return array[:, None] if array.ndim == 1 else array


def train_network(
    x: ArrayLike,
    y: ArrayLike,
    *,
    hidden: int = 9,
    trainer: str = "polak-ribiere",
    hidden_activation: str = "tansig",
    output_activation: str = "linear",
    goal: float = GOAL,
    epochs: int = EPOCHS,
    seed: int = 0,
) -> Training:
    """Train one network from a Nguyen-Widrow start, until its error reaches `goal` or for `epochs`.

    Inputs are scaled to [0, 1] and are not clipped later. Targets are scaled to [0, 1] for a linear output,
    [0.1, 0.9] for logsig and [-0.8, 0.8] for tansig. The defaults are those of the Pu'er study.
    """
    if hidden < 1 or epochs < 0:
        raise InputError(f"A network cannot have {hidden} hidden units and {epochs} epochs. Give 1 or more.")
    x, y = as_matrix(x), as_matrix(y)
    activations = _activation(hidden_activation), _activation(output_activation)
    layers = Architecture(x.shape[1], hidden, y.shape[1], *activations)
    x_scaling = Scaling.min_max(x, 0, 1)
    y_scaling = Scaling.min_max(y, *ACTIVATIONS[layers.output_activation].target_range)
    objective = SquaredError(layers, with_ones(x_scaling.apply(x)), y_scaling.apply(y))
    best = layers.initial_weights(np.random.default_rng(seed), (0, 1))
    history = [least := objective(best)[0]]
    with np.errstate(all="ignore"):  # a step that overflows has no finite error, and is not kept
        for weights, error in islice(find_trainer(trainer).epochs(objective, best), epochs):
            history.append(error)
            if error < least:
                best, least = weights, error
            if error <= goal:
                break
    return Training(Network(layers, best, x_scaling, y_scaling, None), np.array(history))
