"""How often the 95% intervals hold the truth, over repeated surveys of known forests.

usage: python -m benchmarks.coverage [--draws 500] [--only REGEX] [--ridge] [--jobs N] [--keep DIR] [--bootstrap]
All but the synthetic forests need the public data in ../shared/data. Exits with 1 if a bar is missed.
"""

import argparse
import re
import sys
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from benchmarks.coverage.cases import bootstrap_cases, cases
from benchmarks.coverage.forests import Forests
from benchmarks.coverage.ground import fit_ridge
from benchmarks.populations import DATA
from forestmass.network.recipes import fit_robust

ZONES_RATIO, MOST_ON_AVERAGE = "RMSE of small zones / map's", 0.85


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the cases whose names match")
    parser.add_argument("--ridge", action="store_true", help="let ridge regression stand in for the network")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--bootstrap", action="store_true", help="check the model-based variance instead")
    parser.add_argument(
        "--keep", type=Path, help="a folder to keep the populations in, and to read them from"
    )
    given = parser.parse_args()
    listed = (bootstrap_cases if given.bootstrap else cases)(Forests(DATA, given.keep))
    chosen = [case for case in listed if re.search(given.only, case.name)]
    for case in chosen if given.keep else ():  # here, so that no two workers write one file
        case.forest()
    recipe, seeds = fit_ridge if given.ridge else fit_robust, given.first_seed + np.arange(given.draws)
    results = Parallel(given.jobs, return_as="generator")(delayed(c.measure)(recipe, seeds) for c in chosen)
    missed, zones = [], []
    for case, found in zip(chosen, results, strict=True):
        print(f"{case.name}: {'; '.join(f'{key} {value:.3g}' for key, value in found.items())}", flush=True)
        missed += case.misses(found)
        zones += [found[ZONES_RATIO]] if ZONES_RATIO in found else []
    if zones:
        print(f"{ZONES_RATIO}, on average: {np.mean(zones):.3f}")
        missed += [f"{ZONES_RATIO} is over {MOST_ON_AVERAGE}"] if np.mean(zones) > MOST_ON_AVERAGE else []
    for miss in missed:
        print("MISSED", miss)
    return 1 if missed or not chosen else 0


if __name__ == "__main__":
    sys.exit(main())
