"""Normal heights of new points."""

from dataclasses import asdict
from typing import Any

import numpy as np

from forestmass.apps.heights import checks
from forestmass.apps.heights.control import (
    ELLIPSOIDAL,
    read_heights,
)
from forestmass.apps.heights.model import HeightModel, outside_km
from forestmass.apps.heights.options import HeightConvertOptions
from forestmass.apps.heights.positions import positions_in
from forestmass.errors import InputError
from forestmass.notices import warn
from forestmass.tables import Table
from forestmass.tables.numeric import Floats
from forestmass.tables.results import named_or_as_fitted


def converted_columns(model: HeightModel, table: Table, options: HeightConvertOptions) -> dict[str, Any]:
    """Each row's normal height and anomaly, and how far it lies outside the control points."""
    if model.degrees == "dms" and options.degrees is None:
        raise InputError(
            f"{table.path}: the control points were read with --degrees dms, and a few points do not show their "
            "form. Set --degrees dms if 22.4712 means 22°47′12″ here too, or else --degrees decimal."
        )
    chosen = named_or_as_fitted(table, asdict(options), model.headers)
    positions = positions_in(model.frame, table, chosen, options.crs)
    ellipsoidal = read_heights(table, table.find(ELLIPSOIDAL, chosen["ellipsoidal_height"]))
    if np.isnan(ellipsoidal + positions.sum(axis=1)).all():
        raise InputError(f"{table.path}: no row has both a position and an ellipsoidal height. Fill them in.")
    anomaly, outside = _anomaly_and_distance(model, table, positions)
    if (blank := np.isnan(ellipsoidal + outside)).any():
        warn("heights.blank_rows", count=int(blank.sum()))
    if (outside > 0).any():
        warn("heights.outside_hull", count=int(np.sum(outside > 0)), km=float(np.nanmax(outside)))
    return {
        "normal_height": (ellipsoidal - anomaly).round(4),
        "height_anomaly": anomaly.round(4),
        "outside_hull": [None if np.isnan(km) else int(km > 0) for km in outside],
        "outside_km": outside,
    }


def _anomaly_and_distance(model: HeightModel, table: Table, positions: Floats) -> Floats:
    """[2, n]: the anomaly, and the km outside the hull. Both are NaN where a position is blank."""
    placed = np.flatnonzero(np.isfinite(positions).all(axis=1))
    known = positions[placed]

    def where(index: int) -> str:
        return f"{table.path}: row {table.row_number(placed[index])}"

    checks.check_not_swapped(known, model.control, model.frame, where)
    results = np.full((2, len(table)), np.nan)
    anomaly, distance = model.anomaly(known), outside_km(model.frame, model.control, known)
    checks.check_covered(anomaly, where)
    results[:, placed] = np.where(checks.too_far(distance, model.frame, where), np.nan, anomaly), distance
    return results
