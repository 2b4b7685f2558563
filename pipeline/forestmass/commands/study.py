"""`forestmass study`: the Pu'er study's comparisons on the user's plots, beside other models."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from threadpoolctl import threadpool_limits

from forestmass.errors import InputError
from forestmass.model.table_features import feature_columns, table_inputs
from forestmass.model.training import TrainingSet, model_features
from forestmass.network.accuracy import forestry_statistics, score
from forestmass.network.ensemble import Ensemble
from forestmass.network.folds import NEVER, Labels, check_split, random_folds
from forestmass.network.layers import Array
from forestmass.network.recipes import fit_robust
from forestmass.network.trainers import GOAL, TRAINERS, train_network
from forestmass.network.validation import baselines
from forestmass.options.entry import command
from forestmass.options.outputs import output_folder
from forestmass.studies import figures as study_figures
from forestmass.studies.options import StudyOptions
from forestmass.studies.search import ALGORITHMS, Candidate, Search, repeats, search, sizes
from forestmass.tables import read_table, write_table
from forestmass.tables.results import as_columns

log = logging.getLogger(__name__)
Row = dict[str, Any]
MAX_PLOTS = 5000  # up to 45 networks are each trained for 15,000 epochs
CHOSEN, UNAIDED = "chosen network", "chosen without the plot"
USED, INDEPENDENT = "used to choose", "independent"


@command(StudyOptions)
def study(s: StudyOptions) -> dict[str, list[Row]]:
    """Compare trainers, sizes and models on a table's rows. Returns the rows of each CSV file, by name.

    `recipe` says what model.json holds.
    """
    epochs = s.epochs
    raw, usual, row_numbers = _read(s.table, s)
    thirds = _thirds(raw.groups, s.seed)
    check = thirds == 0
    with output_folder(s, ["model.json"]) as stage, threadpool_limits(1):
        log.info("Fitting to %d plots and checking on %d", (~check).sum(), check.sum())
        fold = np.where(check, 0, NEVER)
        found = search(
            raw.x,
            raw.y,
            fold,
            groups=raw.groups,
            floor=raw.floor,
            epochs=epochs,
            seed=s.seed,
            workers=s.workers,
        )
        rivals = _rivals(raw, usual, thirds, epochs, s.seed)
        on_check = {CHOSEN: found.trials[found.chosen].predicted, UNAIDED: found.unaided}
        on_check |= {name: predicted[check] for name, predicted in rivals.items()}
        tables = _search_tables(found, raw.y[check])
        tables["models"] = _model_rows("check third", raw.y[check], on_check)
        tables["models"] += _model_rows("each third in turn", raw.y, rivals)
        for name, rows in tables.items():
            write_table(stage / f"{name}.csv", as_columns(rows))
        _write_predictions(stage / "predictions.csv", row_numbers[check], raw.y[check], on_check)
        _draw(stage, raw.y[check], raw.unit, found, tables["hidden_units"], on_check)
        training = raw if s.recipe == "paper" else usual
        training.model(training.fit(s.recipe, s.seed), s.recipe, s.seed).save(stage)
    _announce(found.chosen, tables["models"], raw.unit)
    return tables


def _read(path: str | Path, s: StudyOptions) -> tuple[TrainingSet, TrainingSet, Labels]:
    """The plots with aspect in degrees, as the study took it; as the other models take it; and their rows."""
    table = read_table(path, sheet=s.sheet)
    raw = table_inputs(table, s.target, s.features, "paper", unit=s.unit, cluster=s.cluster)
    if len(raw.y) > MAX_PLOTS:
        raise InputError(
            f"{path}: {len(raw.y):,} plots, past the study's limit of {MAX_PLOTS:,}. Give a sample."
        )
    names, used = model_features(raw.names, "robust"), raw.rows
    assert used is not None
    x = np.column_stack(list(feature_columns(table, names).values()))[used]
    if np.isnan(x).any():
        raise InputError(f"{path}: some rows have an aspect but not its sine or cosine. Fill them in.")
    return raw, replace(raw, names=names, x=x), np.array([table.row_number(index) for index in used.tolist()])


def _thirds(groups: Labels, seed: int) -> Labels:
    """Fold 0 is the check plots of `--recipe paper`; the fitting plots are halved into folds 1 and 2."""
    thirds = check_split(groups.max() + 1, seed=seed)[groups]
    fitting = thirds == NEVER
    thirds[fitting] = 1 + random_folds(fitting.sum(), 2, seed=seed, groups=groups[fitting])
    return thirds


def _rivals(raw: TrainingSet, usual: TrainingSet, thirds: Labels, epochs: int, seed: int) -> dict[str, Array]:
    """Every plot as predicted from the other two thirds, by models whose settings were fixed beforehand."""
    paper, forest, default = np.empty((3, len(raw.y)))
    for third in range(3):
        held, seen = thirds == third, thirds != third
        x, y = usual.x[seen], usual.y[seen]
        network = train_network(raw.x[seen], y, epochs=epochs, seed=seed).network
        paper[held] = Ensemble((network,), floor=raw.floor).predict(raw.x[held])[:, 0]
        trees = RandomForestRegressor(150, max_features=1 / 3, min_samples_leaf=3, random_state=seed % 2**32)
        forest[held] = trees.fit(x, y).predict(usual.x[held])
        fit = fit_robust(x, y, seed=seed, groups=usual.groups[seen], floor=usual.floor)
        default[held] = fit.network.predict(usual.x[held])[:, 0]
    simple = baselines(usual.x, usual.y, thirds, groups=usual.groups, floor=usual.floor)
    return {"paper recipe": paper, **simple, "random forest": forest, "default": default}


def _statistics(observed: Array, predicted: Array) -> dict[str, float]:
    return score(observed, predicted) | forestry_statistics(observed, predicted)


def _search_tables(found: Search, observed: Array) -> dict[str, list[Row]]:
    def measures(candidate: Candidate) -> Row:
        training, predicted = found.trials[candidate]
        least = float(training.history.min())
        ending = {"epochs": training.epochs, "reached_goal": int(least <= GOAL), "training_mse": least}
        return ending | _statistics(observed, predicted)

    def summary(candidates: list[Candidate], run: int | str, chosen: bool) -> Row:
        each = [measures(candidate) for candidate in candidates]
        means = {key: sum(one[key] for one in each) / len(each) for key in each[0]} if each[1:] else each[0]
        about = {
            "algorithm": TRAINERS[candidates[0].trainer].title,
            "hidden_units": candidates[0].hidden,
            "run": run,
        }
        return about | means | {"chosen": int(chosen), "score": USED}

    winner = found.chosen.trainer
    algorithms = []
    for trainer in ALGORITHMS:
        algorithms += [summary([candidate], candidate.run, False) for candidate in repeats(trainer)]
        algorithms.append(summary(repeats(trainer), "mean", trainer == winner))
    kept = ("algorithm", "run", "rs", "e1", "e2", "score")
    return {
        "algorithms": algorithms,
        "bias": [
            {key: row[key] for key in kept}
            for row in algorithms
            if row["algorithm"] == TRAINERS[winner].title
        ],
        "hidden_units": [
            summary([candidate], candidate.run, candidate == found.chosen) for candidate in sizes(winner)
        ],
    }


def _model_rows(plots: str, observed: Array, predictions: dict[str, Array]) -> list[Row]:
    return [
        {"model": name, "plots": plots, "score": USED if name == CHOSEN else INDEPENDENT}
        | _statistics(observed, predicted)
        for name, predicted in predictions.items()
    ]


def _write_predictions(path: Path, rows: Labels, observed: Array, predictions: dict[str, Array]) -> None:
    columns = {name.replace(" ", "_"): predicted for name, predicted in predictions.items()}
    write_table(path, {"row": rows, "observed": observed, **columns})


def _draw(
    folder: Path, observed: Array, unit: str, found: Search, by_size: list[Row], on_check: dict[str, Array]
) -> None:
    histories = {
        TRAINERS[t].title: [found.trials[d].training.history for d in repeats(t)] for t in ALGORITHMS
    }
    study_figures.training_errors(folder / "algorithms.png", histories, GOAL)
    marks = {name: score(observed, on_check[name])["rmse"] for name in (UNAIDED, "mean", "default")}
    study_figures.hidden_units(folder / "hidden_units.png", by_size, marks, unit)
    panels = {f"{CHOSEN} ({USED})": on_check[CHOSEN]}
    panels |= {name: predicted for name, predicted in on_check.items() if name not in (CHOSEN, "mean")}
    study_figures.predictions(folder / "measured_predicted.png", observed, panels, unit)


def _announce(chosen: Candidate, models: list[Row], unit: str) -> None:
    log.info("The check plots chose %s with %d hidden units.", TRAINERS[chosen.trainer].title, chosen.hidden)
    log.info("%-24s %-19s %7s %12s  %s", "model", "plots", "R²", f"RMSE {unit}", "score")
    for row in models:
        log.info("%(model)-24s %(plots)-19s %(r2)7.2f %(rmse)12.4g  %(score)s", row)
