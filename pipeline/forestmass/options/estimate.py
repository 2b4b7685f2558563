"""The options of the estimate."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Interval

from forestmass.options.marks import Address, Mark

DesignName = Literal["purposive", "random", "systematic", "stratified"]


@dataclass(frozen=True, kw_only=True)
class DesignOptions:
    """How the plots were placed."""

    design: Annotated[DesignName, "How the plots were placed."] = "purposive"
    strata: Annotated[
        Address, "The strata of a stratified design: a raster or polygons.", Mark.ADDRESS, Mark.IN_MEMORY
    ] = None
    stratum_field: Annotated[str | None, "The column that names the strata."] = None
    strata_crs: Annotated[str | None, "CRS of polygon strata, where their file has none."] = None


@dataclass(frozen=True, kw_only=True)
class EstimateOptions:
    """What is worked out from the total."""

    carbon_fraction: Annotated[float, "Carbon in dry biomass.", Interval(ge=0.01, le=1)] = 0.47
