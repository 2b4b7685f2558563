"""The tables of zones, forest types and strata."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from forestmass.estimate.interval import Quantity
from forestmass.estimate.region import Estimate
from forestmass.estimate.sums import MapTotals, Sums
from forestmass.field.vectors import Polygons, write_polygons
from forestmass.site import Site
from forestmass.tables import write_table
from forestmass.tables.writing import Column
from forestmass_tiles.grid import Array

Tables = dict[str, dict[str, Column]]
DOMAIN_FILES = ("zones.csv", "zones.gpkg", "zones_by_type.csv", "types.csv", "strata.csv")
_FIRST_COLUMN = {"zones": "zone", "types": "forest_type", "strata": "stratum"}


def write_domain_tables(
    folder: Path, site: Site, totals: MapTotals, quantity: Quantity, estimates: Mapping[str, Estimate | None]
) -> Tables:
    """Write the tables of the map's domains, and return them by name.

    The first of the `estimates` and the map's last output give the plain columns. The others are prefixed by their key.
    """
    tables: Tables = {}
    for kind, domains in {"zones": totals.zones, "types": totals.types, "strata": totals.strata}.items():
        if not domains:
            continue
        sums = domains.sums
        table: dict[str, Column] = {
            _FIRST_COLUMN[kind]: domains.names,
            "area_ha": sums.area_ha,
            "mapped_ha": sums.mapped_ha,
            "masked_out_ha": (sums.area_ha - sums.forest_ha).round(6).clip(0),
            **_map_columns(sums, quantity),
        }
        for at, (key, estimate) in enumerate(estimates.items()):
            columns = _estimated(estimate, kind, sums) if estimate else {}
            table |= {f"{key}_{name}" if at else name: column for name, column in columns.items()}
        if next(iter(estimates.values()), None):
            table["outside_applicability_ha"] = sums.unlike_ha
        write_table(folder / f"{kind}.csv", table)
        tables[kind] = table
    if isinstance(site.boundaries.zones, Polygons):
        write_polygons(folder / "zones.gpkg", site.boundaries.zones, tables["zones"])
    if totals.zones and totals.types:
        each = [_map_columns(sums, quantity) for sums in totals.zones_by_type]
        zone, of_type = np.nonzero(np.transpose([sums.forest_ha for sums in totals.zones_by_type]))
        by_type: dict[str, Column] = {
            "zone": [totals.zones.names[index] for index in zone],
            "forest_type": [totals.types.names[index] for index in of_type],
            **{name: np.array([columns[name] for columns in each])[of_type, zone] for name in each[0]},
        }
        write_table(folder / "zones_by_type.csv", by_type)
    return tables


def _map_columns(sums: Sums, quantity: Quantity) -> dict[str, Array]:
    return {
        "mapped_ha": sums.mapped_ha,
        "no_data_ha": sums.unseen_ha,
        "map_mean": sums.mean[-1],
        "map_total": sums.total[-1] * (1 if quantity.per_hectare else np.nan),
    }


def _estimated(estimate: Estimate, kind: str, sums: Sums) -> dict[str, Column]:
    """A domain with no forest has no mean, and a total of zero."""
    found, area = estimate.domains[kind], sums.forest_ha
    figures = estimate.quantity.interval(found.mean, area)
    columns: dict[str, Column] = {"mean": figures.pop("mean")}
    for name, values in figures.items():
        empty = 0 if estimate.quantity.per_hectare else np.nan
        columns[name] = area * np.nan if values is None else np.where(area > 0, values, empty)
    return columns | {"method": found.method, "plots": found.plots}
