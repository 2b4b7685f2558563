"""A very large raster: COG sheets under a VRT, with one small COG as the overview of them all.

Each finished sheet leaves one record, which is a tile of that overview: it holds the sheet's coarse pixels, its
sums, and the size and statistics of its files. Resuming and publishing read nothing else.
"""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
from rasterio.windows import Window

from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.write.blocks import MAX_BLOCK, RasterSpec, legal_tile_size, merged_moments, value_range
from forestmass_tiles.write.cog import write_cog
from forestmass_tiles.write.store import Records, Tile, TileStore
from forestmass_tiles.write.vrt import described
from forestmass_tiles.written import SHEET_NAME

MAX_COG_PIXELS = 2_000_000_000  # a larger grid is written in sheets
SHEET = 8192  # pixels a side: seconds of work from disk, and 3,000 sheets for the largest grid
OVERVIEW_TILE = 128  # pixels along a sheet in the VRT's overview. The sheet's own overviews end at twice that


@dataclass(frozen=True)
class SheetStore:
    """The finished sheets of a grid, under a fingerprint. Only the `wanted` ones are ever made."""

    root: Path
    fingerprint: str
    grid: Grid
    tile_size: int
    layers: Mapping[str, RasterSpec]
    wanted: Sequence[Window]
    size: int

    @property
    def windows(self) -> Sequence[Window]:
        """The sheets, row by row."""
        return self.wanted

    @property
    def _factor(self) -> int:
        return self.size // OVERVIEW_TILE

    def _coarse(self, sheet: Window) -> Window:
        return Window(*(-(-pixels // self._factor) for pixels in sheet.flatten()))

    def _overview(self, sheets: Sequence[Window]) -> TileStore:
        grid, windows = self.grid.coarsen(self._factor, self._factor), list(map(self._coarse, sheets))
        return TileStore(self.root, self.fingerprint, grid, OVERVIEW_TILE, self.layers, windows)

    def _name(self, sheet: Window) -> str:
        return SHEET_NAME.format(row=sheet.row_off // self.size, col=sheet.col_off // self.size)

    def _path(self, name: str, sheet: Window) -> Path:
        return self._overview([]).folder / f"{name}-{self._name(sheet)}"

    def unfinished(self) -> list[Window]:
        """Drop the sheets of other inputs, and list those that lack their record or one of the files in it."""
        missing = set(self._overview(self.wanted).unfinished())
        overview = self._overview([sheet for sheet in self.wanted if self._coarse(sheet) not in missing])

        def is_whole(sheet: Window) -> bool:
            record = overview.records_of(self._coarse(sheet))
            sizes = {self._path(name, sheet): record.get(f"{name}:bytes") for name in self.layers}
            return all(path.is_file() and path.stat().st_size == size for path, size in sizes.items() if size)

        return [sheet for sheet in self.wanted if self._coarse(sheet) in missing or not is_whole(sheet)]

    def tiles_of(self, sheet: Window, folder: str) -> TileStore:
        """A store for one sheet's tiles, whose windows count from the sheet's corner."""
        grid = self.grid.crop(sheet)
        return TileStore(Path(folder), "", grid, self.tile_size, self.layers, grid.tiles(self.tile_size))

    def put(self, sheet: Window, tiles: TileStore, records: Records) -> None:
        """Join a sheet's tiles into a COG for each layer that has a value, and then write its record."""
        pixels, records = {}, dict(records)
        for name in self.layers:
            if len(moments := tiles.moments(name)) and moments[:, :, 0].any():
                coarsest, factor = write_cog(tiles, name, path := tiles.root / f"{name}.tif")
                pixels[name] = self.layers[name].reduce(coarsest, self._factor // factor)
                with path.open("r+b") as file:  # the record must not outlast the pixels in a power cut
                    os.fsync(file.fileno())
                records[f"{name}:bytes"] = np.array(path.stat().st_size)
                records[f"{name}:moments"] = merged_moments(moments)
                path.replace(self._path(name, sheet))
        self._overview([]).put(self._coarse(sheet), Tile(pixels, records))

    @cached_property
    def _finished(self) -> tuple[TileStore, list[Records]]:
        overview = self._overview(self.wanted)
        return overview, [overview.records_of(window) for window in overview.wanted]

    def records(self) -> list[Records]:
        """Every sheet's records, in the order of `windows`."""
        return [{key: each[key] for key in each if ":" not in key} for each in self._finished[1]]

    def moments(self, name: str) -> Array:
        """(sheet, band, moment) of a layer, for the sheets that have it."""
        return np.array([each[f"{name}:moments"] for each in self._finished[1] if f"{name}:moments" in each])

    def write_vrt(self, name: str, path: Path) -> None:
        """Publish one layer as a VRT, with its sheets and its overview in a folder of the same name."""
        (overview, records), folder = self._finished, path.with_suffix("")
        folder.mkdir()
        write_cog(overview, name, folder / "overview.tif")
        image, bands = described(self.grid, self.layers[name], self.moments(name))
        sheets = [sheet for sheet, each in zip(self.wanted, records, strict=True) if f"{name}:bytes" in each]
        for sheet in sheets:
            _share(self._path(name, sheet), folder / self._name(sheet))
        for band in bands:
            for sheet in sheets:
                source = _source(band, "SimpleSource", f"{folder.name}/{self._name(sheet)}")
                _place(source, sheet, band.attrib["dataType"], min(self.tile_size, MAX_BLOCK))
            _source(band, "Overview", f"{folder.name}/overview.tif")
        indent(image)
        ElementTree(image).write(path, "utf-8")


Store = TileStore | SheetStore


def is_in_sheets(grid: Grid) -> bool:
    """Whether a grid's rasters are sheets under a VRT, and not one COG each."""
    return grid.width * grid.height > MAX_COG_PIXELS


def store_for(
    root: Path,
    fingerprint: str,
    grid: Grid,
    tile_size: int,
    layers: Mapping[str, RasterSpec],
    wanted: Callable[[int], list[Window]],
) -> Store:
    """The store that suits a grid's size. `wanted` lists the squares of a given size that are worth computing."""
    size = legal_tile_size(tile_size)
    if is_in_sheets(grid):
        return SheetStore(root, fingerprint, grid, size, layers, wanted(SHEET), SHEET)
    return TileStore(root, fingerprint, grid, size, layers, wanted(size))


def write_raster(store: Store, name: str, path: Path) -> tuple[Path, tuple[float, float]]:
    """Publish a layer at `path`, or beside it as a VRT. Returns the file, and the range of its first band."""
    if isinstance(store, TileStore):
        write_cog(store, name, path)
    else:
        store.write_vrt(name, path := path.with_suffix(".vrt"))
    return path, value_range(store.moments(name))


def _share(source: Path, target: Path) -> None:
    """The store keeps its sheet until publishing has ended well. A disk without hard links (exFAT) gets a copy."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _source(band: Element, tag: str, file: str) -> Element:
    source = SubElement(band, tag)
    SubElement(source, "SourceFilename", relativeToVRT="1").text = file
    SubElement(source, "SourceBand").text = band.attrib["band"]
    return source


def _place(source: Element, sheet: Window, kind: str, block: int) -> None:
    """With its properties stated, GDAL opens a sheet only to read it."""
    col, row, width, height = map(str, sheet.flatten())
    blocks = {"BlockXSize": str(block), "BlockYSize": str(block)}
    SubElement(source, "SourceProperties", blocks, RasterXSize=width, RasterYSize=height, DataType=kind)
    SubElement(source, "SrcRect", xOff="0", yOff="0", xSize=width, ySize=height)
    SubElement(source, "DstRect", xOff=col, yOff=row, xSize=width, ySize=height)
