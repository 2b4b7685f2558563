"""Control points that disagree with all the others."""

import numpy as np
from scipy.special import stdtr

from forestmass.apps.heights.frame import on_one_line
from forestmass.apps.heights.splines import MOST_POINTS, best_smoothing
from forestmass.tables.numeric import Floats

FALSE_ALARMS = 0.01
LEAST_BLUNDER_M = 0.05
LEAST_POINTS = 6
MOST_BLUNDERS = 5


def find_blunders(places: Floats, values: Floats) -> dict[int, float]:
    """The suspect points, each with its value minus what the others predict there.

    The worst is set aside before the next is sought, since a blunder makes its neighbours look wrong too.
    """
    kept, found = np.arange(len(values)), dict[int, float]()
    while LEAST_POINTS <= len(kept) <= MOST_POINTS and len(found) < MOST_BLUNDERS:
        if on_one_line(places[kept]):
            break
        worst, error, chance = _worst_point(places[kept], values[kept] - values[kept].mean())
        if not (chance < FALSE_ALARMS and abs(error) > LEAST_BLUNDER_M):
            break
        found[int(kept[worst])] = error
        kept = np.delete(kept, worst)
    return found


def _worst_point(places: Floats, values: Floats) -> tuple[int, float, float]:
    """Data snooping on the thin-plate spline: the point, its error, and the chance of one so large among n.

    zᵢ = (By)ᵢ / √Bᵢᵢ, and t = zᵢ / √((yᵀBy − zᵢ²) / (n − 4)) follows Student's t on n − 4 degrees of freedom.
    """
    tiny, freedom = np.finfo(float).eps, len(values) - 4
    _, to_weights = best_smoothing(places, values, "thin_plate_spline")
    weights, precision = to_weights @ values, np.diag(to_weights).clip(tiny)
    squares = weights**2 / precision
    worst = int(squares.argmax())
    t = np.sqrt(squares[worst] * freedom / max(values @ weights - squares[worst], tiny))
    return worst, float(weights[worst] / precision[worst]), float(2 * len(values) * stdtr(freedom, -t))
