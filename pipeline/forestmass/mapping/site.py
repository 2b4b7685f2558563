"""A run's ground: its grid, predictors and boundaries, planned before any tile is read."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rasterio.windows import Window

from forestmass.errors import Problems
from forestmass.imagery.illumination import Gradient, share_correction, with_correction
from forestmass.imagery.scene import Scene
from forestmass.imagery.selection import say_what_is_masked
from forestmass.mapping.grid import choose_grid
from forestmass.mapping.ground import Land
from forestmass.mapping.inputs import Inputs
from forestmass.options.groups import Settings
from forestmass.predictors.dem import Dem
from forestmass.predictors.stack import Predictors
from forestmass_tiles.grid import Grid
from forestmass_tiles.runner import on_threads, raster_work

log = logging.getLogger(__name__)
_PATCH, _PATCHES = 128, 64  # of a scene, for fitting its topographic correction


@dataclass(frozen=True)
class Site:
    """`sources` are the grids of the rasters whose footprint stands in for a region."""

    inputs: Inputs
    predictors: Predictors
    land: Land
    sources: list[Grid]

    @property
    def grid(self) -> Grid:
        """The output grid."""
        return self.predictors.grid

    @property
    def is_whole(self) -> bool:
        """Whether every raster of predictors could be opened."""
        settings, opened = self.inputs.settings, self.predictors
        asked = bool(settings.imagery), bool(settings.dem), len(settings.layer)
        return asked == (bool(opened.scenes), bool(opened.dem), len(opened.layers))

    @classmethod
    def of(cls, inputs: Inputs, scenes: list[Scene], *, footprint_only: bool = False) -> "Site":
        """With `footprint_only`, the part of the region beyond the scenes is left out of it."""
        return cls.planned(inputs, scenes, footprint_only=footprint_only).corrected()

    @classmethod
    def planned(cls, inputs: Inputs, scenes: list[Scene], *, footprint_only: bool = False) -> "Site":
        """As `of`, but from the files' headers alone: the scenes are not yet corrected."""
        if scenes:
            sources = [scene.grid for scene in scenes]
            say_what_is_masked(scenes)
        else:
            first = inputs.layers[0] if inputs.layers else inputs.dem
            sources = [raster.grid for raster in first.mosaic.rasters] if first else []
        grid = choose_grid(inputs, sources, within_sources=footprint_only)
        bounded = inputs.region is not None and not footprint_only
        predictors = Predictors(grid, tuple(scenes), inputs.dem, inputs.layers, bounded)
        return cls(inputs, predictors, Land.on(grid, inputs), sources)

    def corrected(self) -> "Site":
        """The site with a topographic correction fitted to each scene, if that is asked for."""
        dem, settings = self.inputs.dem, self.inputs.settings
        if not (dem and settings.topographic_correction):
            return self
        each = on_threads(lambda scene: _corrected(scene, dem), self.predictors.scenes, settings.workers)
        for scene in (scenes := share_correction(each)):
            if scene.correction and not any(scene.correction):
                log.warning(
                    "%s: its clear slopes show no shading to fit, so it is left uncorrected", scene.name
                )
        return replace(self, predictors=replace(self.predictors, scenes=tuple(scenes)))


def open_site(settings: Settings, scratch: Path, problems: Problems) -> Site | None:
    """What cannot be opened is noted in `problems` and left out. None if that leaves no ground to check."""
    inputs, scenes, site = Inputs.open(settings, problems), [], None
    with problems.gather():
        scenes = inputs.scenes(scratch)
    has_footprint = scenes or (not settings.imagery and len(inputs.layers) == len(settings.layer))
    has_bounds = inputs.region if settings.region else has_footprint
    if has_bounds and (scenes or inputs.layers or inputs.dem):
        with problems.gather():
            site = Site.planned(inputs, scenes)
            site = site.corrected()
    return site


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Raster work with a temporary folder for unpacked bundles, for commands that cannot resume."""
    with TemporaryDirectory(prefix="forestmass-") as folder, raster_work():
        yield Path(folder)


def _corrected(scene: Scene, dem: Dem) -> Scene:
    def gradient(grid: Grid, window: Window) -> Gradient:
        terrain = dem.terrain(grid, window)
        return terrain.east, terrain.north

    grid = scene.grid.north_up()
    windows = grid.tiles(_PATCH)
    cols, rows = np.array([(w.col_off + w.width / 2, w.row_off + w.height / 2) for w in windows]).T
    covered = np.flatnonzero(dem.mosaic.covers(*grid.world(cols, rows), grid.crs))
    chosen = np.sort(
        np.random.default_rng(0).permutation(covered if len(covered) else len(windows))[:_PATCHES]
    )
    return with_correction(scene, [windows[index] for index in chosen], gradient)
