"""The figures that need no map: how predictions compare with the plots."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from forestmass.network.accuracy import score
from forestmass.report.canvas import GREY, drawing, measured_against_predicted
from forestmass.report.formats import round_ticks
from forestmass.report.words import Words, with_unit

MAX_BARS, MAX_NAME = 15, 24
_SIZE, _MARGINS = (3.7, 3.4), (0.7, 0.5, 0.15, 0.1)


def model_figures(training: Mapping[str, Any], unit: str, words: Words) -> dict[str, bytes]:
    """The PNG of each figure of a model or a ready-made map, from what is recorded of it at the plots."""
    figures = _accuracy_figures(training["observed"], training["predicted"], unit, words)
    if importance := training.get("diagnostics", {}).get("importance"):
        names = sorted(importance, key=importance.get, reverse=True)[:MAX_BARS]
        size = (7.4, 0.6 + 0.17 * len(names))
        with drawing(png := BytesIO(), size, margins=(2.2, 0.5, 1.0, 0.1)) as (axes,):
            _draw_importance(axes, {name: importance[name] for name in names})
            axes.set_xlabel(with_unit(words("figure.importance"), words.unit(unit)))
        figures["importance"] = png.getvalue()
    return figures


def _accuracy_figures(observed: ArrayLike, predicted: ArrayLike, unit: str, words: Words) -> dict[str, bytes]:
    """The PNGs `accuracy` and `error_by_class`."""
    unit, scatter, classes = words.unit(unit), BytesIO(), BytesIO()
    with drawing(scatter, _SIZE, margins=_MARGINS) as (axes,):
        labels = words("figure.predicted"), words("figure.measured")
        measured_against_predicted(axes, observed, predicted, unit=unit, labels=labels)
        axes.locator_params(nbins=5)
    with drawing(classes, _SIZE, margins=_MARGINS) as (axes,):
        _draw_classes(axes, error_by_class(observed, predicted), unit, words)
    return {"accuracy": scatter.getvalue(), "error_by_class": classes.getvalue()}


def error_by_class(observed: ArrayLike, predicted: ArrayLike) -> list[dict[str, float]]:
    """The accuracy in round classes of the measured value, each from `low` to `high`. No class is empty."""
    observed, predicted = np.asarray(observed), np.asarray(predicted)
    edges = round_ticks(observed.min(), observed.max())
    member = np.digitize(observed, edges[1:-1])
    return [
        {"low": edges[k], "high": edges[k + 1], **score(observed[member == k], predicted[member == k])}
        for k in np.unique(member)
    ]


def _draw_classes(axes: Axes, classes: list[dict[str, float]], unit: str, words: Words) -> None:
    low, high, bias, rmse = np.array(
        [[row[key] for key in ("low", "high", "bias", "rmse")] for row in classes]
    ).T
    middle = (low + high) / 2
    bars = axes.bar(
        middle, bias, 0.8 * (high - low), color="C0", alpha=0.75, label=words("page.accuracy_bias")
    )
    (dots,) = axes.plot(middle, rmse, "D", color="C1", markersize=5, label=words("page.accuracy_rmse"))
    axes.axhline(0, color=GREY, linewidth=0.8)
    floor = min(bias.min(), 0)
    span = rmse.max() - floor or 1
    axes.set(
        xticks=np.union1d(low, high),
        ylim=(floor - 0.05 * span, floor + 1.25 * span),  # room for the legend
        xlabel=with_unit(words("figure.measured"), unit),
        ylabel=with_unit(words("figure.error"), unit),
    )
    axes.locator_params("y", nbins=5)
    axes.legend(handles=[bars, dots], loc="upper center", ncols=2)


def _draw_importance(axes: Axes, importance: Mapping[str, float]) -> None:
    axes.barh(range(len(importance)), list(importance.values()), 0.7, color="C0", alpha=0.75)
    beside = axes.get_yaxis_transform()
    for place, name in enumerate(importance):  # plain text costs a fraction of what ticks do
        short = name if len(name) <= MAX_NAME else name[: MAX_NAME - 1] + "…"
        axes.text(-0.015, place, short, transform=beside, ha="right", va="center_baseline")
    axes.set(yticks=[], ylim=(len(importance) - 0.4, -0.6))
    axes.locator_params("x", nbins=5)
