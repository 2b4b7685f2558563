"""The options of `plan`."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Interval

from forestmass.options.commands import Config, SiteOptions
from forestmass.options.marks import File, Mark, Needs

MAX_COUNT = 10_000


@dataclass(frozen=True, kw_only=True)
class PlanOptions(SiteOptions):
    """Draw the positions of field plots, or say how many a precision takes."""

    command = "plan"
    needs_predictors = False
    config: Config = field(default=None, kw_only=False)
    out: Annotated[File, "The .csv, .xlsx, .gpkg, .gpx or .kml file to write.", Mark.OUTPUT] = None
    count: Annotated[int | None, "How many plots to draw.", Interval(ge=1, le=MAX_COUNT)] = None
    reserves: Annotated[
        int | None, "How many reserves to draw. Default: a fifth of the plots.", Interval(ge=0, le=MAX_COUNT)
    ] = None
    precision: Annotated[str | None, "The half-width wanted of the total's interval, such as 10%."] = None
    summary: Annotated[File, "An earlier run's summary.json, or its folder.", Needs("precision")] = None
    seed: Annotated[int, "Seed of the draw.", Interval(ge=0, le=2**63)] = 0
    language: Annotated[Literal["en", "zh"], "Language of the map."] = "en"
