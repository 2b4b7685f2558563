"""The tables and console lines of the `timber` commands."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from forestmass.apps.timber.model import OutturnModel, features
from forestmass.apps.timber.options import TimberTableOptions
from forestmass.apps.timber.stands import VARIABLES, Stands
from forestmass.errors import InputError
from forestmass.network.layers import with_ones
from forestmass.notices import warn
from forestmass.tables.numeric import Floats
from forestmass.tables.results import with_results

log = logging.getLogger(__name__)

MOST_CLASSES = 100_000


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


def log_accuracy(scores: list[dict[str, Any]]) -> None:
    """Print each assortment's held-out accuracy."""
    for row in scores:
        log.info(
            "%(assortment)s: held-out RMSE %(rmse).3f, R² %(r2).2f on %(n)d stands "
            "(linear %(linear_rmse).3f, the mean %(mean_rmse).3f)",
            row,
        )
        if row["rmse"] >= row["mean_rmse"]:
            warn("timber.useless", assortment=row["assortment"])


def class_stands(model: OutturnModel, options: TimberTableOptions) -> Floats:
    """[classes, 4]: a stand for each class. Unless given, its density and volume are regressed on its size."""
    sizes = _classes(model.stands[:, :2], np.array([options.dbh_step, options.height_step]))
    known = features(model.stands)
    slopes = np.linalg.lstsq(with_ones(known[:, :2]), known[:, 2:])[0]
    usual = np.expm1(with_ones(features(sizes)) @ slopes).round(1)
    low, high = model.stands[:, 2:].min(axis=0), model.stands[:, 2:].max(axis=0)
    others = usual.clip(low, high)
    for k, (flag, given) in enumerate({"--density": options.density, "--volume": options.volume}.items()):
        if given is None:
            continue
        if not low[k] <= given <= high[k]:
            raise InputError(
                f"{flag} {given:g}: the fitted stands have {low[k]:g} to {high[k]:g}. Stay within that."
            )
        others[:, k] = given
    return np.column_stack([sizes, others])


def _classes(sizes: Floats, steps: Floats) -> Floats:
    """The class midpoints, at multiples of `steps`, that lie within the convex hull of the fitted DBH and height."""
    if not ((steps > 0).all() and np.prod(np.ptp(sizes, axis=0) / steps + 1) <= MOST_CLASSES):
        raise InputError(
            f"Set a --dbh-step and --height-step above 0 that give under {MOST_CLASSES:,} classes."
        )
    first, last = np.ceil(sizes.min(axis=0) / steps), np.floor(sizes.max(axis=0) / steps)
    middles = (np.mgrid[first[0] : last[0] + 1, first[1] : last[1] + 1].reshape(2, -1).T * steps).round(6)
    inside = shapely.intersects_xy(shapely.multipoints(sizes).convex_hull, middles)
    if not inside.any():
        raise InputError("No class lies among the fitted stands. Set a smaller --dbh-step or --height-step.")
    log.info("%d classes lie outside the fitted stands, and are left out", sum(~inside))
    return np.asarray(middles[inside])
