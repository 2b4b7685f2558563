"""The options of `plan`."""

from dataclasses import field
from typing import Annotated, Literal

from annotated_types import Interval

from forestmass.options.commands import Config, SiteOptions
from forestmass.options.estimate import DesignOptions
from forestmass.options.ground import ZoneOptions
from forestmass.options.marks import Address, ColumnOf, File, Mark, option_group

MAX_COUNT = 10_000


@option_group
class PlanOptions(ZoneOptions, DesignOptions, SiteOptions):
    """Draw the positions of field plots, or say how many a precision takes."""

    heading = "The draw"
    command = "plan"
    usual = "config count precision summary imagery dates dem region mask strata out"
    example = "--count 45 --imagery scenes --region county.shp --mask forest.tif --out plots.xlsx"
    needs_predictors = False
    omits = ("design", "beyond_mask")
    config: Config = field(default=None, kw_only=False)
    out: Annotated[File, "The .csv, .xlsx, .gpkg, .gpx or .kml file to write.", Mark.OUTPUT] = None
    count: Annotated[int | None, "How many plots to draw.", Interval(ge=1, le=MAX_COUNT)] = None
    reserves: Annotated[
        int | None,
        "How many reserves to draw. Default: a fifth of each stratum's plots.",
        Interval(ge=0, le=MAX_COUNT),
    ] = None
    # A config's zones are there to be reported on, and may be hundreds of compartments.
    zones: Annotated[
        Address, "Zones to draw the plots in, as strata.", Mark.RASTER, Mark.VECTOR, Mark.NOT_FROM_CONFIG
    ] = None
    zone_field: Annotated[str | None, "The column that names the zones.", ColumnOf("zones")] = None
    min_plots: Annotated[  # with three, a stratum can lose one and still have a variance
        int, "The fewest plots in a stratum or zone.", Interval(ge=2, le=MAX_COUNT)
    ] = 3
    precision: Annotated[str | None, "The half-width wanted of the total's interval, such as 10%."] = None
    level: Annotated[
        float | None,
        "The level of that interval, as 0.9 or 90. Default: the earlier run's.",
        Interval(ge=0.5, le=99.9),
    ] = None
    summary: Annotated[
        File, "An earlier run's summary.json, or its folder: for --precision, and for Neyman's allocation."
    ] = None
    seed: Annotated[int, "Seed of the draw.", Interval(ge=0, le=2**63)] = 0
    language: Annotated[Literal["en", "zh"], "Language of the map."] = "en"
