"""The plots, as a report shows them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from forestmass.mapping.at_plots import PlotFeatures
from forestmass_tiles.grid import Array


@dataclass(frozen=True)
class PlotList:
    """One entry a plot. `exclusions` are codes of wording/reasons.toml, and empty for the plots in use."""

    ids: Sequence[str]
    lon: Array
    lat: Array
    observed: Array
    exclusions: Sequence[str]
    clustered: bool = False

    @classmethod
    def of(cls, sampled: PlotFeatures) -> "PlotList":
        """The plots of a survey that has been sampled."""
        survey, plots = sampled.survey, sampled.survey.plots
        exclusions = sampled.exclusions()
        return cls(plots.ids, survey.lon, survey.lat, plots.observed, exclusions, bool(plots.clusters))

    @property
    def used(self) -> Array:
        """Whether each plot is in use."""
        return np.array([not why for why in self.exclusions], bool)

    @property
    def excluded(self) -> list[tuple[str, float, str]]:
        """The id, value and reason of each excluded plot."""
        return [row for row in zip(self.ids, self.observed, self.exclusions, strict=True) if row[2]]

    @property
    def tally(self) -> list[tuple[str, int]]:
        """How many plots each reason excludes, the commonest first."""
        return Counter(filter(None, self.exclusions)).most_common()
