"""Figures of the outturn model."""

from math import ceil
from pathlib import Path
from typing import Any

from forestmass.report.canvas import drawing, log_scale, measured_against_predicted
from forestmass.tables.numeric import Floats

LABELS = {
    "hidden_units": "Hidden units",
    "epochs": "Epochs",
    "activation": "Hidden activation",
    "samples": "Stands used for fitting",
}


def draw_accuracy(path: Path, accuracy: list[dict[str, Any]], shares: Floats, held_out: Floats) -> None:
    """Measured against held-out rates, a panel for each assortment."""
    rows = ceil(len(accuracy) / 4)
    columns = ceil(len(accuracy) / rows)
    with drawing(path, (3.2 * columns, 3.3 * rows), rows=rows, columns=columns) as panels:
        for axes, row, measured, predicted in zip(panels, accuracy, shares.T, held_out.T, strict=False):
            measured_against_predicted(axes, measured, predicted, labels=("Held-out rate", "Measured rate"))
            axes.set_title(f"{row['assortment']}: RMSE {row['rmse']:.3f}")
        for axes in panels[len(accuracy) :]:
            axes.set_axis_off()


def draw_comparisons(path: Path, tables: dict[str, dict[str, list[Any]]]) -> None:
    """The error on fitted and on held-out stands against each setting."""
    with drawing(path, (8.0, 6.0), rows=2, columns=2) as panels:
        for axes, (setting, table) in zip(panels, tables.items(), strict=True):
            style = "o" if setting == "activation" else "o-"
            axes.plot(table[setting], table["held_out_rmse"], style, label="Held-out stands")
            axes.plot(table[setting], table["fitted_rmse"], style, label="Fitted stands")
            axes.set(xlabel=LABELS[setting], ylabel="RMSE of the rates")
            axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
            if setting == "epochs":
                log_scale(axes, "x")
            else:
                axes.set_xticks(table[setting])
        panels[0].legend()
