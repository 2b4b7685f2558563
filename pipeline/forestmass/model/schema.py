"""What a biomass model.json must hold, and a sampled table's record. The network and the calibration
declare their own fields.
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from forestmass.model.calibration import Calibration
from forestmass.network.blend import Blend
from forestmass.network.ensemble import Ensemble
from forestmass.options.common import RecipeName
from forestmass.options.estimate import DesignName
from forestmass.stored import Finite, Positive

_Name = Annotated[str, Field(min_length=1)]
_Year = Annotated[float, Field(ge=1, lt=9999)]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


class _Score(_Strict):
    n: PositiveInt
    r2: float | None
    rmse: float
    bias: float
    relative_rmse: float | None


class _Accuracy(_Score):
    held_out_by: Literal["random folds", "whole clusters", "check plots"]


class _Diagnostics(_Strict):
    baselines: dict[Literal["mean", "ridge"], _Score]
    better_than_mean: bool
    importance: dict[str, float] = {}
    spatial_blocks: _Score | None = None


class _Equation(_Strict):
    species: str
    formula: str
    trees: int


class _Trees(_Strict):
    pool: Literal["above-ground", "whole-tree", "not stated"]
    mean_dbh: Literal["quadratic", "arithmetic"] | None
    equations: list[_Equation]
    relative_se: float | None
    min_dbh_cm: float | None
    trees: int
    dead: int
    dead_included: int = 0  # in older models, whose live trees could take in the dead
    allowance: Annotated[float, Field(ge=0, le=1)] | None = None
    modelled_heights: int


class _Lidar(_Strict):
    footprints: PositiveInt
    used: PositiveInt
    excluded: dict[str, int]
    filters_not_applied: list[str]
    passes: PositiveInt
    target: Literal["biomass", "height"]
    unit: str
    mean: float
    weight: float
    calibrated: bool
    allowance: Positive | None = None


class _Training(_Strict):
    recipe: RecipeName
    plots: PositiveInt
    accuracy: _Accuracy
    observed: Annotated[list[float], Field(min_length=2)]
    predicted: list[float]
    diagnostics: _Diagnostics | None = None
    trees: _Trees | None = None
    lidar: _Lidar | None = None
    plots_elsewhere: Annotated[float, Field(ge=0, le=1)] = 0
    survey_years: Annotated[list[_Year], Field(min_length=2, max_length=2)] | None = None

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.observed) != len(self.predicted):
            raise ValueError("observed and predicted differ in number")
        return self


class _Imagery(_Strict):
    kind: Literal["surface", "toa"] | None
    sensors: list[str]
    months: list[int]
    topographic_correction: bool
    views: PositiveInt | Literal["all"] = "all"
    seasons: dict[str, dict[Literal["months"], list[int]]] = {}


class StoredModel(BaseModel):
    """The keys of format 2. Others are ignored."""

    features: Annotated[tuple[_Name, ...], Field(min_length=1)]
    target: _Name
    unit: _Name
    quantity: Literal["biomass", "carbon", "co2e"] | None
    design: DesignName
    region_box: tuple[Finite, Finite, Finite, Finite] | None
    pixel_m: Positive | None
    imagery: _Imagery | None
    training: _Training
    network: Ensemble
    calibration: Calibration

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.features)
        if len(set(self.features)) < count:
            raise ValueError("a feature is named twice")
        shapes = {(member.layers.inputs, member.layers.outputs) for member in self.network.members}
        if shapes != {(count, 1)} or len(self.calibration.errors.centre) != count:
            raise ValueError("the features do not fit the weights")
        return self


class StoredBlend(StoredModel):
    """A model of plots and lidar."""

    network: Blend


class Sampled(BaseModel):
    """The JSON in one cell of the column `sampled_from`."""

    kind: Literal["surface", "toa"] | None = None
    topographic_correction: bool = False
    views: PositiveInt | Literal["all"] = "all"
    sensors: list[str] = []
    months: list[int] = []
    features: list[str] | None = None
    units: dict[str, str] = {}
    quantity: Literal["biomass", "carbon", "co2e"] | None = None
