"""A raster file as a picklable value, read by windows that may reach past its edge."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from affine import Affine
from rasterio.windows import Window

from forestmass_tiles.grid import Array, Grid, overlap, within
from forestmass_tiles.grid.patches import patches_from_centre
from forestmass_tiles.read.gdal_pixels import GdalPixels
from forestmass_tiles.read.headers import Metadata, read_header
from forestmass_tiles.read.tiff_pixels import TiffPixels
from forestmass_tiles.web import remote
from forestmass_tiles.web.access import Access
from forestmass_tiles.web.addresses import is_remote
from forestmass_tiles.web.cache import ByteRange
from forestmass_tiles.web.remote import open_ahead

__all__ = ["Raster", "Want", "fetch_ahead", "open_ahead", "open_raster", "would_wait"]

_NODATA_TOLERANCE = 4 * float(np.finfo(np.float32).eps)  # relative
_HUGE_NODATA, _HUGE = 1e38, 1e32  # with a nodata near float32's limit, values past _HUGE are nodata too
_ALPHA_PATCH = 32  # pixels a side, of the windows in which an alpha band is checked
_MIN_OPAQUE_SHARE = 0.25  # of its non-zero pixels, for a band to be real alpha


@dataclass(frozen=True)
class Raster(Metadata):
    """A raster file's metadata and pixels. Bands count from 1, and an alpha band is not among them."""

    path: str  # holds no secret
    stamp: str  # changes when the file does
    numbers: tuple[int, ...]  # of the bands in the file
    pixels: TiffPixels | GdalPixels = field(repr=False, compare=False)
    mask: TiffPixels | GdalPixels | None = field(repr=False, compare=False)  # neither nodata nor alpha
    overviews: tuple[TiffPixels, ...] = field(repr=False, compare=False)
    false_alpha: int | None = None  # a band that is tagged as alpha and holds data
    filled: tuple[Window, ...] = ()  # if any, it is blank beyond these

    def __dask_tokenize__(self) -> object:
        return repr(self)

    @property
    def name(self) -> str:
        """The file's name, for messages."""
        return Path(self.path.partition("#")[0] if is_remote(self.path) else self.path).name

    @property
    def footprint(self) -> list[Grid]:
        """Its grid, or the parts of it that are `filled`."""
        return [self.grid.crop(window) for window in self.filled] or [self.grid]

    @property
    def is_remote(self) -> bool:
        """Whether reads wait for the network."""
        return self.pixels.is_remote

    def select(self, bands: Sequence[int]) -> "Raster":
        """The raster of just these bands."""
        by_band = ("names", "scales", "offsets", "units", "numbers")
        chosen: dict[str, Any] = {
            key: tuple(getattr(self, key)[band - 1] for band in bands) for key in by_band
        }
        return replace(self, **chosen)

    def coarsened(self, most: float) -> "Raster":
        """Its coarsest overview whose pixels are 2 to `most` times as large, allowing for rounded sizes; or itself."""
        width, height = self.grid.width, self.grid.height
        fitting = [each for each in self.overviews if 1.9 < width / each.layout.width < 1.01 * most]
        if not fitting or self.mask or self.alpha:
            return self
        pixels = min(fitting, key=lambda each: each.layout.width)
        layout = pixels.layout
        transform = self.grid.transform @ Affine.scale(width / layout.width, height / layout.height)
        grid = Grid(self.grid.crs, transform, layout.width, layout.height)
        return replace(self, grid=grid, block=layout.block, pixels=pixels, overviews=())

    def glimpse(self, share: float) -> "Raster":
        """For a quick look: all but about the top `share` of each block may read as zero."""
        return (
            replace(self, pixels=self.pixels.glimpse(share)) if isinstance(self.pixels, TiffPixels) else self
        )

    def block_bytes(self) -> Array:
        """Each block's compressed size, as (row, column). For a file that GDAL reads, one block's uncompressed size."""
        if not isinstance(self.pixels, TiffPixels):
            return np.full((1, 1), math.prod(self.block) * len(self.names) * np.dtype(self.dtype).itemsize)
        layout = self.pixels.layout
        sizes = np.diff(layout.spans).sum(axis=(0, 3))
        return np.asarray(np.add.reduceat(sizes, np.arange(0, len(sizes), layout.joined)))

    def nests_in(self, grid: Grid, tile_size: int) -> bool:
        """Whether each stored block lies within one tile of a grid."""
        offset = grid.offset_in(self.grid)
        return offset is not None and not (np.array([offset[::-1], (tile_size,) * 2]) % self.block).any()

    def read(
        self,
        window: Window,
        bands: Sequence[int] = (1,),
        out: Array | None = None,
        wanted: Array | None = None,
    ) -> Array:
        """Stored values as (band, row, column); zero beyond the edge and under the file's mask or alpha.

        With `wanted`, of the window's shape, blocks that hold no wanted pixel need not be read, and are then zero.
        """
        if out is None:
            out = np.empty((len(bands), window.height, window.width), self.dtype)
        self._read(window, bands, out, wanted)
        return out

    def read_valid(self, window: Window, bands: Sequence[int] = (1,)) -> tuple[Array, Array]:
        """Stored values in the file's own type, and where each is valid, both as (band, row, column)."""
        stored = np.empty((len(bands), window.height, window.width), self.dtype)
        shown = self._read(window, bands, stored, None)
        valid = _is_data(stored, self.nodata)
        if shown is not None:
            valid &= shown
        return stored, valid

    def values(self, window: Window, bands: Sequence[int] = (1,)) -> Array:
        """Scaled float32 values as (band, row, column); NaN where there are none."""
        return self.scaled(*self.read_valid(window, bands), bands)

    def scaled(self, stored: Array, valid: Array, bands: Sequence[int] = (1,)) -> Array:
        """Stored values in float32 with the bands' scales and offsets, and NaN unless valid. `stored` is used up."""
        with np.errstate(over="ignore"):
            out = stored.astype(np.float32, copy=False)
        if not valid.all():
            np.putmask(out, ~valid, np.nan)
        for plane, band in zip(out, bands, strict=True):
            if (self.scales[band - 1], self.offsets[band - 1]) != (1, 0):
                plane *= self.scales[band - 1]
                plane += self.offsets[band - 1]
        return out

    def _in_file(self, bands: Sequence[int]) -> Sequence[int]:
        return [self.numbers[band - 1] for band in bands]

    def _part(self, window: Window, wanted: Array | None) -> tuple[Window | None, Array | None]:
        """The part of a window that lies on the raster, and what is wanted of it."""
        col, row, grid = window.col_off, window.row_off, self.grid
        if 0 <= col <= grid.width - window.width and 0 <= row <= grid.height - window.height:
            return window, wanted
        part = overlap(window, grid.window)
        return part, None if part is None or wanted is None else wanted[within(part, window)]

    def _read(self, window: Window, bands: Sequence[int], out: Array, wanted: Array | None) -> Array | None:
        """Fill `out`, and return where the pixels are on the raster and not masked: None if all are."""
        part, wanted = self._part(window, wanted)
        if part is window and not (self.alpha or self.mask):
            self.pixels.read(window, self._in_file(bands), out, wanted)
            return None
        shown = np.zeros(out.shape[1:], bool)
        if part is not None:
            inner = within(part, window)
            self.pixels.read(part, self._in_file(bands), out[inner], wanted)
            shown[inner] = True
            if self.alpha:
                opacity = np.empty((1, part.height, part.width), self.dtype)
                self.pixels.read(part, [self.alpha], opacity, wanted)
                shown[inner] = opacity[0] > 0
            if self.mask:
                shown[inner] &= self.mask.mask(part)
        np.copyto(out, 0, where=~shown)
        return shown

    def verify(self) -> None:
        """Refuse a truncated file."""
        self.pixels.verify()


def _is_data(stored: Array, nodata: float | None) -> Array:
    """As in GDAL, a float within a few roundings of nodata is nodata, and so is any huge one if nodata is huge."""
    if stored.dtype.kind != "f":
        if nodata is None or not float(nodata).is_integer():
            return np.ones(stored.shape, bool)
        return np.asarray(stored != int(nodata))
    valid: Array = np.isfinite(stored)
    if nodata is None or math.isnan(nodata):
        return valid
    if abs(nodata) > _HUGE_NODATA:
        valid &= stored > -_HUGE if nodata < 0 else stored < _HUGE
    else:
        margin = _NODATA_TOLERANCE * abs(nodata)
        valid &= (stored < nodata - margin) | (stored > nodata + margin)
    return valid


class Want(NamedTuple):
    """The arguments of a read that is to come."""

    raster: Raster
    bands: Sequence[int]
    window: Window
    wanted: Array | None = None


def fetch_ahead(wants: Iterable[Want]) -> None:
    """Fetch what these reads need of remote files, all at once. Another tile computes meanwhile."""
    remote.fetch(_needs(wants))


def would_wait(want: Want) -> bool:
    """Whether a read needs bytes that have not been fetched."""
    return not all(file.has(span) for file, spans in _needs([want]) for span in spans)


def _needs(wants: Iterable[Want]) -> list[tuple[remote.RemoteFile, list[ByteRange]]]:
    needs = []
    for raster, bands, window, wanted in wants:
        pixels = raster.pixels
        if isinstance(pixels, TiffPixels) and isinstance(pixels.file, remote.RemoteFile):
            part, wanted = raster._part(window, wanted)
            if part is not None:
                stored = [*raster._in_file(bands), *filter(None, [raster.alpha])]
                needs.append((pixels.file, pixels.lacking(part, stored, wanted)))
                if isinstance(mask := raster.mask, TiffPixels) and isinstance(mask.file, remote.RemoteFile):
                    needs.append((mask.file, mask.lacking(part, [1], None)))
    return needs


def open_raster(address: str, stamp: str | None = None, access: Access | None = None) -> Raster:
    """Read a raster's header. A member of an archive takes the archive's stamp."""
    metadata, version, pixels, mask, overviews = read_header(address, stamp, access)
    numbers = tuple(range(1, len(metadata.names) + 1))
    raster = Raster(
        **vars(metadata),
        path=pixels.name,
        stamp=version,
        numbers=numbers,
        pixels=pixels,
        mask=mask,
        overviews=overviews,
    )
    return _with_alpha(replace(raster, alpha=None), raster.alpha) if raster.alpha else raster


def _with_alpha(raster: Raster, band: int) -> Raster:
    """GDAL tags the last of four byte bands as alpha, but it is often infrared. Real alpha is mostly opaque."""
    for count in (5, 25):  # the first look may meet only transparent ground
        patches = patches_from_centre(raster.grid.window, count, _ALPHA_PATCH)
        fetch_ahead(Want(raster, [band], patch) for patch in patches)
        values = np.concatenate([raster.read(patch, [band]).ravel() for patch in patches])
        if (values := values[values > 0]).size:
            break
    by_default = (band, len(raster.names), raster.dtype) == (4, 4, "uint8")
    opaque = 255 if by_default else values.max(initial=0)
    if values.size and np.mean(values == opaque) < _MIN_OPAQUE_SHARE:
        return replace(raster, false_alpha=band)
    return replace(raster.select([other for other in raster.numbers if other != band]), alpha=band)
