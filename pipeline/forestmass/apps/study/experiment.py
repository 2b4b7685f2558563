"""The Pu'er study's search for a trainer and a number of hidden units, and the models to compare it with."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor

from forestmass.apps.study.options import StudyOptions
from forestmass.errors import InputError
from forestmass.model.table_features import feature_columns, table_inputs
from forestmass.model.training import TrainingSet, model_features
from forestmass.network.ensemble import Ensemble
from forestmass.network.folds import NEVER, Ints, paper_split, random_folds
from forestmass.network.recipes import fit_robust
from forestmass.network.trainers import Training, train_network
from forestmass.network.validation import baselines
from forestmass.tables import read_table
from forestmass.tables.numeric import Floats

MAX_PLOTS = 5000  # up to 45 networks are each trained for 15,000 epochs
# The study compared these trainers in five runs of 15 hidden units, and then tried the winner at 5 to 15.
ALGORITHMS = ("powell-beale", "fletcher-reeves", "polak-ribiere")
RUNS = 5
FIRST_HIDDEN = 15
HIDDEN_SIZES = range(5, 16)


def read_study_plots(options: StudyOptions) -> tuple[TrainingSet, TrainingSet]:
    """The plots with aspect in degrees, as in the study, and as sine and cosine. `rows` are the file's numbers."""
    path = options.table
    table = read_table(path, sheet=options.sheet)
    in_degrees = table_inputs(table, replace(options, recipe="paper"))
    if len(in_degrees.y) > MAX_PLOTS:
        raise InputError(
            f"{path}: {len(in_degrees.y):,} plots, past the study's limit of {MAX_PLOTS:,}. Give a sample."
        )
    names, used = model_features(in_degrees.names, "robust"), in_degrees.rows
    assert used is not None
    x = np.column_stack(list(feature_columns(table, names).values()))[used]
    if np.isnan(x).any():
        raise InputError(f"{path}: some rows have an aspect but not its sine or cosine. Fill them in.")
    row_numbers = np.array([table.row_number(index) for index in used.tolist()])
    in_degrees = replace(in_degrees, rows=row_numbers)
    return in_degrees, replace(in_degrees, names=names, x=x)


def split_in_thirds(groups: Ints, seed: int) -> Ints:
    """Fold 0 is the check plots of `--recipe paper`; the fitting plots are halved into folds 1 and 2."""
    thirds = paper_split(groups.max() + 1, seed=seed)[groups]
    fitting = thirds == NEVER
    thirds[fitting] = 1 + random_folds(fitting.sum(), 2, seed=seed, groups=groups[fitting])
    return thirds


class NetworkSpec(NamedTuple):
    """One network to train. Runs of the same number start from the same weights, whatever the trainer."""

    trainer: str
    hidden: int
    run: int


@dataclass(frozen=True)
class NetworkSearch:
    """Every network that was trained, and the one that all check plots chose.

    `leave_one_out` predicts each check plot by the network that the other check plots would have chosen,
    so that its score, unlike that of `chosen`, is not inflated by the choice.
    """

    trainings: dict[NetworkSpec, Training]
    predicted: dict[NetworkSpec, Floats]  # at the check plots
    chosen: NetworkSpec
    leave_one_out: Floats


def repeats(trainer: str) -> list[NetworkSpec]:
    """The runs on which trainers are compared."""
    return [NetworkSpec(trainer, FIRST_HIDDEN, run) for run in range(1, RUNS + 1)]


def sizes(trainer: str) -> list[NetworkSpec]:
    """The networks on which sizes are compared."""
    return [NetworkSpec(trainer, hidden, 1) for hidden in HIDDEN_SIZES]


def search(plots: TrainingSet, check: NDArray[np.bool_], options: StudyOptions) -> NetworkSearch:
    """Choose the trainer by its mean RMSE on the `check` plots, and then the number of hidden units by its RMSE."""
    x, y, labels = plots.x, plots.y, plots.groups[check]
    trainings: dict[NetworkSpec, Training] = {}
    predicted: dict[NetworkSpec, Floats] = {}
    fit = partial(train_network, x[~check], y[~check], epochs=options.epochs)

    def train(specs: Iterable[NetworkSpec]) -> None:
        new = [spec for spec in dict.fromkeys(specs) if spec not in trainings]
        jobs = (
            delayed(fit)(trainer=s.trainer, hidden=s.hidden, seed=options.seed * RUNS + s.run) for s in new
        )
        for spec, training in zip(new, Parallel(options.workers or -1)(jobs), strict=True):
            trainings[spec] = training
            predicted[spec] = Ensemble.of(training.network, plots.floor).predict(x[check])[:, 0]

    def rmse(used: NDArray[np.bool_], spec: NetworkSpec) -> float:
        return float(np.sqrt(np.mean((predicted[spec] - y[check])[used] ** 2)))

    # The choice is made with all check plots, and then again with each plot (or cluster) left out in turn.
    subsets = [np.ones(len(labels), bool), *(labels != label for label in np.unique(labels))]
    train(spec for trainer in ALGORITHMS for spec in repeats(trainer))
    winners = [min(ALGORITHMS, key=lambda t: sum(rmse(used, s) for s in repeats(t))) for used in subsets]
    train(spec for trainer in winners for spec in sizes(trainer))
    choices = [min(sizes(t), key=partial(rmse, used)) for t, used in zip(winners, subsets, strict=True)]
    leave_one_out = np.empty(len(labels))
    for spec, used in zip(choices[1:], subsets[1:], strict=True):
        leave_one_out[~used] = predicted[spec][~used]
    return NetworkSearch(trainings, predicted, choices[0], leave_one_out)


def rival_predictions(
    in_degrees: TrainingSet, circular: TrainingSet, thirds: Ints, epochs: int, seed: int
) -> dict[str, Floats]:
    """Three-fold cross-validated predictions of the models that the chosen network is compared with."""
    paper, forest, default = np.empty((3, len(in_degrees.y)))
    for third in range(3):
        held, seen = thirds == third, thirds != third
        x, y = circular.x[seen], circular.y[seen]
        network = train_network(in_degrees.x[seen], y, epochs=epochs, seed=seed).network
        paper[held] = Ensemble.of(network, in_degrees.floor).predict(in_degrees.x[held])[:, 0]
        trees = RandomForestRegressor(150, max_features=1 / 3, min_samples_leaf=3, random_state=seed % 2**32)
        forest[held] = trees.fit(x, y).predict(circular.x[held])
        fit = fit_robust(x, y, seed=seed, groups=circular.groups[seen], floor=circular.floor)
        default[held] = fit.network.predict(circular.x[held])[:, 0]
    simple = baselines(circular.x, circular.y, thirds, groups=circular.groups, floor=circular.floor)
    return {"paper recipe": paper, **simple, "random forest": forest, "default": default}
