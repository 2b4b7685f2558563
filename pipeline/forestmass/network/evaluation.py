"""An ensemble over the pixels of a map, in float32. Training has its own forward pass, in `layers`."""

from typing import NamedTuple

import numpy as np

from forestmass_tiles.compiled import F32, Number, clip, formula, kernel
from forestmass_tiles.grid import Array
from forestmass_tiles.products import BATCH, batch_of, four_at, four_of, four_products, plus_dot

UNITS = ("elliotsig", "tansig")  # the hidden activations of the two recipes


class Packed(NamedTuple):
    """An ensemble with one linear output, as arrays. Units and features are zero-padded to multiples of 4."""

    unit: int  # the index of its activation in UNITS
    hidden: Array  # (member, unit, feature)
    hidden_bias: Array  # (member, unit)
    output: Array  # (member, unit)
    output_bias: Array  # (member)
    shares: Array  # (member)
    limits: Array  # (2, feature)
    floor: float

    def predict(self, rows: Array) -> Array:
        """The prediction for each pixel of `rows`, which is (feature, pixel)."""
        assert len(rows) == self.limits.shape[1]
        out = np.empty(rows.shape[1], F32)
        _predict(*self, np.ascontiguousarray(rows, F32), batch_of(len(rows)), batch_of(4), batch_of(1), out)
        return out


@formula
def elliott(z: Number) -> Number:
    """z / (1 + |z|)."""
    return z / (F32(1) + abs(z))


@formula
def tanh(z: Number) -> Number:
    """A Padé approximant p / q at z / 4, then the double-angle formula twice. Unlike libm's, it vectorises.

    >>> round(float(tanh(F32(1))), 6)
    0.761594
    """
    x = clip(z, F32(-10), F32(10)) * F32(0.25)
    square = x * x
    p = x * (
        F32(1) + square * (F32(17325 / 135135) + square * (F32(378 / 135135) + square * F32(1 / 135135)))
    )
    q = F32(1) + square * (F32(62370 / 135135) + square * (F32(3150 / 135135) + square * F32(28 / 135135)))
    p, q = F32(2) * p * q, p * p + q * q  # tanh 2x = 2 tanh x / (1 + tanh² x)
    return F32(2) * p * q / (p * p + q * q)


@formula
def _add_units(unit: int, weights: tuple[Number, ...], sums: Array, out: Array) -> None:
    """Apply the activation to the `sums` of four hidden units, and add their weighted outputs to `out`."""
    if unit == 0:
        for at in range(BATCH):
            a, b, c, d = four_at(sums, at)
            out[at] = plus_dot(out[at], weights, (elliott(a), elliott(b), elliott(c), elliott(d)))
        return
    for at in range(4 * BATCH):
        sums[at] = tanh(sums[at])
    for at in range(BATCH):
        out[at] = plus_dot(out[at], weights, four_at(sums, at))


@kernel
def _predict(
    unit: int,
    hidden: Array,
    hidden_bias: Array,
    output: Array,
    output_bias: Array,
    shares: Array,
    limits: Array,
    floor: float,
    rows: Array,
    batch: Array,
    units: Array,
    member_sum: Array,
    out: Array,
) -> None:
    for start in range(0, len(out), BATCH):
        result = out[start : start + BATCH]
        for feature in range(len(rows)):
            values, inputs = rows[feature, start:], batch[feature * BATCH :]
            low, high = limits[0, feature], limits[1, feature]
            for at in range(len(result)):
                inputs[at] = clip(values[at], low, high)
        for at in range(len(result)):
            result[at] = 0
        for member in range(len(hidden)):
            bias, share = output_bias[member], shares[member]
            for at in range(BATCH):
                member_sum[at] = bias
            for first in range(0, hidden.shape[1], 4):
                four_products(hidden[member, first:], hidden_bias[member, first:], batch, BATCH, units)
                _add_units(unit, four_of(output, member, first), units, member_sum)
            for at in range(len(result)):
                result[at] += share * max(member_sum[at], F32(floor))
