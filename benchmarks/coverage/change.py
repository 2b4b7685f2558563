"""One survey of a forest at two dates."""

from dataclasses import replace

import numpy as np

from benchmarks.coverage.ground import BIOMASS, Ground, holds, map_of, width
from forestmass.estimate.change import estimate_change
from forestmass.estimate.disturbance import Felling
from forestmass.estimate.sample import Sample
from forestmass.mapping.disturbed import DisturbanceTest, unusual_fall


def estimate(dates, rows, recipe, seed, observed=None, **classes):
    """One model is fitted to both dates' rows, with a plot's two visits held out together."""
    count, ground = len(rows), Ground.whole(dates[0], **classes)
    if observed is None:
        observed = np.column_stack([date.y[rows] for date in dates])
    known, held_out = np.isfinite(observed), np.full(observed.shape, np.nan)
    x = np.stack([date.x[rows] for date in dates], axis=1)
    fit = recipe(x[known], observed[known], seed=seed, groups=np.nonzero(known)[0])
    held_out[known] = fit.held_out[:, 0]
    maps, disturbed = [map_of(fit, date.x) for date in dates], _disturbed(dates)
    totals = ground.totals(*maps, disturbed, *(disturbed * each for each in maps))
    sample = Sample.of(
        ground.layout("random", rows, np.arange(count)), observed, held_out, totals.region.mean[:2, 0]
    )
    return estimate_change(totals, BIOMASS, sample, felling=Felling(1.0 * disturbed[rows]))


def _disturbed(dates):
    """The features of a raster's cells begin with the six bands."""
    if not dates[0].cell_m:
        return np.zeros(len(dates[0].y), bool)
    fall = DisturbanceTest(()).fall(np.vstack([date.x[:, [5, 3]].T for date in dates]))
    return fall > unusual_fall(fall)


def remeasured(dates, count, rng, recipe, seed, once=0.0):
    """Random plots, of which a share is measured only `once`. Two runs would add the dates' variances."""
    rows = rng.choice(len(dates[0].y), count, replace=False)
    observed, single = np.column_stack([date.y[rows] for date in dates]), np.arange(round(once * count))
    observed[single, single % 2] = np.nan
    found = estimate(dates, rows, recipe, seed, observed)
    stock, truth, change = dates[0].y.mean(), np.mean(dates[1].y - dates[0].y), found.change.mean
    apart = replace(change, variance=found.before.mean.variance + found.after.mean.variance, third=0)
    return {
        "total": holds(change, truth),
        "bias %": 100 * (change.value - truth) / stock,
        "width / two runs'": (width(change), width(apart)),
        "change reported": found.differs_from_zero,
    }


def all_pairs(dates, count, rng, recipe, seed):
    """Every plot of a table."""
    change = estimate(dates, np.arange(count), recipe, seed).change.mean
    return {"change": change.value, "standard error": change.se}
