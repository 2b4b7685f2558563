"""The tables, figures and console lines of a study."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from forestmass.apps.study import figures as study_figures
from forestmass.apps.study.search import ALGORITHMS, Candidate, Search, repeats, sizes
from forestmass.network.accuracy import forestry_statistics, score
from forestmass.network.folds import Labels
from forestmass.network.trainers import GOAL, TRAINERS
from forestmass.tables import write_table
from forestmass.tables.numeric import Floats

log = logging.getLogger(__name__)
Row = dict[str, Any]
CHOSEN, UNAIDED = "chosen network", "chosen without the plot"
USED, INDEPENDENT = "used to choose", "independent"
STUDY_FILES = (
    *("model.json", "algorithms.csv", "bias.csv", "hidden_units.csv", "models.csv", "predictions.csv"),
    *("algorithms.png", "hidden_units.png", "measured_predicted.png"),
)


def _statistics(observed: Floats, predicted: Floats) -> dict[str, float]:
    return score(observed, predicted) | forestry_statistics(observed, predicted)


def search_tables(found: Search, observed: Floats) -> dict[str, list[Row]]:
    """The rows of algorithms.csv, bias.csv and hidden_units.csv."""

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


def model_rows(plots: str, observed: Floats, predictions: dict[str, Floats]) -> list[Row]:
    """Rows of models.csv."""
    return [
        {"model": name, "plots": plots, "score": USED if name == CHOSEN else INDEPENDENT}
        | _statistics(observed, predicted)
        for name, predicted in predictions.items()
    ]


def write_predictions(path: Path, rows: Labels, observed: Floats, predictions: dict[str, Floats]) -> None:
    """Each check plot as each model predicts it, in the order of the table."""
    columns = {"row": rows, "observed": observed} | {
        name.replace(" ", "_"): predicted for name, predicted in predictions.items()
    }
    write_table(path, {name: values[np.argsort(rows)] for name, values in columns.items()})


def draw_figures(
    folder: Path, observed: Floats, unit: str, found: Search, by_size: list[Row], on_check: dict[str, Floats]
) -> None:
    """The three figures."""
    histories = {
        TRAINERS[t].title: [found.trials[d].training.history for d in repeats(t)] for t in ALGORITHMS
    }
    study_figures.training_errors(folder / "algorithms.png", histories, GOAL)
    marks = {name: score(observed, on_check[name])["rmse"] for name in (UNAIDED, "mean", "default")}
    study_figures.hidden_units(folder / "hidden_units.png", by_size, marks, unit)
    panels = {f"{CHOSEN} ({USED})": on_check[CHOSEN]}
    panels |= {name: predicted for name, predicted in on_check.items() if name not in (CHOSEN, "mean")}
    study_figures.predictions(folder / "measured_predicted.png", observed, panels, unit)


def announce(chosen: Candidate, models: list[Row], unit: str) -> None:
    """Print the choice, and the models side by side."""
    log.info("The check plots chose %s with %d hidden units.", TRAINERS[chosen.trainer].title, chosen.hidden)
    log.info("%-24s %-19s %7s %12s  %s", "model", "plots", "R²", f"RMSE {unit}", "score")
    for row in models:
        log.info("%(model)-24s %(plots)-19s %(r2)7.2f %(rmse)12.4g  %(score)s", row)
