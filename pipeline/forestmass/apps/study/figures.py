"""The figures of `forestmass study`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from forestmass.network.accuracy import score
from forestmass.report.canvas import GREY, drawing, log_scale, measured_against_predicted
from forestmass.tables.numeric import Floats


def training_errors(path: Path, histories: Mapping[str, Sequence[Floats]], goal: float) -> None:
    """The error by epoch: a panel for each algorithm, and a line for each run."""
    runs = [history for each in histories.values() for history in each]
    with drawing(path, (10, 3.4), columns=len(histories)) as panels:
        for axes, (title, each) in zip(panels, histories.items(), strict=True):
            for run, history in enumerate(each, 1):
                axes.plot(history, linewidth=1, label=f"run {run}")
            axes.axhline(goal, color=GREY, linewidth=0.8, linestyle="--", label="goal")
            axes.set(title=title, xlabel="Epoch", xlim=(0, max(map(len, runs))))
            axes.set_ylim(goal / 3, max(1, *(history[0] for history in runs)))
            log_scale(axes, "y")
        panels[0].set_ylabel("Mean squared error on the fitting plots (scaled)")
        panels[-1].legend()


def hidden_units(
    path: Path, rows: Sequence[Mapping[str, Any]], marks: Mapping[str, float], unit: str
) -> None:
    """The RMSE of each size, with independent scores (`marks`) as level lines."""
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


def predictions(path: Path, observed: Floats, models: Mapping[str, Floats], unit: str) -> None:
    """Measured against predicted for six models, all on one scale."""
    values = np.concatenate([observed, *models.values()])
    with drawing(path, (10, 7), rows=2, columns=3) as panels:
        for axes, (name, predicted) in zip(panels, models.items(), strict=True):
            axes.update_datalim(np.column_stack([values, values]))
            measured_against_predicted(axes, observed, predicted, unit=unit)
            axes.set_title("{0}\nR² {r2:.2f}, RMSE {rmse:.3g}".format(name, **score(observed, predicted)))
