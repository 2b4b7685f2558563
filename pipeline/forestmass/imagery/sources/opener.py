"""Opens the rasters that the options name, all with one datum shift and for one region."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from forestmass.errors import InputError
from forestmass.field.datum import resolve_crs
from forestmass.field.region import Region
from forestmass.options.imagery import ImageryOptions
from forestmass_tiles.addresses import RASTER_SUFFIXES, files_under
from forestmass_tiles.grid import Grid
from forestmass_tiles.mosaic import Mosaic
from forestmass_tiles.raster import Raster, open_raster

# ASTER, ALOS and Copernicus deliver these beside each elevation tile.
_DEM_COMPANION = re.compile(r"_(num|MSK|STK|WBM|EDM|FLM|HEM|ACM)\.\w+$", re.IGNORECASE)


@dataclass(frozen=True)
class Opener:
    """What is needed to turn an address into rasters."""

    options: ImageryOptions
    datum_shift: str | None
    region: Region | None

    def touches(self, grid: Grid) -> bool:
        """Whether a raster reaches into the region."""
        return self.region is None or self.region.touches(grid)

    def raster(self, address: str, stamp: str | None = None) -> Raster:
        """One file."""
        raster = open_raster(address, stamp)
        crs = resolve_crs(raster.grid.crs, address, self.datum_shift)
        return replace(raster, grid=replace(raster.grid, crs=crs.to_wkt())) if crs.is_bound else raster

    def mosaic(self, addresses: list[str]) -> Mosaic:
        """Files and folders of tiles, as one surface."""
        files: list[str] = []
        for address in addresses:
            found = files_under(address)
            if Path(address).is_dir():
                found = [
                    f for f in found if f.lower().endswith(RASTER_SUFFIXES) and not _DEM_COMPANION.search(f)
                ]
            if not found:
                raise InputError(f"{address}: no raster in this folder. Unzip the tiles, or check the path.")
            files += found
        rasters = tuple(map(self.raster, dict.fromkeys(files)))
        for raster in rasters:
            raster.verify()
            if len(raster.names) != len(rasters[0].names):
                raise InputError(
                    f"{raster.path}: its number of bands differs from {rasters[0].name}'s. Give tiles of one product."
                )
        return Mosaic(rasters)

    def single_band(self, addresses: list[str]) -> Mosaic:
        """A mosaic that must have one band."""
        mosaic = self.mosaic(addresses)
        if (count := len(mosaic.rasters[0].names)) > 1:
            raise InputError(
                f"{addresses[0]}: it has {count} bands, where one is needed. Save that band alone."
            )
        return mosaic
