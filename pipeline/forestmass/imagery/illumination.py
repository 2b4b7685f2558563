"""SCS+C topographic correction (Soenen et al. 2005).

With slope s, solar zenith z and the angle i between the sun and the ground's normal, each band is fitted as
ρ = a + b·cos i. Then C = a / b, and the corrected reflectance is ρ·(cos s·cos z + C) / (cos i + C).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.imagery.scene import BANDS, Scene
from forestmass.imagery.view import View, view_of
from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.ground import central_pixel

Gradient = tuple[Array, Array]  # rise per metre, to the grid's east and north
MAX_GAIN = 3.0  # beyond it, the correction multiplies mostly noise
MIN_SLOPE_DEGREES = 5
MIN_PIXELS = 200


def cosines(sun: tuple[float, float], grid: Grid, gradient: Gradient) -> tuple[Array, Array]:
    """cos i, and cos s·cos z."""
    zenith, azimuth = np.radians([90 - sun[0], sun[1] - float(central_pixel(grid).north)]).astype(np.float32)
    east, north = gradient
    cos_slope = 1 / np.sqrt(1 + east * east + north * north)
    level = cos_slope * np.cos(zenith)
    return level - cos_slope * np.sin(zenith) * (east * np.sin(azimuth) + north * np.cos(azimuth)), level


def corrected(view: View, scene: Scene, grid: Grid, gradient: Gradient) -> View:
    """The view without terrain shading. Pixels where the correction blows up lose their value."""
    assert scene.sun and scene.correction
    lit, level = cosines(scene.sun, grid, gradient)
    bands, failed = np.empty((len(BANDS), *lit.shape), np.float32), np.zeros(lit.shape, bool)
    for band, c in enumerate(scene.correction):
        view.reflectance(band, out=bands[band])
        if c is not None:
            top, bottom = level + c, lit + c
            failed |= (top <= 0) | (top >= MAX_GAIN * bottom)
            with np.errstate(all="ignore"):
                bands[band] *= top / bottom
    view.reason[failed & (view.reason == MAPPED)] = Reason.CORRECTION_FAILED
    return View(view.reason, bands)


def with_correction(
    scene: Scene, windows: list[Window], gradient: Callable[[Grid, Window], Gradient]
) -> Scene:
    """The scene with C fitted to the sunlit, clear slopes in some windows of its own grid."""
    if scene.sun is None:
        raise InputError(
            f"{scene.name}: topographic correction needs the sun's position, and there is no MTL. "
            "Set --sun-elevation and --sun-azimuth."
        )
    grid, samples = scene.grid.north_up(), [np.empty((1 + len(BANDS), 0))]
    for window in windows:
        east, north = gradient(grid, window)
        lit, _ = cosines(scene.sun, grid, (east, north))
        slopes = (np.hypot(east, north) >= np.tan(np.radians(MIN_SLOPE_DEGREES))) & (lit > 0)
        if slopes.any() and (view := view_of(scene, grid, window, slopes)).counts is not None:
            use = slopes & (view.reason == MAPPED)
            samples.append(np.array([lit[use], *(view.reflectance(b, use) for b in range(len(BANDS)))]))
    sample = np.hstack(samples)
    terms = np.vstack([np.ones(sample.shape[1]), sample])
    shading = tuple((terms[:2] @ terms.T).ravel().tolist())
    return replace(scene, shading=shading, correction=_fit([shading]))


def share_correction(scenes: list[Scene]) -> list[Scene]:
    """Give the pieces of one overpass one C, fitted to them all, so that they meet with no seam."""
    return [
        replace(
            scene, correction=_fit([other.shading for other in scenes if other.overpass == scene.overpass])
        )
        if scene.overpass
        else scene
        for scene in scenes
    ]


def _fit(shadings: list[tuple[float, ...]]) -> tuple[float | None, ...]:
    """C per band, from the sums of 1 and of cos i, each times (1, cos i, the bands). None for no shading."""
    sums = np.sum(shadings, axis=0).reshape(2, -1)
    count, lit, lit_squared = sums[0, 0], sums[0, 1], sums[1, 1]
    if count < MIN_PIXELS or lit_squared / count - (lit / count) ** 2 < 1e-6:
        return (None,) * len(BANDS)
    intercepts, slopes = np.linalg.solve(sums[:, :2], sums[:, 2:])
    return tuple(float(a / b) if b > 0 else None for a, b in zip(intercepts, slopes, strict=True))
