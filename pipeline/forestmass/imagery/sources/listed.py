"""Chooses the scenes, or the tiles of a DEM, a mask or a layer, among the STAC Items of a search or a file."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby
from typing import Any

from shapely import STRtree

from forestmass.errors import InputError
from forestmass.imagery.packed import Packed
from forestmass.imagery.periods import Period, in_period
from forestmass.imagery.scene import BANDS
from forestmass.imagery.sources.catalogues import PREFIX, CatalogueSearch, asset_file, read_items
from forestmass.imagery.sources.deliveries import Delivery
from forestmass.imagery.sources.files import File
from forestmass.imagery.sources.known import FLAG_KEYS, family_of
from forestmass.imagery.sources.landsat import product_id_in
from forestmass.imagery.sources.source import BANDS_BY_KEY, METADATA, key_of
from forestmass.imagery.sources.stac import Area, Item
from forestmass.notices import assume, warn
from forestmass.options.imagery import ImageryOptions
from forestmass.options.record import last_part
from forestmass_tiles.web.addresses import RASTER_SUFFIXES

_SAME_GROUND = 0.95  # of an older Item: a newer one that covers less is another piece of the overpass


def listed_deliveries(
    address: str, options: ImageryOptions, area: Area | None, periods: Mapping[str, Period | None]
) -> list[Delivery]:
    """The scenes of the region, the dates and --max-cloud. `periods` are keyed by their flags, for messages."""
    if address.startswith(PREFIX):
        items = _searched(CatalogueSearch.of(address, options.catalog, area), periods)
    else:
        items = read_items(address)

    def keep(test: Callable[[Item], object], error: str) -> list[Item]:
        if not (kept := [item for item in items if test(item)]):
            raise InputError(f"{address}: {error}")
        return kept

    assets, items = ", ".join(items[0].assets), list(map(_with_known_keys, items))
    items = keep(
        _band_keys,
        f"none of its {len(items)} Items has optical bands. The first has the assets {assets}. Is it meant for --dem, "
        "--mask or --layer? If not, give its assets the common names of STAC's eo:bands.",
    )
    if area:
        items = keep(
            area.meets,
            f"none of its {len(items)} scenes reaches into the region. Check --region, and --region-crs.",
        )
    days = sorted(day for item in items for day in item.dates or ())
    items = keep(
        lambda item: any(in_period(item.dates, period) for period in periods.values()),
        f"none of its {len(items)} scenes lies in {' or '.join(periods)}. "
        f"They run from {days[:1] and days[0]} to {days[-1:] and days[-1]}.",
    )
    if (most := options.max_cloud) is not None:
        least = min(item.cloud or 0 for item in items)
        items = keep(
            lambda item: (item.cloud or 0) <= most / 100,
            f"all {len(items)} scenes of the region and dates have more cloud than --max-cloud {most:g}. "
            f"The clearest has {least:.1%}: raise it, or widen --dates.",
        )
    return [_delivery(item, options) for item in items]


def _searched(search: CatalogueSearch, periods: Mapping[str, Period | None]) -> list[Item]:
    items = []
    for flag, period in periods.items():
        if not period:
            raise InputError(f"{search.address} needs --dates, as 2024-01-01/2024-04-30, or --season.")
        if not (found := search.items(period)):
            if not search.has_any():
                raise search.nothing_found()
            raise InputError(
                f"{search.address}: it has scenes of the region, but none lies in {flag}. Widen the dates."
            )
        items += found
    return items


@lru_cache(maxsize=1024)
def _is_known(label: str) -> bool:
    return key_of(label) in (*BANDS_BY_KEY, *FLAG_KEYS) or bool(re.fullmatch(r"b\d+a?", key_of(label)))


def _with_known_keys(item: Item) -> Item:
    """The Item with its assets renamed after their `eo:bands`, if their keys do not name the bands."""
    if sum(map(_is_known, item.assets)) >= len(BANDS):
        return item
    assets: dict[str, Any] = {}
    rasters = _raster_keys(item)
    for key, asset in item.assets.items():
        band, *more = asset.get("eo:bands") or asset.get("bands") or [{}]
        names = [key, *map(band.get, ("common_name", "eo:common_name", "name")), key.rpartition(".")[0]]
        label = next(filter(_is_known, map(str, names)), key) if key in rasters and not more else key
        if label in assets:
            raise InputError(
                f"{item.id}: more than one of its assets ({', '.join(item.assets)}) is the band {label}. "
                "Save the Items to a file, with one asset for each band."
            )
        assets[label] = asset
    return Item(item.json | {"assets": Packed(assets)}, item.base)


def _band_keys(item: Item) -> list[str]:
    """The assets that hold bands which are read; or its one raster, if that has enough bands for a stack."""
    if not (keys := list(filter(_is_known, item.assets))):
        counts = {
            key: len(x.get("eo:bands") or x.get("raster:bands") or x.get("bands") or ())
            for key, x in item.assets.items()
        }
        return [key for key in _raster_keys(item) if counts[key] >= len(BANDS)][:1]
    family = family_of(item.description, keys)
    return [key for key in keys if family.uses(item.description, key_of(key))]


def _raster_keys(item: Item) -> list[str]:
    return [key for key in item.assets if File.at(item.address(key)).name.lower().endswith(RASTER_SUFFIXES)]


def _delivery(item: Item, options: ImageryOptions) -> Delivery:
    file_of = partial(asset_file, item, requester_pays=options.requester_pays)
    files = [file_of(key) for key in sorted(_band_keys(item))]
    usgs = product_id_in(files[0].name) or product_id_in(item.id)
    if usgs and not usgs.level.startswith("L2"):  # only the MTL has Landsat Level 1's factors
        files += [replace(file_of(key), label=METADATA) for key in item.assets if key.lower() == "mtl.txt"]
    return Delivery(usgs.id if usgs else item.id, tuple(files), item)


def latest_versions(deliveries: Sequence[Delivery]) -> list[Delivery]:
    """Drop the older versions of scenes that the provider has processed more than once."""
    kept: dict[tuple[str, ...], list[Delivery]] = {}
    for delivery in sorted(deliveries, key=_version, reverse=True):
        item = delivery.item
        assert item
        newer = kept.setdefault(_acquisition(delivery.name, item), [])
        if not any(_covers(other.item, item) for other in newer if other.item):
            newer.append(delivery)
    return [delivery for versions in kept.values() for delivery in versions]


def _acquisition(name: str, item: Item) -> tuple[str, ...]:
    """The satellite, the tile and the time; or, for an Item that does not tell them, its name."""
    told = item.get("s2:product_uri") or name
    for pattern in (
        r"(S2\w)_MSIL2A_(\d{8}T\d{6})_.*_(T\w{5})_",
        r"(S2\w)_T?(\d\d?[A-Z]{3})_(\d{8})",
        r"(L\w0\d)_L(\d)\w\w_(\d{6}_\d{8})",
        r"HLS\.([LS]30)\.(T\w{5})\.(\d{7}T\d{6})",
    ):
        if found := re.match(pattern, told):
            return found.groups()
    return item.collection, name


def _version(delivery: Delivery) -> tuple[str | bool, ...]:
    item = delivery.item
    assert item
    states_true_offset = not item.get("earthsearch:boa_offset_applied")
    made = item.get("s2:generation_time") or item.get("landsat:product_generated")
    baseline = item.get("s2:processing_baseline")
    return baseline, made[:19], states_true_offset, delivery.name, delivery.files[0].address


def _covers(newer: Item, older: Item) -> bool:
    if newer.outline is None or older.outline is None:
        return True
    return bool(Area(older.outline).part_in(newer).area >= _SAME_GROUND * older.outline.area)


def listed_tiles(address: str, options: ImageryOptions, area: Area | None, year: int | None) -> list[File]:
    """The files of a DEM, a mask or a layer."""
    tiles = nearest_years(address, listed_items(address, options, area), year)
    return [asset_file(item, _tile_key(item), requester_pays=options.requester_pays) for item in tiles]


def listed_items(
    address: str,
    options: ImageryOptions,
    area: Area | None,
    periods: Mapping[str, Period | None] | None = None,
) -> list[Item]:
    """The Items that reach into the region. `periods` narrow a search, and are keyed by their flags."""
    search = CatalogueSearch.of(address, options.catalog, area) if address.startswith(PREFIX) else None
    listed = (_searched(search, periods) if periods else search.items()) if search else read_items(address)
    items = [item for item in listed if not area or area.meets(item)]
    if search and not items:
        raise search.nothing_found()
    if not items:
        raise InputError(f"{address}: none of its Items reaches into the region. Check --region.")
    return items


def nearest_years(address: str, items: list[Item], year: int | None) -> list[Item]:
    """Where a tile has several years, only the one nearest to `year`."""

    def distance(item: Item) -> tuple[int, int, str]:
        return abs(_year(item) - (year or 9999)), _year(item), item.id

    tiles: list[Item] = []
    for _, of_year in groupby(sorted(items, key=distance), _year):
        codes = {kept.get("grid:code") for kept in tiles} - {""}
        tree = STRtree([kept.extent for kept in tiles])
        tiles += [
            item
            for item in of_year
            if item.get("grid:code") not in codes
            and not any(_is_same_tile(tiles[at], item) for at in tree.query(item.extent))
        ]
    if len(tiles) < len(items):
        taken = sorted(set(map(_year, tiles)))
        if year:
            assume("imagery.year_of_tiles", address=last_part(address), years=taken, year=year)
        elif address.startswith(PREFIX):
            warn("imagery.latest_tiles", address=address, years=taken)
        else:
            years = ", ".join(map(str, sorted(set(map(_year, items)))))
            raise InputError(
                f"{address}: it holds the same ground in {years}, and nothing says which year is meant. "
                "Give the files or the Items of one year."
            )
    return tiles


def _year(item: Item) -> int:
    """The year of the middle of its dates, as a yearly map's may end on 1 January of the next."""
    return (item.dates[0] + (item.dates[1] - item.dates[0]) / 2).year if item.dates else 0


def _is_same_tile(first: Item, second: Item) -> bool:
    """Judged by `grid:code`, or else by overlap: outlines follow the valid pixels, so they vary by year."""
    if first.get("grid:code") and second.get("grid:code"):
        return first.get("grid:code") == second.get("grid:code")
    one, other = first.extent, second.extent
    return bool(one and other) and (one & other).area > min(one.area, other.area) / 2


def _tile_key(item: Item) -> str:
    keys = [key for key in ("data", "map") if key in item.assets] or _raster_keys(item)
    if len(keys) != 1:
        raise InputError(
            f"{item.id}: it has {len(keys)} rasters, where one is needed. Give the files' own addresses."
        )
    return keys[0]
