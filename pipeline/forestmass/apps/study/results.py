"""The tables, figures and console lines of a study."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from forestmass.apps.study.experiment import (
    ALGORITHMS,
    NetworkSearch,
    NetworkSpec,
    hidden_sizes,
    repeated_runs,
)
from forestmass.network.accuracy import forestry_statistics, score
from forestmass.network.folds import Ints
from forestmass.network.trainers import GOAL, TRAINERS
from forestmass.report.canvas import GREY, drawing, log_scale, measured_against_predicted
from forestmass.tables import write_table
from forestmass.tables.numeric import Floats

log = logging.getLogger(__name__)

StudyRow = dict[str, Any]
CHOSEN, LEAVE_ONE_OUT = "chosen network", "chosen without the plot"
USED, INDEPENDENT = "used to choose", "independent"
STUDY_FILES = (
    *("model.json", "algorithms.csv", "bias.csv", "hidden_units.csv", "models.csv", "predictions.csv"),
    *("algorithms.png", "hidden_units.png", "measured_predicted.png"),
)


def _statistics(observed: Floats, predicted: Floats) -> dict[str, float]:
    return score(observed, predicted) | forestry_statistics(observed, predicted)


def search_tables(found: NetworkSearch, observed: Floats) -> dict[str, list[StudyRow]]:
    """The rows of algorithms.csv, bias.csv and hidden_units.csv."""

    def measures(candidate: NetworkSpec) -> StudyRow:
        training, predicted = found.trials[candidate]
        least = float(training.history.min())
        ending = {"epochs": training.epochs, "reached_goal": int(least <= GOAL), "training_mse": least}
        return ending | _statistics(observed, predicted)

    def summary(candidates: list[NetworkSpec], run: int | str, chosen: bool) -> StudyRow:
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
        algorithms += [summary([candidate], candidate.run, False) for candidate in repeated_runs(trainer)]
        algorithms.append(summary(repeated_runs(trainer), "mean", trainer == winner))
    kept = ("algorithm", "run", "rs", "e1", "e2", "score")
    return {
        "algorithms": algorithms,
        "bias": [
            {key: row[key] for key in kept}
            for row in algorithms
            if row["algorithm"] == TRAINERS[winner].title
        ],
        "hidden_units": [
            summary([candidate], candidate.run, candidate == found.chosen)
            for candidate in hidden_sizes(winner)
        ],
    }


def model_rows(plots: str, observed: Floats, predictions: dict[str, Floats]) -> list[StudyRow]:
    """Rows of models.csv."""
    return [
        {"model": name, "plots": plots, "score": USED if name == CHOSEN else INDEPENDENT}
        | _statistics(observed, predicted)
        for name, predicted in predictions.items()
    ]


def write_predictions(path: Path, rows: Ints, observed: Floats, predictions: dict[str, Floats]) -> None:
    """Each check plot as each model predicts it, in the order of the table."""
    columns = {"row": rows, "observed": observed} | {
        name.replace(" ", "_"): predicted for name, predicted in predictions.items()
    }
    write_table(path, {name: values[np.argsort(rows)] for name, values in columns.items()})


def draw_figures(
    folder: Path,
    observed: Floats,
    unit: str,
    found: NetworkSearch,
    by_size: list[StudyRow],
    on_check: dict[str, Floats],
) -> None:
    """Write the study's three PNG files. `on_check` holds each model's predictions for the check plots."""
    histories = {
        TRAINERS[t].title: [found.trials[d].training.history for d in repeated_runs(t)] for t in ALGORITHMS
    }
    _draw_training_errors(folder / "algorithms.png", histories)
    marks = {name: score(observed, on_check[name])["rmse"] for name in (LEAVE_ONE_OUT, "mean", "default")}
    _draw_hidden_units(folder / "hidden_units.png", by_size, marks, unit)
    panels = {f"{CHOSEN} ({USED})": on_check[CHOSEN]}
    panels |= {name: predicted for name, predicted in on_check.items() if name not in (CHOSEN, "mean")}
    _draw_predictions(folder / "measured_predicted.png", observed, panels, unit)


def announce(chosen: NetworkSpec, models: list[StudyRow], unit: str) -> None:
    """Print the choice, and the models side by side."""
    log.info("The check plots chose %s with %d hidden units.", TRAINERS[chosen.trainer].title, chosen.hidden)
    log.info("%-24s %-19s %7s %12s  %s", "model", "plots", "R²", f"RMSE {unit}", "score")
    for row in models:
        log.info("%(model)-24s %(plots)-19s %(r2)7.2f %(rmse)12.4g  %(score)s", row)


def _draw_training_errors(path: Path, histories: Mapping[str, Sequence[Floats]]) -> None:
    """The error by epoch: a panel for each algorithm, and a line for each run."""
    runs = [history for each in histories.values() for history in each]
    with drawing(path, (10, 3.4), columns=len(histories)) as panels:
        for axes, (title, each) in zip(panels, histories.items(), strict=True):
            for run, history in enumerate(each, 1):
                axes.plot(history, linewidth=1, label=f"run {run}")
            axes.axhline(GOAL, color=GREY, linewidth=0.8, linestyle="--", label="goal")
            axes.set(title=title, xlabel="Epoch", xlim=(0, max(map(len, runs))))
            axes.set_ylim(GOAL / 3, max(1, *(history[0] for history in runs)))
            log_scale(axes, "y")
        panels[0].set_ylabel("Mean squared error on the fitting plots (scaled)")
        panels[-1].legend()


def _draw_hidden_units(path: Path, rows: list[StudyRow], marks: Mapping[str, float], unit: str) -> None:
    """The RMSE of each size, with independent scores (`marks`) as horizontal lines."""
    sizes = [row["hidden_units"] for row in rows]
    chosen = next(row for row in rows if row["chosen"])
    with drawing(path, (7.5, 3.8)) as (axes,):
        axes.plot(sizes, [row["rmse"] for row in rows], "o-", label=f"each size ({chosen['score']})")
        axes.plot(chosen["hidden_units"], chosen["rmse"], "o", markersize=12, fillstyle="none", color="C0")
        for index, (name, rmse) in enumerate(marks.items(), 1):
            axes.axhline(rmse, color=f"C{index}", linestyle="--", label=name)
        axes.set(title=chosen["algorithm"], xlabel="Hidden units", xticks=sizes, ylim=(0, None))
        axes.set_ylabel("RMSE on the check plots" + (f" ({unit})" if unit else ""))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _draw_predictions(path: Path, observed: Floats, models: Mapping[str, Floats], unit: str) -> None:
    """Measured against predicted for six models, all on one scale."""
    values = np.concatenate([observed, *models.values()])
    with drawing(path, (10, 7), rows=2, columns=3) as panels:
        for axes, (name, predicted) in zip(panels, models.items(), strict=True):
            axes.update_datalim(np.column_stack([values, values]))
            measured_against_predicted(axes, observed, predicted, unit=unit)
            axes.set_title("{0}\nR² {r2:.2f}, RMSE {rmse:.3g}".format(name, **score(observed, predicted)))
