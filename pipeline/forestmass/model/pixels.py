"""Intervals for single pixels. Their errors are correlated, so they must never be summed."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge

from forestmass.estimate.interval import LEVEL
from forestmass.stored import Finite, NonNegative, Positive, no_other_keys
from forestmass_tiles.compiled import F32, Number, formula, kernel
from forestmass_tiles.grid import Array


@no_other_keys
@dataclass(frozen=True)
class PixelInterval:
    """prediction ± (base + growth·prediction), not below the model's floor. `level` is its coverage."""

    base: Positive
    growth: NonNegative
    floor: Finite | None
    level: Annotated[Finite, Ge(0.5)] = LEVEL

    @classmethod
    def fit(
        cls, predicted: Array, residual: Array, floor: float | None, level: float = LEVEL
    ) -> "PixelInterval":
        """Conformal prediction: regress |held-out residual| on the prediction, and scale that line to cover `level`."""
        size, offset = np.abs(residual), predicted - predicted.mean()
        growth = 0.0
        if floor is not None and offset.any():
            # At zero the line keeps at least a third of the mean |residual|: low predictions are uncertain too.
            growth = float(
                np.clip(offset @ size / (offset @ offset), 0, size.mean() / predicted.mean() * 2 / 3)
            )
        base = max(float(size.mean() - growth * predicted.mean()), 1e-12)
        factor = float(np.quantile(size / (base + growth * predicted), level, method="weibull"))
        return cls(factor * base, factor * growth, floor, level)

    def bounds(self, predicted: Array, step: float | None = None) -> Array:
        """Low and high, in float32, rounded outwards to a multiple of `step`."""
        out = np.empty((2, len(predicted)), F32)
        numbers = self.base, self.growth, -np.inf if self.floor is None else self.floor, step or 0
        _bounds(np.ascontiguousarray(predicted, F32), tuple(map(F32, numbers)), out[0], out[1])
        return out


@formula
def half_width(predicted: Number, base: Number, growth: Number) -> Number:
    """Half the width of a pixel's interval, before the floor is applied."""
    return base + growth * predicted


@kernel
def _bounds(predicted: Array, numbers: tuple[Number, ...], lows: Array, highs: Array) -> None:
    base, growth, floor, step = numbers
    for at in range(len(predicted)):
        half = half_width(predicted[at], base, growth)
        low, high = max(predicted[at] - half, floor), predicted[at] + half
        lows[at] = np.floor(low / step) * step if step else low
        highs[at] = np.ceil(high / step) * step if step else high
