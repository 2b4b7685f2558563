"""Finished tiles on disk, under a fingerprint of all that they depend on."""

import json
import mmap
import shutil
import struct
from collections.abc import Mapping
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


@dataclass(frozen=True)
class Tile:
    """One window's output: pixels by layer, and `records`, small arrays such as sums. A missing layer is nodata."""

    layers: Mapping[str, Array]
    records: Mapping[str, Array]


@dataclass(frozen=True)
class TileStore:
    """One file a tile: an index, then its compressed blocks, its overviews and its records as plain arrays."""

    root: Path
    fingerprint: str
    grid: Grid
    tile_size: int
    layers: Mapping[str, RasterSpec]

    @property
    def block_size(self) -> int:
        """Pixels along a GeoTIFF block."""
        return min(self.tile_size, MAX_BLOCK)

    @property
    def windows(self) -> list[Window]:
        """The tiles, row by row."""
        return self.grid.tiles(self.tile_size)

    def _path(self, col: int, row: int) -> Path:
        size = self.tile_size
        return self.root / f"{self.fingerprint}-{size}/{row // size}-{col // size}.tile"

    def unfinished(self) -> list[Window]:
        """Drop the tiles of other inputs, and list the windows that have no undamaged tile."""
        folder = self._path(0, 0).parent
        folder.mkdir(parents=True, exist_ok=True)
        for other in set(self.root.iterdir()) - {folder}:
            shutil.rmtree(other, ignore_errors=True)
        return [
            window for window in self.windows if not _is_undamaged(self._path(window.col_off, window.row_off))
        ]

    def put(self, window: Window, tile: Tile) -> None:
        """Store a tile, whole or not at all."""
        path, size = self._path(window.col_off, window.row_off), self.block_size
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
        size = self.tile_size
        return {
            (w.row_off // size, w.col_off // size): _TileFile(self._path(w.col_off, w.row_off))
            for w in self.windows
        }

    def block(self, name: str, col: int, row: int) -> memoryview | None:
        """The compressed block of a layer that starts at a pixel."""
        file = self._files[row // self.tile_size, col // self.tile_size]
        key = f"{name}/{row % self.tile_size}-{col % self.tile_size}"
        if key not in file.index:
            return None
        offset, _, (length,) = file.index[key]
        with file.path.open("rb") as opened:  # mapped, so that joining the blocks copies them only once
            return memoryview(mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ))[file.start + offset :][
                :length
            ]

    def overview(self, name: str, col: int, row: int) -> Array | None:
        """A layer's first overview in the tile that starts at a pixel."""
        file, key = self._files[row // self.tile_size, col // self.tile_size], f"{name}/overview"
        return file.read([key])[0] if key in file.index else None

    def moments(self, name: str) -> Array:
        """(tile, band, moment) of a layer, for the tiles that have it."""
        key = f"{name}/moments"
        return np.array([file.read([key])[0] for file in self._files.values() if key in file.index])

    def records(self) -> list[dict[str, Array]]:
        """Every tile's records, in the order of `windows`."""
        names = [[name for name in file.index if "/" not in name] for file in self._files.values()]
        return [
            dict(zip(own, file.read(own), strict=True))
            for own, file in zip(names, self._files.values(), strict=True)
        ]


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
