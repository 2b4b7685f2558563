"""Searches that pass a limit, ours or the server's, on a STAC API on loopback. The Items are synthetic."""

import json
import random
from datetime import date, timedelta
from pathlib import Path

import pytest
import shapely

from forestmass import InputError
from forestmass.field.region import Region
from forestmass.imagery.sources import searching
from forestmass.imagery.sources.catalogues import CatalogueSearch
from forestmass.imagery.sources.listed import listed_tiles
from forestmass.imagery.sources.stac import Area
from forestmass.options.imagery import ImageryOptions
from servers import API, serving

YEAR = date(2024, 1, 1), date(2024, 12, 31)
LAND = Area(shapely.box(100.1, 20.1, 106.9, 22.9))


def tiles(days, across=7, down=3):
    """Items of one degree, on some days of 2024, in no order."""
    items = [
        {
            "type": "Feature",
            "id": f"{west}_{south}_{day}",
            "collection": "tiles",
            "bbox": (box := [west, south, west + 1, south + 1]),
            "geometry": json.loads(shapely.to_geojson(shapely.box(*box))),
            "properties": {"datetime": f"{YEAR[0] + timedelta(day)}T23:59:00Z"},
            "assets": {"data": {"href": f"/{west}_{south}.tif"}},
        }
        for west in range(100, 100 + across)
        for south in range(20, 20 + down)
        for day in days
    ]
    random.Random(0).shuffle(items)
    return items


@pytest.fixture
def api(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(tmp_path, filters=True, page=25) as server:
        yield server


def found(api, period=YEAR, area=LAND):
    return [item.id for item in CatalogueSearch.of("stac:tiles", api.url + API, area).items(period)]


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize(
    ("stops_at", "page", "ours"),
    [(None, 25, 5000), (None, 25, 40), (50, 25, 5000), (14, 7, 5000), (10, 25, 5000)],
)
@pytest.mark.parametrize(("days", "period"), [(range(0, 366, 73), YEAR), ([5], None), ([5], YEAR)])
def test_every_item_is_found_once_whatever_the_limit(
    api, monkeypatch, caplog, counts, stops_at, page, ours, days, period
):
    monkeypatch.setattr(searching, "MAX_PAGED", ours)
    api.items, api.counts, api.stops_at, api.page = tiles(days), counts, stops_at, page
    assert found(api, period) == sorted(item["id"] for item in api.items)
    assert "missing" not in caplog.text
    assert max(int(body.get("token", 0)) for body in api.searches) <= ours


def test_a_search_within_the_limits_is_made_once(api):
    api.items = tiles([5])
    assert len(found(api)) == 21 and len(api.searches) == 1


def test_a_list_that_splitting_cannot_complete_is_warned_of(api, caplog):
    api.items, api.filters, api.counts, api.stops_at = tiles([5]), False, True, 10
    assert len(found(api)) == 10 and len(api.searches) == 3
    assert "21 Items match a search, and gives only 10" in caplog.text


@pytest.mark.parametrize(("counts", "requests"), [(True, 1), (False, 3)])
def test_too_many_items_are_refused_as_soon_as_that_is_known(api, monkeypatch, counts, requests):
    monkeypatch.setattr(searching, "MAX_ITEMS", 60)
    api.items, api.counts = tiles(range(10)), counts
    with pytest.raises(InputError, match=r"v1: over 60 Items match.*Narrow --dates"):
        found(api)
    assert len(api.searches) == requests


def test_parts_far_apart_are_searched_apart(api):
    api.items = tiles([5], 20, 10)
    parts = shapely.MultiPolygon(
        [shapely.box(100.4, 20.4, 100.5, 20.5), shapely.box(119.4, 29.4, 119.5, 29.5)]
    )
    area = Area.of(Region(Path("r"), parts, "EPSG:4326"))
    files = listed_tiles("stac:tiles", ImageryOptions(catalog=api.url + API), area, None)
    assert [file.name for file in files] == ["100_20.tif", "119_29.tif"]
    assert [body["bbox"] for body in api.searches] == [
        [100.39, 20.39, 100.51, 20.51],
        [119.39, 29.39, 119.51, 29.51],
    ]


def test_the_boxes_of_a_long_thin_country_hold_it_and_little_else():
    outline = shapely.LineString([(170, -45), (185, -15)]).buffer(1)  # across the antimeridian
    boxes = [shapely.box(w % 360, s, w % 360 + e - w, n) for w, s, e, n in Area(outline).boxes]
    assert (outline - shapely.union_all(boxes)).area < 1e-9
    assert sum(box.area for box in boxes) < 2 * outline.area
