"""The options of the estimate."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Interval

from forestmass.options.marks import Address, Mark

DesignName = Literal["purposive", "random", "systematic", "stratified", "balanced"]


@dataclass(frozen=True, kw_only=True)
class DesignOptions:
    """How the plots were placed."""

    design: Annotated[
        DesignName | None,
        "How the plots were placed. Default: balanced for a table from plan, else purposive.",
    ] = None
    strata: Annotated[
        Address, "The strata of a stratified design: a raster or polygons.", Mark.ADDRESS, Mark.IN_MEMORY
    ] = None
    stratum_field: Annotated[str | None, "The column that names the strata."] = None
    strata_crs: Annotated[str | None, "CRS of polygon strata, where their file has none."] = None
    beyond_mask: Annotated[
        Literal["count", "ignore"] | None,
        "Whether the biomass of plots off the mask is in the total. Default: count, for plots placed by chance.",
    ] = None


@dataclass(frozen=True, kw_only=True)
class EstimateOptions:
    """What is worked out from the total."""

    carbon_fraction: Annotated[float, "Carbon in dry biomass.", Interval(ge=0.01, le=1)] = 0.47
    root_shoot: Annotated[
        float | None, "Roots as a share of above-ground mass, to add them.", Interval(gt=0, le=3)
    ] = None
    level: Annotated[float, "The level of the intervals, as 0.9 or 90.", Interval(ge=0.5, le=99.9)] = 0.95

    @property
    def confidence(self) -> float:
        """The level as a share."""
        return self.level / 100 if self.level >= 1 else self.level
