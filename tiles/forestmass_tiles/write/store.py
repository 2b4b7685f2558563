"""Finished tiles on disk, under a fingerprint of all that they depend on."""

import json
import mmap
import shutil
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from isal import isal_zlib
from rasterio.windows import Window

from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.write.blocks import FIRST_OVERVIEW, MAX_BLOCK, RasterSpec

_HEAD = struct.Struct("<II")  # the checksum of all that follows, and the length of the index
Records = dict[str, Array]


@dataclass(frozen=True)
class Tile:
    """One window's output: pixels by layer, and `records`, small arrays such as sums. A missing layer is nodata."""

    layers: Mapping[str, Array]
    records: Mapping[str, Array]


@dataclass(frozen=True)
class TileStore:
    """One file a tile: an index, then its compressed blocks, its overviews and its records as plain arrays.

    Only the `wanted` tiles have files. The others are empty.
    """

    root: Path
    fingerprint: str
    grid: Grid
    tile_size: int
    layers: Mapping[str, RasterSpec]
    wanted: Sequence[Window]

    @property
    def block_size(self) -> int:
        """Pixels along a GeoTIFF block."""
        return min(self.tile_size, MAX_BLOCK)

    @property
    def windows(self) -> list[Window]:
        """The tiles, row by row."""
        return self.grid.tiles(self.tile_size)

    @property
    def folder(self) -> Path:
        """Where the tiles of this fingerprint lie."""
        return self.root / f"{self.fingerprint}-{self.tile_size}"

    def _place(self, window: Window) -> tuple[int, int]:
        return window.row_off // self.tile_size, window.col_off // self.tile_size

    def _path(self, window: Window) -> Path:
        return self.folder / "{}-{}.tile".format(*self._place(window))

    def unfinished(self) -> list[Window]:
        """Drop the tiles of other inputs, and list the windows that have no undamaged tile."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for other in set(self.root.iterdir()) - {self.folder}:
            shutil.rmtree(other, ignore_errors=True)
        return [window for window in self.wanted if not _is_undamaged(self._path(window))]

    def put(self, window: Window, tile: Tile) -> None:
        """Store a tile, whole or not at all."""
        path, size = self._path(window), self.block_size
        parts = dict(tile.records)
        for name, pixels in tile.layers.items():
            layer = self.layers[name]
            parts[f"{name}/overview"] = layer.reduce(pixels, FIRST_OVERVIEW)
            parts[f"{name}/moments"] = layer.moments(pixels)
            for top in range(0, window.height, size):
                for left in range(0, window.width, size):
                    data = layer.compress(pixels[:, top : top + size, left : left + size], size)
                    parts[f"{name}/{top}-{left}"] = np.frombuffer(data, np.uint8)
        partial = path.with_suffix(f".{uuid4().hex}")
        _write(partial, parts)
        partial.replace(path)

    @cached_property
    def _files(self) -> dict[tuple[int, int], "_TileFile"]:
        """The tiles of a finished store, by row and column."""
        return {self._place(window): _TileFile(self._path(window)) for window in self.wanted}

    def block(self, name: str, col: int, row: int) -> memoryview | None:
        """The compressed block of a layer that starts at a pixel."""
        file = self._files.get((row // self.tile_size, col // self.tile_size))
        key = f"{name}/{row % self.tile_size}-{col % self.tile_size}"
        if not file or key not in file.index:
            return None
        offset, _, (length,) = file.index[key]
        with file.path.open("rb") as opened:  # mapped, so that joining the blocks copies them only once
            return memoryview(mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ))[file.start + offset :][
                :length
            ]

    def overview(self, name: str, col: int, row: int) -> Array | None:
        """A layer's first overview in the tile that starts at a pixel."""
        file, key = self._files.get((row // self.tile_size, col // self.tile_size)), f"{name}/overview"
        return file.read([key])[0] if file and key in file.index else None

    def moments(self, name: str) -> Array:
        """(tile, band, moment) of a layer, for the tiles that have it."""
        key = f"{name}/moments"
        return np.array([file.read([key])[0] for file in self._files.values() if key in file.index])

    def records_of(self, window: Window) -> Records:
        """One tile's records."""
        if not (file := self._files.get(self._place(window))):
            return {}
        names = [name for name in file.index if "/" not in name]
        return dict(zip(names, file.read(names), strict=True))

    def records(self) -> list[Records]:
        """Every tile's records, in the order of `windows`."""
        return [self.records_of(window) for window in self.windows]


def _write(path: Path, parts: Mapping[str, Array]) -> None:
    arrays, index, offset = [np.asarray(part, order="C") for part in parts.values()], {}, 0
    for name, array in zip(parts, arrays, strict=True):
        index[name] = offset, array.dtype.str, array.shape
        offset += array.nbytes
    listing = json.dumps(index).encode()
    checksum = isal_zlib.crc32(listing)
    for array in arrays:
        checksum = isal_zlib.crc32(array.data, checksum)
    with path.open("wb") as file:
        file.writelines([_HEAD.pack(checksum, len(listing)), listing, *(array.data for array in arrays)])


class _TileFile:
    """A stored tile, whose arrays are read when asked for."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.index: dict[str, Any] = json.loads(file.read(_HEAD.unpack(file.read(_HEAD.size))[1]))
            self.path, self.start = path, file.tell()

    def read(self, names: list[str]) -> list[Array]:
        arrays = []
        with self.path.open("rb") as file:
            for offset, dtype, shape in map(self.index.__getitem__, names):
                arrays.append(np.empty(shape, dtype))
                file.seek(self.start + offset)
                file.readinto(arrays[-1].data)
        return arrays


def _is_undamaged(path: Path) -> bool:
    try:
        stored = memoryview(path.read_bytes())
        return len(stored) > _HEAD.size and _HEAD.unpack_from(stored)[0] == isal_zlib.crc32(
            stored[_HEAD.size :]
        )
    except OSError:
        return False
