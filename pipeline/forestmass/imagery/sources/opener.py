"""Opens the rasters that the options name, all with one datum shift and for one region."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from forestmass.errors import InputError
from forestmass.field.datum import resolve_crs
from forestmass.field.region import Region
from forestmass.imagery.periods import periods_of
from forestmass.imagery.sources.catalogues import lists_items
from forestmass.imagery.sources.files import File
from forestmass.imagery.sources.listed import listed_tiles
from forestmass.imagery.sources.stac import Area
from forestmass.notices import assume
from forestmass.options.commands import SiteOptions
from forestmass_tiles.addresses import RASTER_SUFFIXES, files_under, public
from forestmass_tiles.grid import Grid
from forestmass_tiles.mosaic import Mosaic
from forestmass_tiles.raster import Raster, open_ahead, open_raster
from forestmass_tiles.web import Access

# ASTER, ALOS and Copernicus deliver these beside each elevation tile.
_DEM_COMPANION = re.compile(
    r"_(num|MSK|STK|WBM|EDM|FLM|HEM|ACM|SRC|QL)\.\w+$|(^|/)(PREVIEW|AUXFILES)/", re.IGNORECASE
)


@dataclass(frozen=True)
class Opener:
    """What is needed to turn an address into rasters."""

    options: SiteOptions
    datum_shift: str | None
    region: Region | None

    @cached_property
    def area(self) -> Area | None:
        """The region as catalogues see it."""
        return Area.of(self.region) if self.region else None

    def touches(self, grid: Grid) -> bool:
        """Whether a raster reaches into the region."""
        return self.region is None or self.region.touches(grid)

    def raster(self, address: str, stamp: str | None = None, access: Access | None = None) -> Raster:
        """One file."""
        raster = open_raster(address, stamp, access)
        if raster.false_alpha:
            assume("imagery.false_alpha", file=raster.name, band=raster.false_alpha)
        crs = resolve_crs(raster.grid.crs, public(address), self.datum_shift)
        return replace(raster, grid=replace(raster.grid, crs=crs.to_wkt())) if crs.is_bound else raster

    def mosaic(self, addresses: list[str]) -> Mosaic:
        """Files, folders of tiles and catalogues' tiles, as one surface."""
        files = {file.address: file.access for address in addresses for file in self._tiles(address)}
        open_ahead(files.items())
        rasters = tuple(self.raster(address, None, access) for address, access in files.items())
        for raster in rasters:
            raster.verify()
            if len(raster.names) != len(rasters[0].names):
                raise InputError(
                    f"{public(raster.path)}: its number of bands differs from {rasters[0].name}'s. "
                    "Give tiles of one product."
                )
        return Mosaic(rasters)

    def _tiles(self, address: str) -> list[File]:
        if lists_items(address):
            periods = periods_of(self.options).values()
            return listed_tiles(
                address, self.options, self.area, max((p[1].year for p in periods if p), default=None)
            )
        found = files_under(address)
        if (folder := Path(address).absolute()).is_dir():
            inside = {Path(file).relative_to(folder).as_posix(): file for file in found}
            found = [
                file
                for name, file in inside.items()
                if name.lower().endswith(RASTER_SUFFIXES) and not _DEM_COMPANION.search(name)
            ]
        if not found:
            raise InputError(f"{address}: no raster in this folder. Unzip the tiles, or check the path.")
        return [File.at(file) for file in found]

    def single_band(self, addresses: list[str]) -> Mosaic:
        """A mosaic that must have one band."""
        mosaic = self.mosaic(addresses)
        if (count := len(mosaic.rasters[0].names)) > 1:
            raise InputError(
                f"{public(addresses[0])}: it has {count} bands, where one is needed. Save that band alone."
            )
        return mosaic
