"""The linear teacher, which is also a baseline: ridge regression, its decay chosen by leaving plots out."""

import numpy as np

from forestmass.network.folds import Labels
from forestmass.tables.numeric import Floats

DECAYS = np.logspace(-3, 3, 13)


def teach(
    z: Floats, t: Floats, groups: Labels, queries: Floats, rng: np.random.Generator | None = None
) -> tuple[Floats, Floats]:
    """Predictions of centred `t` at `queries`, and at each plot with its group left out. `rng` is unused."""
    weights, errors, _ = fit_ridge(z, t, groups, DECAYS)
    return queries @ weights, t - errors


def fit_ridge(z: Floats, t: Floats, groups: Labels, decays: Floats) -> tuple[Floats, Floats, float]:
    """The weights, the errors with each group left out, and the decay that makes those least.

    `z` and `t` are centred.
    """
    frame, singular, axes = np.linalg.svd(z, full_matrices=False)
    gains = singular / (singular**2 + decays[:, None])
    errors = left_out_errors(t, frame * (gains * singular)[:, None], frame, groups)
    best = (errors**2).sum(axis=1).argmin()
    return (t @ frame * gains[best]) @ axes, errors[best], float(decays[best])


def left_out_errors(t: Floats, hat: Floats, frame: Floats, groups: Labels) -> Floats:
    """The errors of a linear smoother H = hat·frameᵀ + 1/n with each group g left out: (I - H_gg)⁻¹·r_g.

    `hat` may be a stack of matrices, which gives a row of errors for each.
    """
    residuals = t - hat @ (t @ frame)
    errors: Floats = residuals / (1 - (hat * frame).sum(axis=-1) - 1 / len(t))
    for group in np.flatnonzero(np.bincount(groups) > 1):
        rows = np.flatnonzero(groups == group)
        # H_gg = left·rightᵀ. Woodbury's identity trades a large group's system for one of the frame's width.
        right = np.column_stack([frame[rows], np.ones(len(rows))])
        left = np.insert(hat[..., rows, :], hat.shape[-1], 1 / len(t), axis=-1)
        r = residuals[..., rows, None]
        if len(rows) <= right.shape[1]:
            solved = np.linalg.solve(np.eye(len(rows)) - left @ right.T, r)
        else:
            solved = r + left @ np.linalg.solve(np.eye(right.shape[1]) - right.T @ left, right.T @ r)
        errors[..., rows] = solved[..., 0]
    return errors
