"""What a probability sample says of the forest mask. A plot is forest if anything was measured on it."""

from dataclasses import dataclass, replace

import numpy as np

from forestmass.estimate.design_based import Strata
from forestmass.estimate.interval import Statistic


@dataclass(frozen=True)
class MaskAccuracy:
    """The forest's true area, and the shares of the region, of the mask and of the forest that the mask has right."""

    forest_ha: Statistic
    overall: float
    users: float
    producers: float

    @classmethod
    def of(cls, strata: Strata) -> "MaskAccuracy":
        """From areas, as Olofsson et al. (2014) advise, so treeless plots off the mask need not be listed."""
        sample = strata.sample
        layout = sample.layout
        # The trees of a plot across the mask's edge may all stand on the mask.
        across = layout.off_mask & (layout.forest_share > 0) if layout.forest_share is not None else np.False_
        has_trees = np.where(sample.measured, sample.has_trees & ~across, np.nan)[:, None]
        strata = replace(strata, sample=replace(sample, contrast=np.ones(1)))
        within, beyond = strata.within(has_trees, np.ones(len(has_trees))), strata.beyond(has_trees)
        forest, hit, masked = (
            strata.total(within, beyond),
            strata.total(within).value,
            sum(strata.forest_ha.values()),
        )
        wrong = masked - hit + forest.value - hit
        overall = max(1 - wrong / sum(strata.area_ha.values()), 0)
        return cls(forest, overall, hit / masked, hit / (forest.value or 1))
