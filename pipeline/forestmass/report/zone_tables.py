"""zones.csv, zones.gpkg and zones_by_type.csv."""

from pathlib import Path

import numpy as np
import shapely

from forestmass.estimate.region import Estimator
from forestmass.estimate.zones import ZoneSums, estimate_zones
from forestmass.field.vectors import Polygons, write_polygons
from forestmass.mapping.tile import TYPE_FIELDS, ZONE_FIELDS
from forestmass.mapping.totals import Totals, mean_features, ratio
from forestmass.tables import write_table
from forestmass.tables.writing import Column
from forestmass_tiles.grid import LONLAT, Array, reproject

_NOISE_HA = 1e-7  # what rounding leaves of an area that is really zero


def write_zones(
    folder: Path,
    zones: Polygons,
    totals: Totals,
    estimator: Estimator | None,
    plots: tuple[Array, Array] | None,
) -> dict[str, Column]:
    """Write the zones' tables, and return the main one. `plots` are the sample's longitudes and latitudes."""
    plan, count = totals.plan, len(zones.labels)
    mask = plan.land.mask
    types = mask.types if mask else ()
    sums = totals.by_zone("zone_sums", len(ZONE_FIELDS) + len(TYPE_FIELDS) * len(types), count)
    sums[np.abs(sums) < _NOISE_HA] = 0
    total, mapped, unseen, area, unlike = sums[: len(ZONE_FIELDS)]
    per_area = 1 if plan.model.per_hectare else np.nan
    table: dict[str, Column] = {
        "zone": zones.labels,
        "area_ha": area,
        "mapped_ha": mapped,
        "masked_out_ha": (area - mapped - unseen).round(6).clip(0),
        "no_data_ha": unseen,
        "map_mean": ratio(total, mapped),
        "map_total": total * per_area,
    }
    if estimator:
        inside = _plots_by_zone(zones, *plots) if plots else {}
        features = mean_features(totals.by_zone("zone_features", 1 + len(plan.model.features), count))
        found = estimate_zones(estimator, ZoneSums(total, mapped, unseen, features), inside)
        mean, size = found["mean"], mapped + unseen if plan.model.per_hectare else np.ones(count)
        floor = -np.inf if plan.model.network.floor is None else plan.model.network.floor

        def scaled(values: Array) -> Array:
            return np.where(size > 0, values * size, 0)

        table |= {
            "mean": np.maximum(mean, floor),
            "total": scaled(np.maximum(mean, floor)) * per_area,
            "se": scaled(found["se"]),
            "low": scaled(np.maximum(mean - found["margin"], floor)),
            "high": scaled(np.maximum(mean + found["margin"], floor)),
            "method": found["method"].tolist(),
            "plots": np.array([len(inside.get(zone, ())) for zone in range(count)]),
            "outside_applicability_ha": unlike,
        }
    write_table(folder / "zones.csv", table)
    write_polygons(folder / "zones.gpkg", zones, table)
    if mask and types:
        total, mapped, unseen = sums[len(ZONE_FIELDS) :].reshape(len(types), -1, count).transpose(1, 2, 0)
        zone, kind = np.nonzero(mapped + unseen)
        by_type: dict[str, Column] = {
            "zone": [zones.labels[index] for index in zone],
            "forest_type": [mask.classes.name(types[index]) for index in kind],
            "mapped_ha": mapped[zone, kind],
            "no_data_ha": unseen[zone, kind],
            "map_mean": ratio(total, mapped)[zone, kind],
            "map_total": total[zone, kind] * per_area,
        }
        write_table(folder / "zones_by_type.csv", by_type)
    return table


def _plots_by_zone(zones: Polygons, lon: Array, lat: Array) -> dict[int, Array]:
    points = shapely.points(*reproject(LONLAT, zones.crs.to_wkt(), lon, lat))
    zone, plot = shapely.STRtree(points).query(zones.geometry, "intersects")
    distinct, first = np.unique(zone, return_index=True)
    return dict(zip(distinct.tolist(), np.split(plot, first[1:]), strict=False))
