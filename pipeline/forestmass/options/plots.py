"""The options of the field plots."""

from typing import Annotated, Literal

from forestmass.options.marks import (
    NEEDED,
    Address,
    Also,
    ColumnOf,
    File,
    JoinedBy,
    Mark,
    Needs,
    SheetOf,
    option_group,
)
from forestmass.options.trees import EQUATION_MARKS, EQUATIONS, TreeOptions


@option_group
class TargetOptions:
    """The measured values."""

    heading = "Measured values"

    target: Annotated[
        str | None, "The column to map. A column of biomass is found automatically.", ColumnOf("plots")
    ] = None
    unit: Annotated[str | None, "Unit of the target, where its header does not say: t/ha, t/plot, m..."] = (
        None
    )
    quantity: Annotated[
        Literal["biomass", "carbon", "co2e"] | None, "What the target weighs, where its header does not say."
    ] = None
    cluster: Annotated[
        str | None,
        "The column that groups subplots into clusters, or none. Default: plots that lie together.",
        ColumnOf("plots"),
    ] = None
    sheet: Annotated[str | None, "The sheet of an Excel file of plots.", SheetOf("plots")] = None


@option_group
class PlotOptions(TreeOptions, TargetOptions):
    """The field plots."""

    heading = "Plots"

    plots: Annotated[File, "The field plots: CSV, Excel or a vector file.", Mark.TABLE, Mark.REQUIRED] = (
        NEEDED
    )
    easting: Annotated[
        str | None, "The column of eastings or longitudes.", ColumnOf("plots"), Also("lon")
    ] = None
    northing: Annotated[
        str | None, "The column of northings or latitudes.", ColumnOf("plots"), Also("lat")
    ] = None
    plots_crs: Annotated[str | None, "CRS of the plots. Longitude and latitude need none.", Mark.CRS] = None
    degrees: Annotated[
        Literal["decimal", "dms"] | None, "Whether 22.4712 is decimal degrees, or 22 degrees 47 min 12 s."
    ] = None
    plot_size: Annotated[
        str | None, "Metres east-west x north-south, as 20x30. Default: one pixel.", JoinedBy("x")
    ] = None
    plot_id: Annotated[str | None, "The column of plot ids, or several, as site,plot.", ColumnOf("plots")] = (
        None
    )
    survey_date: Annotated[str | None, "The column of survey dates or years.", ColumnOf("plots")] = None
    trees: Annotated[
        File,
        "A tree list or stand means, in place of a biomass column. With coordinates, it needs no --plots.",
        Mark.TABLE,
    ] = None
    equation: Annotated[Address, f"For --trees: {EQUATIONS}", *EQUATION_MARKS, Needs("trees")] = None


@option_group
class VisitOptions(PlotOptions):
    """Field plots at two dates."""

    heading = "Two dates"

    target_before: Annotated[str | None, "The column of the earlier values.", ColumnOf("plots")] = None
    target_after: Annotated[str | None, "The column of the later values.", ColumnOf("plots")] = None
    date_before: Annotated[
        str | None, "The column of the earlier visit's dates or years.", ColumnOf("plots")
    ] = None
    date_after: Annotated[
        str | None, "The column of the later visit's dates or years.", ColumnOf("plots")
    ] = None
