"""What one scene shows of a window."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from rasterio.windows import Window

from forestmass.imagery.scene import BANDS, Asset, Scene
from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.resample import nearest

# Reflectance beyond these is fill: -0.2 is what a Level-2 zero scales to.
DARKEST, BRIGHTEST = -0.19999, 1.99999
GLARE = 0.99  # no ground is this bright in all six bands, but fills such as 255, 9999 and 65535 are


@dataclass(frozen=True)
class View:
    """Each pixel's reason, and six bands that become reflectance with `scale` and `offset`."""

    reason: Array
    counts: Array | None = None  # None where no wanted pixel is clear
    scale: tuple[float, ...] = (1.0,) * 6
    offset: tuple[float, ...] = (0.0,) * 6

    def reflectance(self, band: int, where: Array | None = None, out: Array | None = None) -> Array:
        """One band as float32: the whole window, or the pixels `where` is true."""
        assert self.counts is not None
        counts = self.counts[band] if where is None else self.counts[band][where]
        result: Array = np.multiply(counts, np.float32(self.scale[band]), out=out, dtype=np.float32)
        result += np.float32(self.offset[band])
        return result


def view_of(scene: Scene, grid: Grid, window: Window, wanted: Array) -> View:
    """The window, by nearest pixel. The bands are read only if a wanted pixel is clear."""

    def read(asset: Asset) -> Array:
        values: Array = nearest(asset.raster.grid, grid, window)(
            partial(asset.raster.read, bands=[asset.band])
        )[0]
        return values

    reason = np.zeros(wanted.shape, np.uint8)
    for asset, rule in scene.quality:
        reason = np.where(reason == MAPPED, rule.reasons(read(asset)), reason)
        if not (wanted & (reason == MAPPED)).any():
            return View(reason)
    assets = [scene.bands[name] for name in BANDS]
    view = View(
        reason, np.stack([read(a) for a in assets]), *zip(*((a.scale, a.offset) for a in assets), strict=True)
    )
    _mark_fill(scene, view)
    return view


def _mark_fill(scene: Scene, view: View) -> None:
    """Fill is the declared nodata, NaN, impossible reflectance, or no light or glare in every band."""
    counts, reason = view.counts, view.reason
    assert counts is not None
    low, high = counts.min(axis=0), counts.max(axis=0)
    limits = (np.array([[DARKEST], [BRIGHTEST], [GLARE]]) - view.offset) / view.scale
    least, most, glare = limits.max(axis=1).tolist()
    if counts.dtype.kind in "iu":  # whole numbers compare without widening the array
        least, most, glare = math.floor(least), math.ceil(most), math.ceil(glare)
    if min(view.offset) < 0:  # counts with an offset keep zero for fill
        least = max(least, 0)
    good = (low > least) & (high < most) & (high > 0) & (low < glare)
    for value in {asset.raster.nodata for asset in scene.bands.values()}:
        if value is not None and least < value < most:
            good &= (counts != counts.dtype.type(value)).all(axis=0)
    bad = ~good & (reason == MAPPED)
    if bad.any():
        # Without a quality band, only the bands can say where the scene ends.
        alike = (low == high) | np.isnan(np.fmax.reduce(counts, axis=0))
        beyond = alike & (Reason.NO_SCENE not in scene.masks)
        reason[bad] = np.where(beyond[bad], Reason.NO_SCENE, Reason.MISSING_BAND)
