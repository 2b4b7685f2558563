"""A cloud-optimised GeoTIFF from stored tiles, with no pixel compressed twice.

GDAL writes only the header, for a tiny empty COG, as it would scan every pixel of a large one. That header is
given the true sizes, the stored blocks are appended in the order that the format asks for, and their offsets
are filled in.
"""

import struct
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio.shutil
from pyproj import CRS
from rasterio.windows import Window
from tifffile import TiffFile

from forestmass_tiles.grid import Array, Grid, overlap, within
from forestmass_tiles.write.blocks import FIRST_OVERVIEW, RasterSpec
from forestmass_tiles.write.store import TileStore

_SMALLEST_OVERVIEW = 256  # pixels: overviews are added until one is no larger
_CLASSIC_LIMIT = 3.5e9  # bytes of pixels; classic TIFF ends at 4 GB


def write_cog(store: TileStore, name: str, path: Path) -> tuple[float, float]:
    """Publish one layer of a finished store. Returns the range of its first band."""
    layer, grid, size = store.layers[name], store.grid, store.block_size
    factors = [FIRST_OVERVIEW]
    while max(grid.width, grid.height) > _SMALLEST_OVERVIEW * factors[-1]:
        factors.append(2 * factors[-1])
    pyramid, moments = _Pyramid(store, name, factors), store.moments(name)
    _write_header(path, grid, layer, size, len(factors), moments)
    _enlarge(path, [grid, *pyramid.grids])
    for block in grid.coarsen(factors[-1], factors[-1]).tiles(pyramid.size):
        pyramid.build(len(factors) - 1, block.col_off, block.row_off)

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
    return (moments[:, 0, 3].min(), moments[:, 0, 4].max()) if len(moments) else (0, 1)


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

    def build(self, level: int, col: int, row: int) -> Array:
        size = self.size
        if level == 0:
            pixels = self._from_tiles(Window(col, row, size, size))
        else:
            finer = self.layer.blank(2 * size, 2 * size)
            for top, left in np.ndindex(2, 2):
                part = Window(2 * col + left * size, 2 * row + top * size, size, size)
                if overlap(part, self.grids[level - 1].window):
                    place = within(part, Window(2 * col, 2 * row, 0, 0))
                    finer[place] = self.build(level - 1, part.col_off, part.row_off)
            pixels = self.layer.reduce(finer, 2)
        self.blocks[level][row, col] = self.layer.compress(pixels, size)
        return pixels

    def _from_tiles(self, block: Window) -> Array:
        pixels, step = self.layer.blank(self.size, self.size), self.store.tile_size // FIRST_OVERVIEW
        extent = self.grids[0]
        for row in range(block.row_off // step * step, min(block.row_off + self.size, extent.height), step):
            for col in range(
                block.col_off // step * step, min(block.col_off + self.size, extent.width), step
            ):
                overview = self.store.overview(self.name, col * FIRST_OVERVIEW, row * FIRST_OVERVIEW)
                if overview is not None:
                    place = Window(col, row, *overview.shape[:0:-1])
                    if shared := overlap(place, block):
                        pixels[within(shared, block)] = overview[within(shared, place)]
        return pixels


def _write_header(path: Path, grid: Grid, layer: RasterSpec, size: int, levels: int, moments: Array) -> None:
    image, bands = _empty_vrt(levels + 1, layer)
    crs = CRS(grid.crs)
    SubElement(image, "SRS").text = crs.to_wkt()
    SubElement(image, "GeoTransform").text = ",".join(repr(float(v)) for v in grid.transform.to_gdal())
    _add_metadata(image, dict(layer.tags))
    for index, (band, name) in enumerate(zip(bands, layer.bands, strict=True)):
        SubElement(band, "Description").text = name
        SubElement(band, "UnitType").text = layer.unit
        if len(moments) and moments[:, index, 0].any():
            _add_metadata(band, _statistics(moments[:, index], grid))
        if layer.colours:
            SubElement(band, "ColorInterp").text = "Palette"
            table = SubElement(band, "ColorTable")
            for value in range(256):
                colour = layer.colours.get(value, (0, 0, 0, 0))
                SubElement(table, "Entry", {f"c{i}": str(part) for i, part in enumerate(colour, 1)})
        for side in range(levels, 0, -1):
            overview = SubElement(band, "Overview")
            source, _ = _empty_vrt(side, layer)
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


def _empty_vrt(side: int, layer: RasterSpec) -> tuple[Element, list[Element]]:
    image = Element("VRTDataset", rasterXSize=str(side), rasterYSize=str(side))
    kind = "Float32" if layer.dtype == "float32" else "Byte"
    bands = [
        SubElement(image, "VRTRasterBand", dataType=kind, band=str(i + 1)) for i in range(len(layer.bands))
    ]
    for band in bands:
        SubElement(band, "NoDataValue").text = str(layer.nodata)
    return image, bands


def _add_metadata(parent: Element, items: dict[str, object]) -> None:
    metadata = SubElement(parent, "Metadata")
    for key, value in items.items():
        SubElement(metadata, "MDI", key=key).text = str(value)


def _statistics(moments: Array, grid: Grid) -> dict[str, object]:
    count, total, squares = moments[:, :3].sum(axis=0)
    return {
        "STATISTICS_MINIMUM": moments[:, 3].min(),
        "STATISTICS_MAXIMUM": moments[:, 4].max(),
        "STATISTICS_MEAN": total / count,
        "STATISTICS_STDDEV": max(squares / count - (total / count) ** 2, 0) ** 0.5,
        "STATISTICS_VALID_PERCENT": 100 * count / (grid.width * grid.height),
    }
