"""Vegetation indices from reflectance on 0-1.

Dark or over-corrected pixels have reflectance near or below zero. Denominators are held at `DARK` or more
and results to their meaningful range, so that such a pixel never gives a wild value.
"""

from collections.abc import Callable

import numpy as np

from forestmass_tiles.compiled import F32, Number, clip, elementwise, formula
from forestmass_tiles.grid import Array

DARK = 0.01  # reflectance: about the error of atmospheric correction


@formula
def _ratio(top: Number, bottom: Number, low: float, high: float) -> Number:
    return clip(top / np.maximum(bottom, F32(DARK)), F32(low), F32(high))


@formula
def dvi(red: Number, nir: Number) -> Number:
    """Difference vegetation index, N - R."""
    return nir - red


@formula
def rvi(red: Number, nir: Number) -> Number:
    """Ratio vegetation index, N / R (Jordan 1969)."""
    return _ratio(nir, red, 0.0, 100.0)


@formula
def savi(red: Number, nir: Number) -> Number:
    """Soil-adjusted vegetation index, 1.5 (N - R) / (N + R + 0.5) (Huete 1988)."""
    return _ratio(F32(1.5) * (nir - red), nir + red + F32(0.5), -1.5, 1.5)


@formula
def ndvi(red: Number, nir: Number) -> Number:
    """Normalised difference vegetation index, (N - R) / (N + R) (Rouse et al. 1974).

    >>> round(float(ndvi(np.float32(0.04), np.float32(0.30))), 3)
    0.765
    """
    return _ratio(nir - red, nir + red, -1.0, 1.0)


@formula
def arvi(blue: Number, red: Number, nir: Number) -> Number:
    """Atmospherically resistant index, (N - RB) / (N + RB) with RB = 2R - B (Kaufman and Tanré 1992)."""
    corrected = F32(2) * red - blue
    return _ratio(nir - corrected, nir + corrected, -1.0, 2.0)  # over 1 where blue is twice red, as in haze


@formula
def slavi(red: Number, nir: Number, swir2: Number) -> Number:
    """Specific leaf area vegetation index, N / (R + SWIR2)."""
    return _ratio(nir, red + swir2, 0.0, 100.0)


# Adding an index is adding a formula and a row.
INDICES: dict[str, tuple[Callable[..., Number], tuple[str, ...]]] = {
    "dvi": (dvi, ("red", "nir")),
    "rvi": (rvi, ("red", "nir")),
    "savi": (savi, ("red", "nir")),
    "ndvi": (ndvi, ("red", "nir")),
    "arvi": (arvi, ("blue", "red", "nir")),
    "slavi": (slavi, ("red", "nir", "swir2")),
}


def compute_index(name: str, bands: Callable[[str], Array], out: Array) -> None:
    """Fill `out` with an index of the reflectance that `bands` gives by name."""
    function, needs = INDICES[name]
    elementwise(function)(*map(bands, needs), out)
