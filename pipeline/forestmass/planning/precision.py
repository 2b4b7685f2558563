"""How many plots a precision takes, by what an earlier run found."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from forestmass.errors import InputError
from forestmass.field.survey import MAX_PLOTS
from forestmass.model.training import MIN_PLOTS
from forestmass.tables.sources import read_text


@dataclass(frozen=True)
class Pilot:
    """An earlier run's variances, each as a share of the squared mean."""

    with_map: float  # of one plot about the map
    without_map: float  # of one plot about the mean
    equation: float  # of the mean, from the tree equation: no number of plots lowers it
    level: float

    @classmethod
    def read(cls, path: Path) -> "Pilot":
        """From a summary.json, or its folder."""
        path = path / "summary.json" if path.is_dir() else path
        try:
            summary = json.loads(read_text(path))
            area, estimate = summary["area_ha"], summary.get("estimate") or {}
            squared_mean = (estimate.get("mean") or summary["map_mean"]) ** 2
            if accuracy := summary.get("accuracy"):
                unbiased = accuracy["n"] / (accuracy["n"] - 1)
                about_mean = unbiased * accuracy["rmse"] ** 2 / (1 - accuracy["r2"])
                about_map = unbiased * (accuracy["rmse"] ** 2 - accuracy["bias"] ** 2)
            else:
                about_mean = about_map = summary["plots_sd"] ** 2
            unseen = area["no_data"] / (area["mapped"] + area["no_data"])
            equation = (summary.get("trees") or {}).get("relative_se") or 0
            with_map, level = (
                (1 - unseen) * about_map + unseen * about_mean,
                float(estimate.get("level", 0.95)),
            )
            return cls(with_map / squared_mean, about_mean / squared_mean, equation**2, level)
        except (ValueError, KeyError, TypeError, AttributeError, ZeroDivisionError) as error:
            raise InputError(
                f"{path}: it is not the summary of a run with plots. "
                "Set --summary to the summary.json of `forestmass run`."
            ) from error

    def plots_needed(self, precision: float) -> dict[str, int]:
        """The fewest random plots n for which t(n - 1) x sqrt(variance / n + equation) is within `precision`."""
        from scipy.special import stdtrit

        counts = np.unique(np.r_[MIN_PLOTS:1000, np.geomspace(1000, MAX_PLOTS, 2000).astype(int)])
        quantile, needed = stdtrit(counts - 1, (1 + self.level) / 2), {}
        for name, variance in (("with_map", self.with_map), ("without_map", self.without_map)):
            reached = quantile * np.sqrt(variance / counts + self.equation)
            if reached[-1] > precision:
                cause = ", as the tree equation's own error stays" if self.equation else ""
                raise InputError(
                    f"--precision {precision * 100:g}%: even {MAX_PLOTS:,} plots give only {reached[-1]:.1%}{cause}. "
                    "Ask for less precision."
                )
            needed[name] = int(counts[np.argmax(reached <= precision)])
        return needed


def parse_precision(text: str) -> float:
    """A share of the total. A bare number is per cent from 1 up, and a fraction below.

    >>> [parse_precision(text) for text in ("10%", "±10 %", "10", "0.1", "0.5%")]
    [0.1, 0.1, 0.1, 0.1, 0.005]
    """
    if found := re.fullmatch(r"±?\s*(\d*\.?\d+)\s*([%％]?)", text.strip()):
        share = float(found[1]) / (100 if found[2] or float(found[1]) >= 1 else 1)
        if 0 < share < 1:
            return share
    raise InputError(f"--precision {text}: give a share of the total, such as 10%.")
