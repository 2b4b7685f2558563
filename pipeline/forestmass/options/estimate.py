"""The options of the estimate."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from annotated_types import Interval

from forestmass.errors import InputError
from forestmass.options.marks import Address, ColumnOf, Mark, option_group

DesignName = Literal["purposive", "random", "systematic", "stratified", "balanced"]


@option_group
class DesignOptions:
    """How the plots were placed."""

    heading = "Design"

    design: Annotated[
        DesignName | None,
        "How the plots were placed. Default: balanced for a table from plan, else purposive.",
    ] = None
    strata: Annotated[
        Address, "The strata of a stratified design: a raster or polygons.", Mark.RASTER, Mark.VECTOR
    ] = None
    stratum_field: Annotated[str | None, "The column that names the strata.", ColumnOf("strata")] = None
    strata_crs: Annotated[str | None, "CRS of polygon strata, where their file has none.", Mark.CRS] = None
    beyond_mask: Annotated[
        Literal["count", "slipped", "ignore"] | None,
        "Plots off the mask count as forest that it misses, slipped off it, or are ignored. Default: what fits them.",
    ] = None


@option_group
class EstimateOptions:
    """What is worked out from the total."""

    heading = "Estimate"

    carbon_fraction: Annotated[float, "Carbon in dry biomass.", Interval(ge=0.01, le=1)] = 0.47
    root_shoot: Annotated[
        float | None, "Roots as a share of above-ground mass, to add them.", Interval(gt=0, le=3)
    ] = None
    level: Annotated[float, "The level of the intervals, as 0.9 or 90.", Interval(ge=0.5, le=99.9)] = 0.95
    conservative_level: Annotated[
        float,
        "The level of the conservative, one-sided lower bound, as 0.9 or 90.",
        Interval(ge=0.5, le=99.9),
    ] = 0.9
    precision: Annotated[
        str | None, "The half-width wanted of the total's interval, such as 10%, to see whether it is met."
    ] = None

    @property
    def confidence(self) -> float:
        """The level as a share."""
        return _as_share(self.level)

    @property
    def conservative_confidence(self) -> float:
        """The conservative level as a share."""
        return _as_share(self.conservative_level)

    @property
    def precision_share(self) -> float | None:
        """The precision as a share of the estimate."""
        return parse_precision(self.precision) if self.precision else None


def _as_share(level: float) -> float:
    return level / 100 if level >= 1 else level


def parse_precision(text: str) -> float:
    """A share of the total. A bare number is per cent from 1 up, and a fraction below.

    >>> [parse_precision(text) for text in ("10%", "±10 %", "10", "0.1", "0.5%")]
    [0.1, 0.1, 0.1, 0.1, 0.005]
    """
    if found := re.fullmatch(r"±?\s*(\d*\.?\d+)\s*([%％]?)", text.strip()):
        share = float(found[1]) / (100 if found[2] or float(found[1]) >= 1 else 1)
        if 0 < share < 1:
            return share
    raise InputError(f"--precision {text}: give a share of the total, such as 10%.")


def check_estimate_options(options: EstimateOptions, unit: str, trees: Mapping[str, Any] | None) -> None:
    """Refuse what cannot be worked out of values in this unit. `trees` describes their tree equation, if any."""
    for flag, level in {"--level": options.level, "--conservative-level": options.conservative_level}.items():
        if _as_share(level) < 0.5:
            raise InputError(f"{flag} {level:g}: give a level from 50% to 99.9%, as 0.9 or 90.")
    if options.precision:
        parse_precision(options.precision)
    if options.root_shoot and unit != "t/ha":
        raise InputError(
            f"--root-shoot is for biomass or carbon in t/ha, and this is in {unit}. Leave it out."
        )
    if options.root_shoot and trees and trees.get("pool") == "whole-tree":
        raise InputError(
            "The tree equation weighs whole trees, so their roots are in already. Leave out --root-shoot."
        )
