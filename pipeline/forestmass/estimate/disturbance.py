"""The loss on ground that the imagery shows to be disturbed. It is a stratum of its own, as plots often miss it."""

from dataclasses import dataclass

import numpy as np

from forestmass_tiles.grid import Array

# Felling, fire and windthrow take most of a stand, and some of what the imagery flags is only thinned or hazy.
PRIOR_SHARE, PRIOR_SE = 0.7, 0.3
PRIOR_PLOTS = 2  # the plots that the prior counts as


@dataclass(frozen=True)
class Disturbance:
    """Disturbed ground, its earlier stock per hectare, and the share of that which was lost."""

    area_ha: float
    stock: float
    plots: int
    share: float
    share_variance: float

    @classmethod
    def of(
        cls, area_ha: float, stock: float, loss: Array, stocks: Array, part: Array, cluster: Array
    ) -> "Disturbance":
        """From its remeasured plots, in a normal model with a prior. Each counts by the `part` of it that is disturbed.

        `loss` is what that part lost, and `stocks` what the map has at the earlier date, both per hectare of the plot.

        >>> plots = np.full(2, 100.0)
        >>> round(Disturbance.of(9, 100, plots, plots, np.ones(2), np.arange(2)).share, 2)
        0.85
        """
        cluster = np.unique(cluster, return_inverse=True)[1]
        sizes = np.bincount(cluster, part).clip(1)  # a cluster counts as one plot at most
        excess = np.bincount(cluster, loss - PRIOR_SHARE * part * stocks) / sizes / (stock or np.inf)
        weight = np.bincount(cluster, part) / sizes
        count = PRIOR_PLOTS + weight.sum()
        shift = excess.sum() / count
        squares = (
            (PRIOR_PLOTS * PRIOR_SE) ** 2 + PRIOR_PLOTS * shift**2 + ((excess - weight * shift) ** 2).sum()
        )
        return cls(area_ha, stock, len(loss), float(PRIOR_SHARE + shift), float(squares / count**2))
