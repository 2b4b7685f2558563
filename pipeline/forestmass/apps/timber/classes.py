"""The outturn table: rates by DBH and height class, for the classes that the fitted stands reach."""

import logging

import numpy as np
import shapely

from forestmass.apps.timber.model import OutturnModel, features
from forestmass.errors import InputError
from forestmass.network.layers import with_ones
from forestmass.tables.numeric import Floats

log = logging.getLogger(__name__)

MOST_CLASSES = 100_000


def class_stands(
    model: OutturnModel, steps: tuple[float, float], density: float | None, volume: float | None
) -> Floats:
    """[classes, 4]: a stand for each class. Unless given, its density and volume are those usual at its size."""
    sizes = _classes(model.stands[:, :2], np.array(steps))
    known = features(model.stands)
    slopes = np.linalg.lstsq(with_ones(known[:, :2]), known[:, 2:])[0]
    usual = np.expm1(with_ones(features(sizes)) @ slopes).round(1)
    others = usual.clip(model.stands[:, 2:].min(axis=0), model.stands[:, 2:].max(axis=0))
    for k, (flag, given) in enumerate({"--density": density, "--volume": volume}.items()):
        low, high = model.stands[:, 2 + k].min(), model.stands[:, 2 + k].max()
        if given is None:
            continue
        if not low <= given <= high:
            raise InputError(
                f"{flag} {given:g}: the fitted stands have {low:g} to {high:g}. Stay within that."
            )
        others[:, k] = given
    return np.column_stack([sizes, others])


def _classes(sizes: Floats, steps: Floats) -> Floats:
    """The middles, at multiples of `steps`, that lie within the convex hull of the fitted DBH and height."""
    if not ((steps > 0).all() and np.prod(np.ptp(sizes, axis=0) / steps + 1) <= MOST_CLASSES):
        raise InputError(
            f"Set a --dbh-step and --height-step above 0 that give under {MOST_CLASSES:,} classes."
        )
    first, last = np.ceil(sizes.min(axis=0) / steps), np.floor(sizes.max(axis=0) / steps)
    middles = (np.mgrid[first[0] : last[0] + 1, first[1] : last[1] + 1].reshape(2, -1).T * steps).round(6)
    inside = shapely.intersects_xy(shapely.multipoints(sizes).convex_hull, middles)
    if not inside.any():
        raise InputError("No class lies among the fitted stands. Set a smaller --dbh-step or --height-step.")
    log.info("%d classes lie outside the fitted stands, and are left out", sum(~inside))
    return np.asarray(middles[inside])
