"""SciPy's polyharmonic splines, smoothed as much as predicts best."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from forestmass.tables.numeric import Floats

MOST_POINTS = 2000
KERNELS = {"thin_plate_spline": lambda r: xlogy(r * r, r), "cubic": lambda r: r**3}
SMOOTHINGS = np.geomspace(1e-10, 100, 49)


@dataclass(frozen=True)
class Spline:
    """A plane plus one radial function for each point."""

    kernel: str
    smoothing: float
    places: Floats
    values: Floats

    @cached_property
    def _interpolator(self) -> RBFInterpolator:
        return RBFInterpolator(self.places, self.values, kernel=self.kernel, smoothing=self.smoothing)

    def __call__(self, places: Floats) -> Floats:
        return np.asarray(self._interpolator(places))

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("kernel", "smoothing", "places", "values")}

    @classmethod
    def from_dict(cls, body: dict[str, Any]) -> Self:
        return cls(body["kernel"], body["smoothing"], np.array(body["places"]), np.array(body["values"]))


def fit_spline(places: Floats, values: Floats, kernel: str) -> Spline:
    """The spline whose smoothing gives the least leave-one-out error."""
    smoothing, _ = best_smoothing(places, values, kernel)
    return Spline(kernel, smoothing, places, values)


def best_smoothing(places: Floats, values: Floats, kernel: str) -> tuple[float, Floats]:
    """The best smoothing s, and the matrix B that turns values into the spline's weights.

    With K the kernel matrix and Q a basis of what no plane explains, B = Q (QᵀKQ + sI)⁻¹ Qᵀ, and the error at
    point i of the spline through the others is (By)ᵢ / Bᵢᵢ. One eigendecomposition serves every s.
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
