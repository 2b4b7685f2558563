"""Gets every Item from a STAC API, page by page. A search that passes a limit is split in time, and then in space."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple
from urllib.parse import urlencode

from pystac import STACError, STACTypeError
from pystac_client import Client
from pystac_client.stac_api_io import StacApiIO
from pystac_client.warnings import PystacClientWarning

from forestmass.errors import InputError
from forestmass.imagery.periods import Period
from forestmass.imagery.sources.stac import Area, Item, Json, halves, items_in
from forestmass.notices import warn
from forestmass_tiles.errors import public
from forestmass_tiles.grid import Bounds
from forestmass_tiles.web.access import Unreachable
from forestmass_tiles.web.remote import get_bytes

MAX_ITEMS = 50_000
MAX_PAGED = 5000  # Items of one request's pages: servers that run on Elasticsearch fail or stop at 10,000
PAGE = 100  # the most that some servers give
_MIN_DEGREES = 0.05  # a smaller box is not split
Key = tuple[str, str]  # an Item's collection and id


class _Requests(StacApiIO):
    """Sends searches through our own HTTP client, for the same certificates, proxy and retries as files."""

    def request(
        self, href: str, method: str | None = None, headers: Any = None, parameters: Any = None
    ) -> str:
        if method == "POST":
            return get_bytes(href, body=parameters).decode()
        query = f"{'&' if '?' in href else '?'}{urlencode(parameters)}" if parameters else ""
        return get_bytes(href + query).decode()


@contextmanager
def _explaining(url: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=PystacClientWarning):
            yield
    except Unreachable as error:
        raise InputError(f"{url}: the search failed: {error.cause}") from None
    except InputError:
        raise
    except (STACError, STACTypeError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{url}: the search failed, as the answer is not STAC ({str(error)[:200]}). Check --catalog."
        ) from None


class _Query(NamedTuple):
    box: Bounds
    period: Period | None

    def halves(self) -> list["_Query"]:
        """Two that match the same Items between them. Empty if it is too small to split."""
        if self.period and (days := (self.period[1] - self.period[0]).days):
            middle = self.period[0] + timedelta(days // 2)
            periods = (self.period[0], middle), (middle + timedelta(1), self.period[1])
            return [_Query(self.box, period) for period in periods]
        west, south, east, north = self.box
        is_small = max(east - west, north - south) < _MIN_DEGREES
        return [] if is_small else [_Query(box, self.period) for box in halves(self.box)]


class _Answer(NamedTuple):
    """The Items that a request's pages held."""

    keys: set[Key]
    matched: (
        int | None
    )  # the count that the server states, or the least that it must be if paging was given up
    may_be_cut: bool  # it ends where a server's limit would: on a full page, or at a round number

    @property
    def is_short(self) -> bool:
        return len(self.keys) < (self.matched or 0)


@dataclass
class _Gathering:
    """The Items found so far, each once."""

    url: str
    is_wanted: Callable[[Item], bool]
    found: dict[Key, Item] = field(default_factory=dict)

    def read(self, pages: Iterable[Json], most: int) -> _Answer:
        """Keep the Items of some pages, unless there are more than `most`."""
        keys, sizes, matched = set[Key](), list[int](), None
        for page in pages:
            matched = matched or page.get("numberMatched") or (page.get("context") or {}).get("matched")
            for item in items_in(page["features"], self.url):
                keys.add(key := (item.collection, item.id))
                if key not in self.found and self.is_wanted(item):
                    self.found[key] = item
            sizes.append(len(page["features"]))
            if max(len(self.found), matched or 0) > MAX_ITEMS:
                raise InputError(
                    f"{self.url}: over {MAX_ITEMS:,} Items match, which is past the limit. Narrow --dates or --region."
                )
            if (least := max(sum(sizes), matched or 0)) > most:
                return _Answer(keys, least, may_be_cut=True)
        ends_full = len(sizes) > 1 and sizes[-1] == sizes[0]
        is_round = bool(keys) and (ends_full or len(keys) % 10 == 0 or len(keys) < sum(sizes))
        return _Answer(keys, matched, may_be_cut=is_round and not matched)

    def complete(self, ask: Callable[[_Query], _Answer], query: _Query, answer: _Answer) -> None:
        """Ask for the halves of a query whose answer is short, or may be, and so on."""
        if not (answer.is_short or answer.may_be_cut):
            return
        parts = {half: ask(half) for half in query.halves()}
        if all(part.keys == answer.keys for part in parts.values()):  # splitting gains nothing
            self.warn_if_short(answer)
            return
        for half, part in parts.items():
            # A limit that has let more Items through cannot have cut this answer.
            may_be_cut = part.may_be_cut and len(part.keys) >= len(answer.keys)
            self.complete(ask, half, part._replace(may_be_cut=may_be_cut))

    def warn_if_short(self, answer: _Answer) -> None:
        if answer.is_short:
            warn("imagery.search_short", url=public(self.url), given=len(answer.keys), matched=answer.matched)
        elif answer.may_be_cut and len(answer.keys) % PAGE == 0:
            warn("imagery.search_round", url=public(self.url), given=len(answer.keys))

    @property
    def items(self) -> list[Item]:
        return [self.found[key] for key in sorted(self.found)]


def search(url: str, collections: Sequence[str], area: Area, period: Period | None) -> list[Item]:
    """The Items that reach into an area, in the order of their names.

    No cloud filter is sent: some servers ignore it, and others then find nothing.
    Nor is the outline sent, as a country's is too large for a request.
    """
    gathering = _Gathering(url, lambda item: item.collection in ("", *collections) and area.meets(item))
    with _explaining(url):
        client = Client.open(url, stac_io=_Requests())

        def ask(query: _Query) -> _Answer:
            days = query.period and "{}/{}".format(*query.period)
            found = client.search(collections=list(collections), bbox=query.box, datetime=days, limit=PAGE)
            return gathering.read(found.pages_as_dicts(), MAX_PAGED)

        for query in (_Query(box, period) for box in area.boxes):
            gathering.complete(ask, query, ask(query))
    return gathering.items


def has_any(url: str, collections: Sequence[str], area: Area) -> bool:
    """Whether the collections have an Item near an area, at any date."""
    with _explaining(url):
        client = Client.open(url, stac_io=_Requests())
        searches = (client.search(collections=list(collections), bbox=box, limit=1) for box in area.boxes)
        return any(next(each.pages_as_dicts(), None) for each in searches)


def all_pages(url: str) -> list[Item]:
    """The Items at an address and on the pages that follow it."""
    gathering = _Gathering(url, lambda _: True)
    with _explaining(url):
        gathering.warn_if_short(gathering.read(_Requests().get_pages(url), 2 * MAX_ITEMS))
    return gathering.items
