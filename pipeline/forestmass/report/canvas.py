"""Matplotlib, for the fits of equations and heights: one style, Chinese labels, and no mathtext or TeX."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import RLock
from typing import Any, Literal

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, fontManager
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter, StrMethodFormatter
from numpy.typing import ArrayLike

from forestmass.report.sketch import COLOURS, FIRST_CJK
from forestmass.report.sketch import GREY as GREY

STYLE: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in COLOURS]})",  # "C0", "C1" … name them
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # finding a place for the title would lay the axes out once more
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "legend.frameon": False,
    "savefig.bbox": "standard",
    "text.parse_math": False,
    "text.usetex": False,
}
DOTS_PER_INCH = 130
_STYLE_LOCK = RLock()  # Matplotlib keeps its style in a global


@cache
def _chinese_font() -> str:
    """Register Noto Sans SC, which comes with forestmass, and return its name."""
    from pylopdf_fonts_zh_cn import sans_path

    name = "forestmass Chinese"
    fontManager.ttflist.append(FontEntry(fname=str(sans_path()), name=name, size="scalable"))
    return name


def _allow_for_chinese(figure: Figure) -> None:
    """If any label has Chinese in it, give them all a font for the glyphs that their own lacks."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if not isinstance(axis.get_major_formatter(), ScalarFormatter):
            axis.get_majorticklabels()  # categorical tick labels have no text until this call
    texts = figure.findobj(Text)
    if any(max(text.get_text(), default="") >= FIRST_CJK for text in texts):
        for text in texts:
            text.set_fontfamily([STYLE["font.family"], _chinese_font()])


@contextmanager
def drawing(
    path: Path,
    size: tuple[float, float] = (5.0, 4.0),
    *,
    rows: int = 1,
    columns: int = 1,
    margins: tuple[float, float, float, float] | None = None,
) -> Iterator[list[Axes]]:
    """The axes of a figure of `size` inches, row by row. It is saved as a PNG unless the block raises.

    `margins` (left, bottom, right, top, in inches) replaces the automatic layout, which is slower.
    """
    with _STYLE_LOCK, rc_context(STYLE):
        figure = Figure(size, DOTS_PER_INCH)
        canvas = FigureCanvasAgg(figure)
        figure.set_layout_engine("none" if margins else "constrained")
        if margins:
            left, bottom, right, top = np.divide(margins, size * 2)
            figure.subplots_adjust(left, bottom, 1 - right, 1 - top, wspace=0.3, hspace=0.4)
        yield list(figure.subplots(rows, columns, squeeze=False).flat)
        _allow_for_chinese(figure)
        canvas.print_png(path, pil_kwargs={"compress_level": 1})  # type: ignore[no-untyped-call]


def scatter(axes: Axes, x: ArrayLike, y: ArrayLike) -> None:
    """Points, smaller and fainter the more there are."""
    size, alpha = (4.5, 0.75) if np.size(x) < 500 else (2.0, 0.35)
    axes.plot(x, y, "o", markersize=size, alpha=alpha, markeredgewidth=0)


def log_scale(axes: Axes, which: Literal["x", "y"]) -> None:
    """A logarithmic axis with plain numbers: the usual labels need mathtext, which STYLE turns off."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def measured_against_predicted(
    axes: Axes,
    measured: ArrayLike,
    predicted: ArrayLike,
    *,
    unit: str = "",
    labels: tuple[str, str] = ("Predicted", "Measured"),
) -> None:
    """Measured (y) against predicted (x) on equal scales, with the 1:1 line."""
    scatter(axes, predicted, measured)
    limits = (*axes.get_xlim(), *axes.get_ylim())
    span = (min(limits), max(limits))
    axes.plot(span, span, color=GREY, linewidth=0.8, linestyle="--", zorder=1)
    across, up = (f"{label} ({unit})" if unit else label for label in labels)
    axes.set(xlim=span, ylim=span, xlabel=across, ylabel=up, aspect="equal")
