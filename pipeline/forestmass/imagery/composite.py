"""Many scenes as one: the median of each pixel's clear views."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from forestmass.imagery.illumination import Gradient, correct
from forestmass.imagery.median import median, tally
from forestmass.imagery.scene import Scene
from forestmass.imagery.view import Request, View, Viewer
from forestmass.reasons import Reason
from forestmass_tiles.compiled import F32
from forestmass_tiles.grid import Array, Grid, within
from forestmass_tiles.raster import Want, fetch_ahead
from forestmass_tiles.resample import MAX_SOURCE_PIXELS, halves, reaches

MAX_BYTES = 80 << 20  # of views at a time: beyond it, a window is read in parts
MIN_PART = 256 * 256  # pixels: smaller parts would decode a block more than once


@dataclass(frozen=True)
class Composite:
    """Each pixel's reason and number of clear views, and bands that become reflectance with `scale` and `offset`."""

    reason: Array
    views: Array
    values: Array  # (band, row, column); of no meaning where the pixel is not both wanted and MAPPED
    scale: tuple[float, ...]
    offset: tuple[float, ...]


@dataclass(frozen=True)
class Compositor:
    """Some bands of some scenes on a grid. Where all scenes store them alike, the median is of the stored counts."""

    viewers: tuple[Viewer, ...]
    as_stored: bool

    @classmethod
    def of(cls, scenes: Sequence[Scene], bands: Sequence[str], grid: Grid) -> "Compositor":
        """Every scene must have these bands."""
        viewers = tuple(Viewer.of(scene, bands, grid) for scene in scenes)
        alike = len({(each.dtype, each.scale, each.offset) for each in viewers}) == 1
        return cls(
            viewers, alike and not any(each.scene.correction or each.parts != (1, 1) for each in viewers)
        )

    def _reaching(self, window: Window) -> list[Viewer]:
        return [each for each in self.viewers if reaches(each.scene.grid, each.grid, window)]

    def wants(self, request: Request) -> Iterator[Want]:
        """What `read` needs first: the quality bands."""
        for viewer in self._reaching(request.window):
            yield from viewer.quality_wants(request)

    def read(self, request: Request, gradient: Callable[[], Gradient]) -> Composite:
        """The window's imagery. `gradient` is that of the same window."""
        window, first, viewers = request.window, self.viewers[0], self._reaching(request.window)
        bands, dtype = len(first.scale), first.dtype if self.as_stored else np.dtype(F32)
        scaling = (first.scale, first.offset) if self.as_stored else ((1.0,) * bands, (0.0,) * bands)
        pixels, parts = window.width * window.height, [each.parts[0] * each.parts[1] for each in viewers]
        too_many = (
            pixels > MIN_PART and pixels * (sum(parts) + len(parts) * bands * dtype.itemsize) > MAX_BYTES
        )
        if too_many or (pixels > 1 and pixels * max(parts, default=0) > MAX_SOURCE_PIXELS):
            return Composite(*self._in_halves(request, gradient), *scaling)

        overpasses: dict[object, list[tuple[View, bool]]] = {}
        for index, viewer in enumerate(viewers):
            view = viewer.view(request)
            overpasses.setdefault(viewer.scene.overpass or index, []).append((view, bool(view.useful.any())))
        ordered = sorted(overpasses.values(), key=lambda pieces: not any(useful for _, useful in pieces))
        seen = sum(any(useful for _, useful in pieces) for pieces in ordered)
        if any(viewer.files[0].raster.is_remote for viewer in viewers):
            fetch_ahead(
                want for pieces in ordered for view, useful in pieces if useful for want in view.wants()
            )

        shape = window.height, window.width
        values = np.empty((max(seen, 1), bands, *shape), dtype)
        reasons = np.full((max(len(ordered), 1), *shape), Reason.NO_SCENE.value, np.uint8)
        for index, pieces in enumerate(ordered):
            self._join(pieces, gradient, reasons[index], values[min(index, len(values) - 1)])
        best, reason, views = tally(reasons)
        middle = median(values, reasons, best, views, request.wanted) if seen > 1 else values[0]
        return Composite(reason, views, middle, *scaling)

    def _join(
        self, pieces: list[tuple[View, bool]], gradient: Callable[[], Gradient], reason: Array, out: Array
    ) -> None:
        """The pieces of one overpass are one view: each pixel is from the first that sees it best."""
        target = out
        for view, useful in pieces:
            found = view.read(target, as_stored=self.as_stored) if useful else view.reasons()
            if useful and view.viewer.scene.correction:
                correct(target, found, view.viewer.scene, view.viewer.grid, gradient())
            if useful and target is not out:
                np.copyto(out, target, where=found < reason)
            np.minimum(reason, found, out=reason)
            if useful and target is out and len(pieces) > 1:
                target = np.empty_like(out)

    def _in_halves(self, request: Request, gradient: Callable[[], Gradient]) -> tuple[Array, Array, Array]:
        def read(part: Window) -> Composite:
            at = within(part, request.window)
            wanted, asked = np.ascontiguousarray(request.wanted[at]), np.ascontiguousarray(request.asked[at])
            return self.read(Request(part, wanted, asked), lambda: (gradient()[0][at], gradient()[1][at]))

        parts, axis = halves(request.window)
        first, second = map(read, parts)
        return (
            np.concatenate([first.reason, second.reason], axis),
            np.concatenate([first.views, second.views], axis),
            np.concatenate([first.values, second.values], axis),
        )
