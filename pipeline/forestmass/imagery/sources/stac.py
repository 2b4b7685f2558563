"""STAC Items, read as plain JSON, and the ground that they cover."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

import numpy as np
import shapely
from shapely.affinity import translate

from forestmass.errors import InputError
from forestmass.field.region import Region
from forestmass.imagery.packed import Packed
from forestmass.imagery.periods import Period
from forestmass_tiles.errors import public
from forestmass_tiles.grid import LONLAT, Array, Bounds, reproject
from forestmass_tiles.web.addresses import is_remote

Json = dict[str, Any]
MAX_LOOSE_DEGREES = 2  # a search's box may be this wide, however little of it the region fills
MIN_FILLED = 0.5  # of a wider box


@dataclass(frozen=True)
class Item:
    """A STAC Item: one scene or tile of a catalogue. `base` is the address that it was read from."""

    json: Json
    base: str

    @property
    def id(self) -> str:
        """Its name in its catalogue."""
        return str(self.json["id"])

    @property
    def collection(self) -> str:
        """The id of its collection, which is empty if it names none."""
        return str(self.json.get("collection") or "")

    @property
    def assets(self) -> Mapping[str, Json]:
        """Its files by their keys."""
        assets: Mapping[str, Json] = self.json["assets"]
        return assets

    @property
    def description(self) -> str:
        """Its id, collection and platform as one text, in which to look for the sensor."""
        return " ".join([self.id, self.collection, self.get("platform")])

    def get(self, key: str) -> str:
        """A property as text, which is empty if the Item lacks it."""
        return "" if (value := self.json["properties"].get(key)) is None else str(value)

    def number(self, key: str) -> float | None:
        """A property that is a number."""
        with suppress(ValueError):
            return float(self.get(key))
        return None

    def link(self, relation: str) -> str:
        """The address of a link such as `self` or `root`, which is empty if it has none."""
        links = self.json.get("links") or ()
        return next((str(link.get("href")) for link in links if link.get("rel") == relation), "")

    @cached_property
    def dates(self) -> Period | None:
        """The days that it spans."""
        with suppress(ValueError):
            first, last = (self.get(f"{end}_datetime") or self.get("datetime") for end in ("start", "end"))
            return date.fromisoformat(first[:10]), date.fromisoformat(last[:10])
        return None

    @property
    def cloud(self) -> float | None:
        """The cloud cover that it states, from 0 to 1."""
        percent = self.number("eo:cloud_cover")
        return percent / 100 if percent is not None and percent >= 0 else None

    @property
    def sun(self) -> tuple[float, float] | None:
        """The sun's elevation and azimuth, in degrees."""
        elevation, azimuth = self.number("view:sun_elevation"), self.number("view:sun_azimuth")
        return None if elevation is None or azimuth is None else (elevation, azimuth)

    def factors(self, key: str) -> tuple[float, float] | None:
        """The scale and offset that an asset declares, in STAC 1.0's way or in 1.1's."""
        asset = self.assets[key]
        band = asset | (asset.get("raster:bands") or asset.get("bands") or [{}])[0]
        scale, offset = (band.get(name, band.get(f"raster:{name}")) for name in ("scale", "offset"))
        return None if scale is None else (float(scale), float(offset or 0))

    def address(self, key: str) -> str:
        """An asset's absolute address. Only an Item from this machine may name files on it."""
        href = str(self.assets[key]["href"])
        path = url2pathname(urlsplit(href).path) if href.startswith("file:") else href
        if not is_remote(self.base):
            return path if is_remote(path) else os.path.normpath(Path(self.base).parent / path)
        is_here = urlsplit(self.base).hostname in ("127.0.0.1", "localhost")
        if is_here and Path(path).is_absolute() and Path(path).is_file():
            return path
        if href.startswith("file:"):
            raise InputError(
                f"{self.id}: its asset {key} is a file on the server's own disk. Use another catalogue."
            )
        return urljoin(self.base, href)

    def record(self, keys: Iterable[str]) -> Mapping[str, Any]:
        """The Item with just these assets, at absolute addresses, and with no token anywhere."""
        assets = {key: self.assets[key] | {"href": self.address(key)} for key in keys}
        links = [{"rel": "root", "href": root}] if "://" in (root := self.link("root")) else []
        text = json.dumps(self.json | {"assets": assets, "links": links}, sort_keys=True)
        return Packed(json.loads(text, object_hook=_without_tokens))

    @cached_property
    def outline(self) -> Any:
        """Its footprint in degrees, in one piece across the antimeridian. None if unknown, or round the world."""
        geometry = shapely.from_geojson(json.dumps(self.json.get("geometry")), on_invalid="ignore")
        if geometry is None or geometry.is_empty:
            return None
        whole = shapely.make_valid(_unwrapped(geometry, shapely.get_coordinates(geometry)[0, 0]))
        return whole if whole.area and whole.bounds[2] - whole.bounds[0] < 180 else None

    @cached_property
    def extent(self) -> Any:
        """Its outline, or else its box, which may go round the world. None if it states neither."""
        box = self.json.get("bbox") or ()
        return self.outline or (shapely.box(*box[:2], *box[len(box) // 2 :][:2]) if len(box) >= 4 else None)


def _without_tokens(fields: Json) -> Json:
    return {key: public(value) if isinstance(value, str) else value for key, value in fields.items()}


def parse_items(address: str, content: bytes) -> list[Item]:
    """The Items of an Item or ItemCollection file."""
    try:
        found = json.loads(content, object_hook=_compact)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{address}: not JSON, or truncated ({error}). Give a STAC Item or ItemCollection."
        ) from error
    return items_in(found.get("features", [found]) if isinstance(found, dict) else found, address)


def items_in(features: Any, base: str) -> list[Item]:
    """GeoJSON features as Items. Anything else is refused."""
    if not (isinstance(features, list) and all(map(_is_item, features))):
        raise InputError(
            f"{base}: this is not a STAC Item or ItemCollection, with an id, properties and assets. "
            "For a STAC API, give --imagery stac:COLLECTION and --catalog URL."
        )
    return [Item(_compact(feature), base) for feature in features]


def _compact(fields: Json) -> Json:
    """An Item's JSON with its assets packed, which are most of its size. Other objects as they are."""
    is_loose_item = isinstance(fields.get("assets"), dict) and _is_item(fields)
    return fields | {"assets": Packed(fields["assets"])} if is_loose_item else fields


def _is_item(feature: Any) -> bool:
    if not (isinstance(feature, dict) and "id" in feature and isinstance(feature.get("properties"), dict)):
        return False
    if isinstance(assets := feature.get("assets"), dict):
        return all(isinstance(asset, dict) and "href" in asset for asset in assets.values())
    return isinstance(assets, Packed)


def _unwrapped(geometry: Any, longitude: float) -> Any:
    """The geometry with each longitude shifted by whole turns, to within 180° of this one."""

    def moved(points: Array) -> Array:
        return points - np.outer(np.round((points[:, 0] - longitude) / 360), [360, 0])

    return shapely.transform(geometry, moved)


@dataclass(frozen=True)
class Area:
    """A region in degrees, in one piece across the antimeridian, with a margin of about a kilometre."""

    outline: Any

    @classmethod
    def of(cls, region: Region) -> "Area":
        """The area that the convex hulls of a region's parts cover."""
        hulls = shapely.geometrycollections(shapely.convex_hull(shapely.get_parts(region.outline)))
        dense = shapely.segmentize(hulls, region.outline.convex_hull.length / 200)
        degrees = shapely.transform(dense, lambda xy: np.column_stack(reproject(region.crs, LONLAT, *xy.T)))
        if not np.isfinite(points := shapely.get_coordinates(degrees)).all():
            raise InputError(f"{region.path}: it has no place on the Earth in its CRS. Check --region-crs.")
        return cls(_unwrapped(degrees, points[0, 0]).buffer(0.01, quad_segs=2))

    @cached_property
    def boxes(self) -> list[Bounds]:
        """What searches send: boxes to 0.01° that hold it, and not much else. None crosses the antimeridian."""
        turns = (translate(self.outline, turn) for turn in (-360, 0, 360))
        return [box for turned in turns for box in _boxes(turned, (-180, -90, 180, 90))]

    def _beside(self, item: Item) -> Any:
        """An Item's outline, shifted by whole turns to this side of the antimeridian."""
        turns = round((sum(self.outline.bounds[::2]) - sum(item.outline.bounds[::2])) / 720)
        return translate(item.outline, 360 * turns) if turns else item.outline

    def meets(self, item: Item) -> bool:
        """Whether an Item reaches into it, or does not say."""
        shapely.prepare(self.outline)
        return item.outline is None or bool(self.outline.intersects(self._beside(item)))

    def part_in(self, item: Item) -> Any:
        """The part of it that an Item covers; all of it, if the Item does not say."""
        return self.outline if item.outline is None else self.outline & self._beside(item)


def _boxes(outline: Any, within: Bounds) -> list[Bounds]:
    """The box of the part of an outline `within` some bounds, or else those of its halves."""
    if not (part := outline & shapely.box(*within)).area:
        return []
    west, south = (math.floor(round(edge * 100, 6)) / 100 for edge in part.bounds[:2])
    east, north = (math.ceil(round(edge * 100, 6)) / 100 for edge in part.bounds[2:])
    width, height, box = east - west, north - south, (west, south, east, north)
    if max(width, height) <= MAX_LOOSE_DEGREES or part.area >= MIN_FILLED * width * height:
        return [box]
    return [each for half in halves(box) for each in _boxes(part, half)]


def halves(box: Bounds) -> tuple[Bounds, Bounds]:
    """A box in degrees, cut across its longer side."""
    west, south, east, north = box
    lon, lat = round((west + east) / 2, 2), round((south + north) / 2, 2)
    if east - west > north - south:
        return (west, south, lon, north), (lon, south, east, north)
    return (west, south, east, lat), (west, lat, east, north)
