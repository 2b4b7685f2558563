"""The plots, as a report shows them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from forestmass.estimate.region import Estimate
from forestmass.notices import phrase
from forestmass.site.at_plots import PlotFeatures
from forestmass.tables.writing import Column
from forestmass_tiles.grid import Array

UNUSED = "unused"


@dataclass(frozen=True)
class PlotList:
    """One entry a plot. `exclusions` say why it is no part of the fit, and `roles` what it does.

    Both are codes of wording/reasons.toml.
    """

    ids: Sequence[str]
    lon: Array
    lat: Array
    observed: Array
    exclusions: Sequence[str]
    roles: Sequence[str]
    clustered: bool = False

    @classmethod
    def of(
        cls, sampled: PlotFeatures, estimate: Estimate | None, fitted: Array, *, has_map: bool
    ) -> "PlotList":
        """The plots of a survey that has been sampled. `fitted` marks those with a visit in the fit."""
        survey, plots = sampled.survey, sampled.survey.plots
        exclusions = [("" if used else why) for used, why in zip(fitted, sampled.exclusions(), strict=True)]
        roles = np.where(fitted, "fit_only" if has_map else "sample", UNUSED)
        if estimate and (layout := estimate.layout) and (layout.by_chance or layout.counted.any()):
            beyond = layout.off_mask & layout.counted
            members = {
                "sample_slipped": layout.slipped,
                "sample": layout.on_mask & layout.seen,
                "sample_unseen": layout.on_mask,
                "sample_beyond": beyond & (plots.observed > 0),
                "sample_treeless": beyond,
            }
            roles = np.select(
                [each & np.isfinite(plots.observed) for each in members.values()], list(members), roles
            )
        return cls(
            plots.ids,
            survey.lon,
            survey.lat,
            plots.observed,
            exclusions,
            roles.tolist(),
            bool(plots.clusters),
        )

    @property
    def used(self) -> Array:
        """Whether each plot has any role."""
        return np.array([role != UNUSED for role in self.roles])

    @property
    def excluded(self) -> list[tuple[str, float, str, str]]:
        """The id, value, reason and role of each plot that is no part of the fit."""
        return [
            row for row in zip(self.ids, self.observed, self.exclusions, self.roles, strict=True) if row[2]
        ]

    @property
    def tally(self) -> list[tuple[str, int]]:
        """How many plots each reason excludes, the commonest first."""
        return Counter(filter(None, self.exclusions)).most_common()

    @property
    def by_role(self) -> dict[str, int]:
        """How many plots have each role, the commonest first."""
        return dict(Counter(self.roles).most_common())

    @property
    def role_column(self) -> dict[str, Column]:
        """For plots.csv."""
        return {"role": [phrase(f"reasons.{role}").text() for role in self.roles]}
