"""An estimate with its standard error."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from forestmass_tiles.grid import Array

LEVEL = 0.95


def margin(se: ArrayLike, df: ArrayLike) -> Array:
    """Half the width of Student's interval."""
    from scipy.special import stdtrit

    distinct, which = np.unique(df, return_inverse=True)
    result: Array = stdtrit(distinct, (1 + LEVEL) / 2)[which].reshape(np.shape(df)) * np.asarray(se)
    return result


@dataclass(frozen=True)
class Mean:
    """A mean per hectare, its variance, and the degrees of freedom of that."""

    value: float
    variance: float
    df: float

    @property
    def bounds(self) -> tuple[float, float]:
        """The interval."""
        half = float(margin(self.variance**0.5, self.df))
        return self.value - half, self.value + half
