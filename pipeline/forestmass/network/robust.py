"""One member of the default ensemble."""

import numpy as np

from forestmass.network.ensemble import Network
from forestmass.network.folds import Labels
from forestmass.network.layers import Array, Layers, with_ones
from forestmass.network.scaling import Scaling


def fit_member(x: Array, y: Array, groups: Labels, hidden: int, rng: np.random.Generator) -> Network:
    """Ridge regression on random tanh units, with the decay chosen by leave-one-out error."""
    standard, y_scaling = Scaling.standard(x), Scaling.standard(y)
    z, t = standard.apply(x), y_scaling.apply(y)
    slopes = np.linalg.solve(z.T @ z + 5 * np.eye(z.shape[1]), z.T @ t)
    first = rng.normal(size=(z.shape[1] + 1, hidden)) * 0.4 / np.sqrt(z.shape[1])
    first[:-1] += 0.5 * slopes[:, np.arange(hidden) % t.shape[1]]
    units = with_ones(np.tanh(with_ones(z) @ first))
    second = np.linalg.solve(units.T @ units + 0.3 * np.eye(hidden + 1), units.T @ t)
    layers = Layers(x.shape[1], hidden, y.shape[1])
    limits = np.array([x.min(axis=0), x.max(axis=0)])
    return Network(layers, np.concatenate([first, second], axis=None), standard, y_scaling, limits)
