"""The figures that need no map: how predictions compare with the plots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from forestmass.network.accuracy import score
from forestmass.report.chart import Chart, span_of
from forestmass.report.formats import round_ticks
from forestmass.report.sketch import BLUE, DIAMOND, DOT, GREY, ORANGE, text_width
from forestmass.report.words import Words, with_unit
from forestmass_tiles.grid import Array

MAX_BARS, MAX_NAME = 15, 24
_BAR = BLUE + "bf"


def model_figures(training: Mapping[str, Any], unit: str, words: Words) -> dict[str, bytes]:
    """The PNG of each figure of a model or a ready-made map, from what is recorded of it at the plots."""
    observed, predicted = np.asarray(training["observed"]), np.asarray(training["predicted"])
    unit = words.unit(unit)
    charts = {
        "accuracy": _scatter(observed, predicted, unit, words),
        "error_by_class": _classes(error_by_class(observed, predicted), unit, words),
    }
    if importance := training.get("diagnostics", {}).get("importance"):
        charts["importance"] = _importance(importance, unit, words)
    return {name: chart.png() for name, chart in charts.items()}


def error_by_class(observed: ArrayLike, predicted: ArrayLike) -> list[dict[str, float]]:
    """The accuracy in round classes of the measured value, each from `low` to `high`. No class is empty."""
    observed, predicted = np.asarray(observed), np.asarray(predicted)
    edges = round_ticks(observed.min(), observed.max())
    member = np.digitize(observed, edges[1:-1])
    return [
        {"low": edges[k], "high": edges[k + 1], **score(observed[member == k], predicted[member == k])}
        for k in np.unique(member)
    ]


def _scatter(observed: Array, predicted: Array, unit: str, words: Words) -> Chart:
    """Measured against predicted on equal scales, with the 1:1 line. Many points are smaller and fainter."""
    span = span_of([observed, predicted])
    chart = Chart(span, span)
    chart.x_axis(with_unit(words("figure.predicted"), unit))
    chart.y_axis(with_unit(words("figure.measured"), unit))
    dashes = np.linspace(*span, 100).reshape(-1, 2)
    chart.lines([np.column_stack([chart.x(ends), chart.y(ends)]) for ends in dashes], GREY, 1.4)
    size, opacity = (8.5, "bf") if len(observed) < 500 else (4, "59")
    chart.marks(chart.x(predicted), chart.y(observed), size * DOT, BLUE + opacity)
    return chart


def _classes(classes: list[dict[str, float]], unit: str, words: Words) -> Chart:
    low, high, bias, rmse = np.array(
        [[row[key] for key in ("low", "high", "bias", "rmse")] for row in classes]
    ).T
    floor, top = span_of([0, bias.min(), rmse.max()])
    chart = Chart(span_of([low, high]), (floor, top + 0.2 * (top - floor)))  # room for the legend
    chart.x_axis(with_unit(words("figure.measured"), unit), np.union1d(low, high).tolist())
    chart.y_axis(with_unit(words("figure.error"), unit))
    for left, right, value in zip(0.9 * low + 0.1 * high, 0.1 * low + 0.9 * high, bias, strict=True):
        chart.box(chart.x([left, right]), chart.y([0, value]), _BAR)
    chart.box((chart.left, chart.right), chart.y([0, 0]), GREY)
    x, y, label = chart.left + 40, chart.top + 18, words("page.accuracy_bias")
    chart.box((x, x + 30), (y - 5, y + 5), _BAR)
    chart.text(x + 40, y, label)
    chart.text(x := x + 100 + round(text_width(label)), y, words("page.accuracy_rmse"))
    chart.marks([*chart.x((low + high) / 2), x - 18], [*chart.y(rmse), y], 15 * DIAMOND, ORANGE)
    return chart


def _importance(importance: Mapping[str, float], unit: str, words: Words) -> Chart:
    names = sorted(importance, key=importance.__getitem__, reverse=True)[:MAX_BARS]
    span = span_of([0, *(importance[name] for name in names)])
    chart = Chart(span, (len(names) - 0.4, -0.6), (546, 22 * len(names)), beside=(286, 130))
    chart.x_axis(with_unit(words("figure.importance"), unit))
    for place, name in enumerate(names):
        short = name if len(name) <= MAX_NAME else name[: MAX_NAME - 1] + "…"
        chart.box(chart.x([0, importance[name]]), chart.y([place - 0.33, place + 0.33]), _BAR)
        chart.text(chart.left - 8, float(chart.y(place)), short, 1)
    return chart
