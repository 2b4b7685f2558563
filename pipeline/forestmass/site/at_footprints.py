"""The predictors at lidar footprints. Each takes the pixel at its centre."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from forestmass.estimate.ledger import is_unseen
from forestmass.lidar.footprints import Footprints
from forestmass.predictors.stack import OUTSIDE, Stack
from forestmass.reasons import MAPPED, Reason
from forestmass.site import Site
from forestmass.site.ground import Ground
from forestmass.site.points import by_square
from forestmass_tiles.grid import LONLAT, Array, around
from forestmass_tiles.run.runner import on_workers


@dataclass(frozen=True)
class FootprintFeatures:
    """The footprints on the region's forest. `x` is (footprint, feature) in float32, and NaN unless they are `seen`."""

    footprints: Footprints
    x: Array
    reason: Array

    @property
    def seen(self) -> Array:
        """The footprints that have every feature, and so can train a model."""
        return np.asarray(self.reason == MAPPED)

    @property
    def excluded(self) -> dict[str, int]:
        """How many shots each reason keeps from the model."""
        counts = np.bincount(self.reason[~self.seen])
        unseen = {Reason(code).name.lower(): int(counts[code]) for code in np.flatnonzero(counts).tolist()}
        return dict((Counter(self.footprints.excluded) + Counter(unseen)).most_common())

    def without(self, dropped: Array, why: str) -> "FootprintFeatures":
        """The others, with these counted under a reason."""
        if not dropped.any():
            return self
        return FootprintFeatures(
            self.footprints.without(dropped, why), self.x[~dropped], self.reason[~dropped]
        )


def sample_footprints(site: Site, footprints: Footprints, names: list[str]) -> FootprintFeatures:
    """Those outside the region or off its forest are dropped, and counted."""
    cols, rows = np.floor(site.grid.pixels(footprints.lon, footprints.lat, LONLAT))
    x, reason = np.full((len(cols), len(names)), np.nan, np.float32), np.full(len(cols), OUTSIDE, np.uint8)

    groups = by_square(cols, rows, np.flatnonzero(site.grid.holds(cols, rows)))
    places = [np.array([cols[group], rows[group]], int) for group in groups]
    read, label = (
        partial(_read, site.stack, site.ground, names),
        "Footprints" if site.stack.is_remote else None,
    )
    for group, (why, seen) in zip(groups, on_workers(read, places, site.workers, label), strict=True):
        reason[group], x[group[why == MAPPED]] = why, seen
    sampled = FootprintFeatures(footprints, x, reason)
    for code in np.unique(reason[(reason != MAPPED) & ~is_unseen(reason)]).tolist():
        sampled = sampled.without(sampled.reason == code, Reason(code).name.lower())
    return sampled


def _read(stack: Stack, ground: Ground, names: list[str], places: Array) -> tuple[Array, Array]:
    """The reason at each of some columns and rows, and the features of those that are mapped."""
    col, row = places
    window, at = around(np.r_[col, col + 1], np.r_[row, row + 1]), (row - row.min(), col - col.min())
    wanted = np.full((window.height, window.width), OUTSIDE, np.uint8)
    wanted[at] = ground.reasons(window)[0][at]
    pixels = stack.read(window, names, wanted)
    seen = np.ravel_multi_index(at, wanted.shape)[pixels.valid[at]]
    return pixels.reason[at], pixels.rows.T[pixels.selected.places(seen)]
