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
from forestmass.network.layers import ACTIVATIONS, Layers, SquaredError, with_ones
from forestmass.network.scaling import Scaling
from forestmass.tables.numeric import Floats

GOAL, EPOCHS = 1e-5, 15_000


class Trainer(NamedTuple):
    """An algorithm, under its name in MATLAB and its title."""

    matlab: str
    title: str
    epochs: Callable[[SquaredError, Floats], descent.Epochs]


def _conjugate(new_turn: Callable[[], descent.Turn]) -> Callable[[SquaredError, Floats], descent.Epochs]:
    return partial(descent.line_searches, new_turn=new_turn)


def _gradient(momentum: float, adapt: bool) -> Callable[[SquaredError, Floats], descent.Epochs]:
    return partial(descent.gradient_descent, rate=0.01, momentum=momentum, adapt=adapt)


def _bfgs(objective: SquaredError, weights: Floats) -> descent.Epochs:
    return descent.line_searches(objective, weights, partial(descent.QuasiNewton, len(weights)))


TRAINERS = {
    "powell-beale": Trainer("traincgb", "Powell-Beale", _conjugate(descent.PowellBeale)),
    "fletcher-reeves": Trainer(
        "traincgf", "Fletcher-Reeves", _conjugate(partial(descent.Conjugate, descent.fletcher_reeves))
    ),
    "polak-ribiere": Trainer(
        "traincgp", "Polak-Ribière", _conjugate(partial(descent.Conjugate, descent.polak_ribiere))
    ),
    "gradient-descent": Trainer("traingd", "Gradient descent", _gradient(0.0, adapt=False)),
    "momentum": Trainer("traingdm", "Gradient descent with momentum", _gradient(0.9, adapt=False)),
    "adaptive": Trainer("traingdx", "Adaptive gradient descent with momentum", _gradient(0.9, adapt=True)),
    "bfgs": Trainer("trainbfg", "BFGS", _bfgs),
    "levenberg-marquardt": Trainer("trainlm", "Levenberg-Marquardt", descent.levenberg_marquardt),
}


def find_trainer(name: str) -> Trainer:
    """The trainer with this name, ours or MATLAB's.

    >>> find_trainer("traincgp").title
    'Polak-Ribière'
    """
    named = TRAINERS | {trainer.matlab: trainer for trainer in TRAINERS.values()}
    return named[_one_of(named, name, "trainer")]


def find_activation(name: str) -> str:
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


def as_columns(values: ArrayLike) -> Floats:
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
    x, y = as_columns(x), as_columns(y)
    activations = find_activation(hidden_activation), find_activation(output_activation)
    layers = Layers(x.shape[1], hidden, y.shape[1], *activations)
    x_scaling = Scaling.onto(x, 0, 1)
    y_scaling = Scaling.onto(y, *ACTIVATIONS[layers.output_activation].target_range)
    objective = SquaredError(layers, with_ones(x_scaling.apply(x)), y_scaling.apply(y))
    best = layers.start(np.random.default_rng(seed), (0, 1))
    history = [least := objective(best)[0]]
    with np.errstate(all="ignore"):  # a step that overflows has no finite error, and is not kept
        for weights, error in islice(find_trainer(trainer).epochs(objective, best), epochs):
            history.append(error)
            if error < least:
                best, least = weights, error
            if error <= goal:
                break
    return Training(Network(layers, best, x_scaling, y_scaling), np.array(history))
