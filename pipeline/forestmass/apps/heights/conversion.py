"""Normal heights of new points."""

from dataclasses import asdict
from typing import Any

import numpy as np

from forestmass.apps.heights.control import ELLIPSOIDAL, read_heights
from forestmass.apps.heights.model import HeightModel
from forestmass.apps.heights.options import HeightConvertOptions
from forestmass.apps.heights.positions import positions_in
from forestmass.apps.heights.reading import check_covered, outside_km, too_far
from forestmass.errors import InputError
from forestmass.notices import warn
from forestmass.tables import Table
from forestmass.tables.results import named_or_as_fitted


def converted_columns(model: HeightModel, table: Table, options: HeightConvertOptions) -> dict[str, Any]:
    """Each row's normal height and anomaly, and how far it lies outside the control points."""
    if model.degrees == "dms" and options.degrees is None:
        raise InputError(
            f"{table.path}: the control points were read with --degrees dms, and these may be written either "
            "way. Set --degrees dms if 22.4712 means 22°47′12″ here too, or else --degrees decimal."
        )
    chosen = named_or_as_fitted(table, asdict(options), model.headers)
    positions = positions_in(model.frame, table, chosen, options.crs)
    ellipsoidal = read_heights(table, table.find(ELLIPSOIDAL, chosen["ellipsoidal_height"]))
    if np.isnan(ellipsoidal + positions.sum(axis=1)).all():
        raise InputError(f"{table.path}: no row has both a position and an ellipsoidal height. Fill them in.")
    placed = np.flatnonzero(np.isfinite(positions).all(axis=1))

    def where(index: int) -> str:
        return f"{table.path}: row {table.row_number(placed[index])}"

    anomaly, outside = np.full((2, len(table)), np.nan)
    outside[placed] = outside_km(model.frame, model.control, positions[placed], where)
    anomaly[placed] = model.anomaly(positions[placed])
    check_covered(anomaly[placed], where)
    anomaly[placed[too_far(outside[placed], model.frame, where)]] = np.nan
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
