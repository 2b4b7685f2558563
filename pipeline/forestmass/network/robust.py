"""One member of the default ensemble: a small network, trained on what two teachers learn from the plots.

A few dozen plots cannot fix 170 weights. So a smooth model and a stepwise one are fitted to the plots,
blended by their errors on plots left out, and asked about hundreds of points near the plots. The network
learns those answers by back-propagation, and is far quicker to map with than either teacher.
"""

from itertools import islice

import numpy as np

from forestmass.network import forest, smooth
from forestmass.network.descent import levenberg_marquardt
from forestmass.network.ensemble import Network
from forestmass.network.folds import Labels, group_labels
from forestmass.network.layers import Array, Layers, SquaredError, with_ones
from forestmass.network.scaling import Scaling, varies

QUERIES = 600  # at least
JITTER = 0.5
EVEN_BLEND = 8.0  # how firmly the blend is held at one half, in plots' worth of error
DECAY = 1e-4  # per query, as a share of the teachers' error variance
EPOCHS = 80  # at most
TOL = 2e-3


def fit_member(x: Array, y: Array, groups: Labels, hidden: int, rng: np.random.Generator) -> Network:
    """A network for `y` [n, outputs]. Everything about it comes from these rows alone."""
    x_scaling, y_scaling = Scaling.standard(x), Scaling.standard(y)
    z, targets = x_scaling.apply(x), y_scaling.apply(y)
    groups = group_labels(len(z), groups if np.ptp(groups) else None)  # a lone group cannot be left out
    queries = _near(z, rng)
    answers, noise = np.zeros((len(queries), y.shape[1])), np.ones(y.shape[1])
    for output in np.flatnonzero(varies(y)):
        answers[:, output], noise[output] = _blend(z, targets[:, output], groups, queries, rng)
    layers = Layers(x.shape[1], hidden, y.shape[1])
    weights = _learn(SquaredError(layers, with_ones(queries), answers), noise.min(), rng)
    # The map clips to the range of all folds, where a feature that is constant in this one may vary.
    layers.split(weights)[0][:-1][~varies(x)] = 0
    return Network(layers, weights, x_scaling, y_scaling, np.array([x.min(axis=0), x.max(axis=0)]))


def _near(z: Array, rng: np.random.Generator) -> Array:
    """Each plot moved by part of the difference between two others, which keeps the features' correlations."""
    count = max(QUERIES, 2 * len(z))
    moves = (rng.choice(z, count) - rng.choice(z, count)) * rng.uniform(0, JITTER, (count, 1))
    return np.asarray(z[np.arange(count) % len(z)] + moves)


def _blend(
    z: Array, t: Array, groups: Labels, queries: Array, rng: np.random.Generator
) -> tuple[Array, float]:
    """The teachers' joint answers, and their mean squared error on plots left out."""
    smooth_answers, smooth_left_out = smooth.teach(z, t, groups, queries, rng)
    forest_answers, forest_left_out = forest.teach(z, t, groups, queries, rng)
    errors, gap = t - smooth_left_out, forest_left_out - smooth_left_out
    firmness = EVEN_BLEND * np.mean(errors**2) + 1e-12
    share = np.clip((gap.dot(errors) + firmness / 2) / (gap.dot(gap) + firmness), 0, 1)
    answers = smooth_answers + share * (forest_answers - smooth_answers)
    return answers, float(np.mean((errors - share * gap) ** 2))


def _learn(objective: SquaredError, noise: float, rng: np.random.Generator) -> Array:
    """Levenberg-Marquardt with weight decay, until three epochs gain next to nothing beside the `noise`."""
    layers, count = objective.layers, len(objective.y)
    first = rng.normal(0, 0.5, (layers.inputs + 1, layers.hidden))
    first[:-1] /= np.sqrt(layers.inputs)
    units = with_ones(np.tanh(objective.x1 @ first))
    second = np.linalg.solve(
        units.T @ units + 0.01 * count * np.eye(layers.hidden + 1), units.T @ objective.y
    )
    weights, errors = np.concatenate([first, second], axis=None), [np.inf] * 3
    epochs = levenberg_marquardt(objective, weights, mu=0.01 * count, factor=3, decay=DECAY * count * noise)
    for weights, error in islice(epochs, EPOCHS):  # noqa: B007
        if errors[-3] - error < TOL * noise:
            break
        errors.append(error)
    return weights
