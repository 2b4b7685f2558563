"""The timber study's four comparisons. Each varies one setting of a single network, with no weight decay."""

from functools import cache
from typing import Any

import numpy as np

from forestmass.apps.timber.model import as_shares, features
from forestmass.network.accuracy import score
from forestmass.network.folds import random_folds
from forestmass.network.trainers import train_network
from forestmass.tables.numeric import Floats

MOST_STANDS = 1000  # a random sample of a larger table, to bound the time
FOLDS = 5
BASE: dict[str, Any] = {"hidden_units": 6, "epochs": 100, "activation": "tansig"}
VALUES: dict[str, tuple[Any, ...]] = {
    "hidden_units": (1, 2, 4, 6, 10, 16),
    "epochs": (5, 20, 50, 100, 200, 500),
    "activation": ("tansig", "logsig", "linear"),
}
SAMPLE_SHARES = (0.15, 0.3, 0.5, 0.75, 1.0)  # of the stands available for fitting
COMPARISON_FILES = ("comparisons.png", *(f"compare_{setting}.csv" for setting in (*VALUES, "samples")))


def compare(inputs: Floats, shares: Floats, seed: int) -> dict[str, dict[str, list[Any]]]:
    """A table for each setting: its values, and the RMSE over all assortments on fitted and held-out stands."""
    order = np.random.default_rng(seed).permutation(len(inputs))[:MOST_STANDS]
    x, y = features(inputs[order]), shares[order]
    fold = random_folds(len(x), FOLDS, seed=seed)
    most = int(len(x) - np.bincount(fold).max())
    counts = tuple(sorted({max(4, round(share * most)) for share in SAMPLE_SHARES}))

    @cache  # the base trial is in every table
    def errors(k: int, hidden_units: int, epochs: int, activation: str, samples: int) -> list[float]:
        """The RMSE on the fitted stands and on those of fold `k`. The remainder does not count."""
        fitted, held = np.flatnonzero(fold != k)[:samples], np.flatnonzero(fold == k)
        network = train_network(
            x[fitted],
            y[fitted],
            hidden=hidden_units,
            hidden_activation=activation,
            epochs=epochs,
            seed=seed + k,
        ).network
        return [
            score(y[rows, :-1], as_shares(network.predict(x[rows]))[:, :-1])["rmse"]
            for rows in (fitted, held)
        ]

    tables = {}
    for setting, values in (VALUES | {"samples": counts}).items():
        trials = [BASE | {"samples": most, setting: value} for value in values]
        by_fold = [[errors(k, **trial) for k in range(FOLDS)] for trial in trials]
        fitted, held_out = np.sqrt(np.mean(np.square(by_fold), axis=1)).T.round(5).tolist()
        tables[setting] = {setting: list(values), "fitted_rmse": fitted, "held_out_rmse": held_out}
    return tables
