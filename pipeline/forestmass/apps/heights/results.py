"""The results of a fit: each point's residual, and the overall accuracy."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from forestmass.apps.heights import levelling
from forestmass.apps.heights.candidates import Choice
from forestmass.apps.heights.control import LevelledPoints
from forestmass.apps.heights.model import HeightModel
from forestmass.apps.heights.positions import in_degrees
from forestmass.network.accuracy import score
from forestmass.notices import warn

log = logging.getLogger(__name__)


def residual_columns(
    model: HeightModel, groups: Sequence[LevelledPoints], choice: Choice, blunders: Mapping[int, float]
) -> dict[str, Any]:
    """One row for each control point, then for each check point. Residuals are fitted minus known."""
    names, positions, anomaly = (
        np.concatenate([getattr(group, part) for group in groups])
        for part in ("names", "positions", "anomaly")
    )
    axes = ("lon", "lat") if in_degrees(model.frame.crs) else ("easting", "northing")
    return {
        "point": names,
        "use": np.where(choice.fitted, "fitting", "check"),
        **dict(zip(axes, positions.T, strict=True)),
        "anomaly_m": anomaly.round(5),
        "residual_m": (model.anomaly(positions) - anomaly).round(5),
        "held_out_residual_m": choice.error.round(5),
        "nearest_km": (choice.distance * model.frame.radius_km).round(3),
        "suspect": [int(index in blunders) for index in range(len(names))],
    }


def in_file_order(residuals: Mapping[str, Any], groups: Sequence[LevelledPoints]) -> dict[str, Any]:
    """The same columns, with each file's points in the order of its rows."""
    files = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    order = np.lexsort((np.concatenate([group.rows for group in groups]), files))
    return {name: np.asarray(column)[order] for name, column in residuals.items()}


def summarise(residuals: Mapping[str, Any], choice: Choice, limits: Mapping[str, float]) -> dict[str, Any]:
    """External accuracy is that of the check points or, without any, of the control points held out in turn."""
    judged = choice.fitted if choice.fitted.all() else ~choice.fitted
    error = choice.error[judged]
    return {
        "method": choice.method,
        "fitting_points": int(choice.fitted.sum()),
        "internal_m": levelling.accuracy(residuals["residual_m"][choice.fitted]),
        "external": {
            "on": "held-out control points" if choice.fitted.all() else "check points",
            "used_for_choosing": choice.used_for_choosing,
            "n": len(error),
            "accuracy_m": levelling.accuracy(error),
            "rmse_m": score(np.zeros(len(error)), error)["rmse"],
            "largest_m": float(np.abs(error).max()),
        },
        "levelling": levelling.grade(error, residuals["nearest_km"][judged], limits),
        "suspects": residuals["point"][np.flatnonzero(residuals["suspect"])].tolist(),
        "candidates": choice.trials,
    }


def announce(summary: Mapping[str, Any], control: LevelledPoints, blunders: Mapping[int, float]) -> None:
    """Log every candidate, the chosen one's accuracy and order, and the suspect points."""
    for trial in summary["candidates"]:
        figures = (
            f"{key[:-2].replace('_', ' ')} {value:.4f} m"
            for key, value in trial.items()
            if key.endswith("_m") and not np.isnan(value)
        )
        log.info("%s %-26s %s", " *"[trial["chosen"]], trial["method"], ", ".join(figures))
    external, order = summary["external"], summary["levelling"]
    log.info(
        "%s: RMSE %.4f m on %d %s%s", summary["method"], external["rmse_m"], external["n"], external["on"],
        " (used for choosing it, so somewhat optimistic)" if external["used_for_choosing"] else "",
    )  # fmt: skip
    counts = (
        f"{row['order']}, k = {row['k']:g}: {row['within']} of {order['points']}" for row in order["limits"]
    )
    log.info(
        "Levelling order met: %s (%s). Rule: %s", order["order"] or "none", "; ".join(counts), order["rule"]
    )
    for index, error in blunders.items():
        warn("heights.blunder", point=control.where(index), error=error)
    if "grid_difference_m" not in summary:
        log.info("No grid is written for plane coordinates without --crs")
