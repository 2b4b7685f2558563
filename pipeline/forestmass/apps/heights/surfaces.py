"""Surfaces of the height anomaly: sums of polynomials, splines and networks."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from forestmass.apps.heights.splines import Spline
from forestmass.network.ensemble import Ensemble
from forestmass.network.robust import fit_member
from forestmass.tables.numeric import Floats

# A direction that the points hardly span, as across a road, is left flat instead of fitted to noise.
LEAST_SINGULAR_VALUE = 1e-3
HIDDEN = 20


@dataclass(frozen=True)
class Polynomial:
    """The first 1, 3 or 6 terms of a₀ + a₁e + a₂n + a₃e² + a₄en + a₅n²."""

    coefficients: Floats

    def __call__(self, places: Floats) -> Floats:
        return _monomials(places, len(self.coefficients)) @ self.coefficients

    def to_dict(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_dict(cls, body: dict[str, Any]) -> Self:
        return cls(np.array(body["coefficients"], float))


def _monomials(places: Floats, count: int) -> Floats:
    east, north = places.T
    return np.column_stack([np.ones(len(places)), east, north, east**2, east * north, north**2][:count])


def fit_polynomial(places: Floats, values: Floats, terms: int) -> Polynomial:
    """By least squares."""
    mean = values.mean()
    coefficients = np.linalg.lstsq(_monomials(places, terms), values - mean, LEAST_SINGULAR_VALUE)[0]
    coefficients[0] += mean
    return Polynomial(coefficients)


@dataclass(frozen=True)
class NetworkSurface:
    """BP networks from a place to a value."""

    ensemble: Ensemble

    def __call__(self, places: Floats) -> Floats:
        return self.ensemble.predict(places)[:, 0]

    def to_dict(self) -> dict[str, Any]:
        return self.ensemble.to_dict()

    @classmethod
    def from_dict(cls, body: dict[str, Any]) -> Self:
        return cls(Ensemble.from_dict(body))


def fit_network(places: Floats, values: Floats, seed: int) -> NetworkSurface:
    """One wide member of the default ensemble, which follows a surface better than seven narrow ones.

    Its inputs are not clipped: that would crease the surface beyond the last point.
    """
    member = fit_member(places, values[:, None], np.arange(len(values)), HIDDEN, np.random.default_rng(seed))
    return NetworkSurface(Ensemble((replace(member, limits=None),), floor=None))


Term = Polynomial | Spline | NetworkSurface
TERMS: dict[str, type[Term]] = {"polynomial": Polynomial, "spline": Spline, "network": NetworkSurface}


@dataclass(frozen=True)
class Surface:
    """The sum of its terms."""

    terms: tuple[Term, ...] = ()

    def __call__(self, places: Floats) -> Floats:
        return sum((term(places) for term in self.terms), np.zeros(len(places)))

    def to_list(self) -> list[dict[str, Any]]:
        names = {kind: name for name, kind in TERMS.items()}
        return [{"term": names[type(term)], **term.to_dict()} for term in self.terms]

    @classmethod
    def from_list(cls, terms: list[dict[str, Any]]) -> Self:
        return cls(tuple(TERMS[term["term"]].from_dict(term) for term in terms))
