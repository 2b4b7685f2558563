"""Many scenes as one: the median of each pixel's clear views."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from rasterio.windows import Window

from forestmass.imagery.illumination import Gradient, corrected
from forestmass.imagery.scene import BANDS, Scene
from forestmass.imagery.view import View, view_of
from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.resample import reaches


def composite(
    scenes: Sequence[Scene], grid: Grid, window: Window, wanted: Array, gradient: Callable[[], Gradient]
) -> tuple[View, Array]:
    """The window's imagery, and how many clear views each pixel had."""
    overpasses: dict[object, list[View]] = {}
    for index, scene in enumerate(scenes):
        if reaches(scene.grid, grid, window):
            view = view_of(scene, grid, window, wanted)
            if scene.correction and view.counts is not None:
                view = corrected(view, scene, grid, gradient())
            overpasses.setdefault(scene.overpass or index, []).append(view)
    views = [reduce(_join, pieces) for pieces in overpasses.values()]
    if not views:
        return View(np.full(wanted.shape, Reason.NO_SCENE, np.uint8)), np.zeros(wanted.shape, np.uint8)
    if len(views) == 1:
        return views[0], (views[0].reason == MAPPED).view(np.uint8)
    reason = reduce(np.minimum, (view.reason for view in views))
    clear, water = (
        np.asarray(np.sum([view.reason == why.value for view in views], axis=0, dtype=np.uint16))
        for why in (Reason.MAPPED, Reason.WATER)
    )
    reason[water > clear] = Reason.WATER
    seen = [view for view in views if view.counts is not None]
    if len(seen) < 2:
        return View(reason, *((seen[0].counts, seen[0].scale, seen[0].offset) if seen else ())), clear
    return View(reason, _median(seen, clear)), clear


def _join(first: View, second: View) -> View:
    """Two pieces of one overpass: each pixel from the first that sees it clearly."""
    reason = np.minimum(first.reason, second.reason)
    if first.counts is None or second.counts is None:
        only = second if first.counts is None else first
        return View(reason, only.counts, only.scale, only.offset)
    clear = first.reason == MAPPED
    if (first.scale, first.offset) == (second.scale, second.offset):
        return View(reason, np.where(clear, first.counts, second.counts), first.scale, first.offset)
    bands = [np.where(clear, first.reflectance(b), second.reflectance(b)) for b in range(len(BANDS))]
    return View(reason, np.stack(bands))


def _median(views: list[View], clear: Array) -> Array:
    """Per band, the mean of the two middle clear values. Values that are not clear sort to the end."""
    hidden = [view.reason != MAPPED for view in views]
    middles = (np.maximum(clear, 1) - 1) // 2, clear // 2
    ranks = [[middle == rank for rank in range(1, len(views) // 2 + 1)] for middle in middles]
    result = np.empty((len(BANDS), *clear.shape), np.float32)
    for band, out in enumerate(result):
        planes = [view.reflectance(band) for view in views]
        for plane, where in zip(planes, hidden, strict=True):
            np.copyto(plane, np.inf, where=where)
        planes = _sorted(planes)
        lower, upper = planes[0], planes[0].copy()
        for middle, masks in zip((upper, lower), reversed(ranks), strict=True):
            for plane, where in zip(planes[1:], masks, strict=False):
                np.copyto(middle, plane, where=where)
        np.add(lower, upper, out=out)
        out *= 0.5
    return result


def _sorted(planes: list[Array]) -> list[Array]:
    if len(planes) > 12:
        return list(np.sort(planes, axis=0))
    for end in range(1, len(planes)):  # whole planes at a time: many times faster than a sort per pixel
        for at in range(end, 0, -1):
            pair = planes[at - 1], planes[at]
            planes[at - 1], planes[at] = np.minimum(*pair), np.maximum(*pair, out=pair[1])
    return planes
