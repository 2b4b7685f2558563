"""How large plots are."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import shapely
from pyproj import CRS

from forestmass.decision import AmbiguousError, unit_readings
from forestmass.errors import InputError
from forestmass.field.vectors import Geometries
from forestmass.tables import Role, Table, units
from forestmass.tables.cells import as_number
from forestmass.tables.numeric import Floats, Indices, RowMask
from forestmass_tiles.grid import LONLAT, reproject
from forestmass_tiles.grid.ground import ELLIPSOID

PLOT_AREA = Role.of("plot area", "--plot-area", "subplot_area 样地面积 标准地面积 样方面积", "area")
_ANY_AREA = replace(PLOT_AREA, synonyms=(*PLOT_AREA.synonyms, "area", "面积"))
MAX_SIDE_M, MAX_LONE_SIDE_M = 2000, 200  # a lone number over this, such as 600, is more likely an area
MIN_PLOT_HA, MAX_PLOT_HA = 0.0002, 20  # a larger number is more likely in m²
MAX_STATED_HA = 150  # with --plot-area-unit: the largest research plots have 50 to 120 ha
AREA_TOLERANCE = 0.02  # relative: two areas that differ by less agree but for rounding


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

    def areas_ha(self, table: Table, needed: RowMask, plots: Table, plot_of_row: Indices) -> Floats:
        """The area that each row of `table` was measured on. `plots` is the table of plots, which may be the same.

        It is --plot-area, or else a column of either table, or else `drawn_ha`. The `needed` rows must have one.
        """
        if self.area is not None and (number := as_number(self.area)) is not None:
            return np.full(len(table), _checked_area(number, self.area_unit))
        of_plots = self.drawn_ha(len(plots))
        drawn = np.full(len(table), np.nan) if of_plots is None else of_plots[plot_of_row]
        is_drawn = not np.isnan(drawn[needed]).any()
        # A bare "area" may be the whole stand's, so it is used only where nothing else gives one.
        usual = PLOT_AREA if is_drawn else _ANY_AREA
        role = replace(usual, name=self.area, synonyms=()) if self.area else usual
        source = table if table.candidates(role) else plots
        header = source.find(role, self.area, required=False)
        if header is None:
            if is_drawn:
                return drawn
            raise InputError(
                f"{table.path}: the plots' area is needed. Set --plot-size (in metres, as 20x30), "
                "or --plot-area (hectares, or a column)."
            )
        source_row = np.arange(len(table)) if source is table else plot_of_row
        areas = self._read_column(source, header, source_row[needed])[source_row]
        if self.area is None and (np.abs(areas / drawn - 1)[needed] > AREA_TOLERANCE).any():
            readings = {"the trees were measured on the column's area": {"plot_area": header}}
            if np.ptp(drawn[needed]) < AREA_TOLERANCE * drawn[needed].min():
                size = f"{np.nanmedian(drawn[needed]):.6g}"
                readings["on the plots' size"] = {"plot_area": size, "plot_area_unit": "ha"}
            cause = f"{source.path}: column '{header}' differs from the plots' size or outlines."
            raise AmbiguousError(cause, readings)
        return areas

    def _read_column(self, table: Table, header: str, needed: Indices) -> Floats:
        question = AmbiguousError(
            f"{table.path}: column '{header}' does not say its unit. If it is not the area that the trees were "
            "measured on, set --plot-size.",
            unit_readings("plot_area_unit", "ha m2 mu acre"),
        )
        unit = table.decide_unit(header, self.area_unit, question)
        areas, used = table.quantity(header, "ha", self.area_unit), np.isin(np.arange(len(table)), needed)
        table.refuse(header, used & ~(areas > 0), "is not an area. Give every plot one above 0.")
        most = MAX_STATED_HA if unit.is_stated else MAX_PLOT_HA
        cause = f"is not between 2 m² and {most} ha. Correct it, or --plot-area-unit."
        table.refuse(header, used & ((areas < MIN_PLOT_HA) | (areas > most)), cause)
        return areas

    def typical_ha(self, table: Table) -> float | None:
        """The plots' median area, if it can be told. A column with no unit is in m² if it is too large for ha."""
        extent = self
        with suppress(InputError):
            for header in table.candidates(PLOT_AREA)[:1]:
                if not (self.area_unit or table.unit(header)):
                    extent = replace(
                        self, area_unit="m2" if (table.numbers(header) > MAX_PLOT_HA).any() else "ha"
                    )
        with suppress(InputError):
            areas = extent.areas_ha(table, np.zeros(len(table), bool), table, np.arange(len(table)))
            if (areas > 0).any():
                return float(np.median(areas[areas > 0]))
        return None


def hectares_in(unit: str) -> float:
    """The size of a unit of area."""
    if (found := units.lookup(unit)) and found.kind == "area":
        return found.size / 1e4
    raise InputError(f"'{unit}' is not a unit of area. Set --plot-area-unit to ha, m2, mu or acre.")


def _checked_area(number: float, unit: str | None) -> float:
    area_ha = number * hectares_in(unit or "ha")
    if not MIN_PLOT_HA <= area_ha < (MAX_STATED_HA if unit else MAX_PLOT_HA):
        raise InputError(
            f"--plot-area {number:g}: no plot has this area in {unit or 'hectares'}. Correct it, or give its "
            "unit, as in --plot-area-unit m2."
        )
    return area_ha


def parse_size(text: str) -> tuple[float, float]:
    """Metres east-west and north-south. One number is a square's side.

    >>> parse_size("20x30"), parse_size("20 m × 30 m"), parse_size("25.8")
    ((20.0, 30.0), (20.0, 30.0), (25.8, 25.8))
    """
    side = r"\s*(\d+(?:\.\d+)?)\s*(?:m|米)?\s*"
    if found := re.fullmatch(rf"{side}(?:[x×*]{side})?", text.lower()):
        size = float(found[1]), float(found[2] or found[1])
        if 1 <= min(size) <= max(size) <= (MAX_SIDE_M if found[2] else MAX_LONE_SIDE_M):
            return size
    raise InputError(f"--plot-size {text}: give both sides in metres, as in 20x30, from 1 to {MAX_SIDE_M}.")


def polygon_areas_ha(polygons: Geometries, crs: CRS) -> Floats:
    """True areas, NaN where there is no polygon."""
    wkt = crs.to_wkt()
    shapes = shapely.transform(polygons, lambda xy: np.column_stack(reproject(wkt, LONLAT, *xy.T)))
    areas = [
        ELLIPSOID.geometry_area_perimeter(s)[0] if s else np.nan for s in shapely.orient_polygons(shapes)
    ]
    return np.abs(areas) / 1e4
