"""Adding up the tiles' records, in float64 and in the tiles' order."""

from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from forestmass.estimate.ledger import CODES, Ledger
from forestmass.estimate.region import MapSums
from forestmass.mapping.grid import pixel_m
from forestmass.mapping.tile import Plan
from forestmass.tables.writing import Column
from forestmass_tiles.grid import LONLAT, Array
from forestmass_tiles.ground import positions_m


@dataclass(frozen=True)
class Totals:
    """The records of a finished map."""

    plan: Plan
    windows: list[Window]
    records: list[dict[str, Array]]

    def sum(self, name: str, size: int) -> Array:
        """One record, over all tiles."""
        return sum((record[name] for record in self.records if name in record), np.zeros(size))

    def by_zone(self, name: str, fields: int, zones: int) -> Array:
        """(field, zone) for a record that each tile keeps for the zones near it."""
        result = np.zeros((fields, zones))
        for record in self.records:
            if name in record:
                result[:, record["zones"]] += record[name]
        return result

    @property
    def ledger(self) -> Ledger:
        """The region's area by reason."""
        return Ledger(self.sum("area_ha", CODES))

    def map_sums(self) -> MapSums:
        """What an estimate needs of the map."""
        plan, ledger, grid = self.plan, self.ledger, self.plan.predictors.grid
        places = np.vstack(
            [np.empty((0, 2)), *(record["places"] for record in self.records if "places" in record)]
        )
        rows, cols = np.unique(places, axis=0).T  # sorted, so that the tiling does not show
        return MapSums(
            total=float(self.sum("total", 2)[0]),
            mapped_ha=ledger.mapped,
            unseen_ha=ledger.no_data,
            pixel_ha=pixel_m(grid) ** 2 / 1e4,
            stratum_ha=self.sum("stratum_ha", len(plan.strata))
            if plan.strata
            else np.array([ledger.mapped + ledger.no_data]),
            mean_features=mean_features(self.sum("feature_sums", 1 + len(plan.model.features))),
            ground_m=positions_m(*grid.world(cols + 0.5, rows + 0.5, LONLAT)),
        )

    def tile_table(self) -> dict[str, Column]:
        """tiles.csv."""
        cols, rows, widths, heights = np.array([window.flatten() for window in self.windows]).T
        west, north = self.plan.predictors.grid.world(cols, rows)
        areas = [Ledger(record.get("area_ha", np.zeros(CODES))).areas() for record in self.records]
        hectares = {
            f"{name}_ha": np.array([area[name] for area in areas])
            for name in ("mapped", "masked_out", "no_data")
        }
        total = np.array([record["total"][0] if record else 0.0 for record in self.records])
        return {
            "tile": np.arange(len(total)),
            **{"row": rows, "col": cols, "height": heights, "width": widths, "west": west, "north": north},
            **hectares,
            "mean": ratio(total, hectares["mapped_ha"]),
            "total": total if self.plan.model.per_hectare else total * np.nan,
        }


def ratio(top: Array, bottom: Array) -> Array:
    """NaN where there is nothing to divide by."""
    result: Array = top / np.where(bottom > 0, bottom, np.nan)
    return result


def mean_features(sums: Array) -> Array:
    """From the sampled area and the sums of area x feature; features run along the last axis."""
    return ratio(sums[1:], np.where(sums[0] > 1e-9, sums[0], 0)).T
