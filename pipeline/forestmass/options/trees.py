"""The options of weighed trees, and those of tree lists, which `run` shares with `allometry plots`."""

import os
import re
from dataclasses import field
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Interval

from forestmass.options.common import CommandOptions
from forestmass.options.marks import (
    NEEDED,
    Address,
    Also,
    ColumnOf,
    File,
    JoinedBy,
    Mark,
    Needs,
    PathIf,
    SheetOf,
    option_group,
)

Pool = Literal["above-ground", "whole-tree"]
PUBLISHED = ("global", "chave2014", "jenkins2003", "forrester2017", "komiyama2005")
GWDD = "gwdd"  # the Global Wood Density Database
EQUATIONS = (
    f"{', '.join(PUBLISHED)}, a formula in D, H and WD, a table of those, a fitted model, or weighed trees."
)


def is_table_file(text: str, _folder: Path = Path()) -> bool:
    """Whether text is the path of a table, and not a column or a value."""
    from forestmass.tables.sources import WORKBOOKS  # loads NumPy, which --help does without

    return Path(text).suffix.lower() in {".csv", ".tsv", ".txt", *WORKBOOKS}


def is_equation_file(text: str, folder: Path = Path()) -> bool:
    """Whether --equation is a path, and not a published set, a formula or coefficients.

    >>> [is_equation_file(text) for text in ("out/fit", "fit (2).csv", "Global", "0.1*D^2/3", "m=0.1,n=2")]
    [True, True, False, False, False]
    """
    if text.strip().lower() in PUBLISHED:
        return False
    in_line = re.search(r"[=^*·×(（²³;；]|: |^[\d.]+ ?D", text) and not text.endswith(".json")
    return not in_line or is_table_file(text) or os.path.exists(folder / text)  # noqa: PTH110 (it may be too long)


EQUATION_MARKS = PathIf(is_equation_file), Mark.TABLE


@option_group
class SizeOptions:
    """The options that weighed trees and tree lists share."""

    heading = "Trees"

    dbh: Annotated[str | None, "The column of diameters at breast height.", ColumnOf("trees")] = None
    dbh_unit: Annotated[str | None, "cm, mm, m or in, where the header does not say."] = None
    height: Annotated[str | None, "The column of tree heights.", ColumnOf("trees")] = None
    height_unit: Annotated[str | None, "m, dm, cm or ft, where the header does not say. Default: m."] = None
    min_dbh: Annotated[float | None, "Leave out trees under this DBH, in cm."] = None
    pool: Annotated[Pool | None, "The part of the tree that is weighed, if no header or model says."] = None


@option_group
class WeighedOptions(SizeOptions):
    """The felled and weighed trees. Columns with usual names need no flag."""

    heading = "Trees"

    mass: Annotated[str | None, "The column of dry masses.", ColumnOf("trees"), Also("tree_mass")] = None
    mass_unit: Annotated[
        str | None, "kg, g, t or lb, where the header does not say. Default: kg.", Also("tree_mass_unit")
    ] = None
    wood_density: Annotated[
        str | None, "A column of wood densities, to put in every equation.", ColumnOf("trees")
    ] = None
    species: Annotated[
        str | None, "A column of species: each with 10 trees gets its own equation.", ColumnOf("trees")
    ] = None
    sheet: Annotated[str | None, "The sheet of an Excel file.", Also("tree_sheet")] = None


@option_group
class TreeOptions(SizeOptions):
    """How trees become plot biomass. Columns with usual names need no flag."""

    heading = "Trees"

    tree_plot_id: Annotated[
        str | None, "The tree list's column of plot ids, or several: site,plot.", ColumnOf("trees")
    ] = None
    unique_plot_ids: Annotated[bool, "In the tree list, one plot id is one plot, whatever its site."] = False
    tree_id: Annotated[
        str | None, "The columns that tell a plot's stems apart, or none.", ColumnOf("trees")
    ] = None
    census_column: Annotated[
        str | None, "The tree list's column of censuses, years or dates, or none.", ColumnOf("trees")
    ] = None
    census: Annotated[
        str | None, "The census to use, as 2018 or last. For change, the two to compare, as 2008,2018."
    ] = None
    tree_mass: Annotated[
        str | None, "A column of each tree's dry mass, in place of --equation.", ColumnOf("trees")
    ] = None
    tree_mass_unit: Annotated[str | None, "kg, g, t or lb, where the header does not say."] = None
    tree_sheet: Annotated[str | None, "The sheet of an Excel tree list.", SheetOf("trees")] = None
    species: Annotated[
        str | None, "The column of Latin or Chinese names, or two: Genus,Species.", ColumnOf("trees")
    ] = None
    species_names: Annotated[
        File, "A table of the list's codes, with the species that each means.", Mark.TABLE
    ] = None
    unknown_species: Annotated[
        str | None, "What trees with no known name are: conifer, broadleaf or a species."
    ] = None
    wood_density: Annotated[
        str | None,
        f"A table of wood densities by taxon, {GWDD} to fetch the global one, a column, or one value in g/cm³.",
        Mark.TABLE,
        PathIf(is_table_file),
    ] = None
    height_trees: Annotated[
        File, "Another table of trees, to fit the height curve to.", Mark.TABLE, Needs("trees")
    ] = None
    weighed: Annotated[
        File, "A few local weighed trees, which rescale the equation.", Mark.TABLE, Needs("trees")
    ] = None
    equation_error: Annotated[
        float | None,
        "The equation's relative standard error for the whole site, as 0.1. Default: a published one's allowance.",
        Interval(ge=0, le=1),
        Needs("trees"),
    ] = None
    climate: Annotated[
        Literal["tropical", "temperate"] | None, "For published equations. Default: by each plot's latitude."
    ] = None
    status: Annotated[str | None, "The column that tells live trees from dead.", ColumnOf("trees")] = None
    dead_values: Annotated[str | None, "The status codes of dead trees, such as 2,3."] = None
    include_dead: Annotated[bool, "Estimate the dead trees too, as a pool of their own."] = False
    plot_area: Annotated[
        str | None, "The plots' area: a number of hectares, or a column.", ColumnOf("trees")
    ] = None
    plot_area_unit: Annotated[str | None, "ha, m2, mu or acre, where the header does not say."] = None
    expansion: Annotated[
        str | None, "The column of trees per hectare that each tree stands for.", ColumnOf("trees")
    ] = None
    stems: Annotated[
        str | None, "The column of stem counts, in stand means or a tally.", ColumnOf("trees")
    ] = None
    stems_per: Annotated[
        Literal["plot", "ha", "mu", "acre"] | None, "Whether --stems or --expansion is per plot or per area."
    ] = None
    mean_dbh: Annotated[
        Literal["quadratic", "arithmetic"] | None, "Which mean DBH a table of stand means holds."
    ] = None
    dbh_sd: Annotated[
        str | None, "The column of DBH standard deviations, beside arithmetic means.", ColumnOf("trees")
    ] = None
    form: Annotated[
        Literal["D", "DH", "D2H"] | None, "The form of equation, where there are several. Default: the best."
    ] = None
    general_equation: Annotated[bool, "Give species with no equation the one fitted to all trees."] = False
    skip_unmeasured: Annotated[bool, "Leave out trees with no DBH, instead of stopping."] = False
    skip_other_plots: Annotated[bool, "Leave out trees of plots not in --plots, instead of stopping."] = False
    empty_plots: Annotated[bool, "Listed plots that have no row in the tree list have no trees."] = False
    skip_unvisited: Annotated[
        bool, "Plots with no trees listed, or blank at one date, were not measured."
    ] = False


@option_group
class AllometryFitOptions(WeighedOptions, CommandOptions):
    """Fit m·D^n, m·D^n·H^r and m·(D²H)^n, and choose the best by held-out error."""

    command = "allometry fit"
    usual = "trees species pool out"
    example = "weighed_trees.csv --out equation"
    trees: Annotated[File, "A table of weighed trees.", Mark.TABLE] = field(kw_only=False)


@option_group
class PlotBiomassOptions(TreeOptions, CommandOptions):
    """Plot biomass in t/ha, from a tree list or from stand means."""

    heading = "Plots"
    command = "allometry plots"
    usual = "trees equation wood_density plots plot_size out"
    example = "trees.csv --equation global --wood-density gwdd --plot-size 20x30 --out plots.csv"
    trees: Annotated[File, "A tree list, or a table of stand means.", Mark.TABLE] = field(kw_only=False)
    equation: Annotated[Address, f"The equation: {EQUATIONS}", *EQUATION_MARKS] = None
    plots: Annotated[File, "All the plots. Those with no trees get 0.", Mark.TABLE] = None
    plot_id: Annotated[
        str | None, "The column of plot ids in --plots, or several, as site,plot.", ColumnOf("plots")
    ] = None
    plot_size: Annotated[str | None, "The plots' sides in metres, as 20x30.", JoinedBy("x")] = None
    sheet: Annotated[str | None, "The sheet of an Excel file of plots."] = None
    out: Annotated[File, "The .csv or .xlsx file to write.", Mark.OUTPUT, Mark.REQUIRED] = NEEDED
