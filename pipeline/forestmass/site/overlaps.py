"""Files that are given as tiles of one raster, but hold different values for the same ground."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial

import numpy as np

from forestmass.errors import InputError
from forestmass.notices import assume
from forestmass.site.grid import pixel_m
from forestmass_tiles.grid import LONLAT, Array, Grid, reproject, scattered
from forestmass_tiles.grid.resample import nearest, reaches
from forestmass_tiles.read.mosaic import Mosaic, Values
from forestmass_tiles.read.raster import Raster

MARGIN = 0.2  # of a tile: Sentinel-2's share 9% with a neighbour. Smaller overlaps are not read
MOST = 0.5  # of a file: one that shares more with another is not its neighbour
FINER = 1.5  # times: the least ratio of pixel sizes between a patch and the raster under it
# By how much two files may differ, as a share of the values in the whole of one of them.
ROUNDING, RESAMPLING = 0.002, 0.05
_POINTS, _PATCH, _PATCHES = 7, 64, 49


def check_overlaps(
    mosaic: Mosaic, values: Values, grid: Grid, *, of_classes: bool = False, finer_wins: bool = False
) -> None:
    """Refuse files of which only one can be right, such as two years. Margins, copies and finer patches pass."""
    if len(mosaic.rasters) < 2:
        return

    @lru_cache(maxsize=64)
    def sample(raster: Raster, on: Grid) -> Array:
        """(patch, band, row, column)."""
        read = partial(values, raster)
        return np.array([nearest(raster.grid, on, at)(read) for at in scattered(on.window, _PATCH, _PATCHES)])

    for base, other, share in _overlapping([x for x in mosaic.rasters if reaches(x.grid, grid, grid.window)]):
        ratio = pixel_m(base.grid) / pixel_m(other.grid)
        if ratio < 1 / FINER:  # judged the other way round, by how much of the coarser file it hides
            assume("rasters.finer_wins", finer=base.name, coarser=other.name)
        elif ratio < FINER or (share > MOST and not finer_wins):
            _compare(base, other, partial(sample, on=base.grid), share, of_classes=of_classes)


def _overlapping(rasters: list[Raster]) -> Iterator[tuple[Raster, Raster, float]]:
    """Each file with each other one that covers more than a margin of it, and that share."""
    steps = (np.arange(_POINTS) + 0.5) / _POINTS
    across, down = (axis.ravel() for axis in np.meshgrid(steps, steps))
    places = [x.grid.world(across * x.grid.width, down * x.grid.height, LONLAT) for x in rasters]

    @cache
    def in_crs(crs: str) -> tuple[Array, Array]:
        return reproject(LONLAT, crs, *np.swapaxes(places, 0, 1))

    for other in rasters:
        shares = other.grid.holds(*other.grid.pixels(*in_crs(other.grid.crs))).mean(axis=1)
        for at in np.flatnonzero(shares > MARGIN):
            if rasters[at] is not other:
                yield rasters[at], other, float(shares[at])


def _compare(
    base: Raster, other: Raster, sample: Callable[[Raster], Array], boxed: float, *, of_classes: bool
) -> None:
    """`boxed` is the share of `base` within the bounds of `other`."""
    first, second = sample(base), sample(other)
    both, aligned = ~np.isnan(first + second), base.grid.offset_in(other.grid) is not None
    if not both.any():
        return
    share = both.sum() / np.count_nonzero(~np.isnan(first))
    if of_classes and boxed == 1 and share > MOST and np.ptp([first[both], second[both]]) == 0:
        difference = 1 - share  # masks whose nodata means no forest differ only in where they have a value
    elif of_classes and aligned:
        difference = np.mean(first[both] != second[both])
    elif of_classes:  # resampling moves the edges of classes, and keeps their shares
        codes = np.unique(np.r_[first[both], second[both]], return_inverse=True)[1]
        difference = np.abs(np.bincount(codes, np.repeat([1, -1], both.sum()))).sum() / len(codes)
    else:
        gaps = np.where(both, first - second, 0)
        gaps = gaps if aligned else gaps.sum(axis=(2, 3))  # resampling changes pixels, and keeps their sums
        sizes = np.where(both, np.abs(first) + np.abs(second), 0).sum(axis=(0, 2, 3)) / 2
        difference = (
            np.abs(gaps).swapaxes(0, 1).reshape(len(sizes), -1).sum(axis=1) / sizes.clip(1e-30)
        ).max()
    if share * difference > (ROUNDING if aligned and share > MOST else RESAMPLING):
        means = f"{first[both].mean():.4g} and {second[both].mean():.4g}"
        how = (
            f"their classes differ on {difference:.1%} of it"
            if of_classes
            else f"their values differ by {difference:.1%}, with means of {means}"
        )
        raise InputError(
            f"{base.path}: {other.name} covers the same ground ({share:.0%} of it), and {how}. They are not tiles "
            "of one raster: give only the files of one date and one product."
        )
