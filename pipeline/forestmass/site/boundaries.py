"""The files of the region, the mask, the zones and the strata, opened and not yet on a grid."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from forestmass.errors import Problems
from forestmass.field.region import Region
from forestmass.field.vectors import Polygons, is_vector, read_polygons
from forestmass.imagery.sources.catalogues import PREFIX, lists_items
from forestmass.imagery.sources.opener import Opener
from forestmass.options.commands import ChangeOptions
from forestmass.options.estimate import DesignOptions
from forestmass.options.ground import MaskOptions, ZoneOptions
from forestmass_tiles.read.mosaic import Mosaic
from forestmass_tiles.web.addresses import is_remote

ClassFile = Polygons | Mosaic


@dataclass(frozen=True)
class MaskFile:
    """A mask, and the options that say which of its classes are forest."""

    address: str
    source: ClassFile
    options: MaskOptions


@dataclass(frozen=True)
class Boundaries:
    """Ground is forest where any of `masks` says so."""

    region: Region | None
    masks: tuple[MaskFile, ...]
    zones: ClassFile | None
    strata: ClassFile | None


def open_boundaries(options: MaskOptions, opener: Opener, problems: Problems) -> Boundaries:
    """Those that a command's options have. What is wrong goes to `problems`, and that input is left out."""

    def opened(
        address: str | None,
        crs: str | None,
        crs_flag: str,
        field: str | None,
        field_flag: str | None,
        year: int | None = None,
    ) -> Any:
        with problems.gather():
            if address and _names_rasters(address):
                return (replace(opener, years=(year,)) if year else opener).single_band([address])
            if address:
                return read_polygons(
                    address,
                    crs=crs,
                    crs_flag=crs_flag,
                    field=field,
                    field_flag=field_flag,
                    datum_shift=opener.datum_shift,
                )
        return None

    masks = {
        (mask, year): opened(mask, options.mask_crs, "--mask-crs", options.mask_field, None, year)
        for mask, year in _dated_masks(options, opener.years or (None,))
    }
    zones = strata = None
    if isinstance(options, ZoneOptions):
        zones = opened(options.zones, options.zones_crs, "--zones-crs", options.zone_field, "--zone-field")
    if isinstance(options, DesignOptions):
        strata = opened(
            options.strata, options.strata_crs, "--strata-crs", options.stratum_field, "--stratum-field"
        )
    files = tuple(MaskFile(address, source, options) for (address, _), source in masks.items() if source)
    return Boundaries(opener.region, files, zones, strata)


def _dated_masks(options: MaskOptions, years: tuple[int | None, ...]) -> list[tuple[str, int | None]]:
    """Each mask, with the year that is wanted of it if it lists Items. In a change, --mask serves both dates."""
    masks = [(options.mask, year) for year in years]
    if isinstance(options, ChangeOptions):
        masks = [(options.mask_before, years[0]), (options.mask_after, years[-1]), *masks]
    dated = (
        (mask, year if lists_items(mask) and _names_rasters(mask) else None) for mask, year in masks if mask
    )
    return list(dict.fromkeys(dated))


def _names_rasters(address: str) -> bool:
    """A file of STAC Items is GeoJSON too, but its polygons are only the outlines of its rasters."""
    if is_remote(address) or address.startswith(PREFIX) or not is_vector(path := Path(address)):
        return True
    return lists_items(address) and path.is_file() and b'"stac_version"' in path.read_bytes()
