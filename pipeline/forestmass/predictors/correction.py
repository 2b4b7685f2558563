"""Fits the topographic correction of a stack's scenes."""

from dataclasses import replace

import numpy as np
from rasterio.windows import Window

from forestmass.imagery.illumination import Gradient, share_correction, with_correction
from forestmass.imagery.scene import Scene
from forestmass.notices import warn
from forestmass.predictors.dem import Dem
from forestmass.predictors.stack import Stack
from forestmass_tiles.grid import Grid
from forestmass_tiles.grid.coverage import MAX_PIXELS, Coverage
from forestmass_tiles.run.runner import on_threads

_PATCH, _PATCHES = 128, 64  # pixels a side, and how many are drawn from those that the DEM covers


def with_corrections(stack: Stack, coverage: Coverage, workers: int | None) -> Stack:
    """The stack with a correction fitted to each scene. Without a DEM it is left as it is."""
    if not (dem := stack.dem):
        return stack
    seasons = {
        name: tuple(
            share_correction(on_threads(lambda scene: _corrected(scene, dem, coverage), scenes, workers))
        )
        for name, scenes in stack.seasons.items()
    }
    stack = replace(stack, seasons=seasons)
    for scene in stack.scenes:
        if scene.correction and not any(scene.correction):
            warn("illumination.no_shading", scene=scene.name)
    return stack


def _corrected(scene: Scene, dem: Dem, coverage: Coverage) -> Scene:
    def gradient(grid: Grid, window: Window) -> Gradient:
        terrain = dem.terrain(grid, window)
        return terrain.east, terrain.north

    if scene.terrain_corrected:
        return scene
    grid = scene.grid.north_up()
    if grid.width * grid.height > MAX_PIXELS:  # a country's mosaic, of which the region may be a speck
        return with_correction(scene, coverage.patches_of(grid, _PATCHES, _PATCH), gradient)
    windows = grid.tiles(_PATCH)
    cols, rows = np.array([(w.col_off + w.width / 2, w.row_off + w.height / 2) for w in windows]).T
    covered = np.flatnonzero(dem.mosaic.covers(*grid.world(cols, rows), grid.crs))
    chosen = np.random.default_rng(0).permutation(covered if len(covered) else len(windows))[:_PATCHES]
    return with_correction(scene, [windows[index] for index in sorted(chosen)], gradient)
