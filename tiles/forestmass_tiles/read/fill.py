"""Fill values: numbers that stand for "no data" in a raster that does not declare them as its nodata."""

from collections.abc import Iterable

import numpy as np

from forestmass_tiles.grid import Array

SURE_FILLS = (-9999, -32767, -32768, -99999, -999999, -(2**31), -(2**31) + 1)  # never real measurements
HUGE = 1e30  # programs fill with the ends of float32, and with netCDF's 9.97e36
# These are common fill values, but can be real measurements too.
BRIGHT_FILLS = (255, 9999, 32767, 65535)
USUAL_FILLS = (0, -1, -9, -99, -128, -999, 99, 127, 999, 99999, 2**31 - 1, 2**32 - 1, *BRIGHT_FILLS)


def is_sure_fill(stored: Array) -> Array:
    """Where stored values are certainly fill: one of SURE_FILLS, huge, or NaN.

    >>> is_sure_fill(np.array([-9999, -999, 0, 3.4e38, np.nan])).tolist()
    [True, False, False, True, True]
    """
    if not stored.size or (stored.min() > max(SURE_FILLS) and float(stored.max()) < HUGE):
        return np.zeros(stored.shape, bool)
    fill: Array = np.isin(stored, SURE_FILLS)
    return fill | ~(np.abs(stored) < HUGE) if stored.dtype.kind == "f" else fill


def is_value(stored: Array, fill: float) -> Array:
    """Where stored values are a fill value as a user types it, which for floats is to six digits."""
    if stored.dtype.kind != "f" or (float(fill).is_integer() and abs(fill) < 2**24):
        return np.asarray(stored == fill)
    return np.isclose(stored, np.float64(fill), rtol=1e-5, atol=0)


def as_typed(fills: Iterable[float]) -> str:
    """Fill values as the user would type them after a flag.

    >>> as_typed([2147483647.0, -999.900024, -3.4028235e38])
    '2147483647,-999.9,-3.40282e+38'
    """
    return ",".join(f"{fill:.0f}" if fill % 1 == 0 and abs(fill) < HUGE else f"{fill:g}" for fill in fills)


def grown(patch: Array) -> Array:
    """A mask dilated by one pixel, diagonals included, on its last two axes."""
    wide = patch.copy()
    wide[..., 1:] |= patch[..., :-1]
    wide[..., :-1] |= patch[..., 1:]
    result = wide.copy()
    result[..., 1:, :] |= wide[..., :-1, :]
    result[..., :-1, :] |= wide[..., 1:, :]
    return result
