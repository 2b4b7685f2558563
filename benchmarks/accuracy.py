"""The default model against ridge and random forest on real plots, and how long it takes to train.

usage: python -m benchmarks.accuracy [--splits 48] [--first-seed 0] [--times]
Needs the public data in ../shared/data. Exits with 1 if a bar is missed.
"""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import forestmass
from benchmarks.populations import DATA, bartlett, foster, tally_lake
from forestmass.network.recipes import fit_robust

WORST, AVERAGE = 5.0, 2.0  # per cent above the better of ridge and forest


SETS = {"Tally Lake, m³/ha": tally_lake, "Bartlett, t/ha": bartlett, "Foster, m": foster}


def nearly_linear(data):
    """Synthetic: Tally Lake's features, with a response that is linear in them but for a slight bend. R² is 0.8."""
    forest, rng = tally_lake(data), np.random.default_rng(0)
    index = StandardScaler().fit_transform(forest.x) @ rng.normal(size=forest.x.shape[1])
    index /= index.std()
    return replace(forest, y=200 + 40 * (index + 0.05 * index**2 + rng.normal(0, 0.5, len(index))))


def models(seed):
    return {
        "ridge": make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 3, 20))),
        "forest": RandomForestRegressor(150, max_features=1 / 3, min_samples_leaf=3, random_state=seed),
        "default": forestmass.BPRegressor(floor=0.0, seed=seed),
    }


def mean_rmse(forest, plots, seeds):
    """Each model's RMSE on all the other plots, averaged over random draws of training plots."""
    x, y, rows = forest.x, forest.y, []
    for seed in seeds:
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [plots])
        predicted = {name: m.fit(x[train], y[train]).predict(x[test]) for name, m in models(seed).items()}
        predicted["mean"] = np.full(len(test), y[train].mean())
        rows.append({name: root_mean_squared_error(y[test], values) for name, values in predicted.items()})
    return pd.DataFrame(rows).mean()


def compare(data, seeds, sizes=(45, 150), sets=SETS):
    """Mean RMSEs by size and set, and the default's excess over the baselines in per cent."""
    sets = {name: load(data) for name, load in sets.items()}
    table = pd.DataFrame({(n, name): mean_rmse(sets[name], n, seeds) for n in sizes for name in sets}).T
    rivals = {"ridge": table["ridge"], "forest": table["forest"]}
    rivals["better"] = np.minimum(*rivals.values())
    return table.assign(**{f"over_{name}": 100 * (table["default"] / v - 1) for name, v in rivals.items()})


def meets_bars(table):
    means = table.groupby(level=0).mean()
    beats_both = (means[["over_ridge", "over_forest"]] < 0).all(axis=None)
    return table["over_better"].max() <= WORST and means["over_better"].max() <= AVERAGE and beats_both


def quick_enough(data):
    """Time the default on Foster's cells (drawn with replacement), and the study on 45 of Tally Lake's."""
    forest = foster(data)
    x, y = forest.x, forest.y
    rows = np.random.default_rng(0).integers(len(y), size=5000)
    with TemporaryDirectory() as scratch:
        stands = Path(scratch, "stands.csv")
        pd.read_csv(data / "tally-lake/derived_stands.csv").sample(45, random_state=0).to_csv(
            stands, index=False
        )
        features = (
            "blue,green,red,nir,swir1,swir2,dvi,rvi,savi,ndvi,arvi,elevation,slope,slope_north,slope_east"
        )
        jobs = {
            "default, 45 plots": (0.5, lambda: fit_robust(x[rows[:45]], y[rows[:45]])),
            "default, 5,000 plots": (20, lambda: fit_robust(x[rows], y[rows])),
            "study, 45 plots": (
                30,
                lambda: forestmass.study(
                    stands, target="volume_m3_ha", features=features, out=Path(scratch, "out")
                ),
            ),
        }
        met = True
        for name, (bar, job) in jobs.items():
            start = time.perf_counter()
            job()
            seconds = time.perf_counter() - start
            print(f"{name}: {seconds:.2f} s (bar: {bar} s)")
            met &= seconds < bar
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=48)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--times", action="store_true", help="time the training instead")
    given = parser.parse_args()
    if not DATA.is_dir():
        sys.exit(f"{DATA} is absent.")
    if given.times:
        return quick_enough(DATA)
    seeds = range(given.first_seed, given.first_seed + given.splits)
    table, linear = (
        compare(DATA, seeds),
        compare(DATA, seeds, sets={"Synthetic, nearly linear": nearly_linear}),
    )
    print(table.round(2).to_string(), table.filter(like="over").groupby(level=0).mean().round(2), sep="\n\n")
    print(f"\n{linear.round(2).to_string()}")
    return meets_bars(table)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
