"""The plots of an estimate: where they lie, and what was measured and predicted on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from forestmass.estimate.ledger import is_unseen
from forestmass.reasons import MAPPED, MASKED_OUT
from forestmass_tiles.grid import Array

PURPOSIVE, BALANCED = "purposive", "balanced"
MIN_SAMPLE = 5  # plots or clusters


@dataclass(frozen=True)
class Layout:
    """Where the plots lie. Each array has an entry for every plot of the table."""

    design: str
    reason: Array  # of the ground under the plot
    in_region: Array
    cluster: Array
    stratum: Array  # its code; NaN in none, and zero without strata
    positions_m: Array
    pixels: Array  # column and row on the map
    counts_beyond: bool = False  # whether what lies off the mask belongs in the estimate
    spread_in: Array | None = None  # for a balanced design, the space that the plots were spread over
    domains: Mapping[str, Mapping[float, Array]] = field(default_factory=dict)  # kind: code: its plots

    @property
    def by_chance(self) -> bool:
        """Whether the plots are a probability sample."""
        return self.design != PURPOSIVE

    @cached_property
    def seen(self) -> Array:
        """On forest with a value on the map, in the region or not."""
        result: Array = self.reason == MAPPED
        return result

    @cached_property
    def on_mask(self) -> Array:
        """On the region's forest, seen or not."""
        result: Array = self.in_region & (self.seen | is_unseen(self.reason))
        return result

    @cached_property
    def off_mask(self) -> Array:
        """In the region, on ground that is masked out."""
        result: Array = self.in_region & np.isin(self.reason, MASKED_OUT)
        return result

    @cached_property
    def neighbours(self) -> tuple[Array, Array]:
        """The plots that have a place in `spread_in`, and the nearest other to each."""
        from scipy.spatial import KDTree

        assert self.spread_in is not None
        placed = np.flatnonzero(np.isfinite(self.spread_in).all(axis=1))
        first, second = placed[KDTree(self.spread_in[placed]).query(self.spread_in[placed], 2)[1]].T
        return placed, np.where(first == placed, second, first)

    def clusters_among(self, which: Array) -> int:
        """How many clusters some of the plots belong to."""
        return len(np.unique(self.cluster[which]))


@dataclass(frozen=True)
class Sample:
    """Values at the plots, as (plot, date), NaN where there is none. `contrast` weighs the dates."""

    layout: Layout
    observed: Array
    residual: Array
    contrast: Array

    @classmethod
    def of(cls, layout: Layout, observed: Array, predicted: Array, map_mean: Array | float) -> "Sample":
        """From held-out predictions at one date or two. Unseen plots are set against the map's mean."""
        observed, predicted = (values.reshape(len(values), -1) for values in (observed, predicted))
        residual = observed - np.where(is_unseen(layout.reason)[:, None], map_mean, predicted)
        return cls(layout, observed, residual, np.ones(observed.shape[1]))

    def combined(self, values: Array) -> Array:
        """The contrast of (plot, date) values; NaN for a plot that lacks a date of it."""
        used = self.contrast != 0
        result: Array = values[:, used] @ self.contrast[used]
        return result

    @cached_property
    def errors(self) -> Array:
        """The residual of what is estimated, for the seen plots that have one; else NaN."""
        return np.where(self.layout.seen, self.combined(self.residual), np.nan)

    @cached_property
    def measured(self) -> Array:
        """At either date."""
        return is_measured(self.observed)

    @cached_property
    def weight(self) -> Array:
        """One, or zero with no residual. Where only check plots have one, they stand for the other seen plots too."""
        layout, known = self.layout, is_measured(self.residual)
        seen, weight = layout.on_mask & layout.seen & self.measured, known.astype(float)
        for code in np.unique(layout.stratum[seen & known]):
            here = seen & (layout.stratum == code)
            weight[here] *= here.sum() / (here & known).sum()
        return weight


def is_measured(values: Array) -> Array:
    """Whether each plot has one of its (plot, date) values."""
    return np.asarray(np.isfinite(values).any(axis=1))
