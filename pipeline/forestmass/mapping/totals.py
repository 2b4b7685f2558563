"""Adding up the tiles' records, in float64 and in the tiles' order."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
from rasterio.windows import Window

from forestmass.estimate.ledger import CODES, Ledger
from forestmass.estimate.sums import Domains, MapTotals, Sums, ratio
from forestmass.mapping.tile import MapJob
from forestmass.reasons import Reason
from forestmass.site.grid import pixel_m
from forestmass.tables.writing import Column
from forestmass_tiles.grid import LONLAT, Array, Grid
from forestmass_tiles.grid.ground import positions_m
from forestmass_tiles.grid.shapes import Shapes
from forestmass_tiles.read.classes import Classes
from forestmass_tiles.write.store import Records

_ROUNDING = 1e-7  # what floating point leaves of a polygon's sum that is really zero


def merged(parts: Sequence[Records]) -> Records:
    """The records of several tiles or sheets as one. Those of domains line up by their codes."""
    whole: Records = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        kind, own = name.rpartition(".")[0], [part for part in parts if name in part]
        if name == "places":
            whole[name] = np.vstack([part[name] for part in own])
        elif not kind:
            whole[name] = sum((part[name] for part in own), np.zeros(()))
        elif name != (key := f"{kind}.codes"):
            if key not in whole:
                whole[key] = np.unique(np.concatenate([part[key] for part in own]))
            whole[name] = np.zeros((*own[0][name].shape[:-1], len(whole[key])))
            for part in own:
                whole[name][..., np.searchsorted(whole[key], part[key])] += part[name]
    return whole


def add_up(job: MapJob, parts: Sequence[Records], zone_names: list[str]) -> MapTotals:
    """The sums of a whole map. `zone_names` are those of polygon zones."""
    grid, ground, outputs = job.stack.grid, job.ground, len(job.surface.outputs)
    features, records = 1 + len(job.surface.features) if job.detailed else 0, merged(parts)

    def summed(name: str, size: int) -> Array:
        return records.get(name, np.zeros(size))

    def by_domain(kind: str, codes: Array) -> Sums:
        shapes = {"total": (outputs,), "features": (features,), "positions": (3 * job.detailed,)}
        added = {field.name: np.zeros((*shapes.get(field.name, ()), len(codes))) for field in fields(Sums)}
        # A mask has classes that are no forest type, and a zone may lie off the grid.
        _, at, kept = np.intersect1d(codes, records.get(f"{kind}.codes", codes[:0]), return_indices=True)
        for name, field in added.items():
            if len(at) and (found := records[f"{kind}.{name}"]).size:
                field[..., at] = found[..., kept]
        return Sums(**{name: np.where(np.abs(field) < _ROUNDING, 0, field) for name, field in added.items()})

    def of_classes(kind: str, classes: Classes, codes: Array | None = None) -> Domains:
        if codes is None:
            codes = np.concatenate([none := np.empty(0, int), records.get(f"{kind}.codes", none)])
        return Domains(codes, [classes.name(code) for code in codes.tolist()], by_domain(kind, codes))

    ledger = Ledger(summed("area_ha", CODES))
    region = Sums(
        total=summed("total", outputs)[:, None],
        mapped_ha=np.array([ledger.mapped]),
        unseen_ha=np.array([ledger.no_data]),
        area_ha=np.array([ledger.areas()["region"]]),
        unlike_ha=ledger.hectares[[Reason.OUTSIDE_APPLICABILITY]],
        features=summed("features", features)[:, None],
        positions=np.empty((0, 1)),
    )
    mask, types, zones, by_type = ground.mask, None, None, []
    if mask and mask.types:
        types = of_classes("types", mask.classes, np.array(mask.types))
    if isinstance(ground.zones, Shapes):
        zones = Domains(codes := np.arange(len(zone_names)), zone_names, by_domain("zones", codes))
    elif ground.zones:
        zones = of_classes("zones", ground.zones)
    if zones and mask:
        by_type = [by_domain(f"zones of type {code}", zones.codes) for code in mask.types]
    strata = of_classes("strata", ground.strata) if ground.strata and job.detailed else None
    places = records.get("places", np.empty((0, 3))).astype(float)
    rows, cols, codes = np.unique(places, axis=0).T  # sorted, so that the tiling does not show
    if zones and isinstance(ground.zones, Shapes) and len(rows):
        zones = replace(zones, gap_share=_share_outside(ground.zones, rows.astype(int), cols.astype(int)))
    ground_m = positions_m(*grid.world(cols + 0.5, rows + 0.5, LONLAT))
    unlike_total, pixel_ha = summed("unlike_total", outputs), pixel_m(grid) ** 2 / 1e4
    return MapTotals(ledger, region, unlike_total, strata, types, zones, by_type, pixel_ha, ground_m, codes)


def _share_outside(shapes: Shapes, rows: Array, cols: Array) -> float:
    """The share of some pixels whose centres lie in no polygon."""
    inside = [
        shapes.inside(Window(0, row, cols.max() + 1, 1))[0, cols[rows == row]] for row in np.unique(rows)
    ]
    return 1 - float(np.concatenate(inside).mean())


def tile_table(
    grid: Grid, windows: Sequence[Window], records: Sequence[Records], *, per_hectare: bool
) -> dict[str, Column]:
    """The columns of tiles.csv, a row for each tile or sheet. `total` is that of the last output."""
    cols, rows, widths, heights = np.reshape([window.flatten() for window in windows], (-1, 4)).T
    west, north = grid.world(cols, rows)
    areas = [Ledger(record.get("area_ha", np.zeros(CODES))).areas() for record in records]
    hectares = {
        f"{name}_ha": np.array([area[name] for area in areas]) for name in ("mapped", "masked_out", "no_data")
    }
    total = np.array([record["total"][-1] if record else 0.0 for record in records])
    return {
        "tile": np.arange(len(total)),
        **{"row": rows, "col": cols, "height": heights, "width": widths, "west": west, "north": north},
        **hectares,
        "mean": ratio(total, hectares["mapped_ha"]),
        "total": total if per_hectare else total * np.nan,
    }
