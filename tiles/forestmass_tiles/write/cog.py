"""A cloud-optimised GeoTIFF from stored tiles, with no pixel compressed twice.

GDAL writes only the header, for a tiny empty COG, as it would scan every pixel of a large one. That header is
given the true sizes, the stored blocks are appended in the order that the format asks for, and their offsets
are filled in.
"""

import struct
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from xml.etree.ElementTree import SubElement, tostring

import numpy as np
import rasterio.shutil
from rasterio.windows import Window
from tifffile import TiffFile

from forestmass_tiles.grid import Array, Grid, overlap, squares, within
from forestmass_tiles.write.blocks import FIRST_OVERVIEW, RasterSpec
from forestmass_tiles.write.store import TileStore
from forestmass_tiles.write.vrt import described, empty

_SMALLEST_OVERVIEW = 256  # pixels: overviews are added until one is no larger
_CLASSIC_LIMIT = 3.5e9  # bytes of pixels; classic TIFF ends at 4 GB
_Part = tuple[int, int, Array | None]  # the column and row of some pixels' corner, and those pixels


def write_cog(store: TileStore, name: str, path: Path) -> tuple[Array, int]:
    """Publish one layer of a finished store. Returns its coarsest overview, and the factor of that."""
    layer, grid, size = store.layers[name], store.grid, store.block_size
    factors = [FIRST_OVERVIEW]
    while max(grid.width, grid.height) > _SMALLEST_OVERVIEW * factors[-1]:
        factors.append(2 * factors[-1])
    pyramid, moments = _Pyramid(store, name, factors), store.moments(name)
    _write_header(path, grid, layer, size, len(factors), moments)
    _enlarge(path, [grid, *pyramid.grids])
    top = pyramid.grids[-1]
    coarsest = pyramid.build_within(len(factors) - 1, top.window)

    blank = layer.compress(layer.blank(size, size), size)  # not sparse: some readers take that as damage
    full = (store.block(name, block.col_off, block.row_off) or blank for block in grid.tiles(size))
    levels: list[Iterable[bytes | memoryview]] = [
        full,
        *([level[at] for at in sorted(level)] for level in pyramid.blocks),
    ]
    places = [_append(path, blocks) for blocks in reversed(levels)]
    with TiffFile(path, mode="r+") as tiff:
        for page, (offsets, counts) in zip(tiff.pages, reversed(places), strict=True):
            page.aspage().tags["TileOffsets"].overwrite(offsets)
            page.aspage().tags["TileByteCounts"].overwrite(counts)
    return layer.blank(top.height, top.width) if coarsest is None else coarsest, factors[-1]


def _enlarge(path: Path, grids: list[Grid]) -> None:
    """Give each level of a header its size, and room for its blocks' offsets and byte counts."""
    with TiffFile(path, mode="r+") as tiff:
        for page, grid in zip(tiff.pages, grids, strict=True):
            tags = page.aspage().tags
            blocks = [0] * len(grid.tiles(tags["TileWidth"].value))
            tags["ImageWidth"].overwrite(grid.width, dtype="I")
            tags["ImageLength"].overwrite(grid.height, dtype="I")
            tags["TileOffsets"].overwrite(blocks, dtype="Q" if tiff.is_bigtiff else "I")
            tags["TileByteCounts"].overwrite(blocks, dtype="I")


def _append(path: Path, blocks: Iterable[bytes | memoryview]) -> tuple[list[int], list[int]]:
    """Append blocks, each with the COG format's leader (its length) and trailer (its last four bytes again)."""
    offsets, counts = [], []
    with path.open("ab") as file:
        for block in blocks:
            offsets.append(file.tell() + 4)
            counts.append(len(block))
            file.writelines([struct.pack("<I", len(block)), block, block[-4:]])
    return offsets, counts


class _Pyramid:
    """Overview blocks, built depth first so that few are ever held uncompressed."""

    def __init__(self, store: TileStore, name: str, factors: list[int]) -> None:
        self.store, self.name, self.layer = store, name, store.layers[name]
        # GDAL gives overviews the image's block size only if that is a power of two from 64 up.
        self.size = store.block_size if store.block_size in (64, 128, 256, 512) else 128
        self.grids = [store.grid.coarsen(factor, factor) for factor in factors]
        self.blocks: list[dict[tuple[int, int], bytes]] = [{} for _ in factors]

    def build_within(self, level: int, window: Window) -> Array | None:
        """Build a level's blocks in a window. Returns its pixels, or None where no tile has any."""
        blocks = [block for block in squares(window, self.size) if overlap(block, self.grids[level].window)]
        corners = [(block.col_off, block.row_off) for block in blocks]
        return self._joined(window, ((*corner, self._build(level, *corner)) for corner in corners))

    def _build(self, level: int, col: int, row: int) -> Array | None:
        size = self.size
        if level == 0:
            pixels = self._joined(block := Window(col, row, size, size), self._tiles_in(block))
        else:
            finer = self.build_within(level - 1, Window(2 * col, 2 * row, 2 * size, 2 * size))
            pixels = None if finer is None else self.layer.reduce(finer, 2)
        self.blocks[level][row, col] = self._blank if pixels is None else self.layer.compress(pixels, size)
        return pixels

    @cached_property
    def _blank(self) -> bytes:
        return self.layer.compress(self.layer.blank(self.size, self.size), self.size)

    def _tiles_in(self, block: Window) -> Iterator[_Part]:
        extent, step = self.grids[0], self.store.tile_size // FIRST_OVERVIEW
        for row in range(block.row_off // step * step, min(block.row_off + self.size, extent.height), step):
            for col in range(
                block.col_off // step * step, min(block.col_off + self.size, extent.width), step
            ):
                yield col, row, self.store.overview(self.name, col * FIRST_OVERVIEW, row * FIRST_OVERVIEW)

    def _joined(self, block: Window, parts: Iterable[_Part]) -> Array | None:
        pixels = None
        for col, row, part in parts:
            if part is not None and (shared := overlap(place := Window(col, row, *part.shape[:0:-1]), block)):
                pixels = self.layer.blank(block.height, block.width) if pixels is None else pixels
                pixels[within(shared, block)] = part[within(shared, place)]
        return pixels


def _write_header(path: Path, grid: Grid, layer: RasterSpec, size: int, levels: int, moments: Array) -> None:
    image, bands = described(grid, layer, moments)
    image.attrib |= dict.fromkeys(("rasterXSize", "rasterYSize"), str(levels + 1))
    for index, band in enumerate(bands):
        for side in range(levels, 0, -1):
            overview = SubElement(band, "Overview")
            source, _ = empty(side, side, layer)
            SubElement(overview, "SourceFilename").text = tostring(source, "unicode")
            SubElement(overview, "SourceBand").text = str(index + 1)
    pixel_bytes = grid.width * grid.height * len(bands) * np.dtype(layer.dtype).itemsize
    with (
        rasterio.Env(GDAL_PAM_ENABLED=False, GDAL_VALIDATE_CREATION_OPTIONS=False),
        rasterio.MemoryFile() as file,
    ):
        rasterio.shutil.copy(
            tostring(image, "unicode"),
            file.name,
            driver="COG",
            sparse_ok=True,
            overviews="FORCE_USE_EXISTING",
            blocksize=size,
            compress="DEFLATE",
            predictor="YES" if layer.dtype == "float32" else "NO",
            bigtiff="YES" if pixel_bytes > _CLASSIC_LIMIT else "NO",
        )
        path.write_bytes(file.read())
