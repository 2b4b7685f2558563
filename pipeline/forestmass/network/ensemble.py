"""Trained networks: one alone, and the weighted mean of several that a map is made with."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from forestmass.network.evaluation import UNITS, Packed
from forestmass.network.folds import Ints
from forestmass.network.layers import Architecture, with_ones
from forestmass.network.scaling import Scaling
from forestmass.stored import Checked, Finite, FiniteArray
from forestmass.tables.numeric import Floats
from forestmass_tiles.grid import Array
from forestmass_tiles.products import in_fours

LARGEST_INPUT = 1e20  # keeps unclipped inputs from overflowing float32, where inf - inf would give NaN


@dataclass(frozen=True, eq=False)
class Network(Checked):
    """One network with its scaling. `limits` [2, inputs] is the range that inputs are clipped to, if any."""

    layers: Architecture
    weights: FiniteArray
    x_scaling: Scaling
    y_scaling: Scaling
    limits: FiniteArray | None

    def predict(self, x: ArrayLike) -> Floats:
        """[n, outputs] for `x` [n, inputs]."""
        return self.predict_unclipped(_clip(x, self.limits))

    def predict_unclipped(self, x: Floats) -> Floats:
        """As `predict`, but inputs beyond `limits` are used as they are."""
        return self.y_scaling.undo(self.layers.forward(self.weights, with_ones(self.x_scaling.apply(x)))[1])

    def unscaled(self) -> tuple[Floats, Floats]:
        """Both layers as `Architecture.split` gives them, with the scaling absorbed. For linear outputs."""
        first, second = self.layers.split(self.weights)
        slopes = first[:-1] / self.x_scaling.spread[:, None]
        return (
            np.vstack([slopes, first[-1] - self.x_scaling.centre @ slopes]),
            np.vstack([second[:-1] * self.y_scaling.spread, self.y_scaling.undo(second[-1])]),
        )

    def _check(self) -> Self:
        for scaling, size in ((self.x_scaling, self.layers.inputs), (self.y_scaling, self.layers.outputs)):
            if not scaling.centre.shape == scaling.spread.shape == (size,):
                raise ValueError("the scaling does not fit the layers")
        if self.limits is not None and self.limits.shape != (2, self.layers.inputs):
            raise ValueError("the limits do not fit the layers")
        np.asarray_chkfinite(self.predict([self.x_scaling.centre]))  # fails on wrong weights or activations
        return self


@dataclass(frozen=True, eq=False)
class Ensemble(Checked):
    """Σ share·max(member, floor), on inputs clipped once, to the union of the members' limits."""

    floor: Finite | None
    shares: tuple[Finite, ...]
    members: tuple[Network, ...]

    @classmethod
    def of(cls, network: Network, floor: float | None) -> Self:
        """An ensemble of one network."""
        return cls(floor, (1.0,), (network,))

    def predict(self, x: ArrayLike) -> Floats:
        """[n, outputs] for `x` [n, inputs]."""
        clipped = _clip(x, self.limits)
        each = [self._floored(member.predict_unclipped(clipped)) for member in self.members]
        return np.tensordot(self.shares, each, axes=1)

    def predict_held_out(self, x: Floats, fold: Ints) -> Floats:
        """Each row as member `fold` alone predicts it; NaN where `fold` is -1."""
        predicted = np.full((len(x), self.members[0].layers.outputs), np.nan)
        for index, member in enumerate(self.members):
            predicted[fold == index] = self._floored(member.predict(x[fold == index]))
        return predicted

    def predict_rows(self, rows: Array) -> Array:
        """`predict` for a map: float32, [outputs, n] for `rows` [inputs, n]. It is thread-safe."""
        if self._packed is None:
            return self.predict(rows.T).T.astype(np.float32)
        return self._packed.predict(rows)[None]

    @cached_property
    def limits(self) -> Floats | None:
        """The union of the members' limits, [2, inputs]."""
        ranges = [member.limits for member in self.members if member.limits is not None]
        return np.array([np.min(ranges, axis=(0, 1)), np.max(ranges, axis=(0, 1))]) if ranges else None

    def _check(self) -> Self:
        if len(self.shares) != len(self.members) or not np.isclose(sum(self.shares), 1):
            raise ValueError("the members' shares do not add up to 1")
        return self

    def _floored(self, predicted: Floats) -> Floats:
        return predicted if self.floor is None else np.maximum(predicted, self.floor)

    @cached_property
    def _packed(self) -> Packed | None:
        """The members laid out for the compiled kernel, which handles the networks that the recipes map with."""
        (unit, last, outputs), *others = {
            (m.layers.hidden_activation, m.layers.output_activation, m.layers.outputs) for m in self.members
        }
        if others or unit not in UNITS or (last, outputs) != ("linear", 1):
            return None
        widest, inputs = max(member.layers.hidden for member in self.members), self.members[0].layers.inputs
        first = np.zeros((len(self.members), widest, inputs + 1))
        second, biases = np.zeros(first.shape[:2]), np.zeros(len(first), "f4")
        for index, (hidden, output) in enumerate(member.unscaled() for member in self.members):
            first[index, : hidden.shape[1]] = hidden.T
            second[index, : hidden.shape[1]], biases[index] = output[:-1, 0], output[-1, 0]
        limits = np.tile([[-LARGEST_INPUT], [LARGEST_INPUT]], inputs) if self.limits is None else self.limits
        return Packed(
            unit=UNITS.index(unit),
            hidden=in_fours(first[..., :-1], 1, 2),
            hidden_bias=in_fours(first[..., -1], 1),
            output=in_fours(second, 1),
            output_bias=biases,
            shares=np.array(self.shares, "f4"),
            limits=limits.astype("f4"),
            floor=-np.inf if self.floor is None else float(self.floor),
        )


def _clip(x: ArrayLike, limits: Floats | None) -> Floats:
    values = np.asarray(x, float)
    return values if limits is None else np.clip(values, limits[0], limits[1])
