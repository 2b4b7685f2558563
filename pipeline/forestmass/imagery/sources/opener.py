"""Opens the rasters that the options name, all with one datum shift and for one region."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from forestmass.errors import InputError
from forestmass.field.datum import resolve_crs
from forestmass.field.region import Region
from forestmass.imagery.periods import DATED_BAND
from forestmass.imagery.sources.catalogues import lists_items
from forestmass.imagery.sources.files import File
from forestmass.imagery.sources.listed import listed_tiles
from forestmass.imagery.sources.stac import Area
from forestmass.notices import assume
from forestmass.options.commands import SiteOptions
from forestmass_tiles.errors import public
from forestmass_tiles.grid import Grid
from forestmass_tiles.read.mosaic import Mosaic
from forestmass_tiles.read.raster import Raster, open_ahead, open_raster
from forestmass_tiles.read.vrt import source_windows
from forestmass_tiles.web.access import Access
from forestmass_tiles.web.addresses import RASTER_SUFFIXES, files_under, is_remote, split_band
from forestmass_tiles.write.sheets import is_in_sheets

# ASTER, ALOS and Copernicus deliver these beside each elevation tile.
_DEM_COMPANION = re.compile(
    r"_(num|MSK|STK|WBM|EDM|FLM|HEM|ACM|SRC|QL)\.\w+$|(^|/)(PREVIEW|AUXFILES)/", re.IGNORECASE
)


@dataclass(frozen=True)
class Opener:
    """What is needed to turn an address into rasters."""

    options: SiteOptions
    region: Region | None
    years: Mapping[str, int | None] = field(default_factory=dict)  # by date, to choose among yearly tiles

    @cached_property
    def area(self) -> Area | None:
        """The region as catalogues see it."""
        return Area.of(self.region) if self.region else None

    @property
    def date(self) -> str:
        """The date that it opens layers for: the first, in a change."""
        return next(iter(self.years or self.options.periods))

    @property
    def year(self) -> int | None:
        """That date's year."""
        return self.years.get(self.date)

    def at_date(self, date: str) -> "Opener":
        """An opener that takes the yearly tiles of this date, and not those of the first."""
        return replace(self, years={date: self.years.get(date)})

    def touches(self, grid: Grid) -> bool:
        """Whether a raster reaches into the region."""
        return self.region is None or self.region.touches(grid)

    def raster(self, address: str, stamp: str | None = None, access: Access | None = None) -> Raster:
        """One file."""
        raster = open_raster(address, stamp, access)
        if raster.false_alpha:
            assume("imagery.false_alpha", file=raster.name, band=raster.false_alpha)
        if raster.crs_assumed:
            assume("rasters.wgs84", file=raster.name)
        # With no region to narrow it, all the ground between the sheets of a huge VRT would be read.
        if raster.is_vrt and not (self.region or is_remote(address)) and is_in_sheets(raster.grid):
            raster = replace(raster, filled=source_windows(address))
        crs = resolve_crs(raster.grid.crs, address, self.options.datum_shift)
        return replace(raster, grid=replace(raster.grid, crs=crs.to_wkt())) if crs.is_bound else raster

    def mosaic(self, addresses: list[str], band: str | None = None) -> Mosaic:
        """Files, folders of tiles and catalogues' tiles, as one surface: all bands, `band`, or that of PATH:BAND."""
        given = map(split_band, addresses)
        files = {file.address: (file, own or band) for address, own in given for file in self._tiles(address)}
        open_ahead((file.address, file.access) for file, _ in files.values())
        rasters: list[Raster] = []
        for file, wanted in files.values():
            raster = self.raster(file.address, None, file.access)
            raster.verify()
            raster = _band_of(raster, wanted) if wanted else raster
            rasters.append(_in_order_of(rasters[0], raster) if rasters else raster)
        return Mosaic(tuple(rasters))

    def _tiles(self, address: str) -> list[File]:
        if lists_items(address):
            return listed_tiles(address, self.options, self.area, self.year)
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

    def single_band(self, addresses: list[str], band: str | None = None, how: str | None = None) -> Mosaic:
        """A mosaic that must have one band. `how` is what the user types to choose it."""
        mosaic = self.mosaic(addresses, band)
        if (count := len((first := mosaic.rasters[0]).names)) > 1:
            raise InputError(
                f"{addresses[0]}: it has {count} bands, where one is needed. "
                f"Choose it as {how or public(addresses[0]) + ':NAME'}, from {_listed(first)}."
            )
        return mosaic


def _listed(raster: Raster) -> str:
    return ", ".join(f"{at} ({name})" if name else str(at) for at, name in enumerate(raster.names, 1))


def _band_of(raster: Raster, wanted: str) -> Raster:
    """By its number or its name. A year will do for a day, and a day alone if one band has it."""
    key, found = wanted.strip().casefold(), []
    for band, name in enumerate(map(str.casefold, raster.names), 1):
        spellings = [str(band), name]
        if dated := DATED_BAND.fullmatch(name):
            spellings += [f"{dated['name']}_{dated['day'][:4]}", dated["day"], dated["day"][:4]]
        found += [band] * (key in spellings)
    if len(found) != 1:
        raise InputError(f"{raster.path}: '{wanted}' names no single band. Choose from {_listed(raster)}.")
    return raster.select(found)


def _in_order_of(first: Raster, tile: Raster) -> Raster:
    """A tile with its bands in the order of the first one's, as bands bind by name."""
    if len(tile.names) != len(first.names):
        raise InputError(
            f"{tile.path}: its number of bands differs from {first.name}'s. Give tiles of one product."
        )
    if len(set(first.names) & set(tile.names)) < len(first.names):
        return tile
    return tile.select([tile.names.index(name) + 1 for name in first.names])
