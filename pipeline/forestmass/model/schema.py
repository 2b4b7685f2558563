"""What a biomass model.json must hold, besides the weights and the calibration, which check themselves."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from forestmass.options.common import RecipeName
from forestmass.options.estimate import DesignName

Text = Annotated[str, Field(min_length=1)]


class _Record(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


class _Score(_Record):
    n: PositiveInt
    r2: float | None
    rmse: float
    bias: float
    relative_rmse: float | None


class _Accuracy(_Score):
    held_out_by: Literal["random folds", "whole clusters", "check plots"]


class _Diagnostics(_Record):
    baselines: dict[Literal["mean", "ridge"], _Score]
    better_than_mean: bool
    importance: dict[str, float] = {}
    spatial_blocks: _Score | None = None


class _Equation(_Record):
    species: str
    formula: str
    trees: int


class _Trees(_Record):
    pool: Literal["above-ground", "whole-tree", "not stated"]
    mean_dbh: Literal["quadratic", "arithmetic"] | None
    equations: list[_Equation]
    relative_se: float | None
    min_dbh_cm: float | None
    trees: int
    dead: int
    dead_included: int
    modelled_heights: int


class _Training(_Record):
    recipe: RecipeName
    plots: PositiveInt
    accuracy: _Accuracy
    observed: Annotated[list[float], Field(min_length=2)]
    predicted: list[float]
    diagnostics: _Diagnostics | None = None
    trees: _Trees | None = None
    plots_elsewhere: Annotated[float, Field(ge=0, le=1)] = 0
    survey_years: (
        Annotated[list[Annotated[float, Field(ge=1, lt=9999)]], Field(min_length=2, max_length=2)] | None
    ) = None

    @model_validator(mode="after")
    def _paired(self) -> "_Training":
        if len(self.observed) != len(self.predicted):
            raise ValueError("observed and predicted differ in number")
        return self


class _Imagery(_Record):
    kind: Literal["surface", "toa"] | None
    sensors: list[str]
    months: list[int]
    topographic_correction: bool
    views: PositiveInt | Literal["all"] = "all"
    seasons: dict[str, dict[Literal["months"], list[int]]] = {}


class StoredModel(_Record):
    """The keys of format 2. Others are passed over."""

    features: Annotated[list[Text], Field(min_length=1)]
    target: Text
    unit: Text
    quantity: Literal["biomass", "carbon", "co2e"] | None
    design: DesignName
    region_box: Annotated[list[float], Field(min_length=4, max_length=4)] | None
    pixel_m: PositiveFloat | None
    imagery: _Imagery | None
    training: _Training
    network: dict[str, Any]
    calibration: dict[str, Any]

    @model_validator(mode="after")
    def _distinct(self) -> "StoredModel":
        if len(set(self.features)) < len(self.features):
            raise ValueError("a feature is named twice")
        return self
