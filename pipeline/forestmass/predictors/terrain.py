"""Slope, aspect and curvature. Aspect is clockwise from the grid's north, as in GIS programs."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.ground import central_pixel, spacing_m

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
        """Gradients by Horn's (1981) formula: differences across the pixel, weighted 1, 2, 1."""
        across, up = bordered[:, 2:] - bordered[:, :-2], bordered[:-2] - bordered[2:]
        across, up = across[:-1] + across[1:], up[:, :-1] + up[:, 1:]
        east, north = across[:-1] + across[1:], up[:, :-1] + up[:, 1:]
        if np.isnan(bordered.min()):
            _mend_edges(bordered, east, north)
        width, height, shear = spacing_m(grid, window)
        north /= 8 * height
        if shear is not None:
            east -= 8 * shear * north
        east /= 8 * width
        return cls(grid, bordered, east, north)

    def features(self, names: Collection[str], where: Array) -> dict[str, Array]:
        """At least the named predictors, at the pixels `where` is true."""
        east, north = self.east[where], self.north[where]
        steepness = np.sqrt(east * east + north * north)
        downhill = -1 / steepness.clip(1e-20, np.inf)
        found = {
            "elevation": self.bordered[1:-1, 1:-1][where],
            "slope": np.arctan(steepness) * np.float32(180 / np.pi),
            "aspect_sin": east * downhill,
            "aspect_cos": north * downhill,
        }
        if "aspect" in names:
            found["aspect"] = aspect_of(found["aspect_sin"], found["aspect_cos"])
        return found | {name: self._curvature(name)[where] for name in CURVATURES if name in names}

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
        return np.nan_to_num(curvature)  # 0/0 on level ground


def _mend_edges(bordered: Array, east: Array, north: Array) -> None:
    """Where a neighbour is missing, take one-sided differences, which are still exact on a plane."""
    missing = np.isnan(bordered[1:-1, 1:-1])
    rows, cols = np.nonzero(np.isnan(east + north) & ~missing)
    centre = bordered[rows + 1, cols + 1]
    for rise, (down, right) in ((east, (0, 1)), (north, (-1, 0))):
        ahead = bordered[rows + 1 + down, cols + 1 + right] - centre
        behind = centre - bordered[rows + 1 - down, cols + 1 - right]
        rise[rows, cols] = 4 * (np.fmin(ahead, behind) + np.fmax(ahead, behind))
    east[missing | np.isnan(north)] = np.nan


def aspect_of(sine: Array, cosine: Array) -> Array:
    """Aspect in degrees from its sine and cosine, or from their means over a plot.

    >>> aspect_of(np.array([-0.6, 0]), np.array([-0.8, 0])).round(2)
    array([216.87,  -1.  ])
    """
    degrees = np.degrees(np.arctan2(sine, cosine))
    return np.where((sine == 0) & (cosine == 0), FLAT, np.where(degrees < 0, degrees + 360, degrees))


def circular(aspect: Array, slope: Array | None = None) -> dict[str, Array]:
    """Sine and cosine of an aspect in degrees; both zero on level ground."""
    level = (aspect < 0) if slope is None else (aspect < 0) | (slope == 0)
    parts = np.sin(np.radians(aspect)), np.cos(np.radians(aspect))
    return {name: np.where(level, 0.0, part) for name, part in zip(CIRCULAR, parts, strict=True)}
