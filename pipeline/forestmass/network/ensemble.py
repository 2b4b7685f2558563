"""Trained networks: one alone, and the weighted mean of several that a map is made with."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forestmass.network.evaluation import UNITS, Packed
from forestmass.network.layers import Layers, with_ones
from forestmass.network.scaling import Scaling
from forestmass.tables.numeric import Floats
from forestmass_tiles.products import in_fours

Rows = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Network:
    """One network with its scaling. `limits` [2, inputs] is the range that inputs are clipped to, if any."""

    layers: Layers
    weights: Floats
    x_scaling: Scaling
    y_scaling: Scaling
    limits: Floats | None = None

    def predict(self, x: ArrayLike) -> Floats:
        """[n, outputs] for `x` [n, inputs]."""
        return self.respond(_clip(x, self.limits))

    def respond(self, x: Floats) -> Floats:
        """As `predict`, without clipping."""
        return self.y_scaling.undo(self.layers.forward(self.weights, with_ones(self.x_scaling.apply(x)))[1])

    def unscaled(self) -> tuple[Floats, Floats]:
        """Both layers with the scaling folded in, as `Layers.split` gives them. For linear outputs."""
        first, second = self.layers.split(self.weights)
        slopes = first[:-1] / self.x_scaling.spread[:, None]
        return (
            np.vstack([slopes, first[-1] - self.x_scaling.centre @ slopes]),
            np.vstack([second[:-1] * self.y_scaling.spread, self.y_scaling.undo(second[-1])]),
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        return {
            "layers": asdict(self.layers),
            "weights": self.weights.tolist(),
            "x_scaling": {name: values.tolist() for name, values in self.x_scaling._asdict().items()},
            "y_scaling": {name: values.tolist() for name, values in self.y_scaling._asdict().items()},
            "limits": None if self.limits is None else self.limits.tolist(),
        }

    @classmethod
    def from_dict(cls, body: dict[str, Any]) -> Self:
        """The inverse of `to_dict`. A damaged body raises ValueError, LookupError or TypeError."""
        layers = Layers(**body["layers"])
        x_scaling, y_scaling = (
            Scaling(*(_finite(body[key][name], size) for name in Scaling._fields))
            for key, size in (("x_scaling", layers.inputs), ("y_scaling", layers.outputs))
        )
        limits = None if body["limits"] is None else _finite(body["limits"], 2, layers.inputs)
        network = cls(layers, _finite(body["weights"], -1), x_scaling, y_scaling, limits)
        _finite(network.predict([x_scaling.centre]), -1)  # proves the weights' count and the activations
        return network


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Σ share·max(member, floor), on inputs clipped once, to the union of the members' limits."""

    members: tuple[Network, ...]
    shares: tuple[float, ...] = (1.0,)
    floor: float | None = 0.0

    def predict(self, x: ArrayLike) -> Floats:
        """[n, outputs] for `x` [n, inputs]."""
        clipped = _clip(x, self.limits)
        each = [self._floored(member.respond(clipped)) for member in self.members]
        return np.tensordot(self.shares, each, axes=1)

    def predict_held_out(self, x: Floats, fold: NDArray[np.int_]) -> Floats:
        """Each row as member `fold` alone predicts it; NaN where `fold` is -1."""
        predicted = np.full((len(x), self.members[0].layers.outputs), np.nan)
        for index, member in enumerate(self.members):
            predicted[fold == index] = self._floored(member.predict(x[fold == index]))
        return predicted

    def predict_rows(self, rows: Rows) -> Rows:
        """`predict` for a map: float32, [outputs, n] for `rows` [inputs, n]. Threads may share it."""
        if self._packed is None:
            return self.predict(rows.T).T.astype(np.float32)
        predicted = np.empty((len(self._packed), rows.shape[1]), np.float32)
        for packed, out in zip(self._packed, predicted, strict=True):
            packed.predict(rows, out)
        return predicted

    @cached_property
    def limits(self) -> Floats | None:
        """The union of the members' limits, [2, inputs]."""
        ranges = [member.limits for member in self.members if member.limits is not None]
        return np.array([np.min(ranges, axis=(0, 1)), np.max(ranges, axis=(0, 1))]) if ranges else None

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        members = [member.to_dict() for member in self.members]
        return {"floor": self.floor, "shares": list(self.shares), "members": members}

    @classmethod
    def from_dict(cls, body: dict[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        members = tuple(map(Network.from_dict, body["members"]))
        if not np.isclose(_finite(body["shares"], len(members)).sum(), 1):
            raise ValueError("the members' shares do not add up to 1")
        return cls(members, tuple(body["shares"]), None if body["floor"] is None else float(body["floor"]))

    def _floored(self, predicted: Floats) -> Floats:
        return predicted if self.floor is None else np.maximum(predicted, self.floor)

    @cached_property
    def _packed(self) -> list[Packed] | None:
        """For each output, if the members have one kind of hidden unit and linear outputs."""
        (unit, last), *others = {
            (m.layers.hidden_activation, m.layers.output_activation) for m in self.members
        }
        if others or last != "linear":
            return None
        most, layers = max(member.layers.hidden for member in self.members), self.members[0].layers
        first = np.zeros((len(self.members), most, layers.inputs + 1))
        second, biases = (
            np.zeros((layers.outputs, *first.shape[:2])),
            np.zeros((layers.outputs, len(first)), "f4"),
        )
        for index, (hidden, output) in enumerate(member.unscaled() for member in self.members):
            first[index, : hidden.shape[1]] = hidden.T
            second[:, index, : hidden.shape[1]], biases[:, index] = output[:-1].T, output[-1]
        # Unclipped inputs are still kept from overflowing float32, where inf - inf would give NaN.
        limits = np.full((2, layers.inputs), [[-1e20], [1e20]]) if self.limits is None else self.limits
        inner = UNITS.index(unit), in_fours(first[..., :-1], 1, 2), in_fours(first[..., -1], 1)
        outer = (
            np.array(self.shares, "f4"),
            limits.astype("f4"),
            -np.inf if self.floor is None else float(self.floor),
        )
        return [
            Packed(*inner, in_fours(each, 1), bias, *outer) for each, bias in zip(second, biases, strict=True)
        ]


def _clip(x: ArrayLike, limits: Floats | None) -> Floats:
    values = np.asarray(x, float)
    return values if limits is None else np.clip(values, limits[0], limits[1])


def _finite(values: ArrayLike, *shape: int) -> Floats:
    return np.asarray_chkfinite(values, float).reshape(shape)
