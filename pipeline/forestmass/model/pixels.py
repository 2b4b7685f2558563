"""Intervals for single pixels. Their errors are correlated, so they must never be summed."""

from dataclasses import dataclass

import numpy as np

from forestmass.estimate.interval import LEVEL
from forestmass_tiles.grid import Array


@dataclass(frozen=True)
class PixelInterval:
    """prediction ± (base + growth·prediction), not below the model's floor."""

    base: float
    growth: float
    floor: float | None

    @classmethod
    def fit(cls, predicted: Array, residual: Array, floor: float | None) -> "PixelInterval":
        """A rising line through the sizes of held-out residuals, scaled by their conformal quantile."""
        size, offset = np.abs(residual), predicted - predicted.mean()
        growth = 0.0
        if floor is not None and offset.any():
            # The line keeps a third of the mean size at zero: low predictions are not certain either.
            growth = float(
                np.clip(offset @ size / (offset @ offset), 0, size.mean() / predicted.mean() * 2 / 3)
            )
        base = max(float(size.mean() - growth * predicted.mean()), 1e-12)
        factor = float(np.quantile(size / (base + growth * predicted), LEVEL, method="weibull"))
        return cls(factor * base, factor * growth, floor)

    def half_width(self, predicted: Array) -> Array:
        """Before the floor is applied."""
        return self.base + self.growth * predicted

    def bounds(self, predicted: Array) -> tuple[Array, Array]:
        """Low and high."""
        half = self.half_width(predicted)
        low = predicted - half
        return low if self.floor is None else low.clip(self.floor, np.inf), predicted + half
