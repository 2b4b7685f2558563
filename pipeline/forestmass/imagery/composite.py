"""Median composites. A view of a pixel is one scene's observation of it, and the clear views are combined."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice

import numpy as np
from rasterio.windows import Window

from forestmass.imagery.illumination import Gradient, correct
from forestmass.imagery.median import median, stack_up
from forestmass.imagery.quality import HAZY
from forestmass.imagery.scene import Scene
from forestmass.imagery.tally import Tally
from forestmass.imagery.view import Request, View, Viewer
from forestmass_tiles.compiled import F32
from forestmass_tiles.grid import Array, Grid, within
from forestmass_tiles.grid.resample import MAX_SOURCE_PIXELS, WindowIndex, halves
from forestmass_tiles.read.raster import Want, fetch_ahead

MAX_BYTES = 80 << 20  # of views in memory at a time: a window that needs more is read in halves
BATCH = 32  # scenes whose quality bands are fetched together
MAX_VIEWERS = 2048  # that are kept ready: more than the scenes that neighbouring tiles use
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
    """Composites some bands of some scenes on a grid."""

    viewer: Callable[[int], Viewer]  # of a scene, by its rank
    footprints: WindowIndex  # in that order
    as_stored: bool  # all scenes have one type and scale, so the median can be of the stored values
    max_views: int | None  # of a pixel; None for all

    @classmethod
    def of(cls, scenes: Sequence[Scene], bands: Sequence[str], grid: Grid) -> "Compositor":
        """Every scene must have these bands. The least cloudy come first."""
        ranked = sorted(
            scenes, key=lambda scene: () if scene.cloud is None else (scene.cloud, scene.dates or ())
        )
        viewer = lru_cache(MAX_VIEWERS)(lambda at: Viewer.of(ranked[at], bands, grid))
        first = viewer(0)
        as_stored = all(
            (each.dtype, each.scale, each.offset, each.parts)
            == (first.dtype, first.scale, first.offset, (1, 1))
            and not each.scene.correction
            for each in map(viewer, range(len(ranked)))
        )
        return cls(
            viewer, WindowIndex.of([scene.grid for scene in ranked], grid), as_stored, scenes[0].most_views
        )

    def _reaching(self, window: Window) -> list[Viewer]:
        return list(map(self.viewer, self.footprints.reaching(window)))

    def wants(self, request: Request) -> Iterator[Want]:
        """What `read` needs first: the quality bands."""
        for viewer in self._reaching(request.window)[:BATCH]:
            yield from viewer.quality_wants(request)

    def read(self, request: Request, gradient: Callable[[], Gradient]) -> Composite:
        """The composite of a window. `gradient` gives its terrain, for the topographic correction."""
        window, viewers = request.window, self._reaching(request.window)
        first = viewers[0] if viewers else self.viewer(0)
        bands, dtype = len(first.scale), first.dtype if self.as_stored else np.dtype(F32)
        scaling = (first.scale, first.offset) if self.as_stored else ((1.0,) * bands, (0.0,) * bands)
        pieces = Counter(each.scene.overpass or at for at, each in enumerate(viewers))
        depth = max(min(len(pieces), self.max_views or len(pieces)), 1)
        pixels, parts = window.width * window.height, [each.parts[0] * each.parts[1] for each in viewers]
        pixel_bytes = sum(parts[:BATCH]) + depth * bands * dtype.itemsize
        is_too_large = pixels > MIN_PART and pixels * pixel_bytes > MAX_BYTES
        if is_too_large or (pixels > 1 and pixels * max(parts, default=0) > MAX_SOURCE_PIXELS):
            return Composite(*self._in_halves(request, gradient), *scaling)

        shape = bands, window.height, window.width
        if len(viewers) == 1:
            values = np.empty(shape, dtype)
            clear = (found := self._read(viewers[0].view(request), gradient, values)) <= HAZY
            return Composite(found * ~clear, clear.view(np.uint8), values, *scaling)
        shared = [each.scene.overpass if pieces[each.scene.overpass or ""] > 1 else None for each in viewers]
        views = _views(viewers, shared, tally := Tally(request, self.max_views))
        first_view = list(islice(views, 1))  # tiles wait here for the network, so allocate only after it
        values, stack = np.empty(shape, dtype), np.empty((depth, *shape), dtype)
        for view, overpass in zip(chain(first_view, views), shared, strict=False):
            if (places := tally.add(self._read(view, gradient, values), overpass)) is not None:
                stack_up(values, places, stack)
        middle = median(stack, tally.views * request.wanted)
        return Composite(tally.reason(), tally.views, middle, *scaling)

    def _read(self, view: View, gradient: Callable[[], Gradient], out: Array) -> Array:
        """The reason of each pixel in a view. Its values go to `out`, unless no wanted pixel is clear."""
        if not view.useful.any():
            return view.reasons()
        found = view.read(out, as_stored=self.as_stored)
        if view.viewer.scene.correction:
            correct(out, found, view.viewer.scene, view.viewer.grid, gradient())
        return found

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


def _views(viewers: Sequence[Viewer], overpasses: Sequence[str | None], tally: Tally) -> Iterator[View]:
    """Each scene's view of the pixels that still need one, until none does.

    Remote scenes are prefetched in batches, as far as their quality bands predict a need. If those scenes were not
    enough, their bands held fill. Later ones may too, so from then on only their first file is prefetched.
    """
    is_remote, is_second_try = any(each.files[0].raster.is_remote for each in viewers), False
    ahead: list[View] = []
    for at, viewer in enumerate(viewers):
        if not tally.open.any():
            return
        if is_remote and not ahead:
            request, batch = tally.request, viewers[at : at + BATCH]
            fetch_ahead(want for each in batch for want in each.quality_wants(request))
            fetch_ahead(_likely_wants(batch, overpasses[at:], tally, ahead, 1 if is_second_try else None))
            is_second_try = len(ahead) < len(batch)
        yield ahead.pop(0).within(tally.open) if ahead else viewer.view(tally.request)


def _likely_wants(
    viewers: Sequence[Viewer],
    overpasses: Sequence[str | None],
    tally: Tally,
    views: list[View],
    files: int | None,
) -> Iterator[Want]:
    """The reads that the quality bands predict, of each scene's first `files`. Each view is appended to `views`."""
    request, trial = tally.request, deepcopy(tally)
    for viewer, overpass in zip(viewers, overpasses, strict=False):
        if trial.open.any():
            views.append(view := viewer.view(request))
            yield from islice(view.within(trial.open).wants(), files)
            trial.add(view.reasons(), overpass)
