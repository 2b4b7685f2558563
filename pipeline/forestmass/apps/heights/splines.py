"""Smoothing splines, and the search for blunders, which uses their leave-one-out errors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist
from scipy.special import stdtr, xlogy

from forestmass.apps.heights.positions import on_one_line
from forestmass.stored import Finite, FiniteArray
from forestmass.tables.numeric import Floats

MOST_SPLINE_POINTS = 2000  # a fit takes time in the cube of the points
KERNELS = {"thin_plate_spline": lambda r: xlogy(r * r, r), "cubic": lambda r: r**3}
SMOOTHINGS = np.geomspace(1e-10, 100, 49)  # relative to the kernel matrix's largest eigenvalue
BLUNDER_TEST_ALPHA = 0.01  # significance level, after a Bonferroni correction for the number of points
LEAST_BLUNDER_M = 0.05  # smaller errors are ordinary in GNSS heights
LEAST_POINTS = 6  # leaves the blunder test two degrees of freedom
MOST_BLUNDERS = 5


@dataclass(frozen=True)
class Spline:
    """A plane plus one radial function for each point."""

    kernel: str
    smoothing: Finite
    places: FiniteArray
    values: FiniteArray
    term: Literal["spline"] = "spline"

    @cached_property
    def _interpolator(self) -> RBFInterpolator:
        return RBFInterpolator(self.places, self.values, kernel=self.kernel, smoothing=self.smoothing)

    def __call__(self, places: Floats) -> Floats:
        return np.asarray(self._interpolator(places))


def fit_spline(places: Floats, values: Floats, kernel: str) -> Spline:
    """The spline whose smoothing gives the least leave-one-out error."""
    smoothing, _ = best_smoothing(places, values, kernel)
    return Spline(kernel, smoothing, places, values)


def best_smoothing(places: Floats, values: Floats, kernel: str) -> tuple[float, Floats]:
    """The best smoothing s, and the matrix B that turns values into the spline's weights.

    With K the kernel matrix and Q an orthonormal basis of the residuals from a plane, B = Q (QᵀKQ + sI)⁻¹ Qᵀ, and the
    leave-one-out error at point i is (By)ᵢ / Bᵢᵢ. One eigendecomposition serves every s.
    """
    plane = np.column_stack([np.ones(len(places)), places])
    basis = np.linalg.qr(plane, mode="complete").Q[:, 3:]
    roughness, vectors = np.linalg.eigh(basis.T @ KERNELS[kernel](cdist(places, places)) @ basis)
    modes = basis @ vectors
    smoothings = roughness.max() * SMOOTHINGS
    gains = 1 / (roughness.clip(0) + smoothings[:, None])
    errors = (gains * (values @ modes)) @ modes.T / (gains @ (modes**2).T).clip(np.finfo(float).eps)
    best = (errors**2).sum(axis=1).argmin()
    return float(smoothings[best]), (modes * gains[best]) @ modes.T


def find_blunders(places: Floats, values: Floats) -> dict[int, float]:
    """The points that may be blunders (gross errors), each with its value minus what the others predict there.

    The worst is set aside before the next is sought, since a blunder makes its neighbours look wrong too.
    """
    kept, found = np.arange(len(values)), dict[int, float]()
    while LEAST_POINTS <= len(kept) <= MOST_SPLINE_POINTS and len(found) < MOST_BLUNDERS:
        if on_one_line(places[kept]):
            break
        worst, error, p_value = _worst_point(places[kept], values[kept] - values[kept].mean())
        if not (p_value < BLUNDER_TEST_ALPHA and abs(error) > LEAST_BLUNDER_M):
            break
        found[int(kept[worst])] = error
        kept = np.delete(kept, worst)
    return found


def _worst_point(places: Floats, values: Floats) -> tuple[int, float, float]:
    """Data snooping on the thin-plate spline: the point, its error, and its Bonferroni p-value.

    zᵢ = (By)ᵢ / √Bᵢᵢ, and t = zᵢ / √((yᵀBy − zᵢ²) / (n − 4)) follows Student's t on n − 4 degrees of freedom.
    """
    tiny, freedom = np.finfo(float).eps, len(values) - 4
    _, to_weights = best_smoothing(places, values, "thin_plate_spline")
    weights, precision = to_weights @ values, np.diag(to_weights).clip(tiny)
    squares = weights**2 / precision
    worst = int(squares.argmax())
    t = np.sqrt(squares[worst] * freedom / max(values @ weights - squares[worst], tiny))
    return worst, float(weights[worst] / precision[worst]), float(2 * len(values) * stdtr(freedom, -t))
