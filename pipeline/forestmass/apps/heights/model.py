"""The height model, which gives the height anomaly: a geoid, plus a sum of polynomials, splines and networks."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Discriminator

from forestmass.apps.heights.geoid import Geoid
from forestmass.apps.heights.positions import LocalFrame, reproject
from forestmass.apps.heights.splines import Spline
from forestmass.network.ensemble import Ensemble
from forestmass.network.robust import fit_member
from forestmass.stored import Checked, FiniteArray
from forestmass.tables.numeric import Floats

KIND = "heights"
# A direction that the points hardly span, as across a road, is left flat instead of fitted to noise.
LEAST_SINGULAR_VALUE = 1e-3
HIDDEN = 20  # the most units that the GNSS study tried


@dataclass(frozen=True)
class Polynomial:
    """The first 1, 3 or 6 terms of a₀ + a₁e + a₂n + a₃e² + a₄en + a₅n², in east e and north n."""

    coefficients: FiniteArray
    term: Literal["polynomial"] = "polynomial"

    def __call__(self, places: Floats) -> Floats:
        return _monomials(places, len(self.coefficients)) @ self.coefficients


def _monomials(places: Floats, count: int) -> Floats:
    east, north = places.T
    return np.column_stack([np.ones(len(places)), east, north, east**2, east * north, north**2][:count])


def fit_polynomial(places: Floats, values: Floats, terms: int) -> Polynomial:
    """The least-squares polynomial with this many terms."""
    mean = values.mean()
    coefficients = np.linalg.lstsq(_monomials(places, terms), values - mean, LEAST_SINGULAR_VALUE)[0]
    coefficients[0] += mean
    return Polynomial(coefficients)


@dataclass(frozen=True, eq=False)
class NetworkTerm(Ensemble):
    """A back-propagation network from a place to a value."""

    term: Literal["network"] = "network"

    def __call__(self, places: Floats) -> Floats:
        return self.predict(places)[:, 0]


def fit_network(places: Floats, values: Floats, seed: int) -> NetworkTerm:
    """One wide member of the default ensemble, which follows a surface better than seven narrow ones.

    Its inputs are not clipped: that would crease the surface beyond the last point.
    """
    member = fit_member(places, values[:, None], np.arange(len(values)), HIDDEN, np.random.default_rng(seed))
    return NetworkTerm.of(replace(member, limits=None), floor=None)


Term = Annotated[Polynomial | Spline | NetworkTerm, Discriminator("term")]
AnomalySurface = tuple[Term, ...]


def evaluate(surface: AnomalySurface, places: Floats) -> Floats:
    """The sum of the surface's terms at each place."""
    return sum((term(places) for term in surface), np.zeros(len(places)))


@dataclass(frozen=True)
class HeightModel(Checked):
    """anomaly = geoid + surface."""

    method: str
    frame: LocalFrame
    surface: AnomalySurface
    geoid: Geoid | None
    control: FiniteArray  # the positions that it was fitted to
    headers: dict[str, str]  # the columns that they were read from
    degrees: str | None = None  # --degrees, if it was given

    def anomaly(self, positions: Floats) -> Floats:
        """Ellipsoidal minus normal height, in metres. NaN where the geoid does not reach."""
        places = self.frame.places(positions)
        return geoid_heights(self.geoid, self.frame, positions) + evaluate(self.surface, places)

    def _check(self) -> Self:
        if not self.frame.centre.shape == self.frame.km_per_unit.shape == (2,):
            raise ValueError("the frame does not have two axes")
        np.asarray_chkfinite(self.anomaly(self.control))  # fails unless the parts fit together
        return self


def geoid_heights(geoid: Geoid | None, frame: LocalFrame, positions: Floats) -> Floats:
    """The geoid at positions of the frame; zero without one."""
    if geoid is None:
        return np.zeros(len(positions))
    return geoid.at(reproject(positions, frame.crs, frame.lon_lat_crs))
