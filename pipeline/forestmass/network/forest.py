"""The tree teacher: extremely randomised trees (extra-trees), all grown together, a level at a time.

Importing scikit-learn for them would take several times as long as the whole fit.
"""

import numpy as np
from numpy.typing import NDArray

from forestmass.network.folds import Ints
from forestmass.tables.numeric import Floats

TREES = 32
CANDIDATES = 8  # random splits tried at a node
DEPTH = 8
SPLIT_ROWS = 500  # a tree's splits are chosen on a sample of about this many plots; its leaves use them all
OUT_OF_BAG = 5  # each tree leaves out one group in this many


def teach(
    z: Floats, t: Floats, groups: Ints, queries: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Predictions of standardised `t` at `queries`, and at each plot out of bag: by the trees without its group."""
    count = groups.max() + 1
    unseen = (rng.random((TREES, count)).argsort(axis=1) < max(1, count // OUT_OF_BAG))[:, groups]
    tree, row = np.nonzero(~unseen)
    choosing = (
        rng.random(len(row)) < SPLIT_ROWS * TREES / len(row) if len(row) > SPLIT_ROWS * TREES else slice(None)
    )
    points = np.vstack([z, queries])
    node = np.repeat(np.arange(TREES)[:, None], len(points), axis=1)  # where each point is, in each tree
    starts = np.arange(len(points)) * z.shape[1]
    for _ in range(DEPTH):
        feature, threshold = _best_splits(z, t, row[choosing], node[tree[choosing], row[choosing]], rng)
        splits = np.isfinite(threshold)
        if not splits.any():
            break
        left_child = np.arange(len(splits)) + np.cumsum(splits) - splits
        node = left_child[node] + (points.take(starts + feature[node]) > threshold[node])
    leaf = node[tree, row]
    each = (np.bincount(leaf, t[row]) / np.bincount(leaf))[node]
    left_out = (each[:, : len(z)] * unseen).sum(axis=0) / np.maximum(unseen.sum(axis=0), 1)
    return each[:, len(z) :].mean(axis=0), left_out


def _best_splits(
    z: Floats, t: Floats, row: Ints, node: Ints, rng: np.random.Generator
) -> tuple[NDArray[np.int_], Floats]:
    """For each node, the candidate that most lowers the squared error. A leaf's threshold is infinite."""
    count, total = np.bincount(node), np.bincount(node, t[row])
    shape = CANDIDATES, len(count)
    feature = rng.integers(z.shape[1], size=shape)
    slot = (np.arange(CANDIDATES)[:, None] * len(count) + node).ravel()
    values = z.take(row * z.shape[1] + feature[:, node]).ravel()
    low, high = np.full(feature.size, np.inf), np.full(feature.size, -np.inf)
    np.minimum.at(low, slot, values)
    np.maximum.at(high, slot, values)
    threshold = low + (high - low) * rng.random(feature.size)
    above = values > threshold[slot]
    right = np.bincount(slot, above).reshape(shape)
    right_total = np.bincount(slot, above * np.tile(t[row], CANDIDATES)).reshape(shape)
    gain = right_total**2 / np.maximum(right, 1) + (total - right_total) ** 2 / np.maximum(count - right, 1)
    allowed = np.minimum(right, count - right) > 0
    best = np.where(allowed, gain, -1).argmax(axis=0), np.arange(len(count))
    return feature[best], np.where(allowed[best], threshold.reshape(shape)[best], np.inf)
