"""Vegetation indices from reflectance on 0-1.

Dark or over-corrected pixels have reflectance near or below zero. Denominators are held at `DARK` or more
and results to their meaningful range, so that such a pixel never gives a wild value.
"""

from collections.abc import Callable

import numpy as np

from forestmass_tiles.grid import Array

DARK = 0.01


def _ratio(top: Array, bottom: Array, low: float, high: float) -> Array:
    result: Array = np.clip(top / np.clip(bottom, DARK, np.inf), low, high)  # clip outruns np.maximum
    return result


def dvi(red: Array, nir: Array) -> Array:
    """Difference vegetation index, N - R."""
    result: Array = nir - red
    return result


def rvi(red: Array, nir: Array) -> Array:
    """Ratio vegetation index, N / R (Jordan 1969)."""
    return _ratio(nir, red, 0, 100)


def savi(red: Array, nir: Array) -> Array:
    """Soil-adjusted vegetation index, 1.5 (N - R) / (N + R + 0.5) (Huete 1988)."""
    return _ratio(1.5 * (nir - red), nir + red + 0.5, -1.5, 1.5)


def ndvi(red: Array, nir: Array) -> Array:
    """Normalised difference vegetation index, (N - R) / (N + R) (Rouse et al. 1974).

    >>> round(float(ndvi(np.float32(0.04), np.float32(0.30))), 3)
    0.765
    """
    return _ratio(nir - red, nir + red, -1, 1)


def arvi(blue: Array, red: Array, nir: Array) -> Array:
    """Atmospherically resistant index, (N - RB) / (N + RB) with RB = 2R - B (Kaufman and Tanré 1992)."""
    corrected = 2 * red - blue
    return _ratio(nir - corrected, nir + corrected, -1, 2)  # over 1 where blue is twice red, as in haze


def slavi(red: Array, nir: Array, swir2: Array) -> Array:
    """Specific leaf area vegetation index, N / (R + SWIR2)."""
    return _ratio(nir, red + swir2, 0, 100)


INDICES: dict[str, tuple[Callable[..., Array], tuple[str, ...]]] = {
    "dvi": (dvi, ("red", "nir")),
    "rvi": (rvi, ("red", "nir")),
    "savi": (savi, ("red", "nir")),
    "ndvi": (ndvi, ("red", "nir")),
    "arvi": (arvi, ("blue", "red", "nir")),
    "slavi": (slavi, ("red", "nir", "swir2")),
}
