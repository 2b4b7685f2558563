"""What a fit's held-out plots say beyond its accuracy: how simple models fare, and which features matter."""

import numpy as np
from numpy.typing import ArrayLike

from forestmass.network import ridge
from forestmass.network.folds import Labels, group_labels, inner_groups
from forestmass.network.recipes import Fit
from forestmass.network.scaling import Scaling
from forestmass.tables.numeric import Floats

SHUFFLED_ROWS = 2000  # a feature is shuffled as often as it takes to make this many


def baselines(
    x: Floats, y: Floats, fold: Labels, *, groups: ArrayLike | None = None, floor: float | None = 0.0
) -> dict[str, Floats]:
    """Held-out predictions [n] of `y` [n] by "mean" and "ridge", each fitted without the plot's fold.

    They are NaN where `fold` is -1, as `Fit.held_out` is.
    """
    labels = group_labels(len(y), groups)
    mean, linear = np.full((2, len(y)), np.nan)
    for k in range(fold.max() + 1):
        held, seen = fold == k, fold != k
        scaling, mean[held] = Scaling.standard(x[seen]), y[seen].mean()
        linear[held] = (
            mean[held]
            + ridge.teach(
                scaling.apply(x[seen]),
                y[seen] - y[seen].mean(),
                inner_groups(labels[seen]),
                scaling.apply(x[held]),
            )[0]
        )
    return {"mean": mean, "ridge": linear if floor is None else np.maximum(linear, floor)}


def permutation_importance(fit: Fit, x: Floats, y: Floats, *, seed: int = 0) -> Floats:
    """How much the held-out RMSE rises, in the target's unit, when each feature is shuffled among the plots.

    Features that repeat each other, as bands and their indices do, share their importance.
    """
    rng = np.random.default_rng(seed)
    held = np.flatnonzero(fit.fold >= 0)
    repeats = -(-SHUFFLED_ROWS // len(held))
    rows, donors = np.tile(held, repeats), np.concatenate([rng.permutation(held) for _ in range(repeats)])

    def rmse(shuffled: Labels) -> float:
        predicted = fit.network.predict_held_out(np.where(shuffled, x[donors], x[rows]), fit.fold[rows])
        return float(np.sqrt(np.mean((predicted - y.reshape(len(y), -1)[rows]) ** 2)))

    each: Floats = np.array([rmse(feature) for feature in np.eye(x.shape[1], dtype=int)])
    return each - rmse(np.zeros(x.shape[1], int))
