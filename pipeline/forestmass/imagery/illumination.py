"""SCS+C topographic correction (Soenen et al. 2005).

With slope s, solar zenith z and the angle i between the sun and the ground's normal, each band is fitted as
ρ = a + b·cos i. Then C = a / b, and the corrected reflectance is ρ·(cos s·cos z + C) / (cos i + C).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.imagery.quality import HAZY
from forestmass.imagery.scene import BANDS, Scene
from forestmass.imagery.view import Request, Viewer
from forestmass.reasons import Reason
from forestmass_tiles.compiled import F32, Number, formula, kernel
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.grid.ground import central_pixel, is_turned
from forestmass_tiles.read.raster import fetch_ahead

Gradient = tuple[Array, Array]  # rise per metre, to the east and north of `Terrain`
MAX_GAIN = 3.0  # beyond it, the correction multiplies mostly noise
MIN_SLOPE_DEGREES = 5  # gentler ground shows too little shading to fit
MIN_PIXELS = 200  # to fit C to
_FAILED = Reason.CORRECTION_FAILED.value


def cosines(sun: tuple[float, float], grid: Grid, gradient: Gradient) -> Array:
    """cos i and cos s·cos z, which the kernels call `lit` and `level`."""
    convergence = 0 if is_turned(grid) else float(central_pixel(grid).north)
    zenith, azimuth = np.radians([90 - sun[0], sun[1] - convergence])
    towards_sun = np.sin(zenith) * np.sin(azimuth), np.sin(zenith) * np.cos(azimuth), np.cos(zenith)
    east, north = (np.ascontiguousarray(rise, F32).ravel() for rise in gradient)
    out = np.empty((2, *gradient[0].shape), F32)
    _cosines(east, north, tuple(map(F32, towards_sun)), out[0].ravel(), out[1].ravel())
    return out


@kernel
def _cosines(east: Array, north: Array, sun: tuple[Number, ...], lit: Array, level: Array) -> None:
    for at in range(len(lit)):
        cos_slope = F32(1) / np.sqrt(F32(1) + east[at] * east[at] + north[at] * north[at])
        level[at] = cos_slope * sun[2]
        lit[at] = cos_slope * (sun[2] - east[at] * sun[0] - north[at] * sun[1])


def correct(bands: Array, reason: Array, scene: Scene, grid: Grid, gradient: Gradient) -> None:
    """Take the terrain's shading out of a view's reflectance. Pixels where the correction blows up lose their value."""
    assert scene.sun and scene.correction
    lit, level = cosines(scene.sun, grid, gradient)
    for band, c in zip(bands, scene.correction, strict=False):
        if c is not None:
            _correct(lit.ravel(), level.ravel(), F32(c), band.ravel(), reason.ravel())


@formula
def scs_c(lit: Number, level: Number, c: Number) -> tuple[Number, Number]:
    """The factor on reflectance, and whether it is negative or over MAX_GAIN."""
    top, bottom = level + c, lit + c
    return top / bottom, (top <= F32(0)) | (top >= F32(MAX_GAIN) * bottom)


@kernel
def _correct(lit: Array, level: Array, c: Number, band: Array, reason: Array) -> None:
    for at in range(len(band)):
        gain, failed = scs_c(lit[at], level[at], c)
        band[at] *= gain
        reason[at] = np.uint8(_FAILED) if failed & (reason[at] <= HAZY) else reason[at]


def with_correction(
    scene: Scene, windows: list[Window], gradient: Callable[[Grid, Window], Gradient]
) -> Scene:
    """The scene with C fitted to the sunlit, clear slopes in some windows of its own grid."""
    if scene.sun is None:
        raise InputError(
            f"{scene.name}: topographic correction needs the sun's position, and there is no MTL. "
            "Set --sun-elevation and --sun-azimuth."
        )
    grid, names = scene.grid.north_up(), [name for name in BANDS if name in scene.bands]
    viewer, requests, samples = Viewer.of(scene, names, grid), [], [np.empty((1 + len(names), 0))]
    for window in windows:
        east, north = gradient(grid, window)
        lit = cosines(scene.sun, grid, (east, north))[0]
        slopes = (np.hypot(east, north) >= np.tan(np.radians(MIN_SLOPE_DEGREES))) & (lit > 0)
        if slopes.any():
            requests.append((Request(window, slopes, slopes), lit))
    fetch_ahead(want for request, _ in requests for want in viewer.quality_wants(request))
    views = [viewer.view(request) for request, _ in requests]
    fetch_ahead(want for view in views for want in view.wants())
    for view, (request, lit) in zip(views, requests, strict=True):
        if view.useful.any():
            bands = np.empty((len(names), *lit.shape), F32)
            use = request.wanted & (view.read(bands, as_stored=False) <= HAZY)
            samples.append(np.vstack([lit[use], bands[:, use]]))
    sample = np.hstack(samples)
    terms = np.vstack([np.ones(sample.shape[1]), sample])
    shading = tuple((terms[:2] @ terms.T).ravel().tolist())
    return replace(scene, shading=shading, correction=_fit([shading]))


def share_correction(scenes: list[Scene]) -> list[Scene]:
    """Give the scenes of one overpass one C, fitted to them all, so that they meet with no seam."""

    def shared(scene: Scene) -> Scene:
        shadings = [other.shading for other in scenes if other.overpass == scene.overpass and other.shading]
        return replace(scene, correction=_fit(shadings)) if scene.overpass and scene.shading else scene

    return list(map(shared, scenes))


def _fit(shadings: list[tuple[float, ...]]) -> tuple[float | None, ...]:
    """C per band, from the summed normal equations of the bands on cos i. None for a band with no shading."""
    sums = np.sum(shadings, axis=0).reshape(2, -1)
    count, lit, lit_squared = sums[0, 0], sums[0, 1], sums[1, 1]
    if count < MIN_PIXELS or lit_squared / count - (lit / count) ** 2 < 1e-6:
        return (None,) * len(sums[0, 2:])
    intercepts, slopes = np.linalg.solve(sums[:, :2], sums[:, 2:])
    return tuple(float(a / b) if b > 0 else None for a, b in zip(intercepts, slopes, strict=True))
