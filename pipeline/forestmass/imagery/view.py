"""Reads one scene on a window: first its quality bands, and then its other bands only where a pixel is clear."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from affine import Affine
from rasterio.windows import Window

from forestmass.imagery.quality import HAZY, quality_of, quality_wants
from forestmass.imagery.scene import CLOUD_WHITE, Scene
from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.compiled import F32, Number, formula, kernel
from forestmass_tiles.errors import Damaged, InputError
from forestmass_tiles.grid import Array, Grid, offset_of, shifted
from forestmass_tiles.grid.resample import block_mean, fineness, nearest, scaled, source_window
from forestmass_tiles.read.raster import Raster, Want, fetch_ahead, would_wait
from forestmass_tiles.web.access import Missing

# Reflectance beyond these is fill: -0.2 is what a Level-2 zero scales to.
DARKEST, BRIGHTEST = -0.19999, 1.99999
GLARE = 0.99  # no ground is this bright in all six bands, but fills such as 255, 9999 and 65535 are
FINER = 1.2  # imagery whose pixels are this many times smaller than the grid's is averaged
_CLOUD, _MISSING_BAND, _NO_SCENE = Reason.CLOUD.value, Reason.MISSING_BAND.value, Reason.NO_SCENE.value


@dataclass(frozen=True)
class Request:
    """The pixels of a window that are to be read."""

    window: Window
    wanted: Array  # their values are needed
    asked: Array  # these and more: all that is needed is whether a scene covers them

    def finer(self, across: int, down: int) -> "Request":
        """This request on a grid whose pixels are cut into `across` x `down` parts."""
        if across * down == 1:
            return self
        wanted, asked = (_finer(mask, across, down) for mask in (self.wanted, self.asked))
        return Request(scaled(self.window, across, down), wanted, asked)


def _finer(mask: Array, across: int, down: int) -> Array:
    return mask.repeat(across, 1).repeat(down, 0) if across * down > 1 else mask


class _File(NamedTuple):
    """Some bands of one file, their indices among the viewer's bands, and its offset if its pixels are the grid's."""

    raster: Raster
    bands: list[int]
    place: slice
    offset: tuple[int, int] | None


@dataclass(frozen=True)
class Viewer:
    """How some bands of a scene are brought to a grid. Finer imagery is read on `fine` and then averaged."""

    scene: Scene
    grid: Grid
    fine: Grid
    parts: tuple[int, int]  # pixels of `fine` across and down one of `grid`
    files: tuple[_File, ...]
    dtype: np.dtype[Any]
    scale: tuple[float, ...]
    offset: tuple[float, ...]
    limits: tuple[Number, ...]  # DARKEST, BRIGHTEST and GLARE as stored values
    fills: tuple[tuple[int, float], ...]  # bands whose declared nodata lies within the limits, and its value
    qa_marks_fill: bool

    @classmethod
    def of(cls, scene: Scene, bands: Sequence[str], grid: Grid) -> "Viewer":
        """`bands` start with blue, green, red and NIR."""
        assets, files, first = [scene.bands[name] for name in bands], [], 0
        across, down = map(_parts, np.max([fineness(asset.raster.grid, grid) for asset in assets], axis=0))
        transform = grid.transform @ Affine.scale(1 / across, 1 / down)
        fine = Grid(grid.crs, transform, grid.width * across, grid.height * down)
        for raster, group in groupby(assets, lambda asset: asset.raster):
            numbers = [asset.band for asset in group]
            place = slice(first, first + len(numbers))
            files.append(_File(raster, numbers, place, offset_of(fine, raster.grid)))
            first = place.stop
        stored = np.result_type(*(asset.raster.dtype for asset in assets))
        dtype = np.dtype(next((kind for kind in (np.uint16, np.int16) if np.can_cast(stored, kind)), F32))
        scale, offset = zip(*((asset.scale, asset.offset) for asset in assets), strict=True)
        dark, bright, glare = (np.array([[DARKEST], [BRIGHTEST], [GLARE]]) - offset) / scale
        if min(offset) < 0:  # products with an offset reserve the count 0 for fill
            dark = dark.clip(0)
        limits = F32(dark.min()), F32(bright.max()), F32(glare.max())
        declared = ((band, asset.raster.nodata) for band, asset in enumerate(assets))
        fills = tuple(
            (band, fill)
            for band, fill in declared
            if fill is not None and dark.min() < fill < bright.max() and _fits_in(dtype, fill)
        )
        has_qa = Reason.NO_SCENE in scene.masks
        return cls(
            scene, grid, fine, (across, down), tuple(files), dtype, scale, offset, limits, fills, has_qa
        )

    def quality_wants(self, request: Request) -> Iterator[Want]:
        """The reads that `view` will make, for prefetching."""
        fine = request.finer(*self.parts)
        return quality_wants(self.scene.quality, self.fine, fine.window, fine.asked)

    def view(self, request: Request) -> "View":
        """The scene on a window, with only its quality bands read so far."""
        fine = request.finer(*self.parts)
        # Without a quality band, only the bands can say where the scene ends.
        needed = fine.wanted if self.qa_marks_fill else fine.asked
        with _advising_to_skip(self.scene):
            reason = quality_of(self.scene.quality, self.fine, fine.window, fine.asked)
        return View(self, fine.window, needed, reason)


@contextmanager
def _advising_to_skip(scene: Scene) -> Iterator[None]:
    """Suggest --skip-scene if a file fails while it is read. It is too late to drop it, as other tiles have used it."""
    try:
        yield
    except (Damaged, Missing) as error:
        raise InputError(f"{error} Or leave the scene out: --skip-scene {scene.name}") from None


def _fits_in(dtype: np.dtype[Any], value: float) -> bool:
    return dtype.kind == "f" or (
        float(value).is_integer() and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
    )


@lru_cache(maxsize=256)
def _parts(ratio: float) -> int:
    """Into how many parts to cut a pixel, so that each lies within a source pixel that is `ratio` times smaller."""
    if ratio < FINER:
        return 1
    for multiple in (ratio, 2 * ratio, 3 * ratio) if ratio < 3 else (ratio,):  # 30 m from 20 m takes 3
        if abs(multiple - round(multiple)) < 0.01:
            return round(multiple)
    return max(math.ceil(ratio), 3)


@dataclass(frozen=True)
class View:
    """A scene on a window of its viewer's fine grid. Reading the bands adds to `reason`."""

    viewer: Viewer
    window: Window
    needed: Array
    reason: Array

    @property
    def useful(self) -> Array:
        """The pixels for which the bands have to be read."""
        return np.asarray(self.needed & (self.reason <= HAZY))

    def within(self, pixels: Array) -> "View":
        """The view for just these pixels of the output grid."""
        return replace(self, needed=self.needed & _finer(pixels, *self.viewer.parts))

    def wants(self) -> Iterator[Want]:
        """The reads that `read` will make, for prefetching."""
        useful = self.useful
        return (self._want(file, useful) for file in (self.viewer.files if useful.any() else ()))

    def _want(self, file: _File, useful: Array) -> Want:
        if file.offset:
            return Want(file.raster, file.bands, shifted(self.window, *file.offset), useful)
        return Want(file.raster, file.bands, source_window(file.raster.grid, self.viewer.fine, self.window))

    def read(self, out: Array, *, as_stored: bool) -> Array:
        """Fill `out` with the stored values or with reflectance, and return the reasons, on the output grid."""
        viewer = self.viewer
        counts = out if as_stored else np.empty((len(out), *self.reason.shape), viewer.dtype)
        with _advising_to_skip(viewer.scene):
            self._read_counts(counts)
        flat, reason = counts.reshape(len(counts), -1), self.reason.ravel()
        beyond = _MISSING_BAND if viewer.qa_marks_fill else _NO_SCENE
        _mark_fill(flat, viewer.limits, beyond, np.empty((2, 4096), flat.dtype), reason)
        for band, fill in viewer.fills:
            at = np.flatnonzero((flat[band] == flat.dtype.type(fill)) & (reason <= HAZY))
            reason[at] = np.where((flat[:, at] == flat[band, at]).all(axis=0), beyond, _MISSING_BAND)
        scale, offset = np.array([viewer.scale, viewer.offset], F32)
        if bright := viewer.scene.cloud_above:
            _mark_bright(flat, scale, offset, F32(bright), reason)
        if not as_stored:
            plane = np.empty((1, *self.reason.shape), F32)
            for band, result in enumerate(out):
                fine = result[None] if viewer.parts == (1, 1) else plane
                _clear_reflectance(flat[band], scale[band], offset[band], reason, fine.ravel())
                if fine is plane:
                    result[:] = block_mean(plane, *viewer.parts)[0]
        return self.reasons()

    def _read_counts(self, counts: Array) -> None:
        viewer, useful, grid, samplers = self.viewer, self.useful, self.viewer.fine, {}
        for at, (raster, bands, place, offset) in enumerate(viewer.files):
            if at == 1 and raster.is_remote and would_wait(self._want(viewer.files[1], useful)):
                if viewer.qa_marks_fill:  # where the first band is fill, skip the others
                    useful = useful & (counts[0] > viewer.limits[0]) & (counts[0] < viewer.limits[1])
                fetch_ahead(replace(self, needed=useful).wants())
            if offset:
                window = shifted(self.window, *offset) if any(offset) else self.window
                raster.read(window, bands, counts[place], useful)
                continue
            if raster.grid not in samplers:
                samplers[raster.grid] = nearest(raster.grid, grid, self.window)
            counts[place] = samplers[raster.grid](partial(raster.read, bands=bands))

    def reasons(self) -> Array:
        """Each pixel's reason on the output grid, from what has been read so far."""
        reason, viewer = self.reason, self.viewer
        if viewer.scene.footprint and (missing := reason == _NO_SCENE).any():
            reason[missing & viewer.scene.footprint.covers(viewer.fine, self.window)] = _MISSING_BAND
        if viewer.parts == (1, 1):
            return reason
        across, down = viewer.parts
        coarse = np.empty((reason.shape[0] // down, reason.shape[1] // across), np.uint8)
        _prevailing(reason, across, down, np.zeros(256, np.int64), coarse)
        return coarse


@formula
def reflectance(count: Number, scale: Number, offset: Number) -> Number:
    """Reflectance from a stored value."""
    return F32(count) * scale + offset


@kernel
def _clear_reflectance(counts: Array, scale: Number, offset: Number, reason: Array, out: Array) -> None:
    for at in range(len(out)):
        value = reflectance(counts[at], scale, offset)
        out[at] = value if reason[at] <= HAZY else F32(np.nan)


@kernel
def _mark_fill(
    counts: Array, limits: tuple[Number, ...], beyond: int, extremes: Array, reason: Array
) -> None:
    """Mark fill: NaN or impossible reflectance in any band, or all bands at or below 0, or all over GLARE.

    Fill that is the same in every band gets the reason `beyond`, and other fill MISSING_BAND.
    """
    (dark, bright, glare), lows, highs = limits, extremes[0], extremes[1]
    for start in range(0, len(reason), len(lows)):
        part, first = reason[start : start + len(lows)], counts[0, start:]
        for at in range(len(part)):
            lows[at] = highs[at] = first[at]
        for band in range(1, len(counts)):
            values = counts[band, start:]
            for at in range(len(part)):  # any NaN makes the lowest NaN; only all make the highest so
                lows[at], highs[at] = np.minimum(lows[at], values[at]), np.fmax(highs[at], values[at])
        for at in range(len(part)):
            low, high = F32(lows[at]), F32(highs[at])
            sound = (low > dark) & (high < bright) & (high > F32(0)) & (low < glare)
            why = np.uint8(beyond) if (low == high) | (high != high) else np.uint8(_MISSING_BAND)
            part[at] = part[at] if sound | (part[at] > HAZY) else why


@formula
def looks_like_cloud(blue: Number, red: Number, nir: Number, bright: Number) -> Number:
    """Whether a pixel is as bright and as white as cloud."""
    return (blue > bright) & (red > bright) & (nir > bright) & (red < F32(CLOUD_WHITE) * blue)


@kernel
def _mark_bright(counts: Array, scale: Array, offset: Array, bright: Number, reason: Array) -> None:
    blue, red, nir = counts[0], counts[2], counts[3]
    scales, offsets = (scale[0], scale[2], scale[3]), (offset[0], offset[2], offset[3])
    for at in range(len(reason)):
        cloud = looks_like_cloud(
            reflectance(blue[at], scales[0], offsets[0]),
            reflectance(red[at], scales[1], offsets[1]),
            reflectance(nir[at], scales[2], offsets[2]),
            bright,
        )
        reason[at] = np.uint8(_CLOUD) if cloud & (reason[at] <= HAZY) else reason[at]


@kernel
def _prevailing(fine: Array, across: int, down: int, votes: Array, out: Array) -> None:
    """A pixel is clear if at least half of it is. Otherwise it takes the commonest reason of the rest."""
    for row in range(out.shape[0]):
        for col in range(out.shape[1]):
            block, why = fine[row * down : (row + 1) * down, col * across : (col + 1) * across], 255
            for inner in range(down):
                for at in range(across):
                    found = int(block[inner, at])
                    votes[found] += 1
                    if found > HAZY and (
                        votes[found] > votes[why] or (votes[found] == votes[why] and found < why)
                    ):
                        why = found
            if 2 * (votes[MAPPED] + votes[HAZY]) >= across * down:
                why = HAZY if votes[HAZY] > votes[MAPPED] else MAPPED
            out[row, col] = why
            for inner in range(down):
                for at in range(across):
                    votes[block[inner, at]] = 0
