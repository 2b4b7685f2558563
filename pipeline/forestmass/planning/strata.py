"""The strata that a plan is drawn in, and how many plots each gets."""

import heapq
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import shapely
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.estimate.ledger import is_unseen
from forestmass.estimate.region import MAX_UNSAMPLED
from forestmass.field.planned import REST
from forestmass.field.vectors import Polygons
from forestmass.notices import assume, warn
from forestmass.planning.blocks import over_blocks
from forestmass.reasons import MAPPED
from forestmass.site import Site
from forestmass.site.ground import Ground
from forestmass_tiles.grid import Array
from forestmass_tiles.grid.ground import area_ha
from forestmass_tiles.read.classes import Classes, ClassWindow

log = logging.getLogger(__name__)

CELLS_A_PLOT = 2  # at least, in any stratum: that leaves room for reserves
MAX_OVERLAP = 0.01  # of the polygons' area: less is only careless digitising
MAX_LISTED = 30  # strata, in the log
_NO_CLASS = np.inf


@dataclass(frozen=True)
class ForestStrata:
    """The forest of each stratum. Those of `codes` come first; a further one is the rest of the forest."""

    ground: Ground
    codes: Array
    names: list[str]
    area_ha: Array
    cells: Array

    @classmethod
    def of(cls, site: Site, least: int) -> "ForestStrata":
        """The site's strata, or else its zones. Those too small for `least` plots join the forest that is in none."""
        file = site.boundaries.strata or site.boundaries.zones
        ground = (
            site.ground if site.ground.strata else Ground.on(site.grid, replace(site.boundaries, strata=file))
        )
        assert ground.strata
        if isinstance(file, Polygons):
            _warn_of_overlaps(file)
        codes, (cells, hectares) = over_blocks(
            site, partial(_count_block, site, ground.strata), _added, "Strata"
        )
        if not (own := (codes != _NO_CLASS) & (cells >= CELLS_A_PLOT * least)).any():
            raise InputError(
                f"No stratum or zone has enough of the region's forest for {least} plots. Check its file and its "
                "CRS, or lower --min-plots."
            )
        names = [ground.strata.name(code) for code in codes[own].tolist()]
        strata = cls(ground, codes[own], names, hectares[own], cells[own].astype(int))
        if own.all():
            return strata
        rest_ha, rest_cells = hectares[~own].sum(), int(cells[~own].sum())
        if (share := rest_ha / hectares.sum()) <= MAX_UNSAMPLED:
            assume("planning.slivers", area=rest_ha)
            return strata
        warn("planning.rest", area=rest_ha, share=share, name=REST)
        return cls(
            ground,
            codes[own],
            [*names, REST],
            np.r_[strata.area_ha, rest_ha],
            np.r_[strata.cells, rest_cells],
        )

    def allocated(self, count: int, least: int, deviations: Array | None) -> Array:
        """Each one's plots: by Neyman's rule with the deviation of a plot in each, and else by area."""
        if count < (needed := least * len(self.names)):
            raise InputError(
                f"--count {count}: {len(self.names):,} strata or zones with {least} plots each take {needed:,}. Raise "
                f"it{', lower --min-plots' * (least > 2)}, or name fewer and larger ones with --stratum-field or "
                "--zone-field. Or plan without them: `run --zones` gives each zone's total from any plan."
            )
        demand = self.area_ha * (1 if deviations is None else deviations)
        plots = allocate(demand, count, least, self.cells // CELLS_A_PLOT)
        if plots.sum() < count:
            raise InputError(
                f"--count {count}: the strata have room for only {plots.sum():,} plots. Lower it."
            )
        rule = "area" if deviations is None or not np.ptp(deviations) else "Neyman's rule"
        log.info("%d strata share the plots by %s, with at least %d in each", len(plots), rule, least)
        for row in islice(zip(self.names, self.area_ha, plots, strict=True), MAX_LISTED):
            log.info("  %s: %.1f ha, %d plots", *row)
        return plots

    def read(self, window: Window) -> ClassWindow:
        """The position of each pixel's stratum among `names`. It is known on the region's forest alone."""
        assert self.ground.strata
        found = _codes(self.ground.strata, window)
        at = np.searchsorted(self.codes, found).clip(max=len(self.codes) - 1)
        at[self.codes[at] != found] = len(self.codes)
        return ClassWindow(at, (at < len(self.names)) & (self.ground.reasons(window)[0] == MAPPED))


def allocate(demand: Array, count: int, least: int, most: Array) -> Array:
    """Whole numbers n from `least` to `most` that add up to `count`, with the lowest Σ demand² / n (Wright 2012).

    With area x deviation as the demand that is Neyman's allocation, and with area alone the proportional one.
    Each further plot goes where it lowers the sum most.

    >>> allocate(np.array([600, 300, 1]), 32, 2, np.full(3, 99)).tolist()
    [20, 10, 2]
    """

    def gains(at: int) -> Iterator[tuple[float, int]]:
        size = float(demand[at])
        return ((-(size**2) / (n * (n + 1)) if n else -np.inf, at) for n in range(least, most[at]))

    best = islice(heapq.merge(*map(gains, range(len(demand)))), count - least * len(demand))
    further = Counter(at for _, at in best)
    return np.array([least + further[at] for at in range(len(demand))])


def _codes(classes: Classes, window: Window) -> Array:
    found = classes.read(window)
    return np.where(found.known, found.codes.astype(float), _NO_CLASS)


def _count_block(site: Site, classes: Classes, block: Window) -> tuple[Array, Array]:
    """The classes on a block's forest, seen or not, and their cells and hectares."""
    if (ground := site.ground.reasons(block)[0]).all():
        return np.empty(0), np.empty((2, 0))
    reason = site.stack.read(block, (), ground).reason
    forest = (reason == MAPPED) | is_unseen(reason)
    codes, which = np.unique(_codes(classes, block)[forest], return_inverse=True)
    return codes, np.array([np.bincount(which), np.bincount(which, area_ha(site.grid, block)[forest])])


def _added(counts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    found, sizes = zip(*counts, strict=True)
    codes, which = np.unique(np.hstack(found), return_inverse=True)
    return codes, np.array([np.bincount(which, size) for size in np.hstack(sizes)])


def _warn_of_overlaps(file: Polygons) -> None:
    first, second = shapely.STRtree(file.geometry).query(file.geometry, "intersects")
    labels = np.array(file.labels)
    pairs = labels[first] < labels[second]
    shared = shapely.area(shapely.intersection(file.geometry[first[pairs]], file.geometry[second[pairs]]))
    if shared.sum() > MAX_OVERLAP * shapely.area(file.geometry).sum():
        earlier, later = (str(labels[each[pairs][shared.argmax()]]) for each in (first, second))
        warn("planning.overlap", file=file.path.name, earlier=earlier, later=later)
