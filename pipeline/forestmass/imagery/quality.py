"""What a scene's quality bands say of each pixel."""

import math
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from rasterio.windows import Window

from forestmass.imagery.scene import Asset, Quality, QualityRule, reason_table
from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.compiled import kernel
from forestmass_tiles.grid import Array, Grid, overlap, padded, within
from forestmass_tiles.grid.ground import central_pixel
from forestmass_tiles.grid.resample import aligned, nearest, source_window
from forestmass_tiles.read.raster import Want

HAZY = 2  # a temporary reason: worse than clear, better than any gap. Composites count it as MAPPED
_CLOUD, _SHADOW = Reason.CLOUD.value, Reason.SHADOW.value


def quality_wants(quality: Quality, grid: Grid, window: Window, asked: Array) -> Iterator[Want]:
    """The reads that `quality_of` will make, for prefetching."""
    for asset, rule in quality:
        source, margin = asset.raster.grid, _margin(rule, asset.raster.grid)
        exact = not margin and aligned(source, grid, window)
        part = padded(source_window(source, grid, window), margin)
        yield Want(asset.raster, [asset.band], part, asked if exact else None)


def quality_of(quality: Quality, grid: Grid, window: Window, asked: Array) -> Array:
    """The reason of each pixel that is `asked` about, or HAZY."""
    reason = None
    for asset, rule in quality:
        source = asset.raster.grid
        if same := aligned(source, grid, window):
            found = _reasons(asset, rule, asked, same)[0]
        else:
            found = nearest(source, grid, window)(partial(_reasons, asset, rule, None))[0]
        reason = found if reason is None else np.maximum(reason, found * (reason <= HAZY))
    return np.zeros(asked.shape, np.uint8) if reason is None else reason


def _reasons(asset: Asset, rule: QualityRule, asked: Array | None, window: Window) -> Array:
    """The reasons on the quality band's own grid, so that cloud's buffer does not depend on the output grid."""
    source = asset.raster.grid
    margin = _margin(rule, source)
    wider = padded(window, margin) if margin else window
    values = asset.raster.read(wider, [asset.band], wanted=None if margin else asked)
    reason = np.empty(values.shape, np.uint8)
    _look_up(_table(rule), rule.codes(values).ravel(), reason.ravel())
    if (part := overlap(wider, source.window)) != wider:
        inner, reason = reason, np.full_like(reason, Reason.NO_SCENE)
        if part:
            reason[within(part, wider)] = inner[within(part, wider)]
    if not margin:
        return reason
    reach = np.array([math.isqrt(margin**2 - row**2) for row in range(-margin, margin + 1)])
    result = reason[within(window, wider)].copy()
    for cause in (_CLOUD, _SHADOW):
        _widen(reason[0], cause, reach, np.empty((wider.height, window.width), np.uint8), result[0])
    return result


@cache
def _margin(rule: QualityRule, source: Grid) -> int:
    """The buffer around cloud, in pixels. `_widen` keeps distances in a byte, with 255 for none."""
    return min(round(rule.margin_m / float(central_pixel(source).height)), 254) if rule.margin_m else 0


@cache
def _table(rule: QualityRule) -> Array:
    table = reason_table(rule).copy()
    if rule.hazy:
        table[(table == MAPPED) & (np.arange(len(table)) & rule.hazy[0] == rule.hazy[1])] = HAZY
    return table


@kernel
def _look_up(table: Array, values: Array, out: Array) -> None:
    for at in range(len(out)):
        out[at] = table[values[at]]


@kernel
def _widen(bordered: Array, cause: int, reach: Array, distances: Array, out: Array) -> None:
    """Give `cause` to the clear pixels within a disc of one that has it. `reach` is the disc's half-width by row."""
    margin, code = len(reach) // 2, np.uint8(cause)
    for row in range(len(bordered)):
        along = distances[row]
        for col in range(len(along)):
            along[col] = 255
        for step in range(margin, -1, -1):
            left, right, far = bordered[row, margin - step :], bordered[row, margin + step :], np.uint8(step)
            for col in range(len(along)):
                along[col] = far if (left[col] == code) | (right[col] == code) else along[col]
    for row in range(len(out)):
        line = out[row]
        for down in range(len(reach)):
            along, limit = distances[row + down], np.uint8(reach[down])
            for col in range(len(line)):
                line[col] = code if (along[col] <= limit) & (line[col] <= HAZY) else line[col]
