"""The mathematics of a network with one hidden layer: the forward pass, the error and its derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forestmass.stored import StrictInt, no_other_keys
from forestmass.tables.numeric import Floats


class Activation(NamedTuple):
    """An activation function, its derivative in terms of its output, and the range to scale its targets to."""

    apply: Callable[[NDArray[Any]], Floats]
    slope: Callable[[Floats], Floats | float]
    target_range: tuple[float, float]


def _elliott(z: Floats) -> Floats:
    """Elliott's (1993) sigmoid, z / (1 + |z|). It needs no exponential, so it is many times quicker than tanh."""
    below = np.abs(z)
    below += 1
    return np.divide(z, below, out=below)


ACTIVATIONS = {
    "tansig": Activation(np.tanh, lambda a: 1 - a * a, (-0.8, 0.8)),
    # Equal to 1 / (1 + exp(-z)), which overflows where this does not.
    "logsig": Activation(lambda z: 0.5 + 0.5 * np.tanh(0.5 * z), lambda a: a - a * a, (0.1, 0.9)),
    "elliotsig": Activation(_elliott, lambda a: (1 - np.abs(a)) ** 2, (-0.8, 0.8)),
    "linear": Activation(lambda z: z, lambda a: 1.0, (0.0, 1.0)),
}


def with_ones(x: Floats) -> Floats:
    """`x` with a last column of ones, which carries the biases."""
    return np.column_stack([x, np.ones(len(x))])


@no_other_keys
@dataclass(frozen=True)
class Architecture:
    """A network's sizes and activations. Its weights are one flat vector, with the hidden layer's first."""

    inputs: StrictInt
    hidden: StrictInt
    outputs: StrictInt
    hidden_activation: str = "tansig"
    output_activation: str = "linear"

    def split(self, weights: Floats) -> tuple[Floats, Floats]:
        """Views of shape [inputs + 1, hidden] and [hidden + 1, outputs]. The last rows are the biases."""
        cut = (self.inputs + 1) * self.hidden
        return (
            weights[:cut].reshape(self.inputs + 1, self.hidden),
            weights[cut:].reshape(self.hidden + 1, self.outputs),
        )

    def forward(self, weights: Floats, x1: Floats) -> tuple[Floats, Floats]:
        """The values of the hidden units and of the outputs. `x1` is the inputs after `with_ones`."""
        first, second = self.split(weights)
        units = ACTIVATIONS[self.hidden_activation].apply(x1.dot(first))
        return units, ACTIVATIONS[self.output_activation].apply(units.dot(second[:-1]) + second[-1])

    def initial_weights(self, rng: np.random.Generator, input_range: tuple[float, float]) -> Floats:
        """Nguyen-Widrow weights, which spread the units' active regions over `input_range`.

        On inputs in [-1, 1], each unit's weights have length G = 0.7·hidden^(1/inputs), and the biases
        are spread over [-G, G]. A logsig unit is half as steep as a tansig unit, so it gets twice that.
        """
        gain = 0.7 * self.hidden ** (1 / self.inputs) * (2 if self.hidden_activation == "logsig" else 1)
        directions = rng.normal(size=(self.inputs, self.hidden))
        directions *= gain / np.linalg.norm(directions, axis=0)
        biases = gain * np.linspace(-1, 1, self.hidden) * np.sign(directions[0]) * (self.hidden > 1)
        low, high = input_range
        directions *= 2 / (high - low)
        biases -= directions.sum(axis=0) * (low + high) / 2
        second = rng.uniform(-0.5, 0.5, (self.hidden + 1) * self.outputs)
        return np.concatenate([directions.ravel(), biases, second])


@dataclass(frozen=True)
class SquaredError:
    """E = mean((output - target)²) over rows and outputs, as a function of the weights."""

    layers: Architecture
    x1: Floats
    y: Floats

    def __call__(self, weights: Floats) -> tuple[float, Floats]:
        """E and its gradient, by back-propagation."""
        layers = self.layers
        units, outputs = layers.forward(weights, self.x1)
        residuals = outputs - self.y
        at_output = residuals * (ACTIVATIONS[layers.output_activation].slope(outputs) * (2 / residuals.size))
        at_hidden = at_output.dot(layers.split(weights)[1][:-1].T)
        at_hidden *= ACTIVATIONS[layers.hidden_activation].slope(units)
        gradient = (self.x1.T.dot(at_hidden), units.T.dot(at_output), self.x1[:, -1].dot(at_output))
        return float(np.vdot(residuals, residuals)) / residuals.size, np.concatenate(gradient, axis=None)

    def error(self, weights: Floats) -> float:
        """E alone."""
        residuals = self.residuals(weights)
        return float(residuals.dot(residuals)) / len(residuals)

    def residuals(self, weights: Floats) -> Floats:
        """Output minus target, in the order of the Jacobian's rows."""
        return (self.layers.forward(weights, self.x1)[1] - self.y).ravel()

    def jacobian(self, weights: Floats) -> Floats:
        """The derivative of each of the `residuals` with respect to each weight, [rows * outputs, weights]."""
        layers, x1 = self.layers, self.x1
        units, outputs = layers.forward(weights, x1)
        at_output = np.ones_like(outputs) * ACTIVATIONS[layers.output_activation].slope(outputs)
        slopes = np.ones_like(units) * ACTIVATIONS[layers.hidden_activation].slope(units)
        at_hidden = at_output[:, :, None] * slopes[:, None, :] * layers.split(weights)[1][:-1].T
        at_own_output = at_output[:, :, None] * np.eye(layers.outputs)
        # Built transposed and in place: NumPy is several times quicker on long contiguous rows.
        transposed = np.empty((len(weights), outputs.size))
        parts = np.split(transposed, [(layers.inputs + 1) * layers.hidden])
        for part, below, above in zip(parts, (x1, with_ones(units)), (at_hidden, at_own_output), strict=True):
            sources = np.repeat(below.T, layers.outputs, axis=1)[:, None]
            sinks = np.ascontiguousarray(above.reshape(outputs.size, -1).T)
            np.multiply(sources, sinks, out=part.reshape(len(sources), len(sinks), -1))
        return transposed.T
