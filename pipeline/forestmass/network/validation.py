"""Baseline models and permutation importance, both measured on a fit's held-out plots."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forestmass.network.folds import Ints, group_labels, inner_groups, out_of_fold
from forestmass.network.recipes import Fit
from forestmass.network.ridge import PENALTIES, fit_ridge
from forestmass.network.scaling import Scaling
from forestmass.tables.numeric import Floats

SHUFFLED_ROWS = 2000  # each feature is shuffled repeatedly, until this many rows have been scored


def baselines(
    x: Floats, y: Floats, fold: Ints, *, groups: ArrayLike | None = None, floor: float | None = 0.0
) -> dict[str, Floats]:
    """Held-out predictions [n] of `y` [n] by "mean" and "ridge", each fitted without the plot's fold.

    They are NaN where `fold` is -1, as `Fit.held_out` is.
    """
    labels = group_labels(len(y), groups)

    def by_ridge(held: NDArray[np.bool_]) -> Floats:
        scaling, mean = Scaling.standard(x[~held]), y[~held].mean()
        weights, _, _ = fit_ridge(
            scaling.apply(x[~held]), y[~held] - mean, inner_groups(labels[~held]), PENALTIES
        )
        return np.asarray(mean + scaling.apply(x[held]) @ weights)

    mean = out_of_fold(fold, lambda held: np.full(held.sum(), y[~held].mean()))
    linear = out_of_fold(fold, by_ridge)
    return {"mean": mean, "ridge": linear if floor is None else np.maximum(linear, floor)}


def permutation_importance(fit: Fit, x: Floats, y: Floats, *, seed: int = 0) -> Floats:
    """How much the held-out RMSE rises, in the target's unit, when each feature is shuffled among the plots.

    Features that repeat each other, as bands and their indices do, share their importance.
    """
    rng = np.random.default_rng(seed)
    held = np.flatnonzero(fit.fold >= 0)
    repeats = -(-SHUFFLED_ROWS // len(held))
    rows, donors = np.tile(held, repeats), np.concatenate([rng.permutation(held) for _ in range(repeats)])

    def rmse(shuffled: Ints) -> float:
        predicted = fit.network.predict_held_out(np.where(shuffled, x[donors], x[rows]), fit.fold[rows])
        return float(np.sqrt(np.mean((predicted - y.reshape(len(y), -1)[rows]) ** 2)))

    each: Floats = np.array([rmse(feature) for feature in np.eye(x.shape[1], dtype=int)])
    return each - rmse(np.zeros(x.shape[1], int))
