"""Checks on the rasters that take a moment, so that no long job fails or misleads at its end."""

from collections.abc import Callable

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError, Problems
from forestmass.field.vectors import Polygons
from forestmass.mapping.ground import Mask
from forestmass.mapping.site import Site
from forestmass.options.ground import MaskOptions
from forestmass.reasons import Reason
from forestmass_tiles.classes import RasterClasses
from forestmass_tiles.grid import Array, around, on_any, overlap, padded
from forestmass_tiles.mosaic import Mosaic
from forestmass_tiles.resample import reaches
from forestmass_tiles.runner import on_threads
from forestmass_tiles.shapes import Shapes

MAX_MISSED = 0.01  # of the region: less than this beyond a DEM's or a mask's edge is a ragged border
_POINTS, _LOOKS = 80, 60


def check_mask_choice(options: MaskOptions, problems: Problems) -> None:
    """A model of forest is never spread over farmland unasked."""
    if bool(options.masks) == options.all_land:
        problems.messages.append(
            "Give --mask or --all-land, not both."
            if options.masks
            else "Say where the forest is with --mask, or set --all-land if the plots stand for all land here."
        )


def check_site(site: Site, problems: Problems, *, thorough: bool = False, may_be_empty: bool = False) -> None:
    """With `thorough`, a scene's worth of the DEM is searched for undeclared fill; else a small sample."""
    with problems.gather():
        _check_dem_values(site, thorough)
    with problems.gather():
        _check_dem_reach(site)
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
    zones, file = site.ground.zones, site.boundaries.zones
    if (
        isinstance(zones, Shapes)
        and isinstance(file, Polygons)
        and not (may_be_empty or len(zones.near(site.grid.window)))
    ):
        problems.messages.append(f"{file.path}: no zone lies in the region. Check --zones-crs.")


def _check_dem_values(site: Site, thorough: bool) -> None:
    if not (dem := site.stack.dem):
        return
    looks = []
    for raster in dem.mosaic.rasters:
        cols, rows = np.clip(
            np.nan_to_num(raster.grid.pixels(*site.grid.outline(), site.grid.crs)), -1e9, 1e9
        )
        if part := overlap(padded(around(cols, rows), 2), raster.grid.window):
            tiles = [
                Window(w.col_off + part.col_off, w.row_off + part.row_off, w.width, w.height)
                for w in raster.grid.crop(part).tiles(256)
            ]
            looks += [(raster, tile) for tile in tiles]
    if len(looks) > (most := 1024 if thorough else 16):
        looks = [looks[index] for index in np.linspace(0, len(looks) - 1, most).astype(int)]
    on_threads(lambda look: dem.metres(*look).size, looks, site.workers)


def _missed_share(site: Site, mosaic: Mosaic, matters: Callable[[Window], bool]) -> float:
    """The share of the region that lies beyond a mosaic's files and `matters`, from a lattice of pixels."""
    grid, steps = site.grid, (np.arange(_POINTS) + 0.5) / _POINTS
    cols, rows = (
        np.floor(axis).astype(int).ravel() for axis in np.meshgrid(steps * grid.width, steps * grid.height)
    )
    places = (*grid.world(cols + 0.5, rows + 0.5), grid.crs)
    inside = on_any(site.sources, *places) | site.stack.bounded
    beyond = ~mosaic.covers(*places)
    if site.ground.region and beyond.any():
        inside &= _in_region(site, cols, rows)
    suspects = np.flatnonzero(inside & beyond)
    if not len(suspects):
        return 0
    looked = np.random.default_rng(0).permutation(suspects)[:_LOOKS]
    confirmed = np.mean([matters(Window(int(cols[at]), int(rows[at]), 1, 1)) for at in looked])
    return float(confirmed * len(suspects) / inside.sum())


def _in_region(site: Site, cols: Array, rows: Array) -> Array:
    assert site.ground.region
    inside = np.zeros(len(cols), bool)
    for row in np.unique(rows).tolist():
        inside[rows == row] = site.ground.region.inside(Window(0, row, site.grid.width, 1))[
            0, cols[rows == row]
        ]
    return inside


def _check_dem_reach(site: Site) -> None:
    if not (dem := site.stack.dem):
        return

    alone = not (site.stack.scenes or site.stack.layers)

    def lacks_dem(pixel: Window) -> bool:
        # Water and what the mask leaves out need no elevation.
        reason = site.stack.read(pixel, (), site.ground.reasons(pixel)[0]).reason[0, 0]
        return bool(reason == (Reason.NO_SCENE if alone else Reason.NO_DEM))

    if (share := _missed_share(site, dem.mosaic, lacks_dem)) > MAX_MISSED:
        raise InputError(
            f"{dem.mosaic.rasters[0].path}: the DEM misses about {share:.0%} of the region, not counting "
            "what is masked. Add the missing tiles with --dem, or give a --region that it covers."
        )


def _check_mask(site: Site, mask: Mask) -> None:
    if isinstance(mask.classes, RasterClasses):

        def is_region(pixel: Window) -> bool:
            return bool(
                site.stack.read(pixel, (), np.zeros((1, 1), np.uint8)).reason[0, 0] != Reason.OUTSIDE_REGION
            )

        if (share := _missed_share(site, mask.classes.mosaic, is_region)) > MAX_MISSED:
            raise InputError(
                f"{mask.name}: the mask does not reach over about {share:.0%} of the region. "
                "Use a larger mask, or give a --region that it covers."
            )
        if not (mask.codes or mask.ranges):
            rasters = mask.classes.mosaic.rasters
            values = np.concatenate([r.values(window).ravel() for r in rasters for window in r.patches(8)])
            mask.refuse_several(values[np.abs(values) > 0])


def _check_some_forest(site: Site, mask: Mask) -> None:
    if all(site.ground.reasons(window)[0].all() for window in site.grid.tiles(512)):
        raise InputError(
            f"{mask.name}: the mask leaves nothing of the region. Check --mask-values, and the mask's CRS."
        )
