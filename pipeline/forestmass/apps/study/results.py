"""The tables, figures and console lines of a study."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forestmass.apps.study.experiment import ALGORITHMS, NetworkSearch, NetworkSpec, repeats, sizes
from forestmass.model.training import TrainingSet
from forestmass.network.accuracy import forestry_statistics, score
from forestmass.network.trainers import GOAL, TRAINERS
from forestmass.report.canvas import GREY, drawing, log_scale, measured_against_predicted
from forestmass.tables import write_table
from forestmass.tables.numeric import Floats
from forestmass.tables.results import as_columns

log = logging.getLogger(__name__)

StudyRow = dict[str, Any]
CHOSEN, LEAVE_ONE_OUT = "chosen network", "chosen without the plot"
USED, INDEPENDENT = "used to choose", "independent"
BIAS_COLUMNS = ("algorithm", "run", "rs", "e1", "e2", "score")
STUDY_FILES = (
    *("model.json", "algorithms.csv", "bias.csv", "hidden_units.csv", "models.csv", "predictions.csv"),
    *("algorithms.png", "hidden_units.png", "measured_predicted.png"),
)


def write_results(
    folder: Path,
    plots: TrainingSet,
    check: NDArray[np.bool_],
    found: NetworkSearch,
    rivals: dict[str, Floats],
) -> dict[str, list[StudyRow]]:
    """Write the tables and figures. Returns the rows of each table but the predictions, by name."""
    assert plots.rows is not None
    observed, rows = plots.y[check], plots.rows[check]
    on_check = {CHOSEN: found.predicted[found.chosen], LEAVE_ONE_OUT: found.leave_one_out}
    on_check |= {name: predicted[check] for name, predicted in rivals.items()}
    tables = _search_tables(found, observed)
    tables["models"] = _model_rows("check third", observed, on_check)
    tables["models"] += _model_rows("each third in turn", plots.y, rivals)
    for name, table in tables.items():
        write_table(folder / f"{name}.csv", as_columns(table))
    columns = {"row": rows, "observed": observed} | on_check
    in_file_order = {name.replace(" ", "_"): values[np.argsort(rows)] for name, values in columns.items()}
    write_table(folder / "predictions.csv", in_file_order)

    _draw_training_errors(folder / "algorithms.png", found)
    marks = {name: score(observed, on_check[name])["rmse"] for name in (LEAVE_ONE_OUT, "mean", "default")}
    _draw_hidden_units(folder / "hidden_units.png", tables["hidden_units"], marks, plots.unit)
    panels = {f"{CHOSEN} ({USED})": on_check[CHOSEN]}
    panels |= {name: predicted for name, predicted in on_check.items() if name not in (CHOSEN, "mean")}
    _draw_predictions(folder / "measured_predicted.png", observed, panels, plots.unit)
    return tables


def _statistics(observed: Floats, predicted: Floats) -> dict[str, float]:
    return score(observed, predicted) | forestry_statistics(observed, predicted)


def _search_tables(found: NetworkSearch, observed: Floats) -> dict[str, list[StudyRow]]:
    """The rows of algorithms.csv, bias.csv and hidden_units.csv."""

    def measures(spec: NetworkSpec) -> StudyRow:
        training = found.trainings[spec]
        least = float(training.history.min())
        ending = {"epochs": training.epochs, "reached_goal": int(least <= GOAL), "training_mse": least}
        return ending | _statistics(observed, found.predicted[spec])

    def row(spec: NetworkSpec, values: StudyRow, chosen: bool) -> StudyRow:
        about = {"algorithm": TRAINERS[spec.trainer].title, "hidden_units": spec.hidden, "run": spec.run}
        return about | values | {"chosen": int(chosen), "score": USED}

    winner, by_trainer = found.chosen.trainer, {}
    for trainer in ALGORITHMS:
        runs = {spec: measures(spec) for spec in repeats(trainer)}
        means = {key: sum(values) / len(runs) for key, values in as_columns([*runs.values()]).items()}
        by_trainer[trainer] = [row(spec, values, False) for spec, values in runs.items()]
        by_trainer[trainer].append(row(repeats(trainer)[0], means, trainer == winner) | {"run": "mean"})
    return {
        "algorithms": [each for rows in by_trainer.values() for each in rows],
        "bias": [{key: each[key] for key in BIAS_COLUMNS} for each in by_trainer[winner]],
        "hidden_units": [row(spec, measures(spec), spec == found.chosen) for spec in sizes(winner)],
    }


def _model_rows(plots: str, observed: Floats, predictions: dict[str, Floats]) -> list[StudyRow]:
    """Rows of models.csv."""
    return [
        {"model": name, "plots": plots, "score": USED if name == CHOSEN else INDEPENDENT}
        | _statistics(observed, predicted)
        for name, predicted in predictions.items()
    ]


def announce(chosen: NetworkSpec, models: list[StudyRow], unit: str) -> None:
    """Print the choice, and the models side by side."""
    log.info("The check plots chose %s with %d hidden units.", TRAINERS[chosen.trainer].title, chosen.hidden)
    log.info("%-24s %-19s %7s %12s  %s", "model", "plots", "R²", f"RMSE {unit}", "score")
    for row in models:
        log.info("%(model)-24s %(plots)-19s %(r2)7.2f %(rmse)12.4g  %(score)s", row)


def _draw_training_errors(path: Path, found: NetworkSearch) -> None:
    """The error by epoch: a panel for each algorithm, and a line for each run."""
    histories = {TRAINERS[t].title: [found.trainings[s].history for s in repeats(t)] for t in ALGORITHMS}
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
    units = [row["hidden_units"] for row in rows]
    chosen = next(row for row in rows if row["chosen"])
    with drawing(path, (7.5, 3.8)) as (axes,):
        axes.plot(units, [row["rmse"] for row in rows], "o-", label=f"each size ({chosen['score']})")
        axes.plot(chosen["hidden_units"], chosen["rmse"], "o", markersize=12, fillstyle="none", color="C0")
        for index, (name, rmse) in enumerate(marks.items(), 1):
            axes.axhline(rmse, color=f"C{index}", linestyle="--", label=name)
        axes.set(title=chosen["algorithm"], xlabel="Hidden units", xticks=units, ylim=(0, None))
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
