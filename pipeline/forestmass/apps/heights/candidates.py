"""The choice of a surface: among our methods by cross-validation, or as the GNSS study made it."""

import logging
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from forestmass.apps.heights.levelling import accuracy
from forestmass.apps.heights.model import AnomalySurface, NetworkTerm, evaluate, fit_network, fit_polynomial
from forestmass.apps.heights.positions import on_one_line
from forestmass.apps.heights.spacing import cluster_folds, nearest
from forestmass.apps.heights.splines import MOST_SPLINE_POINTS, fit_spline
from forestmass.errors import InputError
from forestmass.network.accuracy import score
from forestmass.network.folds import Ints, out_of_fold
from forestmass.network.trainers import train_network
from forestmass.tables.numeric import Floats

log = logging.getLogger(__name__)

QUADRATIC_POINTS = 10  # GB 50026 asks for more points than 1.5 times a model's unknowns
PAPER_GOAL, PAPER_EPOCHS = 1e-4, 1000  # the GNSS study's goal; it gives no epoch limit, so that is MATLAB's
MOST_PAPER_POINTS = 500
PAPER_RUNS = [  # scheme, trainer, hidden units
    *product([1], ["traingd", "trainbfg", "traingdx", "trainlm"], [12]),
    *product([2], ["traingdx", "trainlm"], [6, 8, 12, 15, 18, 20]),
]


class SurfaceMethod(NamedTuple):
    """A kind of surface: a polynomial, and then a spline or a network on its residuals."""

    polynomial_terms: int  # 0 for no polynomial
    on_residuals: str | None = None  # "network", or one of the splines' KERNELS
    points: range = range(1 << 31)  # how many control points it can take

    def fit(self, places: Floats, values: Floats, seed: int) -> AnomalySurface:
        trend = (fit_polynomial(places, values, self.polynomial_terms),) if self.polynomial_terms else ()
        residuals = values - evaluate(trend, places)
        if self.on_residuals is None:
            return trend
        if self.on_residuals == "network":
            return *trend, fit_network(places, residuals, seed)
        if on_one_line(places):  # a fold can leave collinear points, on which a spline has no solution
            return *trend, fit_polynomial(places, residuals, 3)
        return *trend, fit_spline(places, residuals, self.on_residuals)

    def held_out(self, places: Floats, values: Floats, fold: Ints, seed: int) -> Floats:
        """Each value as predicted by a surface that was fitted without its fold."""
        return out_of_fold(
            fold, lambda held: evaluate(self.fit(places[~held], values[~held], seed), places[held])
        )


_FOR_QUADRATIC, _FOR_SPLINE = range(QUADRATIC_POINTS, 1 << 31), range(MOST_SPLINE_POINTS + 1)
METHODS = {
    "offset": SurfaceMethod(1),
    "plane": SurfaceMethod(3),
    "quadratic": SurfaceMethod(6, None, _FOR_QUADRATIC),
    "thin-plate-spline": SurfaceMethod(1, "thin_plate_spline", _FOR_SPLINE),
    "cubic-spline": SurfaceMethod(1, "cubic", _FOR_SPLINE),
    "network": SurfaceMethod(0, "network"),
    "plane+network": SurfaceMethod(3, "network"),
    "quadratic+network": SurfaceMethod(6, "network", _FOR_QUADRATIC),
}


@dataclass(frozen=True)
class Choice:
    """The chosen surface. The arrays have a value for each point."""

    method: str
    surface: AnomalySurface
    trials: list[dict[str, Any]]  # the rows of candidates.csv
    fitted: NDArray[np.bool_]  # whether the chosen surface was fitted to the point
    error: Floats  # of a surface that was fitted without the point; NaN if there is none
    distance: Floats  # to the nearest point that this surface was fitted to
    used_for_choosing: bool  # whether these errors also chose the surface, which makes them optimistic


def choose(places: Floats, values: Floats, control: int, method: str | None, seed: int) -> Choice:
    """Cross-validate the candidates on the first `control` points. The rest are check points, and choose nothing."""
    x, y = places[:control], values[:control]
    fold = cluster_folds(x, seed)
    offered = _offered(x, method)
    held_out = {name: candidate.held_out(x, y, fold, seed) - y for name, candidate in offered.items()}
    surfaces = {name: candidate.fit(x, y, seed) for name, candidate in offered.items()}
    errors = {name: evaluate(surface, places) - values for name, surface in surfaces.items()}
    rmse = {name: score(y, y + error)["rmse"] for name, error in held_out.items()}
    # Differences under a hundredth of a millimetre go to the simpler surface, which comes first.
    best = min(offered, key=lambda name: round(rmse[name], 5))
    trials = [
        {
            "method": name,
            "held_out_rmse_m": rmse[name],
            "internal_m": accuracy(error[:control]),
            "external_m": accuracy(error[control:]),
            "chosen": int(name == best),
        }
        for name, error in errors.items()
    ]
    distance = np.append(
        out_of_fold(fold, lambda held: nearest(x[~held], x[held])), nearest(x, places[control:])
    )
    error = np.append(held_out[best], errors[best][control:])
    fitted = np.arange(len(places)) < control
    return Choice(
        best, surfaces[best], trials, fitted, error, distance, len(offered) > 1 and control == len(places)
    )


def _offered(places: Floats, method: str | None) -> dict[str, SurfaceMethod]:
    """The method that was asked for, or else all that can take this many points."""
    if method is not None and method not in METHODS:
        raise InputError(f"--method {method}: choose one of {', '.join(METHODS)}.")
    offered = {}
    for name in [method] if method else METHODS:
        points = METHODS[name].points
        if len(places) in points:
            offered[name] = METHODS[name]
            continue
        need = f"at least {points.start}" if len(places) < points.start else f"at most {points[-1]:,}"
        if method:
            raise InputError(
                f"--method {name} takes {need} points, and there are {len(places)}. Choose another."
            )
        log.info("%s is not tried: it takes %s points", name, need)
    return offered


def run_schemes(places: Floats, values: Floats, control: int, seed: int) -> Choice:
    """The GNSS study's two schemes of 2-M-1 networks. As there, scheme 2's best external accuracy wins.

    Of its 15 points, the study fitted 6 in scheme 1 and 8 in scheme 2, and so do we, in proportion.
    If there are check points after the first `control`, scheme 2 fits all the control points.
    """
    if control > MOST_PAPER_POINTS or len(places) == control + 1:
        raise InputError(
            f"--recipe paper takes up to {MOST_PAPER_POINTS} control points, and either no --check or at least "
            "2 check points. Change the points, or leave out --recipe."
        )
    second = control if control < len(places) else max(4, round(control * 8 / 15))
    rank = np.append(np.argsort(_farthest_first(places[:control])), np.arange(control, len(places)))
    fitted = {1: rank < round(second * 6 / 8), 2: rank < second}
    trials: list[dict[str, Any]] = []
    surfaces = []
    for scheme, trainer, hidden in PAPER_RUNS:
        used = fitted[scheme]
        training = train_network(
            places[used], values[used], hidden=hidden, trainer=trainer,
            hidden_activation="tansig", output_activation="logsig", goal=PAPER_GOAL, epochs=PAPER_EPOCHS, seed=seed,
        )  # fmt: skip
        surfaces.append((NetworkTerm.of(training.network, floor=None),))
        error = evaluate(surfaces[-1], places) - values
        trials.append(
            {"method": f"scheme {scheme} {trainer} 2-{hidden}-1", "scheme": scheme, "trainer": trainer}
            | {"hidden_units": hidden, "fitting_points": used.sum(), "check_points": np.sum(~used)}
            | {
                "epochs": training.epochs,
                "internal_m": accuracy(error[used]),
                "external_m": accuracy(error[~used]),
            }
        )
    best = int(np.argmin([trial["external_m"] if trial["scheme"] == 2 else np.inf for trial in trials]))
    trials = [trial | {"chosen": int(k == best)} for k, trial in enumerate(trials)]
    error = np.where(fitted[2], np.nan, evaluate(surfaces[best], places) - values)
    distance = nearest(places[fitted[2]], places)
    return Choice(trials[best]["method"], surfaces[best], trials, fitted[2], error, distance, True)


def _farthest_first(places: Floats) -> list[int]:
    """Farthest-point sampling: start at the outermost, and always add the point farthest from those taken."""
    gaps = cdist(places, places)
    order = [int(gaps.sum(axis=1).argmax())]
    while len(order) < len(places):
        order.append(int(gaps[order].min(axis=0).argmax()))
    return order
