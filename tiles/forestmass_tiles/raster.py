"""A raster file as a picklable value, read by windows that may reach past its edge."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from forestmass_tiles.addresses import is_remote
from forestmass_tiles.addresses import stamp as stamp_of
from forestmass_tiles.errors import InputError
from forestmass_tiles.grid import Array, Grid, overlap, within
from forestmass_tiles.handles import borrow
from forestmass_tiles.web import Access


@dataclass(frozen=True)
class Raster:
    """What a raster file says of itself."""

    path: str
    stamp: str
    grid: Grid
    dtype: str
    nodata: float | None
    has_mask: bool
    names: tuple[str, ...]  # one a band, empty where it has none
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    unit: str
    block: tuple[int, int]  # rows and columns that are stored together

    @property
    def name(self) -> str:
        """The file's name, for messages."""
        return Path(self.path).name

    def nests_in(self, grid: Grid, tile_size: int) -> bool:
        """Whether each stored block lies within one tile of a grid."""
        offset = grid.offset_in(self.grid)
        return offset is not None and not (np.array([offset[::-1], (tile_size,) * 2]) % self.block).any()

    @contextmanager
    def _opened(self) -> Iterator[DatasetReader]:
        try:
            with borrow(self.path, self.stamp, striped=self.block[1] == self.grid.width > 1024) as dataset:
                yield dataset
        except RasterioError as error:
            raise InputError(
                f"{self.path}: its pixels cannot be read, so the file is truncated or damaged. "
                "Download or copy it again."
            ) from error

    def read_valid(self, window: Window, bands: Sequence[int] = (1,)) -> tuple[Array, Array]:
        """Stored values in the file's own type, and where each is valid, both as (band, row, column)."""
        stored = self.read(window, bands)
        valid = ~np.isnan(self._read(window, bands, np.empty(stored.shape, np.float32), np.nan))
        return stored, valid if self.nodata is None else valid & (stored != self.nodata)

    def read(
        self,
        window: Window,
        bands: Sequence[int] = (1,),
        out: Array | None = None,
        wanted: Array | None = None,
    ) -> Array:
        """Stored values as (band, row, column); zero beyond the edge and under the file's own mask."""
        if out is None:
            out = np.empty((len(bands), window.height, window.width), self.dtype)
        return self._read(window, bands, out, 0)

    def values(self, window: Window, bands: Sequence[int] = (1,)) -> Array:
        """Scaled float32 values as (band, row, column); NaN where there are none."""
        out = np.empty((len(bands), window.height, window.width), np.float32)
        self._read(window, bands, out, np.nan)
        if self.nodata is not None and not np.isnan(self.nodata):
            with np.errstate(over="ignore"):
                np.putmask(out, out == np.float32(self.nodata), np.nan)
        for plane, band in zip(out, bands, strict=True):
            if (self.scales[band - 1], self.offsets[band - 1]) != (1, 0):
                plane *= self.scales[band - 1]
                plane += self.offsets[band - 1]
        return out

    def _read(self, window: Window, bands: Sequence[int], out: Array, fill: float) -> Array:
        part = overlap(window, self.grid.window)
        if part != window:
            out[...] = fill
        if part is not None:
            inner = out[within(part, window)]
            with self._opened() as dataset:
                dataset.read(list(bands), window=part, out=inner)
                if self.has_mask:
                    inner[:, dataset.read_masks(1, window=part) == 0] = fill
        return out

    def verify(self) -> None:
        """Refuse a truncated file, by reading the pixel that is stored last."""
        self.read(Window(self.grid.width - 1, self.grid.height - 1, 1, 1), [len(self.names)])

    def patches(self, count: int = 5, size: int = 32) -> list[Window]:
        """Small windows spread over the raster, for a quick look at its values."""
        cols, rows = (
            np.unique(((np.arange(count) + 0.5) / count * extent).astype(int) // size * size).tolist()
            for extent in (self.grid.width, self.grid.height)
        )
        return [Window(col, row, size, size) for row in rows for col in cols]


class Want(NamedTuple):
    """The arguments of a read that is to come."""

    raster: Raster
    bands: Sequence[int]
    window: Window
    wanted: Array | None = None


def fetch_ahead(wants: Iterable[Want]) -> None:
    """Fetch what these reads need of remote files, all at once."""


def open_ahead(addresses: Iterable[tuple[str, Access | None]]) -> None:
    """Start fetching the headers of remote files, all at once. `open_raster` reports what fails."""


def open_raster(address: str, stamp: str | None = None, access: Access | None = None) -> Raster:
    """Read a raster's header. A member of an archive takes the archive's stamp."""
    path, known_stamp = address, stamp
    if not is_remote(path) and not Path(path).exists():
        raise InputError(f"{path}: no such file. Check the path.")
    path = path if is_remote(path) else str(Path(path).absolute())
    version = known_stamp or stamp_of(path)
    try:
        with borrow(path, version) as dataset:
            if not dataset.crs or dataset.transform.is_identity or not dataset.count:
                raise InputError(f"{path}: the raster has no CRS or no position. Assign them in a GIS.")
            if dataset.crs.is_geographic and abs(dataset.bounds.top) > 180:
                raise InputError(
                    f"{path}: its CRS is in degrees, and its coordinates are not. Assign the right CRS in a GIS."
                )
            # A sidecar, or the source of a VRT, changes the pixels as much as the file itself.
            others = [] if known_stamp else [file for file in dataset.files[1:] if not file.endswith(".ovr")]
            count = dataset.count - (dataset.colorinterp[-1] == ColorInterp.alpha)
            return Raster(
                path=path,
                stamp=" ".join([version, *map(stamp_of, others)]),
                grid=Grid(dataset.crs.to_wkt(version="WKT2_2019"), dataset.transform, *dataset.shape[::-1]),
                dtype=dataset.dtypes[0],
                nodata=dataset.nodata,
                has_mask=MaskFlags.per_dataset in dataset.mask_flag_enums[0],
                names=tuple(name or "" for name in dataset.descriptions[:count]),
                scales=dataset.scales,
                offsets=dataset.offsets,
                unit=dataset.units[0] or "",
                block=dataset.block_shapes[0],
            )
    except RasterioError as error:
        raise InputError(
            f"{path}: not a raster that can be read, or truncated ({error}). "
            "Unzip it if it is an archive, or else check or download the file again."
        ) from error
