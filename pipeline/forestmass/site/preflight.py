"""Quick checks on the rasters before mapping, so that a long job does not end in an error or a wrong total."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError, Problems
from forestmass.field.survey import Survey
from forestmass.field.vectors import Polygons
from forestmass.imagery.sources.catalogues import PREFIX
from forestmass.notices import warn
from forestmass.reasons import MAPPED, Reason
from forestmass.site import Site
from forestmass.site.ground import Mask
from forestmass.site.value_checks import check_values, check_whole_numbers, sample_classes
from forestmass_tiles.grid import LONLAT, Array, on_any
from forestmass_tiles.grid.resample import reaches
from forestmass_tiles.grid.shapes import Shapes
from forestmass_tiles.read.classes import RasterClasses
from forestmass_tiles.read.mosaic import Mosaic

MAX_MISSED = 0.01  # of the region: a DEM or a mask that misses less was merely clipped with a ragged border
_POINTS, _READS = 80, 60  # points across the grid; and how many of those beyond a raster's edge are read
MAX_SEARCHED, _SEARCHED_PATCHES = 2_000_000_000, 1000  # pixels that are searched one by one; a sample of more


def check_site(
    site: Site,
    problems: Problems,
    survey: Survey | None = None,
    *,
    thorough: bool = False,
    may_be_empty: bool = False,
) -> None:
    """Check the rasters' values, and that they cover the region.

    `thorough` takes larger samples. With `may_be_empty`, a site with no forest or no zone is no error.
    """
    check_values(site, problems, survey, thorough=thorough)
    with problems.gather():
        _check_dem_cover(site)
    with problems.gather():
        for mask in site.ground.masks:
            _check_mask(site, mask)
        if site.ground.mask and not may_be_empty:
            _check_some_forest(site, site.ground.mask)
    problems.messages += [
        f"{layer.mosaic.rasters[0].path}: this layer lies outside the region. Check the file and its CRS."
        for layer in site.stack.layers
        if not any(reaches(raster.grid, site.grid, site.grid.window) for raster in layer.mosaic.rasters)
    ]
    for classes, flag in ((site.ground.zones, "--zones"), (site.ground.strata, "--strata")):
        if isinstance(classes, RasterClasses):
            with problems.gather():
                check_whole_numbers(site, classes, flag)
    if not may_be_empty:
        with problems.gather():
            _check_some_zone(site)


def _is_nowhere(site: Site, marks: Callable[[Window], Array], file: str) -> bool:
    """Whether a file `marks` no pixel near the region. A very large one is only sampled, which proves nothing."""
    if site.coverage.pixels <= MAX_SEARCHED:
        return not any(marks(square).any() for square in site.squares(512))
    patches = site.coverage.patches(_SEARCHED_PATCHES)
    if not any(marks(patches[at]).any() for at in np.random.default_rng(0).permutation(len(patches))):
        warn("rasters.none_in_sample", file=file, count=len(patches))
    return False


def _check_some_zone(site: Site) -> None:
    zones, file = site.ground.zones, site.boundaries.zones
    if isinstance(zones, Shapes) and isinstance(file, Polygons) and not len(zones.near(site.grid.window)):
        raise InputError(f"{file.path}: no zone lies in the region. Check --zones-crs.")
    if isinstance(zones, RasterClasses):
        first = zones.mosaic.rasters[0]
        if _is_nowhere(site, lambda at: zones.read(at).known, first.name):
            raise InputError(f"{first.path}: no zone lies in the region. Check the file and its CRS.")


def _missed_share(site: Site, mosaic: Mosaic, is_needed: Callable[[Window], bool]) -> float:
    """Estimate the share of the region that lies beyond a mosaic's files, at pixels where it `is_needed`."""
    grid = site.grid
    cols, rows = site.coverage.points(_POINTS)
    places = (*grid.world(cols + 0.5, rows + 0.5), grid.crs)
    if not (beyond := ~mosaic.covers(*places)).any():
        return 0
    inside = np.ones(len(cols), bool) if site.stack.bounded else on_any(site.sources, *places)
    if region := site.boundaries.region:
        inside &= region.holds(*grid.world(cols + 0.5, rows + 0.5, LONLAT))
    suspects = np.flatnonzero(inside & beyond)
    if not len(suspects):
        return 0
    chosen = np.random.default_rng(0).permutation(suspects)[:_READS]
    confirmed = np.mean([is_needed(Window(int(cols.flat[at]), int(rows.flat[at]), 1, 1)) for at in chosen])
    return float(confirmed * len(suspects) / inside.sum())


def _check_dem_cover(site: Site) -> None:
    if not (dem := site.stack.dem):
        return
    is_only_predictor = not (site.stack.scenes or site.stack.layers)

    def lacks_dem(pixel: Window) -> bool:
        # Water and what the mask leaves out need no elevation.
        reason = site.stack.read(pixel, (), site.ground.reasons(pixel)[0]).reason[0, 0]
        return bool(reason == (Reason.NO_SCENE if is_only_predictor else Reason.NO_DEM))

    if (share := _missed_share(site, dem.mosaic, lacks_dem)) > MAX_MISSED:
        raise InputError(
            f"{dem.mosaic.rasters[0].path}: the DEM misses about {share:.0%} of the region, not counting "
            "what is masked. Add the missing tiles with --dem, or give a --region that it covers."
        )


def _check_mask(site: Site, mask: Mask) -> None:
    if not isinstance(mask.classes, RasterClasses):
        return

    def needs_mask(pixel: Window) -> bool:
        reason = site.stack.read(pixel, (), np.zeros((1, 1), np.uint8)).reason[0, 0]
        # A catalogue has no tiles for the open sea, so its mask need cover only the land that can be mapped.
        return bool(reason == MAPPED if mask.name.startswith(PREFIX) else reason != Reason.OUTSIDE_REGION)

    if (share := _missed_share(site, mask.classes.mosaic, needs_mask)) > MAX_MISSED:
        raise InputError(
            f"{mask.name}: the mask does not reach over about {share:.0%} of the region. "
            "Use a larger mask, or give a --region that it covers."
        )
    if not (mask.codes or mask.ranges):
        codes, _ = sample_classes(site, mask.classes.read)
        mask.refuse_several(codes[codes != 0])


def _check_some_forest(site: Site, mask: Mask) -> None:
    if _is_nowhere(site, lambda at: site.ground.reasons(at)[0] == MAPPED, Path(mask.name).name):
        raise InputError(
            f"{mask.name}: the mask leaves nothing of the region. Check --mask-values, and the mask's CRS."
        )
