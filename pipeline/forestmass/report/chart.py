"""A sketch with two linear axes."""

import numpy as np
from numpy.typing import ArrayLike

from forestmass.report.formats import round_ticks, tick_label
from forestmass.report.sketch import Sketch, text_width
from forestmass_tiles.grid import Array

Span = tuple[float, float]
_TOP, _FOOT, _TICK = 13, 65, 6  # dots


def span_of(values: ArrayLike) -> Span:
    """The ends of an axis that holds these values, with a twentieth to spare at each.

    >>> span_of([0, 100]), span_of([3, 3])
    ((-5.0, 105.0), (2.0, 4.0))
    """
    low, high = float(np.min(values)), float(np.max(values))
    spare = (high - low) / 20 or 1
    return low - spare, high + spare


class Chart(Sketch):
    """The axes are `size` dots long, with room `beside` them. `x` and `y` turn values into dots."""

    def __init__(
        self, across: Span, up: Span, size: tuple[int, int] = (364, 364), beside: tuple[int, int] = (95, 22)
    ) -> None:
        self.across, self.up = across, up
        self.left, self.right, self.top, self.foot = beside[0], beside[0] + size[0], _TOP, _TOP + size[1]
        super().__init__(self.right + beside[1], self.foot + _FOOT)
        self.box((self.left, self.right), (self.foot, self.foot), "black")
        self.box((self.left, self.left), (self.top, self.foot), "black")

    def x(self, values: ArrayLike) -> Array:
        """The columns of values."""
        return _scaled(values, self.across, self.left, self.right)

    def y(self, values: ArrayLike) -> Array:
        """The rows of values."""
        return _scaled(values, self.up, self.foot, self.top)

    def x_axis(self, title: str, ticks: list[float] | None = None) -> None:
        """Its ticks and its title. Where labels would touch, every other tick goes without."""
        labels = _labels(self.across, ticks)
        columns = self.x(list(labels))
        is_tight = np.diff(columns).min(initial=np.inf) < max(map(text_width, labels.values())) + 8
        for at, (x, label) in enumerate(zip(columns, labels.values(), strict=True)):
            self.box((x, x), (self.foot, self.foot + _TICK), "black")
            self.text(x, self.foot + 20, "" if is_tight and at % 2 else label, 0.5)
        self.text((self.left + self.right) / 2, self.foot + 45, title, 0.5)

    def y_axis(self, title: str) -> None:
        """Its ticks and its title."""
        labels = _labels(self.up)
        x = max(self.left - 32 - int(max(map(text_width, labels.values()))), 12)
        self.upright_text(x, (self.top + self.foot) // 2, title)
        for y, label in zip(self.y(list(labels)), labels.values(), strict=True):
            self.box((self.left - _TICK, self.left), (y, y), "black")
            self.text(self.left - 2 * _TICK, y, label, 1)


def _scaled(values: ArrayLike, span: Span, start: int, end: int) -> Array:
    return np.asarray(start + (end - start) * np.subtract(values, span[0]) / (span[1] - span[0]))


def _labels(span: Span, ticks: list[float] | None = None) -> dict[float, str]:
    return {tick: tick_label(tick) for tick in ticks or round_ticks(*span) if span[0] <= tick <= span[1]}
