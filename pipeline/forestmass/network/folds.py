"""Which plots are held out together. A plot's fold is the index of the model that never saw it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forestmass.tables.numeric import Floats

Ints = NDArray[np.int_]
NEVER = -1  # the fold of a plot that every model was fitted to


def group_labels(count: int, groups: ArrayLike | None) -> Ints:
    """Groups numbered from 0 as they first appear, whatever their names. Without groups, each plot is its own.

    >>> group_labels(4, ["z", "a", "z", "b"]).tolist()
    [0, 1, 0, 2]
    """
    if groups is None:
        return np.arange(count)
    _, first, labels = np.unique(np.asarray(groups), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[labels]


def inner_groups(labels: Ints) -> Ints:
    """The groups for cross-validation within a training set. If it has only one, each plot is its own."""
    return group_labels(len(labels), labels if np.ptp(labels) else None)


def random_folds(count: int, folds: int = 5, *, seed: int = 0, groups: ArrayLike | None = None) -> Ints:
    """Folds of near-equal size, each group whole in one. There are fewer folds if there are fewer groups.

    >>> np.bincount(random_folds(12, 5)).tolist()
    [3, 3, 2, 2, 2]
    """
    labels = group_labels(count, groups)
    sizes = np.bincount(labels)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    filled, fold_of = [0] * folds, np.empty(len(sizes), int)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold_of[group] = emptiest = filled.index(min(filled))
        filled[emptiest] += sizes[group]
    return fold_of[labels]


def out_of_fold(fold: Ints, predict: Callable[[NDArray[np.bool_]], Floats]) -> Floats:
    """Cross-validated predictions, NaN where `fold` is NEVER.

    `predict` gets the mask of one fold's rows. It fits to the other rows, and predicts these.
    """
    parts = [predict(fold == k) for k in range(fold.max() + 1)]
    predicted = np.full((len(fold), *parts[0].shape[1:]), np.nan)
    for k, part in enumerate(parts):
        predicted[fold == k] = part
    return predicted


def paper_split(count: int, *, seed: int = 0) -> Ints:
    """The Pu'er study's split: a third of the plots, drawn without replacement, are fold 0 and check the fit.

    >>> int((paper_split(45) == 0).sum())
    15
    """
    return np.where(np.random.default_rng(seed).permutation(count) < round(count / 3), 0, NEVER)


def spatial_blocks(
    easting: ArrayLike, northing: ArrayLike, blocks: int = 5, *, groups: ArrayLike | None = None
) -> Ints:
    """Compact blocks with near-equal numbers of plots, to pass as `groups`. Coordinates are in metres.

    The plots are split along their longer extent, recursively, as in a k-d tree. A cluster (`groups`) stays whole.
    """
    points = np.column_stack([np.asarray(easting, float), np.asarray(northing, float)])
    labels = group_labels(len(points), groups)
    centres = np.column_stack([np.bincount(labels, axis) / np.bincount(labels) for axis in points.T])
    return _cut(centres, min(blocks, len(centres)))[labels]


def _cut(points: Floats, blocks: int) -> Ints:
    labels = np.zeros(len(points), int)
    if blocks > 1:
        order = np.argsort(points[:, np.ptp(points, axis=0).argmax()], kind="stable")
        near, far = np.split(order, [len(points) * (blocks // 2) // blocks])
        labels[near] = _cut(points[near], blocks // 2)
        labels[far] = blocks // 2 + _cut(points[far], blocks - blocks // 2)
    return labels
