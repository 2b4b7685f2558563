"""The field data of a run: plots, their size, and their measured or computed values."""

import re
from dataclasses import dataclass, replace

import numpy as np
import shapely

from forestmass.errors import InputError
from forestmass.field.plots.reading import Plots, read_plots
from forestmass.field.trees.biomass import PlotBiomass, biomass_at_plots
from forestmass.options.plots import PlotOptions
from forestmass_tiles.grid import LONLAT, Array, reproject
from forestmass_tiles.ground import ELLIPSOID

MAX_PLOT_M = 2000


@dataclass(frozen=True)
class Survey:
    """`trees` is set where the plots' values come from a tree list."""

    plots: Plots
    size_m: tuple[float, float] | None
    lon: Array
    lat: Array
    trees: PlotBiomass | None


def read_survey(options: PlotOptions, datum_shift: str | None, *, need_target: bool = True) -> Survey:
    """Read the plots and, with --trees, work out their biomass."""
    s, size = options, parse_size(options.plot_size) if options.plot_size else None
    if s.trees and (s.target or s.unit):
        raise InputError(
            "--trees gives the plots' biomass in t/ha. Leave out --target and --unit, or --trees."
        )
    plots = read_plots(
        s.plots,
        **{
            key: getattr(s, key)
            for key in ("target", "easting", "northing", "unit", "plot_id", "cluster", "sheet")
        },
        datum_shift=datum_shift,
        crs=s.plots_crs,
        date=s.survey_date,
        need_target=need_target and not s.trees,
    )
    trees = None
    if s.trees and s.equation:
        area = _polygon_areas(plots) if plots.polygons is not None else size and size[0] * size[1] / 1e4
        trees = biomass_at_plots(s.trees, s.equation, plots.table, plots.ids, area, s)
        plots = replace(plots, observed=trees.t_ha, target="biomass", unit="t/ha")
    return Survey(plots, size, *reproject(plots.crs.to_wkt(), LONLAT, plots.easting, plots.northing), trees)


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


def _polygon_areas(plots: Plots) -> Array:
    crs = plots.crs.to_wkt()
    shapes = shapely.transform(plots.polygons, lambda xy: np.column_stack(reproject(crs, LONLAT, *xy.T)))
    areas = [
        ELLIPSOID.geometry_area_perimeter(s)[0] if s else np.nan for s in shapely.orient_polygons(shapes)
    ]
    return np.abs(areas) / 1e4
