"""STAC catalogues: searching them, and reaching the files that they list."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from forestmass.errors import InputError
from forestmass.imagery.periods import Period
from forestmass.imagery.sources.files import File
from forestmass.imagery.sources.stac import Area, Item, parse_items
from forestmass_tiles.errors import public
from forestmass_tiles.web.access import Access
from forestmass_tiles.web.addresses import is_remote, web_url
from forestmass_tiles.web.remote import get_bytes

log = logging.getLogger(__name__)
PREFIX = "stac:"
_CHARGING_BUCKETS = ("s3://usgs-landsat/", "s3://sentinel-s2-l2a/", "s3://sentinel-s2-l1c/")


@dataclass(frozen=True)
class Catalogue:
    """A STAC API."""

    url: str
    collections: Mapping[str, tuple[str, ...]]  # by the short names that follow stac:
    tokens: str = ""  # the address of its token service, to which /ACCOUNT/CONTAINER is added
    signs: str = ""  # a pattern for the addresses of the files that need such a token


CATALOGUES = {
    "planetary-computer": Catalogue(
        "https://planetarycomputer.microsoft.com/api/stac/v1",
        {
            "landsat": ("landsat-c2-l2",),
            "sentinel-2": ("sentinel-2-l2a",),
            "hls": ("hls2-l30", "hls2-s30"),
            "copernicus": ("cop-dem-glo-30",),
            "worldcover": ("esa-worldcover",),
            "palsar": ("alos-palsar-mosaic",),
            "sentinel-1": ("sentinel-1-rtc",),
        },
        tokens="https://planetarycomputer.microsoft.com/api/sas/v1/token",
        signs=r"https://\w+\.blob\.core\.windows\.net/",
    ),
    "earth-search": Catalogue(
        "https://earth-search.aws.element84.com/v1",
        {
            "landsat": ("landsat-c2-l2",),
            "sentinel-2": ("sentinel-2-c1-l2a", "sentinel-2-l2a"),  # each lacks some years
            "copernicus": ("cop-dem-glo-30",),
        },
    ),
}


def lists_items(address: str) -> bool:
    """Whether an address is a search, or a file of Items. Those on a STAC API need no .json suffix."""
    name = File.at(address).name.lower()
    is_file = name.endswith((".json", ".geojson")) and not name.endswith("mtl.json")
    on_api = web_url(address) and re.search(
        r"/collections/[^/]+/items(/[^/]+)?/?$|/search/?$", public(address)
    )
    return address.startswith(PREFIX) or is_file or bool(on_api)


def read_items(address: str) -> list[Item]:
    """The Items of a file. If a server gave just a first page, those of all pages."""
    if not is_remote(address) and not Path(address).is_file():
        raise InputError(f"{address}: no such file. Check the path.")
    content = get_bytes(address)
    items = parse_items(address if is_remote(address) else str(Path(address).absolute()), content)
    if web_url(address) and re.search(rb'"rel"\s*:\s*"next"|"numberMatched"', content):
        from forestmass.imagery.sources.searching import all_pages

        items = all_pages(address)
    if not items:
        raise InputError(f"{address}: it lists no Item.")
    return items


@dataclass(frozen=True)
class CatalogueSearch:
    """A search of some collections of a catalogue, over an area."""

    address: str
    catalogue: Catalogue
    collections: tuple[str, ...]
    area: Area

    @classmethod
    def of(cls, address: str, catalog: str | None, area: Area | None) -> "CatalogueSearch":
        """The search that `stac:NAME` and --catalog ask for."""
        if not area:
            raise InputError(f"{address} needs --region, to know where to search.")
        name, catalog = address.removeprefix(PREFIX), (catalog or next(iter(CATALOGUES))).rstrip("/")
        known = next((c for key, c in CATALOGUES.items() if catalog in (key, c.url)), None)
        if not (known or web_url(catalog)):
            raise InputError(f"--catalog {catalog}: give {', '.join(CATALOGUES)} or the URL of a STAC API.")
        short = re.sub(r"^sentinel(?=\d)", "sentinel-", name.lower())
        usual = tuple(dict.fromkeys(id_ for c in CATALOGUES.values() for id_ in c.collections.get(short, ())))
        if known and usual and short not in known.collections:
            raise InputError(
                f"{address}: {catalog} does not have it. Set --catalog {next(iter(CATALOGUES))}."
            )
        collections = known.collections[short] if known and usual else usual or (name,)
        return cls(address, known or Catalogue(catalog, {}), collections, area)

    def items(self, period: Period | None = None) -> list[Item]:
        """The Items that reach into the area."""
        from forestmass.imagery.sources.searching import search

        url = self.catalogue.url
        log.info("Searching %s for %s", public(url), " and ".join(self.collections))
        links = {"links": [{"rel": "root", "href": url}]}
        return [
            Item(item.json | links, urljoin(f"{url}/", item.link("self")))
            for item in search(url, self.collections, self.area, period)
        ]

    def has_any(self) -> bool:
        """Whether any Item lies near the area, whatever its date."""
        from forestmass.imagery.sources.searching import has_any

        return has_any(self.catalogue.url, self.collections, self.area)

    def nothing_found(self) -> InputError:
        """The error for an area that the collections do not reach."""
        return InputError(
            f"{self.address}: {self.catalogue.url} has no Item of {' or '.join(self.collections)} over the "
            f"region (box {self.area.boxes[0]}). Check --region and its CRS, the collection's id, and --catalog."
        )


def asset_file(item: Item, key: str, *, requester_pays: bool) -> File:
    """An asset, with what it takes to read it. One that would be charged for is refused unless that is allowed."""
    asset, address = item.json["properties"] | item.assets[key], item.address(key)
    if requester_pays and (other := asset.get("alternate", {}).get("s3", {})).get("storage:requester_pays"):
        asset, address = asset | other, other["href"]
    file = replace(File.at(address), label=key, access=Access() if web_url(address) else None)
    if address.startswith("s3://"):
        stated = asset.get("storage:requester_pays")
        is_charged = stated or address.startswith(_CHARGING_BUCKETS)
        if is_charged and not requester_pays:
            raise InputError(
                f"{'/'.join(address.split('/')[:3])}: the requester pays for these files, so AWS would charge your "
                "account. Use --catalog planetary-computer, which is free, or set --requester-pays."
            )
        if not is_charged and stated is None:
            return file
        access = Access(
            s3="requester-pays" if is_charged else "anonymous", region=asset.get("storage:region")
        )
        return replace(file, access=access)
    for catalogue in CATALOGUES.values():
        if catalogue.signs and re.match(catalogue.signs, address) and _is_from(item, catalogue):
            url = urlsplit(address)
            account, container = url.netloc.split(".")[0], url.path.split("/")[1]
            access = Access(f"{catalogue.tokens}/{account}/{container}")
            return replace(file, address=public(address), access=access)  # its own token may have expired
    return file


def _is_from(item: Item, catalogue: Catalogue) -> bool:
    root = item.link("root")
    own = [id_ for ids in catalogue.collections.values() for id_ in ids]
    return root.startswith(catalogue.url) if root else item.collection in own
