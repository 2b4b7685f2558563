"""With no --region, infers what ground imagery with holes covers, so that cut-out cloud stays in the total."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import shapely

from forestmass.errors import InputError
from forestmass.imagery.scene import Footprint, Scene
from forestmass.imagery.selection import some_of
from forestmass.imagery.view import GLARE
from forestmass.notices import assume
from forestmass.reasons import Reason
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.grid.patches import window_around
from forestmass_tiles.read.fill import BRIGHT_FILLS, is_sure_fill

_CELLS = 600  # across the coarse grid on which a footprint is found
_MAX_HOLES = 0.002  # of the footprint: more holes than this were cut out on purpose
_MAX_DOUBTFUL = 0.01  # of the footprint: smaller gaps at its edge may be counted either way
_BOXED = 0.35  # of the file's edge: imagery that reaches more of it was clipped to a box, not to a boundary
_DARK_FILLS = (0, -1, -999)
_STRIPED_SINCE = date(2003, 5, 31)  # when Landsat 7's scan line corrector failed


def with_footprints(scenes: Sequence[Scene], *, must_be_sure: bool) -> list[Scene]:
    """The scenes, with a footprint on those whose fill may be cut-out cloud, or the gaps between scan lines.

    Gaps at the edge may be cloud, or the shape of a boundary. With `must_be_sure`, an unclear case is refused.
    """
    if not (suspects := [scene for scene in scenes if _may_have_holes(scene)]):
        return list(scenes)
    from scipy.ndimage import binary_erosion, binary_fill_holes

    grid, is_exact = _coarse_grid(scenes)
    rows, cols = np.indices((grid.height, grid.width)) + 0.5
    views: dict[object, Array] = {}
    frame, sure = np.zeros((2, grid.height, grid.width), bool)
    for index, scene in enumerate(scenes):
        at = scene.grid.pixels(*grid.world(cols, rows), grid.crs)
        seen = _seen(scene, *at)
        frame |= scene.grid.holds(*at) & _may_have_holes(scene)
        sure |= _hull(seen) if _is_striped(scene) else seen
        views[scene.overpass or index] = seen | views.get(scene.overpass or index, False)
    filled = binary_fill_holes(sure)
    is_cut = (filled & ~sure).sum() > _MAX_HOLES * filled.sum()
    is_boxed = frame.any() and sure[frame & ~binary_erosion(frame)].mean() > _BOXED
    widest = frame if is_cut and is_boxed else np.any([_hull(seen) for seen in views.values()], axis=0)
    doubtful = widest & ~filled
    names = [scene.name for scene in suspects]
    if (share := doubtful.sum() / max(filled.sum(), 1)) <= _MAX_DOUBTFUL:
        filled |= doubtful & is_cut
    elif must_be_sure and (is_cut or is_boxed):
        raise InputError(
            f"{names[0]}: it has gaps at its edge, of {share:.0%} of its area, which may be clouds that were cut out "
            "or ground that is not wanted. Give --region, to say what ground the total is for."
        )
    elif must_be_sure:
        assume("imagery.outline_is_boundary", scenes=some_of(names))
    if is_cut and must_be_sure:
        assume("imagery.holes_are_unseen", scenes=some_of(names))
    # A coarse cell on the outline holds pixels from both sides of it, so it is left out.
    inside = filled if is_exact else binary_erosion(filled, np.ones((3, 3)), border_value=1) & frame
    footprint = Footprint(grid, inside.tobytes())
    return [replace(scene, footprint=footprint) if _may_have_holes(scene) else scene for scene in scenes]


def _is_striped(scene: Scene) -> bool:
    return scene.sensor == "ETM+" and bool(scene.dates and scene.dates[1] >= _STRIPED_SINCE)


def _may_have_holes(scene: Scene) -> bool:
    is_stack = len(scene.bands["red"].raster.names) > 1
    return is_stack or Reason.NO_SCENE not in scene.masks or _is_striped(scene)


def _coarse_grid(scenes: Sequence[Scene]) -> tuple[Grid, bool]:
    """A grid over all scenes, and whether its cells are exactly their pixels."""
    base = scenes[0].grid
    easting, northing = np.hstack([scene.grid.outline(base.crs) for scene in scenes])
    whole = base.crop(window_around(base, easting, northing, base.crs))
    step = math.ceil(max(whole.width, whole.height) / _CELLS)
    return whole.coarsen(step, step), step == 1 and all(scene.grid.offset_in(base) for scene in scenes)


def _seen(scene: Scene, cols: Array, rows: Array) -> Array:
    """Whether the scene has anything but fill at these of its pixel positions."""
    marking_fill = ((asset, rule) for asset, rule in scene.quality if Reason.NO_SCENE in rule.masks)
    asset, rule = next(marking_fill, (scene.bands["nir"], None))
    raster, places = asset.raster, scene.grid.world(cols, rows)
    cols, rows = np.floor(np.nan_to_num(raster.grid.pixels(*places, scene.grid.crs), nan=-1))
    seen = np.zeros(cols.shape, bool)
    for tile in raster.grid.tiles(2048):
        across, down = cols - tile.col_off, rows - tile.row_off
        if (here := raster.grid.crop(tile).holds(across, down)).any():
            stored = raster.read(tile, [asset.band])[0][down[here].astype(int), across[here].astype(int)]
            if rule:
                seen[here] = rule.reasons(stored) != Reason.NO_SCENE
            else:
                is_bright = np.isin(stored, BRIGHT_FILLS) & (stored * asset.scale + asset.offset > GLARE)
                is_dark = np.isin(stored, _DARK_FILLS)
                seen[here] = ~(is_sure_fill(stored) | is_bright | is_dark | (stored == raster.nodata))
    return seen


def _hull(seen: Array) -> Array:
    """The cells within the convex hull of a mask."""
    rows = np.flatnonzero(seen.any(axis=1))
    ends = [seen[rows].argmax(axis=1), seen.shape[1] - 1 - seen[rows, ::-1].argmax(axis=1)]
    hull = shapely.multipoints(np.column_stack([np.concatenate(ends), np.tile(rows, 2)])).convex_hull
    shapely.prepare(hull)
    return np.asarray(seen | shapely.intersects_xy(hull, *np.indices(seen.shape)[::-1]))
