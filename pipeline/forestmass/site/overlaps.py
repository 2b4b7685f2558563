"""Files that are given as tiles of one raster, but hold different values for the same ground."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.notices import assume
from forestmass.site import Site
from forestmass.site.grid import pixel_m
from forestmass_tiles.grid import LONLAT, Array, Grid, reproject
from forestmass_tiles.grid.coverage import Coverage
from forestmass_tiles.grid.patches import PATCH, spread_points
from forestmass_tiles.grid.resample import nearest, reaches
from forestmass_tiles.read.mosaic import FloatReader, Mosaic
from forestmass_tiles.read.raster import Raster
from forestmass_tiles.run.runner import on_threads

MARGIN = 0.2  # of a file: smaller overlaps are not read. Neighbouring Sentinel-2 tiles share 9%
MOST = 0.5  # of a file: one that shares more with another is a version of it, not its neighbour
FINER = 1.5  # a file whose pixels are this many times smaller is a local refinement of the other
# The relative difference, over a whole file, that rounding and that resampling can explain.
ROUNDING, RESAMPLING = 0.002, 0.05
_POINTS, _PATCHES = 7, 49  # points across a file, to measure overlaps; patches, to compare values


def check_overlaps(
    mosaic: Mosaic, values: FloatReader, site: Site, *, of_classes: bool = False, finer_wins: bool = False
) -> None:
    """Refuse overlapping files that disagree, such as two years. Margins, copies and finer insets pass."""
    if len(mosaic.rasters) < 2:
        return

    @cache
    def patches(file: Grid) -> list[Window]:
        coverage = site.coverage
        return (
            coverage.patches_of(file, _PATCHES, PATCH)
            if coverage.is_sparse
            else Coverage(file).patches(_PATCHES)
        )

    @lru_cache(maxsize=64)
    def sample(raster: Raster, on: Grid) -> Array:
        """A file's values in patches of a grid, as (patch, band, row, column)."""
        read = partial(values, raster)
        return np.array(on_threads(lambda at: nearest(raster.grid, on, at)(read), patches(on), site.workers))

    rasters = [raster for raster in mosaic.rasters if reaches(raster.grid, site.grid, site.grid.window)]
    for base, other, share in _overlapping(rasters):
        ratio = pixel_m(base.grid) / pixel_m(other.grid)
        if ratio < 1 / FINER:  # this pair is compared when the coarser file is the base
            assume("rasters.finer_wins", finer=base.name, coarser=other.name)
        elif ratio < FINER or (share > MOST and not finer_wins):
            _compare(base, other, partial(sample, on=base.grid), share, of_classes=of_classes)


def _overlapping(rasters: list[Raster]) -> Iterator[tuple[Raster, Raster, float]]:
    """Each file with each other one that covers more than a margin of it, and that share."""
    places = [raster.grid.world(*spread_points(raster.grid, _POINTS), LONLAT) for raster in rasters]

    @cache
    def in_crs(crs: str) -> tuple[Array, Array]:
        return reproject(LONLAT, crs, *np.swapaxes(places, 0, 1))

    for other in rasters:
        shares = other.grid.holds(*other.grid.pixels(*in_crs(other.grid.crs))).mean(axis=(1, 2))
        for at in np.flatnonzero(shares > MARGIN):
            if rasters[at] is not other:
                yield rasters[at], other, float(shares[at])


def _compare(
    base: Raster, other: Raster, sample: Callable[[Raster], Array], in_bounds: float, *, of_classes: bool
) -> None:
    """Refuse two files that differ. `in_bounds` is the share of `base` within the bounds of `other`."""
    first, second = sample(base), sample(other)
    both, aligned = ~np.isnan(first + second), base.grid.offset_in(other.grid) is not None
    if not both.any():
        return
    share = both.sum() / np.count_nonzero(~np.isnan(first))
    if of_classes and in_bounds == 1 and share > MOST and np.ptp([first[both], second[both]]) == 0:
        difference = 1 - share  # masks whose nodata means no forest differ only in where they have a value
    elif of_classes and aligned:
        difference = np.mean(first[both] != second[both])
    elif of_classes:  # resampling moves the edges of classes, and keeps their shares
        codes = np.unique(np.r_[first[both], second[both]], return_inverse=True)[1]
        difference = np.abs(np.bincount(codes, np.repeat([1, -1], both.sum()))).sum() / len(codes)
    else:
        gaps = np.where(both, first - second, 0)
        if not aligned:  # resampling changes pixels, and keeps their sum over a patch
            gaps = gaps.sum(axis=(2, 3), keepdims=True)
        sizes = np.where(both, np.abs(first) + np.abs(second), 0).sum(axis=(0, 2, 3)) / 2
        difference = (np.abs(gaps).sum(axis=(0, 2, 3)) / sizes.clip(1e-30)).max()  # of the worst band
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
