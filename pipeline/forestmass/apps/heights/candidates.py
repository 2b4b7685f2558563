"""The kinds of surface on offer, and the choice among them by held-out error."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forestmass.apps.heights import splines
from forestmass.apps.heights.frame import on_one_line
from forestmass.apps.heights.levelling import accuracy
from forestmass.apps.heights.spacing import cluster_folds, nearest
from forestmass.apps.heights.surfaces import Surface, Term, fit_network, fit_polynomial
from forestmass.errors import InputError
from forestmass.network.accuracy import score
from forestmass.network.folds import Labels
from forestmass.tables.numeric import Floats

log = logging.getLogger(__name__)

Step = Callable[[Floats, Floats, int], Term]
# GB 50026 asks for more points than 1.5 times a model's unknowns.
QUADRATIC_POINTS = 10


@dataclass(frozen=True)
class Candidate:
    """Each step is fitted to what those before it leave."""

    steps: tuple[Step, ...]
    points: range = range(1 << 31)

    def fit(self, places: Floats, values: Floats, seed: int) -> Surface:
        surface = Surface()
        for step in self.steps:
            surface = Surface((*surface.terms, step(places, values - surface(places), seed)))
        return surface


def _polynomial(terms: int) -> Step:
    return lambda places, values, _: fit_polynomial(places, values, terms)


def _spline(kernel: str) -> Candidate:
    def step(places: Floats, values: Floats, _: int) -> Term:
        # A fold can leave the rest on one line, where a spline has no solution.
        if on_one_line(places):
            return fit_polynomial(places, values, 3)
        return splines.fit_spline(places, values, kernel)

    return Candidate((_polynomial(1), step), range(splines.MOST_POINTS + 1))


_NOT_FEW = range(QUADRATIC_POINTS, 1 << 31)
CANDIDATES = {
    "offset": Candidate((_polynomial(1),)),
    "plane": Candidate((_polynomial(3),)),
    "quadratic": Candidate((_polynomial(6),), _NOT_FEW),
    "thin-plate-spline": _spline("thin_plate_spline"),
    "cubic-spline": _spline("cubic"),
    "network": Candidate((fit_network,)),
    "plane+network": Candidate((_polynomial(3), fit_network)),
    "quadratic+network": Candidate((_polynomial(6), fit_network), _NOT_FEW),
}


@dataclass(frozen=True)
class Choice:
    """The chosen surface, and every trial as a row of a table.

    `error` is that of each point under a surface that never saw it (NaN if none), and `distance` the way from
    it to the nearest point that this surface was fitted to. `fitted` marks the points of the chosen surface.
    """

    method: str
    surface: Surface
    trials: list[dict[str, Any]]
    fitted: NDArray[np.bool_]
    error: Floats
    distance: Floats
    used_for_choosing: bool


def choose(places: Floats, values: Floats, control: int, method: str | None, seed: int) -> Choice:
    """Cross-validate the candidates on the first `control` points. The rest are check points, and choose nothing."""
    x, y = places[:control], values[:control]
    fold = cluster_folds(x, seed)
    offered = _offered(x, method)
    held_out = {name: _held_out_errors(candidate, x, y, fold, seed) for name, candidate in offered.items()}
    surfaces = {name: candidate.fit(x, y, seed) for name, candidate in offered.items()}
    errors = {name: surface(places) - values for name, surface in surfaces.items()}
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
    distance = np.append(np.empty(control), nearest(x, places[control:]))
    for k in np.unique(fold):
        distance[:control][fold == k] = nearest(x[fold != k], x[fold == k])
    error = np.append(held_out[best], errors[best][control:])
    fitted = np.arange(len(places)) < control
    return Choice(
        best, surfaces[best], trials, fitted, error, distance, len(offered) > 1 and control == len(places)
    )


def _offered(places: Floats, method: str | None) -> dict[str, Candidate]:
    if method is not None and method not in CANDIDATES:
        raise InputError(f"--method {method}: choose one of {', '.join(CANDIDATES)}.")
    offered = {}
    for name in [method] if method else CANDIDATES:
        points = CANDIDATES[name].points
        if len(places) in points:
            offered[name] = CANDIDATES[name]
            continue
        need = f"at least {points.start}" if len(places) < points.start else f"at most {points[-1]:,}"
        if method:
            raise InputError(
                f"--method {name} takes {need} points, and there are {len(places)}. Choose another."
            )
        log.info("%s is not tried: it takes %s points", name, need)
    return offered


def _held_out_errors(candidate: Candidate, places: Floats, values: Floats, fold: Labels, seed: int) -> Floats:
    errors = np.empty(len(values))
    for k in np.unique(fold):
        held = fold == k
        errors[held] = candidate.fit(places[~held], values[~held], seed)(places[held]) - values[held]
    return errors
