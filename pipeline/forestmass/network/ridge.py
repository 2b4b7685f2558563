"""Ridge regression, with its penalty chosen by leave-one-group-out error: the linear teacher, and a baseline."""

import numpy as np

from forestmass.network.folds import Ints
from forestmass.tables.numeric import Floats

PENALTIES = np.logspace(-3, 3, 13)


def teach(
    z: Floats, t: Floats, groups: Ints, queries: Floats, rng: np.random.Generator | None = None
) -> tuple[Floats, Floats]:
    """Predictions of centred `t` at `queries`, and at each plot with its group left out. `rng` is unused."""
    weights, errors, _ = fit_ridge(z, t, groups, PENALTIES)
    return queries @ weights, t - errors


def fit_ridge(z: Floats, t: Floats, groups: Ints, penalties: Floats) -> tuple[Floats, Floats, float]:
    """For centred `z` and `t`: the weights, the leave-one-group-out errors, and the penalty that minimises those."""
    basis, singular, axes = np.linalg.svd(z, full_matrices=False)
    gains = singular / (singular**2 + penalties[:, None])
    errors = left_out_errors(t, basis * (gains * singular)[:, None], basis, groups)
    best = (errors**2).sum(axis=1).argmin()
    return (t @ basis * gains[best]) @ axes, errors[best], float(penalties[best])


def left_out_errors(t: Floats, hat: Floats, basis: Floats, groups: Ints) -> Floats:
    """The errors of a linear smoother H = hat·basisᵀ + 1/n with each group g left out: (I - H_gg)⁻¹·r_g.

    `hat` may be a stack of matrices, which gives a row of errors for each.
    """
    residuals = t - hat @ (t @ basis)
    errors: Floats = residuals / (1 - (hat * basis).sum(axis=-1) - 1 / len(t))
    for group in np.flatnonzero(np.bincount(groups) > 1):
        rows = np.flatnonzero(groups == group)
        # H_gg = left·rightᵀ. Woodbury's identity trades a large group's system for one as wide as the basis.
        right = np.column_stack([basis[rows], np.ones(len(rows))])
        left = np.insert(hat[..., rows, :], hat.shape[-1], 1 / len(t), axis=-1)
        r = residuals[..., rows, None]
        if len(rows) <= right.shape[1]:
            solved = np.linalg.solve(np.eye(len(rows)) - left @ right.T, r)
        else:
            solved = r + left @ np.linalg.solve(np.eye(right.shape[1]) - right.T @ left, right.T @ r)
        errors[..., rows] = solved[..., 0]
    return errors
