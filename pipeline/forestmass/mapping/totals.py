"""Adding up the tiles' records, in float64 and in the tiles' order."""

import numpy as np
from rasterio.windows import Window

from forestmass.estimate.ledger import CODES, Ledger
from forestmass.estimate.sums import Domains, MapSums, MapTotals, ratio
from forestmass.mapping.tile import AREA_FIELDS, MapJob
from forestmass.reasons import Reason
from forestmass.site.grid import pixel_m
from forestmass.tables.writing import Column
from forestmass_tiles.grid import LONLAT, Array, Grid
from forestmass_tiles.grid.ground import positions_m
from forestmass_tiles.grid.shapes import Shapes
from forestmass_tiles.read.classes import Classes

Records = list[dict[str, Array]]
_NOISE_HA = 1e-7  # what rounding leaves of an area that is really zero


def add_up(job: MapJob, records: Records, zone_names: list[str]) -> MapTotals:
    """The sums of a whole map. `zone_names` are those of polygon zones."""
    grid, ground, outputs = job.stack.grid, job.ground, len(job.surface.outputs)

    def summed(name: str, *shape: int) -> Array:
        return sum((record[name] for record in records if name in record), np.zeros(shape))

    def by_domain(kind: str, name: str, codes: Array, fields: int) -> Array:
        result = np.zeros((fields, len(codes)))
        order = np.argsort(codes)
        for record in records:
            if fields and f"{kind}_{name}" in record:
                kept = np.isin(record[f"{kind}_codes"], codes) if kind == "types" else np.s_[:]
                at = order[np.searchsorted(codes, record[f"{kind}_codes"][kept], sorter=order)]
                result[:, at] += record[f"{kind}_{name}"][:, kept]
        return result

    def as_sums(fields: Array, features: Array, positions: Array) -> MapSums:
        fields = np.where(np.abs(fields) < _NOISE_HA, 0, fields)
        mapped, unseen, area, unlike = fields[outputs:]
        return MapSums(fields[:outputs], mapped, unseen, area, unlike, features, positions)

    def domains(kind: str, codes: Array, names: list[str]) -> Domains:
        sizes = {
            "sums": outputs + AREA_FIELDS,
            "features": features,
            "positions": 3 * job.detailed * (kind == "zones"),
        }
        return Domains(
            codes, names, as_sums(*(by_domain(kind, name, codes, size) for name, size in sizes.items()))
        )

    def of_classes(kind: str, classes: Classes, codes: Array | None = None) -> Domains:
        if codes is None:
            codes = np.unique(
                np.concatenate(
                    [np.empty(0, int), *(r.get(f"{kind}_codes", np.empty(0, int)) for r in records)]
                )
            )
        return domains(kind, codes, [classes.name(code) for code in codes.tolist()])

    features = (1 + len(job.surface.features)) * job.detailed
    ledger, (total, unlike_total) = Ledger(summed("area_ha", CODES)), summed("total", 2, outputs)
    areas = (
        ledger.mapped,
        ledger.no_data,
        ledger.areas()["region"],
        ledger.hectares[Reason.OUTSIDE_APPLICABILITY],
    )
    region = as_sums(
        np.r_[total, areas][:, None], summed("feature_sums", features)[:, None], np.empty((0, 1))
    )
    mask, types, zones, by_type = ground.mask, None, None, []
    if mask and mask.types:
        types = of_classes("types", mask.classes, np.array(mask.types))
    if isinstance(ground.zones, Shapes):
        zones = domains("zones", np.arange(len(zone_names)), zone_names)
    elif ground.zones:
        zones = of_classes("zones", ground.zones)
    if zones and types:
        each = by_domain("zones", "types", zones.codes, len(types.codes) * (outputs + AREA_FIELDS))
        by_type = [as_sums(fields, fields[:0], fields[:0]) for fields in np.split(each, len(types.codes))]
    strata = of_classes("strata", ground.strata) if ground.strata and job.detailed else None
    places = np.vstack([np.empty((0, 3)), *(record["places"] for record in records if "places" in record)])
    rows, cols, codes = np.unique(places, axis=0).T  # sorted, so that the tiling does not show
    ground_m = positions_m(*grid.world(cols + 0.5, rows + 0.5, LONLAT))
    return MapTotals(
        ledger, region, unlike_total, strata, types, zones, by_type, pixel_m(grid) ** 2 / 1e4, ground_m, codes
    )


def tile_table(
    grid: Grid, windows: list[Window], records: Records, *, per_hectare: bool
) -> dict[str, Column]:
    """tiles.csv, for the last output."""
    cols, rows, widths, heights = np.array([window.flatten() for window in windows]).T
    west, north = grid.world(cols, rows)
    areas = [Ledger(record.get("area_ha", np.zeros(CODES))).areas() for record in records]
    hectares = {
        f"{name}_ha": np.array([area[name] for area in areas]) for name in ("mapped", "masked_out", "no_data")
    }
    total = np.array([record["total"][0, -1] if record else 0.0 for record in records])
    return {
        "tile": np.arange(len(total)),
        **{"row": rows, "col": cols, "height": heights, "width": widths, "west": west, "north": north},
        **hectares,
        "mean": ratio(total, hectares["mapped_ha"]),
        "total": total if per_hectare else total * np.nan,
    }
