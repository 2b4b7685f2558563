"""The GNSS study's two schemes: a 2-M-1 network with tansig hidden units and a logsig output."""

from itertools import product
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from forestmass.apps.heights.candidates import Choice
from forestmass.apps.heights.levelling import accuracy
from forestmass.apps.heights.spacing import nearest
from forestmass.apps.heights.surfaces import NetworkSurface, Surface
from forestmass.errors import InputError
from forestmass.network.ensemble import Ensemble
from forestmass.network.trainers import train_network
from forestmass.tables.numeric import Floats

GOAL = 1e-4
EPOCHS = 1000  # MATLAB's default; the study gives none
MOST_POINTS = 500
RUNS = [
    *product([1], ["traingd", "trainbfg", "traingdx", "trainlm"], [12]),
    *product([2], ["traingdx", "trainlm"], [6, 8, 12, 15, 18, 20]),
]


def run_schemes(places: Floats, values: Floats, control: int, seed: int) -> Choice:
    """Train every run, and keep that of scheme 2 with the best external accuracy, as the study did.

    Of its 15 points, the study fitted 6 in scheme 1 and 8 in scheme 2, and so do we, in proportion.
    If there are check points after the first `control`, scheme 2 fits all the control points.
    """
    if control > MOST_POINTS or len(places) == control + 1:
        raise InputError(
            f"--recipe paper takes up to {MOST_POINTS} control points, and no or 2+ check points."
        )
    second = control if control < len(places) else max(4, round(control * 8 / 15))
    rank = np.append(np.argsort(_spread_order(places[:control])), np.arange(control, len(places)))
    fitted = {1: rank < round(second * 6 / 8), 2: rank < second}
    trials: list[dict[str, Any]] = []
    surfaces = []
    for scheme, trainer, hidden in RUNS:
        used = fitted[scheme]
        training = train_network(
            places[used], values[used], hidden=hidden, trainer=trainer,
            hidden_activation="tansig", output_activation="logsig", goal=GOAL, epochs=EPOCHS, seed=seed,
        )  # fmt: skip
        surfaces.append(Surface((NetworkSurface(Ensemble((training.network,), floor=None)),)))
        error = surfaces[-1](places) - values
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
    error = np.where(fitted[2], np.nan, surfaces[best](places) - values)
    distance = nearest(places[fitted[2]], places)
    return Choice(trials[best]["method"], surfaces[best], trials, fitted[2], error, distance, True)


def _spread_order(places: Floats) -> list[int]:
    """From the outermost point on, always the one farthest from those taken: how a surveyor picks tie points."""
    gaps = cdist(places, places)
    order = [int(gaps.sum(axis=1).argmax())]
    while len(order) < len(places):
        order.append(int(gaps[order].min(axis=0).argmax()))
    return order
