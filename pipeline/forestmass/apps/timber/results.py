"""The columns and console lines of the `timber` commands."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from forestmass.apps.timber.model import OutturnModel
from forestmass.apps.timber.stands import VARIABLES, Stands
from forestmass.notices import warn
from forestmass.tables.numeric import Floats
from forestmass.tables.results import with_results

log = logging.getLogger(__name__)


def held_out_columns(
    stands: Stands, rows: list[int], names: Sequence[str], shares: Floats, held_out: Floats
) -> dict[str, Any]:
    """The table, with the measured and held-out rates of its fitted `rows`."""
    both = np.full((2, len(stands.table), len(names) + 1), np.nan)
    both[:, rows] = shares.round(4), held_out.round(4)
    results = {
        f"{name}_{kind}": rates[:, k]
        for k, name in enumerate(names)
        for kind, rates in zip(("measured_rate", "held_out_rate"), both, strict=True)
    }
    return with_results(stands.table, results)


def outturn_columns(model: OutturnModel, inputs: Floats, volume: Floats) -> dict[str, Floats]:
    """Each assortment's rate and volume."""
    rates = model.rates(inputs)
    volumes = {f"{name}_volume": (rate * volume).round(6) for name, rate in rates.items()}
    return {f"{name}_rate": rate for name, rate in rates.items()} | volumes


def range_columns(model: OutturnModel, stands: Stands) -> dict[str, Any]:
    """Which stands lie beyond the fitted ones, and in which inputs."""
    outside = model.outside(stands.inputs)
    if outside.any():
        warn("timber.outside_range", count=int(outside.any(axis=1).sum()))
    return {
        "outside_range": [
            int(row.any()) if whole else None for row, whole in zip(outside, stands.complete, strict=True)
        ],
        "outside_in": [" ".join(np.array(list(VARIABLES))[row]) for row in outside],
    }


def announce_accuracy(scores: list[dict[str, Any]]) -> None:
    """Print each assortment's held-out accuracy."""
    for row in scores:
        log.info(
            "%(assortment)s: held-out RMSE %(rmse).3f, R² %(r2).2f on %(n)d stands "
            "(linear %(linear_rmse).3f, the mean %(mean_rmse).3f)",
            row,
        )
        if row["rmse"] >= row["mean_rmse"]:
            warn("timber.useless", assortment=row["assortment"])
