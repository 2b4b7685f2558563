"""How often the 95% intervals hold the truth, over repeated draws of plots from known forests.

usage: python -m benchmarks.coverage [--draws 500] [--bootstrap]
Tally Lake and Foster need the public data in ../shared/data. Exits with 1 if a bar is missed.
"""

import argparse
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.designs import Survey
from benchmarks.populations import DATA, foster, synthetic, tally_lake
from forestmass.estimate.design_based import PlotSample
from forestmass.estimate.region import Estimator, Placement, RegionSums
from forestmass.estimate.zones import ZoneSums, estimate_zones
from forestmass.model.calibration import Calibration
from forestmass.network.recipes import fit_robust

SIZES = (45, 150)


def draw(survey, design, count, seed):
    """One survey's verdicts. "clouded" is a random design whose highest third has no imagery."""
    forest, rng = survey.forest, np.random.default_rng([count, seed])
    rows, cluster = getattr(survey, "random" if design == "clouded" else design)(count, rng)
    seen = survey.third < (2 if design == "clouded" else 3)
    stratum = survey.third * (design == "stratified")
    usable = seen[rows]
    estimator, fit, mapped = _model_based(forest, seen, rows[usable], cluster[usable], seed)
    unit_ha = estimator.sums.pixel_ha
    sums = replace(estimator.sums, stratum_ha=np.bincount(stratum) * unit_ha)
    residual = forest.y[rows] - sums.mean
    residual[usable] = forest.y[rows[usable]] - fit.held_out[:, 0]
    sample = PlotSample(forest.y[rows], residual, np.ones(len(rows)), cluster, stratum[rows])
    sampled = replace(estimator, sums=sums, sample=sample)

    truth, estimate = forest.y.mean(), sampled.estimate()
    low, high = estimator.calibration.pixels.bounds(mapped)
    unseen = seen & ~np.isin(np.arange(len(seen)), rows)
    found = {
        "total": _holds(estimate, truth),
        "pixels": np.mean(((low <= forest.y) & (forest.y <= high))[unseen]),
        "error": (estimate.value - truth) ** 2,
        "error alone": (sampled.plots_alone(sample).value - truth) ** 2,
    }
    if design in ("random", "clouded"):
        found["as purposive"] = _holds(estimator.estimate(), truth)
    if design == "random":
        found |= {name: _zones_hold(estimator, forest, mapped, zone) for name, zone in survey.zones.items()}
    return found


def _model_based(forest, seen, rows, cluster, seed):
    """The estimator of a purposive design, its fit, and the map."""
    x, y, places = forest.x[rows], forest.y[rows], forest.positions_m[rows]
    fit = fit_robust(x, y, seed=seed, groups=cluster)
    mapped = _map(fit, forest)
    unit_ha = (forest.cell_m or 400) ** 2 / 1e4  # a stand of Tally Lake has about 16 ha
    sums = RegionSums(
        total=mapped[seen].sum() * unit_ha,
        mapped_ha=seen.sum() * unit_ha,
        unseen_ha=(~seen).sum() * unit_ha,
        pixel_ha=unit_ha,
        stratum_ha=np.array([len(seen) * unit_ha]),
        mean_features=forest.x[seen].mean(axis=0),
        ground_m=forest.positions_m[seen],
    )
    calibration = Calibration.of(fit, x, y, cluster, places)
    return Estimator(sums, calibration, placement=Placement(places, cluster)), fit, mapped


def _map(fit, forest):
    return fit.network.predict_rows(np.ascontiguousarray(forest.x.T, np.float32))[0].astype(float)


def _holds(mean, truth):
    low, high = mean.bounds
    return low <= truth <= high


def _zones_hold(estimator, forest, mapped, zone):
    cells, unit_ha = np.bincount(zone), estimator.sums.pixel_ha
    features = np.column_stack([np.bincount(zone, column) / cells for column in forest.x.T])
    sums = ZoneSums(np.bincount(zone, mapped) * unit_ha, cells * unit_ha, 0 * cells, features)
    found = estimate_zones(estimator, sums, {})
    return np.mean(np.abs(found["mean"] - np.bincount(zone, forest.y) / cells) <= found["margin"])


def coverage(survey, design, count, seeds):
    """Per cent of intervals that hold, and the squared error as a share of that of the plots alone."""
    means = pd.DataFrame([draw(survey, design, count, seed) for seed in seeds]).mean()
    ratio = means.pop("error") / means.pop("error alone")
    return {**100 * means, "variance ratio": ratio}


def against_bootstrap(survey, count, samples=30, refits=20):
    """The model-based variance, and its part gᵀΣg, over that of the map's mean in refits to resampled plots."""
    forest, stated, resampled = survey.forest, [], []
    for seed in range(samples):
        rng = np.random.default_rng([count, seed])
        rows, _ = survey.random(count, rng)
        estimator, _, _ = _model_based(forest, np.ones(len(forest.y), bool), rows, rows, seed)
        (of_fit,) = estimator.calibration.errors.of_fit(estimator.sums.mean_features)
        stated.append((estimator.estimate().variance, of_fit))
        # A plot that is drawn twice stays in one fold.
        again = enumerate(rng.choice(rows, (refits, count)))
        fits = (fit_robust(forest.x[some], forest.y[some], seed=k, groups=some) for k, some in again)
        resampled.append(np.var([_map(fit, forest).mean() for fit in fits], ddof=1))
    whole, of_fit = np.mean(stated, axis=0) / np.mean(resampled)
    return {"model-based / bootstrap": whole, "gᵀΣg / bootstrap": of_fit}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--bootstrap", action="store_true", help="check the model-based variance instead")
    given = parser.parse_args()
    loaders = (tally_lake, foster, synthetic) if DATA.is_dir() else (synthetic,)
    surveys = {load.__name__: Survey(load(DATA)) for load in loaders}
    if given.bootstrap:
        jobs = {(name, n): delayed(against_bootstrap)(surveys[name], n) for name in surveys for n in SIZES}
    else:
        jobs = {
            (name, design, n): delayed(coverage)(survey, design, n, range(given.draws))
            for name, survey in surveys.items()
            for design in ("random", "systematic", "stratified", "clustered", "clouded")
            if design != "systematic" or survey.forest.cell_m
            for n in SIZES
        }
    rows = {}
    for key, row in zip(jobs, Parallel(-1, return_as="generator")(jobs.values()), strict=True):
        rows[key] = row
        print(*key, {name: round(float(value), 2) for name, value in row.items()}, file=sys.stderr)
    table = pd.DataFrame(rows).T
    print(table.round(2).to_string(na_rep=""))
    if given.bootstrap:
        return (abs(table - 1) <= 0.25).all(axis=None)
    gain = table["variance ratio"].get(("tally_lake", "random"), 0)
    return (abs(table[["total", "pixels"]] - 95) <= 3).all(axis=None) and np.max(gain) <= 0.6


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
