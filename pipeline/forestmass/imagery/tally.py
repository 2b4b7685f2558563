"""Counts each pixel's clear views as scenes are read, so that reading stops once it has enough."""

from collections.abc import Hashable

import numpy as np

from forestmass.imagery.quality import HAZY
from forestmass.imagery.view import Request
from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.compiled import Number, kernel
from forestmass_tiles.grid import Array

_ALL = 0x7FFF  # the limit for --views all: more than any pixel has
_WATER, _NO_SCENE = Reason.WATER.value, Reason.NO_SCENE.value


class Tally:
    """The views of a window's pixels so far. A pixel is `open` while another scene could still change it.

    Hazy views count only where none is clear. A pixel that is water more often than land is water. A wanted pixel
    closes at `most` clear views, or at `most` more of water than of land. Any other closes once a scene covers it.
    """

    def __init__(self, request: Request, most: int | None) -> None:
        shape = request.asked.shape
        self._request, self._most = request, np.int16(most or _ALL)
        self.open, self.views = request.asked.copy(), np.zeros(shape, np.int16)
        self._best = np.full(shape, _NO_SCENE, np.uint8)  # the lowest reason of any view
        self._wetness = np.zeros(shape, np.int16)  # views as water, less views as land
        self._overpasses: dict[Hashable, Array] = {}

    @property
    def request(self) -> Request:
        """The request for just the pixels that are still open."""
        return Request(self._request.window, self._request.wanted & self.open, self.open.copy())

    def add(self, found: Array, overpass: Hashable | None = None) -> Array | None:
        """Count the reasons `found` in a scene. Scenes of one `overpass` give a pixel one view, the clearest.

        Returns each pixel's index among its views, or -1 where it is not taken; None if nothing has changed.
        """
        before = self._overpasses.get(overpass)
        before = np.full(found.shape, _NO_SCENE, np.uint8) if before is None else before
        places = np.empty(found.shape, np.int16)
        planes = found, self._request.wanted, before, self._best, self.views, self._wetness, self.open, places
        if not _add(self._most, *(np.ascontiguousarray(plane).ravel() for plane in planes)):
            return None
        if overpass is not None:
            self._overpasses[overpass] = before
        return places

    def reason(self) -> Array:
        """Each pixel's reason in the composite."""
        return np.where(self._wetness > 0, np.uint8(_WATER), self._best * (self._best != HAZY))


@kernel
def _add(
    most: Number,
    found: Array,
    wanted: Array,
    before: Array,
    best: Array,
    views: Array,
    wetness: Array,
    is_open: Array,
    places: Array,
) -> int:
    changes = np.uint8(0)
    for at in range(len(found)):
        old, seen = before[at], found[at]
        new = seen if is_open[at] & (seen < old) else old
        held = np.int16(0) if new < best[at] else views[at]
        taken = (new < old) & (new <= HAZY) & (new <= best[at]) & (held < most)
        wetter = (
            np.int16(new == _WATER) - np.int16(old == _WATER) - np.int16(new <= HAZY) + np.int16(old <= HAZY)
        )
        changes = np.uint8(changes | np.uint8(taken | (np.int16(wetter) != 0) | (new < best[at])))
        places[at] = held if taken & wanted[at] else np.int16(-1)
        before[at], best[at] = new, min(new, best[at])
        views[at], wetness[at] = held + np.int16(taken), wetness[at] + wetter
    for at in range(len(found)):
        short = ((best[at] != MAPPED) | (views[at] < most)) & (wetness[at] < most)
        is_open[at] = is_open[at] & ((wanted[at] & short) | (best[at] == _NO_SCENE))
    return int(changes)
