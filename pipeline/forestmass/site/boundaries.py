"""The files of the region, the mask, the zones and the strata, opened and not yet on a grid."""

from dataclasses import dataclass
from pathlib import Path

from forestmass.errors import Problems
from forestmass.field.region import Region
from forestmass.field.vectors import Polygons, is_vector, read_polygons
from forestmass.imagery.sources.catalogues import PREFIX, lists_items
from forestmass.imagery.sources.opener import Opener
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


def open_boundaries(opener: Opener, problems: Problems) -> Boundaries:
    """Those that a command's options have. What is wrong goes to `problems`, and that input is left out."""
    options, masks, zones, strata = opener.options, {}, None, None
    for address, date in options.masks:
        is_yearly = lists_items(address) and _names_rasters(address)
        if (key := (address, opener.years.get(date) if is_yearly else None)) not in masks:
            with problems.gather():
                source = _open(
                    opener.at_date(date), address, options.mask_crs, "--mask-crs", options.mask_field
                )
                masks[key] = MaskFile(address, source, options)
    if isinstance(options, ZoneOptions) and options.zones:
        with problems.gather():
            zones = _open(
                opener, options.zones, options.zones_crs, "--zones-crs", options.zone_field, "--zone-field"
            )
    if isinstance(options, DesignOptions) and options.strata:
        with problems.gather():
            strata = _open(
                opener,
                options.strata,
                options.strata_crs,
                "--strata-crs",
                options.stratum_field,
                "--stratum-field",
            )
    return Boundaries(opener.region, tuple(masks.values()), zones, strata)


def _open(
    opener: Opener,
    address: str,
    crs: str | None,
    crs_flag: str,
    field: str | None,
    field_flag: str | None = None,
) -> ClassFile:
    if _names_rasters(address):
        return opener.single_band([address])
    datum_shift = opener.options.datum_shift
    return read_polygons(
        address, crs=crs, crs_flag=crs_flag, field=field, field_flag=field_flag, datum_shift=datum_shift
    )


def _names_rasters(address: str) -> bool:
    """A file of STAC Items is GeoJSON too, but its polygons are only the outlines of its rasters."""
    if is_remote(address) or address.startswith(PREFIX) or not is_vector(path := Path(address)):
        return True
    return lists_items(address) and path.is_file() and b'"stac_version"' in path.read_bytes()
