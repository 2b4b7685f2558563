"""The outturn model: a network whose outputs are closed to shares, and the stands that it knows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from forestmass.network.accuracy import score
from forestmass.network.ensemble import Ensemble
from forestmass.network.folds import Labels
from forestmass.network.layers import with_ones
from forestmass.network.recipes import fit_robust
from forestmass.tables.numeric import Floats

KIND = "timber"
REMAINDER = "remainder"
LEAST_STANDS = 10
DECIMALS = 6


def features(inputs: Floats) -> Floats:
    """log(1 + input): outturn follows relative size, and a clear-cut retains a density of 0."""
    return np.log1p(inputs)


def close(outputs: Floats) -> Floats:
    """Shares from any outputs: max(oₖ, 0) / Σ max(oⱼ, 0). If none is positive, the last takes all.

    >>> close(np.array([[-0.1, 0.9, 0.3], [-1.0, 0.0, -2.0]])).tolist()
    [[0.0, 0.75, 0.25], [0.0, 0.0, 1.0]]
    """
    positive = outputs.clip(0)
    positive[~positive.any(axis=1), -1] = 1
    return np.asarray(positive / positive.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class OutturnModel:
    """`stands` [n, 4] are the inputs that it was fitted to, read by `headers` and `volume_unit`."""

    assortments: tuple[str, ...]
    network: Ensemble
    stands: Floats
    headers: dict[str, str]
    volume_unit: str | None

    def rates(self, inputs: Floats) -> dict[str, Floats]:
        """The rate of each assortment and of the remainder. They sum to 1 as written; NaN gives NaN."""
        shares = close(self.network.predict(features(inputs)))
        # Rounding the running sum, not each rate, keeps the total at 1.
        rounded = np.diff(shares.cumsum(axis=1).round(DECIMALS), prepend=0).round(DECIMALS)
        return dict(zip((*self.assortments, REMAINDER), rounded.T, strict=True))

    def outside(self, inputs: Floats) -> NDArray[np.bool_]:
        """[n, 4]: which inputs lie beyond those of every fitted stand."""
        return np.asarray((inputs < self.stands.min(axis=0)) | (inputs > self.stands.max(axis=0)))

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"network": self.network.to_dict()}

    @classmethod
    def from_dict(cls, body: dict[str, Any]) -> Self:
        stands = np.array(body["stands"], float).reshape(-1, 4)
        model = cls(
            tuple(body["assortments"]),
            Ensemble.from_dict(body["network"]),
            stands,
            dict(body["headers"]),
            body["volume_unit"],
        )
        # This proves that the network fits the inputs and the assortments.
        model.rates(stands.min(axis=0, keepdims=True))
        return model


def fit_outturn(inputs: Floats, shares: Floats, seed: int) -> tuple[Ensemble, dict[str, Floats]]:
    """The network, and each stand's held-out shares by it and by two baselines on the same inputs and folds."""
    x = features(inputs)
    # No floor: `close` does that once, after the members are averaged.
    fit = fit_robust(x, shares, seed=seed, floor=None)
    return fit.network, {
        "network": close(fit.held_out),
        "linear": close(_least_squares(with_ones(x), shares, fit.fold)),
        "mean": _least_squares(np.ones((len(x), 1)), shares, fit.fold),
    }


def _least_squares(design: Floats, shares: Floats, fold: Labels) -> Floats:
    held_out = np.empty_like(shares)
    for k in np.unique(fold):
        held_out[fold == k] = design[fold == k] @ np.linalg.lstsq(design[fold != k], shares[fold != k])[0]
    return held_out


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
