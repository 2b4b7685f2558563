"""The outturn model: a network whose outputs are normalised to shares, and the stands that it was fitted to."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from forestmass.network.accuracy import score
from forestmass.network.ensemble import Ensemble
from forestmass.network.folds import Ints, out_of_fold
from forestmass.network.layers import with_ones
from forestmass.network.recipes import fit_robust
from forestmass.stored import Checked, FiniteArray
from forestmass.tables.numeric import Floats

KIND = "timber"
REMAINDER = "remainder"
LEAST_STANDS = 10
DECIMALS = 6


def features(inputs: Floats) -> Floats:
    """log(1 + input): outturn depends on relative size, and the 1 allows for the density of 0 after a clear-cut."""
    return np.log1p(inputs)


def as_shares(outputs: Floats) -> Floats:
    """Shares from any outputs: max(oₖ, 0) / Σ max(oⱼ, 0). If none is positive, the last takes all.

    >>> as_shares(np.array([[-0.1, 0.9, 0.3], [-1.0, 0.0, -2.0]])).tolist()
    [[0.0, 0.75, 0.25], [0.0, 0.0, 1.0]]
    """
    positive = outputs.clip(0)
    positive[~positive.any(axis=1), -1] = 1
    return np.asarray(positive / positive.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class OutturnModel(Checked):
    """`stands` [n, 4] are the inputs that it was fitted to, read by `headers` and `volume_unit`."""

    assortments: tuple[str, ...]
    network: Ensemble
    stands: FiniteArray
    headers: dict[str, str]
    volume_unit: str | None

    def rates(self, inputs: Floats) -> dict[str, Floats]:
        """The rate of each assortment and of the remainder. They sum to 1 after rounding; NaN gives NaN."""
        shares = as_shares(self.network.predict(features(inputs)))
        # Rounding the running sum, not each rate, keeps the total at 1.
        rounded = np.diff(shares.cumsum(axis=1).round(DECIMALS), prepend=0).round(DECIMALS)
        return dict(zip((*self.assortments, REMAINDER), rounded.T, strict=True))

    def outside(self, inputs: Floats) -> NDArray[np.bool_]:
        """[n, 4]: which inputs lie beyond those of every fitted stand."""
        return np.asarray((inputs < self.stands.min(axis=0)) | (inputs > self.stands.max(axis=0)))

    def _check(self) -> Self:
        if self.stands.shape[1:] != (4,):
            raise ValueError("the stands do not have four inputs")
        self.rates(self.stands.min(axis=0, keepdims=True))  # fails unless the network's shape fits
        return self


def fit_outturn(inputs: Floats, shares: Floats, seed: int) -> tuple[Ensemble, dict[str, Floats]]:
    """The network, and the cross-validated shares from it and from two baselines on the same folds."""
    x = features(inputs)
    # No floor: `as_shares` does that once, after the members are averaged.
    fit = fit_robust(x, shares, seed=seed, floor=None)
    return fit.network, {
        "network": as_shares(fit.held_out),
        "linear": as_shares(_least_squares(with_ones(x), shares, fit.fold)),
        "mean": _least_squares(np.ones((len(x), 1)), shares, fit.fold),
    }


def _least_squares(design: Floats, shares: Floats, fold: Ints) -> Floats:
    return out_of_fold(fold, lambda held: design[held] @ np.linalg.lstsq(design[~held], shares[~held])[0])


def accuracy(names: tuple[str, ...], shares: Floats, held_out: dict[str, Floats]) -> list[dict[str, Any]]:
    """For each assortment, the network's held-out accuracy beside the RMSE of the baselines."""
    rows = []
    for k, name in enumerate(names):
        scores = {method: score(shares[:, k], predicted[:, k]) for method, predicted in held_out.items()}
        network = scores.pop("network")
        rows.append(
            {"assortment": name}
            | {key: network[key] for key in ("n", "rmse", "r2", "bias")}
            | {f"{method}_rmse": baseline["rmse"] for method, baseline in scores.items()}
        )
    return rows
