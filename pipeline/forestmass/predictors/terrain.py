"""Slope, aspect and curvature.

Aspect is clockwise from the grid's north, as in GIS programs, or from true north on a grid that `is_turned`.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass_tiles.compiled import F32, Number, elementwise, formula, kernel
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.grid.ground import central_pixel, grid_north, is_turned, spacing_m
from forestmass_tiles.grid.runs import Selection

FLAT = -1  # the aspect of level ground
CIRCULAR = ("aspect_sin", "aspect_cos")
CURVATURES = {"plan_curvature": "planform_curvature", "profile_curvature": "profile_curvature"}
TERRAIN = ("elevation", "slope", "aspect", *CIRCULAR, *CURVATURES)


@dataclass(frozen=True)
class Terrain:
    """A window's elevations with a margin of one pixel, and their rise per ground metre."""

    grid: Grid
    bordered: Array
    east: Array
    north: Array

    @classmethod
    def of(cls, bordered: Array, grid: Grid, window: Window) -> "Terrain":
        """From elevations on the window and one pixel all round it."""
        bordered = np.ascontiguousarray(bordered, F32)
        east, north = np.empty((2, window.height, window.width), F32)
        width, height, shear = spacing_m(grid, window)
        if shear is None:
            _gradients(bordered, F32(width), F32(height), east, north)
        else:
            _gradients(bordered, F32(1), F32(1), east, north)
            north /= height
            east -= shear * north
            east /= width
        if is_turned(grid):
            sine, cosine = grid_north(grid, window)
            east, north = east * cosine + north * sine, north * cosine - east * sine
        return cls(grid, bordered, east, north)

    @property
    def elevation(self) -> Array:
        """The elevations without their margin."""
        return self.bordered[1:-1, 1:-1]

    def fill(self, rows: Mapping[str, Array], pixels: Selection) -> None:
        """Write each named predictor, at the selected pixels, into its row."""
        east, north = pixels.take(self.east), pixels.take(self.north)
        for name, row in rows.items():
            if name in _FROM_GRADIENT:
                elementwise(_FROM_GRADIENT[name])(east, north, row)
            else:
                pixels.take(self.elevation if name == "elevation" else self._curvature(name), row)

    def _curvature(self, name: str) -> Array:
        import richdem

        pixel = central_pixel(self.grid)
        if abs(pixel.width / pixel.height - 1) > 0.01:  # richdem takes the width for both sides
            raise InputError(
                f"Curvature needs square pixels, and these are {pixel.width:.1f} x {pixel.height:.1f} m. "
                "Set --crs to a UTM zone, and --resolution."
            )
        surface = richdem.rdarray(np.nan_to_num(self.bordered, nan=-9999), no_data=-9999)
        surface.geotransform = (0, float(pixel.width), 0, 0, 0, -float(pixel.height))
        curvature: Array = np.asarray(richdem.TerrainAttribute(surface, CURVATURES[name]))[1:-1, 1:-1]
        return np.nan_to_num(curvature).astype(F32)  # 0/0 on level ground


@formula
def horn(first: Number, middle: Number, last: Number) -> Number:
    """Rise per pixel (Horn 1981), from three differences across the pixel, weighted 1, 2, 1."""
    return ((first + middle) + (middle + last)) * F32(1 / 8)


@formula
def _one_sided(behind: Number, centre: Number, ahead: Number) -> Number:
    """Rise per pixel from the neighbours on an axis that have a value. It is still exact on a plane."""
    if ahead != ahead:
        return centre - behind
    return ahead - centre if behind != behind else ((ahead - centre) + (centre - behind)) * F32(0.5)


@kernel
def _gradients(bordered: Array, width: Number, height: Number, east: Array, north: Array) -> None:
    for row in range(len(east)):
        top, middle, low = bordered[row], bordered[row + 1], bordered[row + 2]
        across, up, gaps = east[row], north[row], False
        for col in range(len(across)):
            across[col] = (
                horn(top[col + 2] - top[col], middle[col + 2] - middle[col], low[col + 2] - low[col]) / width
            )
        for col in range(len(across)):
            up[col] = (
                horn(top[col] - low[col], top[col + 1] - low[col + 1], top[col + 2] - low[col + 2]) / height
            )
            gaps |= np.isnan(across[col] + up[col] + middle[col + 1])
        for col in range(len(across) if gaps else 0):
            centre = middle[col + 1]
            if np.isnan(across[col] + up[col] + centre):
                across[col] = _one_sided(middle[col], centre, middle[col + 2]) / width
                up[col] = _one_sided(low[col + 1], centre, top[col + 1]) / height
                if np.isnan(up[col]):  # callers find the gaps from `east` alone
                    across[col] = np.nan


@formula
def _degrees(opposite: Number, adjacent: Number) -> Number:
    """atan2 of two lengths in degrees, by Abramowitz and Stegun's 4.4.49: good to 2e-8, and it allows SIMD."""
    z = min(opposite, adjacent) / max(opposite, adjacent)
    q = z * z
    tail = F32(-0.0752896400) + q * (F32(0.0429096138) + q * (F32(-0.0161657367) + q * F32(0.0028662257)))
    series = F32(-0.3333314528) + q * (
        F32(0.1999355085) + q * (F32(-0.1420889944) + q * (F32(0.1065626393) + q * tail))
    )
    angle = z * (F32(1) + q * series) * F32(180 / np.pi)
    return angle if opposite <= adjacent else F32(90) - angle


@formula
def _steepness(east: Number, north: Number) -> Number:
    return np.sqrt(east * east + north * north)


@formula
def slope(east: Number, north: Number) -> Number:
    """Slope in degrees, from the rise per metre to the east and to the north."""
    return _degrees(_steepness(east, north), F32(1))


@formula
def aspect_sin(east: Number, north: Number) -> Number:
    """The sine of the aspect: the eastward part of the downhill direction. Zero on level ground."""
    return -east / max(_steepness(east, north), F32(1e-20))


@formula
def aspect_cos(east: Number, north: Number) -> Number:
    """The cosine of the aspect: the northward part of the downhill direction."""
    return aspect_sin(north, east)


@formula
def aspect(east: Number, north: Number) -> Number:
    """The downhill direction in degrees; FLAT on level ground."""
    angle = _degrees(abs(east), abs(north))
    angle = F32(180) - angle if north > 0 else angle
    angle = F32(360) - angle if east > 0 else angle
    return F32(FLAT) if (east == 0) & (north == 0) else angle


_FROM_GRADIENT = {function.__name__: function for function in (slope, aspect, aspect_sin, aspect_cos)}


def aspect_of(sine: Array, cosine: Array) -> Array:
    """Aspect in degrees from the means of its sine and cosine over a plot.

    >>> aspect_of(np.array([-0.6, 0]), np.array([-0.8, 0])).round(2)
    array([216.87,  -1.  ])
    """
    out = np.empty(len(sine), F32)
    elementwise(aspect)(-sine.astype(F32), -cosine.astype(F32), out)
    return np.where(np.isnan(sine + cosine), np.nan, out.astype(float))


def circular(aspect: Array, slope: Array | None = None) -> dict[str, Array]:
    """Sine and cosine of an aspect in degrees; both zero on level ground."""
    level = (aspect < 0) if slope is None else (aspect < 0) | (slope == 0)
    parts = np.sin(np.radians(aspect)), np.cos(np.radians(aspect))
    return {name: np.where(level, 0.0, part) for name, part in zip(CIRCULAR, parts, strict=True)}
