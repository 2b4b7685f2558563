"""The field data of a run: plots, their size, and their measured or computed values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from forestmass.errors import InputError
from forestmass.field.planned import plan_notes
from forestmass.field.plots.groups import with_tight_groups
from forestmass.field.plots.keys import read_key
from forestmass.field.plots.order import content_order
from forestmass.field.plots.reading import Plots, read_plots
from forestmass.field.plots.sizes import Extent, parse_size, polygon_areas_ha
from forestmass.field.plots.target import Target
from forestmass.field.trees.keys import Roster, key_of_trees
from forestmass.field.trees.plot_rows import is_one_table, join_rows
from forestmass.options.plots import PlotOptions
from forestmass.tables import read_table
from forestmass.tables.writing import Column
from forestmass_tiles.grid import LONLAT, Array, reproject
from forestmass_tiles.grid.ground import positions_m

if TYPE_CHECKING:
    from forestmass.field.trees.biomass import PlotBiomass

Options = TypeVar("Options", bound=PlotOptions)
MAX_PLOTS = 100_000
PLACE_DECIMALS = 7  # of a degree, in the tables that we write: a centimetre


@dataclass(frozen=True)
class Survey:
    """Field plots, in an order that comes from their content, with their values at one date or several.

    `observed` and `years` are (plot, date), with NaN where there is none. `plots.observed` is each plot's latest value.
    """

    plots: Plots
    size_m: tuple[float, float] | None
    lon: Array
    lat: Array
    observed: Array
    years: Array
    trees: "PlotBiomass | None"  # set where the values come from a tree list: its latest census
    equation_change_se: float | None = None  # the standard error that the tree equation gives the mean change
    dead: Array | None = None  # (plot, date): t/ha in dead trees, where that pool is asked for

    def year_span(self, date: int = 0) -> list[float] | None:
        """When a date's first and last plots were measured, as decimal years, if that is known."""
        years = self.years[np.isfinite(self.years + self.observed)[:, date], date]
        return [float(years.min()), float(years.max())] if len(years) else None

    @property
    def record(self) -> dict[str, Any]:
        """What a model or a summary keeps of the survey: its tree equation and, if it has one date, its years."""
        years = self.year_span() if self.years.shape[1] == 1 else None
        known = {"trees": self.trees and self.trees.description, "survey_years": years}
        return {key: value for key, value in known.items() if value}

    def in_file_order(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """Columns with an entry a plot, in the order of the user's rows."""
        rows = sorted(range(len(self.lon)), key=self.plots.table.row_number)
        return {
            name: column[rows] if isinstance(column, np.ndarray) else [column[row] for row in rows]
            for name, column in columns.items()
        }


def read_survey(options: PlotOptions, datum_shift: str | None, *, need_target: bool = True) -> Survey:
    """Read the plots and, with --trees, work out their biomass."""
    options = with_one_table(options)
    plots, trees = open_plots(options, datum_shift, need_target=None if options.trees else need_target), []
    years = np.full(len(plots.ids), np.nan) if plots.years is None else plots.years
    if options.trees:
        from forestmass.field.trees.biomass import sum_plots

        _, found = sum_plots(options.trees, options.equation, *roster_of(plots, options), options)
        plots, trees = plots.measuring(Target("biomass", found.t_ha, "t/ha", "biomass")), [found]
        years = found.years if _is_tree_list(options) else years
    return arrange(plots, options, plots.observed[:, None], years[:, None], trees)


def with_one_table(options: Options) -> Options:
    """Where the tree list is its own table of plots, a sheet or a plot's column that is named for one serves both."""
    if not (options.trees and is_one_table(options.plots, options.sheet, options.trees, options.tree_sheet)):
        return options
    sheet, plot_id = options.sheet or options.tree_sheet, options.plot_id or options.tree_plot_id
    options = replace(options, plots=options.trees, sheet=sheet, plot_id=plot_id)
    return replace(options, tree_sheet=sheet, tree_plot_id=options.tree_plot_id or plot_id)


def _is_tree_list(options: PlotOptions) -> bool:
    return bool(options.plots == options.trees and options.sheet == options.tree_sheet)


def roster_of(plots: Plots, options: PlotOptions) -> tuple[Roster, Array | None]:
    """The plots as a tree list needs them, and their areas in hectares."""
    _, latitude = reproject(plots.crs.to_wkt(), LONLAT, plots.easting, plots.northing)
    return Roster(plots.table, plots.ids, plots.key, latitude), extent_of(options, plots).drawn_ha(
        len(plots.ids)
    )


def open_plots(
    options: PlotOptions, datum_shift: str | None, *, need_target: bool | None, repeats: bool = False
) -> Plots:
    """The rows of the plots' file, if they are not too many."""
    if options.trees and (options.target or options.unit or options.quantity not in (None, "biomass")):
        raise InputError(
            "--trees gives the plots' biomass in t/ha. Leave out --target, --unit and --quantity, or --trees."
        )
    if options.trees and options.plot_id is None and not _is_tree_list(options):
        listed = read_table(options.plots, sheet=options.sheet)
        options = replace(options, plot_id=key_of_trees(listed, options.trees, options))
    same = ("target", "easting", "northing", "unit", "quantity", "degrees", "plot_id", "cluster", "sheet")
    try:
        plots = read_plots(
            options.plots,
            **{key: getattr(options, key) for key in same},
            datum_shift=datum_shift,
            crs=options.plots_crs,
            date=options.survey_date,
            need_target=need_target,
            extent=extent_of(options),
            repeats=repeats or bool(options.trees),
        )
    except InputError as error:
        if _is_tree_list(options):
            raise InputError(
                f"{error} If the plots' positions are in another table, give that as --plots."
            ) from None
        raise
    if options.trees:
        plots = join_rows(plots, options if _is_tree_list(options) else None)
        if not repeats and len(set(plots.ids)) < len(plots.ids):
            read_key(plots.table, options.plot_id, options.cluster)  # refuses a repeated id
    if len(plots.ids) > MAX_PLOTS * (1 + repeats):
        raise InputError(
            f"{plots.path}: {len(plots.ids):,} rows: too many plots. Give a sample of {MAX_PLOTS:,} at most."
        )
    return plots


def extent_of(options: PlotOptions, plots: Plots | None = None) -> Extent:
    """What the options, and the plots' outlines, say of their size."""
    size_m = parse_size(options.plot_size) if options.plot_size else None
    outlines = polygon_areas_ha(plots.polygons, plots.crs) if plots and plots.polygons is not None else None
    return Extent(size_m, outlines, options.plot_area, options.plot_area_unit)


def arrange(
    plots: Plots, options: PlotOptions, observed: Array, years: Array, censuses: Sequence["PlotBiomass"]
) -> Survey:
    """The plots sorted by place, then value, then date, with the clusters that their positions show."""
    lon, lat = reproject(plots.crs.to_wkt(), LONLAT, plots.easting, plots.northing)
    places = lon.round(PLACE_DECIMALS), lat.round(PLACE_DECIMALS)
    values = np.column_stack([plots.observed, observed]).astype(np.float32)
    rows = content_order([*places, *values.T, *years.T], plots.clusters)
    plots, lon, lat = plots.take(rows), lon[rows], lat[rows]
    if options.cluster is None and not plan_notes(plots.table):  # a plan draws each plot on its own
        found = with_tight_groups(plots.clusters, positions_m(lon, lat), plots.path.name)
        plots = replace(plots, clusters=found)
    trees, pools = (
        censuses[-1] if censuses else None,
        [c.dead_t_ha for c in censuses if c.dead_t_ha is not None],
    )
    dead = np.column_stack(pools)[rows] if pools else None
    return Survey(plots, extent_of(options).size_m, lon, lat, observed[rows], years[rows], trees, dead=dead)
