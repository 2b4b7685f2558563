"""The smooth teacher: Bayesian regression on fixed tanh units, with priors set by maximising the evidence."""

from collections.abc import Callable

import numpy as np

from forestmass.network.folds import Ints
from forestmass.network.layers import with_ones
from forestmass.network.ridge import left_out_errors
from forestmass.tables.numeric import Floats

STEPS = 6  # tanh steps in each single feature, centred on its quantiles
SHARPNESS = 3.0  # their slope, per standard deviation
MIXED = 60  # units on random mixtures of the features
ROUNDS = 6  # of MacKay's updates
# A feature's prior variance is drawn towards its family's with the weight of this many well-determined
# weights. Unpooled automatic relevance determination overfits 45 plots.
POOLING = 2.0


def _draw_basis(z: Floats, t: Floats, rng: np.random.Generator) -> Callable[[Floats], Floats]:
    """A function from features to three families of columns: themselves, steps in each, and units on mixtures.

    Mixtures give more weight to features that correlate with the target. Each is centred on a plot.
    """
    features = z.shape[1]
    knots = np.quantile(z, (np.arange(STEPS) + 0.5) / STEPS, axis=0).T
    steps = _steps(z, knots)
    steps -= steps.mean(axis=0)
    relevance = ((np.tensordot(t, steps, 1) ** 2).sum(axis=1) / ((steps**2).sum(axis=(0, 2)) + 1e-9)) ** 2
    share = relevance / (relevance.sum() + 1e-30) + 1 / features
    slopes = rng.normal(size=(MIXED, features)) * np.sqrt(2 * share)
    biases = -(slopes * rng.choice(z, MIXED)).sum(axis=1)
    mixtures = np.vstack([slopes.T, biases])

    def basis(points: Floats) -> Floats:
        single = _steps(points, knots).reshape(len(points), -1) / np.sqrt(STEPS)
        mixed = np.tanh(with_ones(points) @ mixtures) * 1.5 * np.sqrt(features / MIXED)
        return np.asarray(np.hstack([points, single, mixed]) / np.sqrt(features))

    return basis


def _steps(z: Floats, knots: Floats) -> Floats:
    return np.tanh(SHARPNESS * (z[:, :, None] - knots))


def teach(
    z: Floats, t: Floats, groups: Ints, queries: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Predictions of standardised `t` at `queries`, and at each plot with its group left out."""
    basis = _draw_basis(z, t, rng)
    columns = basis(z)
    centre = columns.mean(axis=0)
    # After a QR factorisation, no system is larger than the smaller of plots and columns.
    q, design = np.linalg.qr(columns - centre)
    gain = _by_evidence(design, q, t, z.shape[1])
    left_out = t - left_out_errors(t, q @ (design @ gain), q, groups)
    return (basis(queries) - centre) @ (gain @ (t @ q)), left_out


def _by_evidence(design: Floats, q: Floats, t: Floats, features: int) -> Floats:
    """The matrix from Qᵀt to posterior mean weights, after MacKay's updates of the variances.

    variance = Σw² / Σγ over a set and noise = Σe² / (n - 1 - Σγ), where γ is how far the plots determine
    a weight. Pseudo-observations pool each set with its family, and each family with its start.
    """
    # Columns share a prior variance in sets: each feature, each feature's steps, and all the mixtures.
    family = np.repeat([0, 1, 2], [features, features, 1])
    sets = np.repeat(np.arange(len(family)), np.array([1, STEPS, MIXED])[family])
    start = 0.2
    variance, typical, noise = np.full(len(family), start), np.full(3, start), 0.5
    for _ in range(ROUNDS):
        spread = design * variance[sets]
        gain: Floats = spread.T @ np.linalg.inv(spread @ design.T + noise * np.eye(len(design)))
        weights = gain @ (t @ q)
        determined = np.bincount(sets, (gain * design.T).sum(axis=1))
        squares = np.bincount(sets, weights**2)
        errors = t - q @ (design @ weights)
        noise = errors.dot(errors) / (len(t) - 0.8 - determined.sum()) + 1e-8
        pooled = np.bincount(family, squares * typical[family] / variance)
        typical = (pooled + start) / (np.bincount(family, determined) + 1)
        variance = (squares + POOLING * typical[family]) / (determined + POOLING)
    return gain
