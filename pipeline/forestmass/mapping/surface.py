"""What turns features into the values of a map."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from forestmass.model.stored import Model
from forestmass.predictors.feature import Feature
from forestmass_tiles.compiled import F32, Number, kernel
from forestmass_tiles.grid import Array
from forestmass_tiles.write.blocks import RasterSpec


@dataclass(frozen=True)
class Values:
    """A surface at some pixels."""

    outputs: Array  # (output, pixel): what is summed
    rasters: Mapping[str, Array]  # (band, pixel) for each file, stored in the type of its RasterSpec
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
class BlankSurface:
    """Zero at each date, and no raster. With it, the estimators give the classic estimate from plots alone."""

    outputs: tuple[str, ...]
    features = ()

    @property
    def rasters(self) -> dict[str, RasterSpec]:
        """None."""
        return {}

    def evaluate(self, rows: Array) -> Values:
        """Zeros."""
        return Values(np.zeros((len(self.outputs), rows.shape[1]), np.float32), {})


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
        rasters = {"biomass": RasterSpec((model.quantity or model.target,), model.unit)}
        if self.with_uncertainty and model.calibration and model.calibration.pixels:
            rasters["uncertainty"] = RasterSpec(("low", "high"), model.unit)
        return rasters

    @property
    def step(self) -> float | None:
        """Values are rounded to a power of two, far below their error: that halves the file."""
        if calibration := self.model.calibration:
            return min(2.0 ** np.floor(np.log2(calibration.observed_sd / 1000)).item(), 1 / 32)
        return None

    def evaluate(self, rows: Array) -> Values:
        """The predictions for `rows`."""
        predicted, calibration = self.model.network.predict_rows(rows)[:1], self.model.calibration
        if self.step:
            _round(predicted[0], F32(self.step))
        rasters = {"biomass": predicted}
        if not (self.with_uncertainty and calibration):
            return Values(predicted, rasters)
        if calibration.pixels:
            rasters["uncertainty"] = calibration.pixels.bounds(predicted[0], self.step and 32 * self.step)
        unlike = calibration.applicability.outside(rows)
        for indicators in self._class_rows:  # all are zero for a class that no plot has
            unlike = np.union1d(unlike, np.flatnonzero(~rows[indicators].any(axis=0)))
        return Values(predicted, rasters, unlike)

    @property
    def _class_rows(self) -> list[list[int]]:
        """For each layer of classes, the places of its features NAME=CLASS."""
        layers: dict[str, list[int]] = {}
        for place, feature in enumerate(map(Feature.parse, self.features)):
            if feature.class_code:
                layers.setdefault(feature.name, []).append(place)
        return list(layers.values())


@kernel
def _round(values: Array, step: Number) -> None:
    for at in range(len(values)):
        values[at] = np.rint(values[at] / step) * step
