"""From the Items of a search or a file to the imagery and the tiles that are wanted."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from forestmass.errors import InputError
from forestmass.imagery.periods import Period, in_period
from forestmass.imagery.scene import BANDS
from forestmass.imagery.sources.catalogues import PREFIX, Search, asset_file, read_items
from forestmass.imagery.sources.deliveries import Delivery
from forestmass.imagery.sources.files import File
from forestmass.imagery.sources.known import FLAG_KEYS, source_of
from forestmass.imagery.sources.landsat import product_of
from forestmass.imagery.sources.source import METADATA, WORDS, key_of
from forestmass.imagery.sources.stac import Area, Item
from forestmass.notices import assume, warn
from forestmass.options.imagery import ImageryOptions
from forestmass_tiles.errors import public
from forestmass_tiles.web.addresses import RASTER_SUFFIXES

_SAME_GROUND = 0.95  # of an older Item: a newer one that covers less is another piece of the overpass


def listed_deliveries(
    address: str, options: ImageryOptions, area: Area | None, periods: Mapping[str, Period | None]
) -> list[Delivery]:
    """The Items that meet every condition. `periods` are by the flags that gave them."""
    if address.startswith(PREFIX):
        items = _searched(Search.of(address, options.catalog, area), periods)
    else:
        items = read_items(address)

    def keep(test: Callable[[Item], object], error: str) -> list[Item]:
        if not (kept := [item for item in items if test(item)]):
            raise InputError(f"{public(address)}: {error.replace('{count}', str(len(items)))}")
        return kept

    assets, items = ", ".join(items[0].assets), list(map(_with_known_keys, items))
    items = keep(
        _band_keys,
        f"none of its {{count}} Items has optical bands. The first has the assets {assets}. Is it meant for --dem, "
        "--mask or --layer? If not, give its assets the common names of STAC's eo:bands.",
    )
    if area:
        items = keep(
            lambda item: not area.part_in(item).is_empty,
            "none of its {count} scenes reaches into the region. Check --region, and --region-crs.",
        )
    days = sorted(day for item in items for day in item.dates or ())
    items = keep(
        lambda item: any(in_period(item.dates, period) for period in periods.values()),
        f"none of its {{count}} scenes lies in {' or '.join(periods)}. "
        f"They run from {days[:1] and days[0]} to {days[-1:] and days[-1]}.",
    )
    if (most := options.max_cloud) is not None:
        least = min(map(_cloud, items))
        items = keep(
            lambda item: _cloud(item) <= most,
            f"all {{count}} scenes of the region and dates have more cloud than --max-cloud {most:g}. "
            f"The clearest has {least:.1f}%: raise it, or widen --dates.",
        )
    return [_delivery(item, options) for item in items]


def _cloud(item: Item) -> float:
    return item.number("eo:cloud_cover") or 0


def _searched(search: Search, periods: Mapping[str, Period | None]) -> list[Item]:
    items = []
    for flag, period in periods.items():
        if not period:
            raise InputError(f"{search.address} needs --dates, as 2024-01-01/2024-04-30, or --season.")
        if not (found := search.items(period)):
            if not search.items(most=1):
                raise search.nothing_found()
            raise InputError(
                f"{search.address}: it has scenes of the region, but none lies in {flag}. Widen the dates."
            )
        items += found
    return items


@lru_cache(maxsize=1024)
def _is_known(label: str) -> bool:
    return key_of(label) in (*WORDS, *FLAG_KEYS) or bool(re.fullmatch(r"b\d+a?", key_of(label)))


def _with_known_keys(item: Item) -> Item:
    """An Item whose keys do not name its bands, with those that `eo:bands` gives in their place."""
    if sum(map(_is_known, item.assets)) >= len(BANDS):
        return item
    assets: dict[str, Any] = {}
    rasters = _raster_keys(item)
    for key, asset in item.assets.items():
        band, *more = asset.get("eo:bands") or asset.get("bands") or [{}]
        names = [
            key,
            band.get("common_name"),
            band.get("eo:common_name"),
            band.get("name"),
            key.rpartition(".")[0],
        ]
        label = next(filter(_is_known, map(str, names)), key) if key in rasters and not more else key
        if label in assets:
            raise InputError(
                f"{item.id}: more than one of its assets ({', '.join(item.assets)}) is the band {label}. "
                "Save the Items to a file, with one asset for each band."
            )
        assets[label] = asset
    return Item(item.json | {"assets": assets}, item.base)


def _band_keys(item: Item) -> list[str]:
    """The assets that hold bands which are read; or its one raster, if that has enough bands for a stack."""
    if not (keys := list(filter(_is_known, item.assets))):
        counts = {
            key: len(x.get("eo:bands") or x.get("raster:bands") or x.get("bands") or ())
            for key, x in item.assets.items()
        }
        return [key for key in _raster_keys(item) if counts[key] >= 6][:1]
    source = source_of(item.description, keys)
    return [key for key in keys if source.uses(item.description, key_of(key))]


def _raster_keys(item: Item) -> list[str]:
    return [key for key in item.assets if File.at(item.address(key)).name.lower().endswith(RASTER_SUFFIXES)]


def _delivery(item: Item, options: ImageryOptions) -> Delivery:
    files = [asset_file(item, key, requester_pays=options.requester_pays) for key in sorted(_band_keys(item))]
    product = product_of(files[0].name) or product_of(item.id)
    if product and not product.level.startswith("L2"):  # only the MTL has Level 1's factors
        keys = [key for key in item.assets if key.lower() == "mtl.txt"]
        files += [
            replace(asset_file(item, key, requester_pays=options.requester_pays), label=METADATA)
            for key in keys
        ]
    return Delivery(product.id if product else item.id, tuple(files), item)


def latest_versions(deliveries: Sequence[Delivery]) -> list[Delivery]:
    """Each overpass of a tile once, as it was last processed."""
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
    declares_truly = not item.get("earthsearch:boa_offset_applied")
    made = item.get("s2:generation_time") or item.get("landsat:product_generated")
    return (
        item.get("s2:processing_baseline"),
        made[:19],
        declares_truly,
        delivery.name,
        delivery.files[0].address,
    )


def _covers(newer: Item, older: Item) -> bool:
    if newer.outline is None or older.outline is None:
        return True
    return bool(Area(older.outline).part_in(newer).area >= _SAME_GROUND * older.outline.area)


def listed_tiles(address: str, options: ImageryOptions, area: Area | None, year: int | None) -> list[File]:
    """The files of a DEM, a mask or a layer. Where a tile has several years, the one nearest to `year`."""
    search = Search.of(address, options.catalog, area) if address.startswith(PREFIX) else None
    items = [
        x
        for x in (search.items() if search else read_items(address))
        if not (area and area.part_in(x).is_empty)
    ]
    if not items:
        raise (
            search.nothing_found()
            if search
            else InputError(f"{public(address)}: none of its Items reaches into the region.")
        )

    def distance(item: Item) -> tuple[int, int, str]:
        return abs(_year(item) - (year or 9999)), _year(item), item.id

    tiles: list[Item] = []
    for item in sorted(items, key=distance):
        if not any(_year(kept) != _year(item) and _is_same_tile(kept, item) for kept in tiles):
            tiles.append(item)
    if len(tiles) < len(items):
        taken = sorted(set(map(_year, tiles)))
        if year:
            assume("imagery.year_of_tiles", address=public(address), years=taken, year=year)
        elif search:
            warn("imagery.latest_tiles", address=address, years=taken)
        else:
            years = ", ".join(map(str, sorted(set(map(_year, items)))))
            raise InputError(
                f"{public(address)}: it holds the same ground in {years}, and nothing says which year is meant. "
                "Give the files or the Items of one year."
            )
    return [asset_file(item, _tile_key(item), requester_pays=options.requester_pays) for item in tiles]


def _year(item: Item) -> int:
    """That of the middle of its span, which for a yearly map may end on the next New Year's Day."""
    return (item.dates[0] + (item.dates[1] - item.dates[0]) / 2).year if item.dates else 0


def _is_same_tile(first: Item, second: Item) -> bool:
    """By the code of their grid, or else by their overlap. An outline follows the valid pixels, so it varies."""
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
