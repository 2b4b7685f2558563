"""What turns features into the values of a map."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from forestmass.model.stored import Model
from forestmass_tiles.blocks import RasterSpec
from forestmass_tiles.grid import Array


@dataclass(frozen=True)
class Values:
    """A surface at some pixels."""

    outputs: Array  # (output, pixel): what is summed
    rasters: Mapping[str, Array]  # (band, pixel) for each file
    unlike: Array | None = None  # the positions of the pixels outside the area of applicability


class Surface(Protocol):
    """Named features in, named values out. It travels to the workers, and is part of the tiles' fingerprint."""

    @property
    def features(self) -> tuple[str, ...]:
        """The rows that it takes."""

    @property
    def outputs(self) -> tuple[str, ...]:
        """The rows of `Values.outputs`."""

    @property
    def rasters(self) -> Mapping[str, RasterSpec]:
        """The files that it writes, by name."""

    def evaluate(self, rows: Array) -> Values:
        """Its values for `rows`, which is (feature, pixel)."""


@dataclass(frozen=True)
class ModelSurface:
    """A model's predictions and, `with_uncertainty`, their bounds and applicability."""

    model: Model
    with_uncertainty: bool
    outputs = ("biomass",)

    @property
    def features(self) -> tuple[str, ...]:
        """The model's."""
        return self.model.features

    @property
    def rasters(self) -> dict[str, RasterSpec]:
        """The map, and its bounds if the model has any."""
        model = self.model
        rasters = {"biomass": RasterSpec((model.target,), model.unit)}
        if self.with_uncertainty and model.calibration and model.calibration.pixels:
            rasters["uncertainty"] = RasterSpec(("low", "high"), model.unit)
        return rasters

    @cached_property
    def step(self) -> float | None:
        """Values are rounded to a power of two, far below their error: that halves the file."""
        if calibration := self.model.calibration:
            return min(2.0 ** np.floor(np.log2(calibration.observed_sd / 1000)).item(), 1 / 32)
        return None

    def evaluate(self, rows: Array) -> Values:
        """The predictions for `rows`."""
        predicted = _rounded(self.model.network.predict_rows(rows)[:1], self.step)
        rasters, calibration = {"biomass": predicted}, self.model.calibration
        if not (self.with_uncertainty and calibration):
            return Values(predicted, rasters)
        if calibration.pixels:
            coarser = self.step and 32 * self.step
            low, high = calibration.pixels.bounds(predicted[0])
            rasters["uncertainty"] = np.stack(
                [_rounded(low, coarser, np.floor), _rounded(high, coarser, np.ceil)]
            )
        return Values(predicted, rasters, calibration.applicability.outside(rows))


def _rounded(values: Array, step: float | None, how: np.ufunc = np.rint) -> Array:
    if step:
        values *= 1 / step
        how(values, out=values)
        values *= step
    return values
