"""How large plots are."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import shapely
from pyproj import CRS

from forestmass.errors import InputError
from forestmass.field.trees.stocking import PLOT_AREA, areas_ha
from forestmass.field.vectors import Shapes
from forestmass.tables import Table
from forestmass.tables.numeric import Floats
from forestmass_tiles.grid import LONLAT, reproject
from forestmass_tiles.grid.ground import ELLIPSOID

MAX_PLOT_M = 2000


@dataclass(frozen=True)
class Extent:
    """What says how large plots are: --plot-size, their outlines, and --plot-area with its unit."""

    size_m: tuple[float, float] | None = None
    outlines_ha: Floats | None = None
    area: str | None = None
    area_unit: str | None = None

    def drawn_ha(self, count: int) -> Floats | None:
        """The area of each plot's outline, or else of --plot-size."""
        if self.outlines_ha is None and self.size_m:
            return np.full(count, self.size_m[0] * self.size_m[1] / 1e4)
        return self.outlines_ha

    def areas_ha(self, table: Table, rows: np.typing.NDArray[np.bool_]) -> Floats:
        """The area that each plot was measured on, which each of `rows` must have."""
        places, drawn = np.arange(len(table)), self.drawn_ha(len(table))
        return areas_ha(table, table, places, rows, of_plots=drawn, chosen=self.area, unit=self.area_unit)

    def typical_ha(self, table: Table) -> float | None:
        """The median area, as far as anything tells. A column with no unit is in m² if it is too large for ha."""
        for header in table.candidates(PLOT_AREA)[:1]:
            if not (self.area_unit or table.unit(header)):
                with suppress(InputError):
                    unit = "m2" if (table.numbers(header) > 20).any() else "ha"
                    return replace(self, area_unit=unit).typical_ha(table)
        with suppress(InputError):
            areas = self.areas_ha(table, np.zeros(len(table), bool))
            if (areas > 0).any():
                return float(np.median(areas[areas > 0]))
        return None


def parse_size(text: str) -> tuple[float, float]:
    """Metres east-west and north-south. One number is a square's side.

    >>> parse_size("20x30"), parse_size("20 m × 30 m"), parse_size("25.8")
    ((20.0, 30.0), (20.0, 30.0), (25.8, 25.8))
    """
    side = r"\s*(\d+(?:\.\d+)?)\s*(?:m|米)?\s*"
    if found := re.fullmatch(rf"{side}(?:[x×*]{side})?", text.lower()):
        size = float(found[1]), float(found[2] or found[1])
        if 1 <= min(size) <= max(size) <= (MAX_PLOT_M if found[2] else 200):  # 600 alone would be an area
            return size
    raise InputError(f"--plot-size {text}: give both sides in metres, as in 20x30, from 1 to {MAX_PLOT_M}.")


def polygon_areas_ha(polygons: Shapes, crs: CRS) -> Floats:
    """True areas, NaN where there is no polygon."""
    wkt = crs.to_wkt()
    shapes = shapely.transform(polygons, lambda xy: np.column_stack(reproject(wkt, LONLAT, *xy.T)))
    areas = [
        ELLIPSOID.geometry_area_perimeter(s)[0] if s else np.nan for s in shapely.orient_polygons(shapes)
    ]
    return np.abs(areas) / 1e4
