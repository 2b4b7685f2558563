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
    def of(cls, area_ha: float, stock: float, loss: Array, stocks: Array, cluster: Array) -> "Disturbance":
        """From the measured `loss` and the mapped `stocks` of its remeasured plots, in a normal model with a prior.

        >>> plots = np.full(2, 100.0)
        >>> round(Disturbance.of(9, 100, plots, plots, np.arange(2)).share, 2)
        0.85
        """
        cluster = np.unique(cluster, return_inverse=True)[1]
        excess = np.bincount(cluster, loss - PRIOR_SHARE * stocks) / np.bincount(cluster) / (stock or np.inf)
        count = PRIOR_PLOTS + len(excess)
        shift = excess.sum() / count
        squares = (PRIOR_PLOTS * PRIOR_SE) ** 2 + excess @ excess - count * shift**2
        return cls(area_ha, stock, len(loss), float(PRIOR_SHARE + shift), float(squares / count**2))
