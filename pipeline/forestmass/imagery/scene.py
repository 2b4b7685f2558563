"""One scene, and what it shows of a window."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from functools import cache, partial

import numpy as np
from rasterio.windows import Window

from forestmass.imagery.sources.products import QUALITY, RADSAT, Sensor
from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.raster import Raster
from forestmass_tiles.resample import nearest

Band = tuple[Raster, int]
# Reflectance beyond these is fill: -0.2 is what a Level-2 zero scales to.
DARKEST, BRIGHTEST = -0.19999, 1.99999
GLARE = 0.99  # no ground is this bright in all six bands, but fills such as 255, 9999 and 65535 are


@dataclass(frozen=True)
class View:
    """Each pixel's reason, and six bands that become reflectance with `scale` and `offset`."""

    reason: Array
    counts: Array | None = None  # None where no wanted pixel is clear
    scale: tuple[float, ...] = (1.0,) * 6
    offset: tuple[float, ...] = (0.0,) * 6

    def reflectance(self, band: int, where: Array | None = None, out: Array | None = None) -> Array:
        """One band as float32: the whole window, or the pixels `where` is true."""
        assert self.counts is not None
        counts = self.counts[band] if where is None else self.counts[band][where]
        result: Array = np.multiply(counts, np.float32(self.scale[band]), out=out, dtype=np.float32)
        result += np.float32(self.offset[band])
        return result


@dataclass(frozen=True)
class Scene:
    """Six bands on one grid, with whatever is known of them."""

    name: str
    bands: tuple[Band, ...]
    scale: tuple[float, ...]
    offset: tuple[float, ...]
    quality: dict[str, Band] = field(default_factory=dict)
    kind: str | None = None  # "surface" or "toa"
    sensor: Sensor | None = None
    dates: tuple[date, date] | None = None
    overpass: str | None = None  # scenes of one overpass are pieces of one view
    sun: tuple[float, float] | None = None
    correction: tuple[float | None, ...] | None = None  # SCS+C's C per band
    shading: tuple[float, ...] = ()  # the sums that C is fitted from

    @property
    def grid(self) -> Grid:
        """The grid of its files."""
        return self.bands[0][0].grid

    @property
    def rasters(self) -> list[Raster]:
        """Its files."""
        return list({raster.path: raster for raster, _ in (*self.bands, *self.quality.values())}.values())

    @property
    def masks(self) -> set[Reason]:
        """What its quality bands can tell."""
        found = {reason for name in self.quality for reason, _ in QUALITY.get(name, ())}
        return found | ({Reason.SATURATED} if RADSAT in self.quality else set())

    def view(self, grid: Grid, window: Window, wanted: Array) -> View:
        """The window, by nearest pixel. The bands are read only if a wanted pixel is clear."""
        place = nearest(self.grid, grid, window)
        reason = np.zeros(wanted.shape, np.uint8)
        for name in QUALITY.keys() & self.quality.keys():
            reason = _reasons(name).take(self._bits(name, place), mode="wrap")
            if not (wanted & (reason == MAPPED)).any():
                return View(reason)
        if RADSAT in self.quality and (bits := self._bits(RADSAT, place)).max():
            saturated = (bits & (self.sensor.radsat if self.sensor else 0xFFFF)) > 0
            reason[saturated & (reason == MAPPED)] = Reason.SATURATED
        counts = place(self._counts)
        self._mark_fill(counts, reason)
        return View(reason, counts, self.scale, self.offset)

    def _bits(self, name: str, place: Callable[[Callable[[Window], Array]], Array]) -> Array:
        raster, band = self.quality[name]
        return _as_bits(place(partial(raster.read, bands=[band]))[0])

    def _counts(self, window: Window) -> Array:
        if len({raster.path for raster, _ in self.bands}) == 1:
            return self.bands[0][0].read(window, [band for _, band in self.bands])
        dtype = np.result_type(*(raster.dtype for raster, _ in self.bands))
        counts = np.empty((len(self.bands), window.height, window.width), dtype)
        for index, (raster, band) in enumerate(self.bands):
            raster.read(window, [band], counts[index : index + 1])
        return counts

    def _mark_fill(self, counts: Array, reason: Array) -> None:
        """Fill is the declared nodata, NaN, impossible reflectance, or no light or glare in every band."""
        low, high = counts.min(axis=0), counts.max(axis=0)
        limits = (np.array([[DARKEST], [BRIGHTEST], [GLARE]]) - self.offset) / self.scale
        least, most, glare = limits.max(axis=1).tolist()
        if counts.dtype.kind in "iu":  # whole numbers compare without widening the array
            least, most, glare = math.floor(least), math.ceil(most), math.ceil(glare)
        if min(self.offset) < 0:  # counts with an offset keep zero for fill
            least = max(least, 0)
        good = (low > least) & (high < most) & (high > 0) & (low < glare)
        for value in {raster.nodata for raster, _ in self.bands}:
            if value is not None and least < value < most:
                good &= (counts != counts.dtype.type(value)).all(axis=0)
        bad = ~good & (reason == MAPPED)
        if bad.any():
            # Without a quality band, only the bands can say where the scene ends.
            alike = (low == high) | np.isnan(np.fmax.reduce(counts, axis=0))
            beyond = alike & (Reason.NO_SCENE not in self.masks)
            reason[bad] = np.where(beyond[bad], Reason.NO_SCENE, Reason.MISSING_BAND)


def is_clear(quality: dict[str, Band], window: Window) -> Array:
    """Where the quality bands see clear land, in a window of their own grid."""
    clear = np.ones((window.height, window.width), bool)
    for name in QUALITY.keys() & quality.keys():
        raster, band = quality[name]
        clear &= _reasons(name)[_as_bits(raster.read(window, [band])[0])] == MAPPED
    return clear


def _as_bits(values: Array) -> Array:
    """Exports store quality bands in the type of the other bands."""
    if values.dtype == np.uint16:
        return values
    return np.where((values >= 0) & (values <= 0xFFFF), values, 0).astype(np.uint16)


@cache
def _reasons(quality: str) -> Array:
    """The reason for each value of a quality band. No product uses zero, which exports write as fill."""
    values = np.arange(1 << 16)
    rules = [
        (Reason.NO_SCENE, values == 0),
        *((why, values & bits == bits) for why, bits in QUALITY[quality]),
    ]
    return np.select([hit for _, hit in rules], [why for why, _ in rules], MAPPED).astype(np.uint8)
