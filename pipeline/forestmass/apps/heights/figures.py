"""The residual map."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from matplotlib.collections import PathCollection

from forestmass.apps.heights.candidates import Choice
from forestmass.report.canvas import GREY, drawing
from forestmass.tables.numeric import Floats

NAMED = 5  # the worst points, which are labelled


def draw_residual_map(path: Path, offsets_km: Floats, names: Sequence[str], choice: Choice) -> None:
    """Each point's error under a surface that never saw it, with the worst few named."""
    error_mm, known = 1000 * choice.error, np.isfinite(choice.error)
    reach = max(np.nanmax(np.abs(error_mm)), 1.0)
    (east, north), size = offsets_km.T, 55 if len(names) < 300 else 14
    hull = shapely.get_coordinates(shapely.multipoints(offsets_km[choice.fitted]).convex_hull)
    with drawing(path, (6.4, 5.4)) as (axes,):
        axes.plot(*hull.T, color=GREY, linewidth=0.8, linestyle="--", zorder=1, label="Hull")
        if not known.all():
            axes.plot(east[~known], north[~known], "+", color=GREY, label="Fitting points")
        groups = {"Control points, held out": ("o", choice.fitted), "Check points": ("^", ~choice.fitted)}
        for label, (marker, group) in groups.items():
            if (shown := group & known).any():
                dots = axes.scatter(
                    east[shown], north[shown], size, error_mm[shown], marker=marker,
                    cmap="RdBu_r", vmin=-reach, vmax=reach, edgecolors=GREY, linewidths=0.5, label=label,
                )  # fmt: skip
        for k in np.argsort(-np.abs(error_mm))[: min(NAMED, known.sum())]:
            axes.annotate(
                f"{names[k]}: {error_mm[k]:+.0f}", offsets_km[k], xytext=(0, 7), textcoords="offset points",
                ha="center", size=8, bbox={"color": "white", "alpha": 0.8, "pad": 0.5},
            )  # fmt: skip
        axes.figure.colorbar(dots, ax=axes, shrink=0.8, label="Fitted − known anomaly (mm)")
        axes.set(title=f"Errors of {choice.method}", xlabel="East (km)", ylabel="North (km)")
        axes.margins(0.08)
        axes.set_aspect("equal", adjustable="datalim")
        legend = axes.figure.legend(loc="outside lower center", ncols=3)
        for handle in legend.legend_handles:
            if isinstance(handle, PathCollection):
                handle.set(array=None, facecolor="white")
