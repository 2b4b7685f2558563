"""Estimates how many bytes a run will read, from the files' headers."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from typing import TypeVar

import numpy as np
import shapely

from forestmass.field.region import Region
from forestmass.imagery.periods import When
from forestmass.imagery.scene import BANDS, Scene
from forestmass.imagery.sources.stac import Item
from forestmass_tiles.grid import LONLAT, Array, Grid, reproject
from forestmass_tiles.grid.shapes import Shapes, in_pixels
from forestmass_tiles.read.raster import Raster

T = TypeVar("T")
_POINTS = 24  # across the region
_MAX_LATTICE_DEGREES = 10  # wider than this, it has only a few points on a scene
_SAMPLE = 200  # scenes or files: of a longer list, so many are measured


def gigabytes(
    seasons: Mapping[When, Sequence[Scene]], region: Region | None, features: Collection[str]
) -> float:
    """The size of the blocks that the region touches, less those that cloud or a limit on the views should spare."""
    touched, total = cache(partial(_touched, region)), 0.0
    for scenes in filter(None, seasons.values()):
        sample, weight = _sample(list(zip(scenes, _shares(scenes, region), strict=True)))
        for scene, share in sample:
            names = [name for name in scene.bands if name in BANDS or any(name in each for each in features)]
            bands = [scene.bands[name] for name in names]
            for assets, part in ((bands, share), ([asset for asset, _ in scene.quality], 1)):
                for raster in {asset.raster.path: asset.raster for asset in assets}.values():
                    blocks = touched(raster.grid, raster.block)
                    least = 1 / max(blocks.sum(), 1) if scene.is_screened else 0  # it needs a block at least
                    total += weight * max(part, least) * (raster.block_bytes() * blocks).sum()
    return float(total / 1e9)


def gigabytes_in(rasters: Sequence[Raster], region: Region | None) -> float:
    """The size of the blocks of these files that the region touches."""
    sample, weight = _sample(rasters)
    return float(
        weight * sum((x.block_bytes() * _touched(region, x.grid, x.block)).sum() for x in sample) / 1e9
    )


def _sample(items: Sequence[T]) -> tuple[list[T], float]:
    """A simple random sample that is always the same, and how many items each one stands for."""
    if len(items) <= _SAMPLE:
        return list(items), 1
    chosen = np.random.default_rng(0).choice(len(items), _SAMPLE, replace=False)
    return [items[at] for at in chosen], len(items) / _SAMPLE


def _touched(region: Region | None, grid: Grid, block: tuple[int, int]) -> Array:
    """For each block of a file, whether the region reaches into it."""
    blocks = grid.coarsen(block[1], block[0])
    if not region:
        return np.ones((blocks.height, blocks.width), bool)
    parts = region.parts_on(blocks)
    if not len(parts):
        return np.zeros((blocks.height, blocks.width), bool)
    return Shapes.of(in_pixels(shapely.convex_hull(parts), region.crs, blocks)).touched(blocks.window, 1)


def _shares(scenes: Sequence[Scene], region: Region | None) -> Array:
    """The share of each scene's blocks that should be needed, from points over the ground."""
    lon, lat = _points(scenes, region)
    views, shares = np.zeros(lon.shape), np.ones(len(scenes))
    in_crs = cache(lambda crs: reproject(LONLAT, crs, lon, lat))
    for at in np.argsort([scene.cloud or 0 for scene in scenes], kind="stable"):
        scene = scenes[at]
        item = Item(dict(scene.item), "") if scene.item else None
        clear = 1 - min((item and item.cloud) or scene.cloud or 0, 1)
        on = np.flatnonzero(scene.grid.holds(*scene.grid.pixels(*in_crs(scene.grid.crs))))
        if item and item.outline and (imaged := shapely.intersects_xy(item.outline, lon[on], lat[on])).any():
            on = on[imaged]
        short = views[on] < (scene.most_views or np.inf)
        # A block is skipped only if cloud hides all of it.
        shares[at] = (short.mean() if len(on) else 1) * clear**0.5
        views[on] += clear**2  # a block is read until its cloudiest pixel has enough
    return shares


def _points(scenes: Sequence[Scene], region: Region | None) -> tuple[Array, Array]:
    """Longitudes and latitudes: a lattice over the region, unless it would miss scenes, and else their centres."""
    grids = list(dict.fromkeys(scene.grid for scene in scenes))
    if region:
        west, south, east, north = region.outline.bounds
        lattice = np.meshgrid(np.linspace(west, east, _POINTS), np.linspace(south, north, _POINTS))
        lon, lat = reproject(region.crs, LONLAT, *np.reshape(lattice, (2, -1)))
        if max(np.ptp(lon), np.ptp(lat)) < _MAX_LATTICE_DEGREES:
            return lon, lat
    centres = np.array([grid.world(grid.width / 2, grid.height / 2, LONLAT) for grid in grids])
    lon, lat = centres[np.unique(centres.round(1), axis=0, return_index=True)[1]].T
    return lon, lat
