"""Finished tiles on disk, under a fingerprint of all that they depend on."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4
from zipfile import BadZipFile, ZipFile

import numpy as np
from rasterio.windows import Window

from forestmass_tiles.blocks import FIRST_OVERVIEW, MAX_BLOCK, RasterSpec
from forestmass_tiles.grid import Array, Grid


@dataclass(frozen=True)
class Tile:
    """What one window gives. A layer that is left out is all nodata there."""

    layers: Mapping[str, Array]
    records: Mapping[str, Array]


@dataclass(frozen=True)
class TileStore:
    """One zip file a tile: its compressed blocks, its overview, and its records."""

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
        return self.root / f"{self.fingerprint}-{size}" / f"{row // size}-{col // size}.zip"

    def unfinished(self) -> list[Window]:
        """Drop the tiles of other inputs, and list the windows that have no sound tile."""
        folder = self._path(0, 0).parent
        folder.mkdir(parents=True, exist_ok=True)
        for other in set(self.root.iterdir()) - {folder}:
            shutil.rmtree(other, ignore_errors=True)
        return [
            window for window in self.windows if not _is_sound(self._path(window.col_off, window.row_off))
        ]

    def put(self, window: Window, tile: Tile) -> None:
        """Store a tile, whole or not at all."""
        path, size = self._path(window.col_off, window.row_off), self.block_size
        partial = path.with_suffix(f".{uuid4().hex}")
        with ZipFile(partial, "w") as archive:
            for name, pixels in tile.layers.items():
                layer = self.layers[name]
                archive.writestr(f"{name}/overview", layer.reduce(pixels, FIRST_OVERVIEW).tobytes())
                archive.writestr(f"{name}/moments", layer.moments(pixels).tobytes())
                for block in self.grid.crop(window).tiles(size):
                    data = layer.compress(pixels[(..., *block.toslices())], size)
                    archive.writestr(f"{name}/{block.row_off}-{block.col_off}", data)
            for name, record in tile.records.items():
                with archive.open(name, "w") as member:
                    np.save(member, record)
        partial.replace(path)

    def block(self, name: str, col: int, row: int) -> bytes | None:
        """The compressed block of a layer that starts at a pixel."""
        key = f"{name}/{row % self.tile_size}-{col % self.tile_size}"
        with ZipFile(self._path(col, row)) as archive:
            return archive.read(key) if key in archive.NameToInfo else None

    def overview(self, name: str, col: int, row: int) -> tuple[Array, Array] | None:
        """A layer's first overview and its moments, in the tile that starts at a pixel."""
        layer, width = self.layers[name], -(-min(self.tile_size, self.grid.width - col) // FIRST_OVERVIEW)
        with ZipFile(self._path(col, row)) as archive:
            if f"{name}/overview" not in archive.NameToInfo:
                return None
            pixels = np.frombuffer(archive.read(f"{name}/overview"), layer.dtype)
            moments = np.frombuffer(archive.read(f"{name}/moments"))
        return pixels.reshape(len(layer.bands), -1, width), moments.reshape(len(layer.bands), -1)

    def records(self) -> list[dict[str, Array]]:
        """Every tile's records, in the order of `windows`."""
        return [_records(self._path(window.col_off, window.row_off)) for window in self.windows]


def _records(path: Path) -> dict[str, Array]:
    with ZipFile(path) as archive:
        return {name: np.load(archive.open(name)) for name in archive.namelist() if "/" not in name}


def _is_sound(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, BadZipFile):
        return False
