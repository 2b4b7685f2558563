"""Scaling of columns, learnt from training rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from forestmass.stored import FiniteArray
from forestmass.tables.numeric import Floats


@dataclass(frozen=True, eq=False)
class Scaling:
    """scaled = (value - centre) / spread, column by column."""

    centre: FiniteArray
    spread: FiniteArray

    @classmethod
    def standard(cls, values: Floats) -> Self:
        """To mean 0 and standard deviation 1."""
        return cls(values.mean(axis=0), np.where(varies(values), values.std(axis=0), 1.0))

    @classmethod
    def min_max(cls, values: Floats, low: float, high: float) -> Self:
        """The smallest value to `low` and the largest to `high`."""
        spread = np.where(varies(values), np.ptp(values, axis=0), 1.0) / (high - low)
        return cls(values.min(axis=0) - low * spread, spread)

    def apply(self, values: Floats) -> Floats:
        """Scaled values."""
        return (values - self.centre) / self.spread

    def undo(self, scaled: Floats) -> Floats:
        """Values in their own units."""
        return scaled * self.spread + self.centre


def varies(values: Floats) -> NDArray[np.bool_]:
    """Which columns differ by more than rounding."""
    return np.asarray(np.ptp(values, axis=0) > 1e-12 * np.abs(values).max(axis=0))
