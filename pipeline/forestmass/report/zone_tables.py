"""zones.csv, zones.gpkg and zones_by_type.csv."""

from pathlib import Path

import numpy as np

from forestmass.estimate.sums import MapTotals, ratio
from forestmass.field.vectors import Polygons, write_polygons
from forestmass.mapping.estimation import Estimates
from forestmass.mapping.site import Site
from forestmass.model.stored import Model
from forestmass.tables import write_table
from forestmass.tables.writing import Column
from forestmass_tiles.grid import Array

Tables = dict[str, dict[str, Column]]
DOMAIN_FILES = ("zones.csv", "zones.gpkg", "zones_by_type.csv")


def write_domain_tables(
    folder: Path, site: Site, totals: MapTotals, model: Model, estimates: Estimates | None
) -> Tables:
    """Write the tables of the map's domains, and return them by name."""
    if not totals.zones:
        return {}
    sums, per_area = totals.zones.sums, 1 if model.per_hectare else np.nan
    table: dict[str, Column] = {
        "zone": totals.zones.names,
        "area_ha": sums.area_ha,
        "mapped_ha": sums.mapped_ha,
        "masked_out_ha": (sums.area_ha - sums.mapped_ha - sums.unseen_ha).round(6).clip(0),
        "no_data_ha": sums.unseen_ha,
        "map_mean": sums.mean[0],
        "map_total": sums.total[0] * per_area,
    }
    if estimates and (found := estimates.zones):
        mean, size = found["mean"], sums.forest_ha if model.per_hectare else np.ones(len(sums.forest_ha))
        floor = -np.inf if model.network.floor is None else model.network.floor

        def scaled(values: Array) -> Array:
            return np.where(size > 0, values * size, 0)

        table |= {
            "mean": np.maximum(mean, floor),
            "total": scaled(np.maximum(mean, floor)) * per_area,
            "se": scaled(found["se"]),
            "low": scaled(np.maximum(mean - found["margin"], floor)),
            "high": scaled(np.maximum(mean + found["margin"], floor)),
            "method": found["method"].tolist(),
            "plots": found["plots"],
            "outside_applicability_ha": sums.unlike_ha,
        }
    write_table(folder / "zones.csv", table)
    if isinstance(site.boundaries.zones, Polygons):
        write_polygons(folder / "zones.gpkg", site.boundaries.zones, table)
    if totals.types:
        total, mapped, unseen = np.array(
            [(s.total[0], s.mapped_ha, s.unseen_ha) for s in totals.zones_by_type]
        ).transpose(1, 2, 0)
        zone, kind = np.nonzero(mapped + unseen)
        by_type: dict[str, Column] = {
            "zone": [totals.zones.names[index] for index in zone],
            "forest_type": [totals.types.names[index] for index in kind],
            "mapped_ha": mapped[zone, kind],
            "no_data_ha": unseen[zone, kind],
            "map_mean": ratio(total, mapped)[zone, kind],
            "map_total": total[zone, kind] * per_area,
        }
        write_table(folder / "zones_by_type.csv", by_type)
    return {"zones": table}
