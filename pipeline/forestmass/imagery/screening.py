"""Finds which of many STAC Items a composite needs, from their cloud bands alone, so that the rest stay unopened."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import shapely

from forestmass.imagery.periods import Period, in_period
from forestmass.imagery.quality import quality_of, quality_wants
from forestmass.imagery.scene import Asset, QualityRule
from forestmass.imagery.sources.deliveries import LOST, Delivery
from forestmass.imagery.sources.files import File
from forestmass.imagery.sources.opener import Opener
from forestmass.imagery.sources.source import key_of
from forestmass.imagery.tally import Tally
from forestmass.imagery.view import Request
from forestmass_tiles.grid import LONLAT, Grid, squares
from forestmass_tiles.grid.patches import window_around
from forestmass_tiles.grid.resample import reaches
from forestmass_tiles.grid.shapes import Shapes, in_pixels
from forestmass_tiles.read.raster import fetch_ahead, open_ahead
from forestmass_tiles.run.runner import on_threads

MANY_SCENES = 40  # with fewer, opening them all is quicker than screening them
MAX_SCREENED_PIXELS = 16_000_000  # over a larger region, opening a scene costs little beside reading it
MAX_SPANNED_PIXELS = 200_000_000_000  # of the bounds of forests that lie far apart
SPARE_VIEWS = 3  # beyond --views, as fill or saturation in the other bands may cost a pixel some
_TILE = 512
_BATCH = 256  # the most cloud bands that are opened at a time


def needed(
    deliveries: Sequence[Delivery], periods: Iterable[Period | None], views: int | None, opener: Opener
) -> list[Delivery]:
    """The deliveries, less the Items of a long list that would add a view to no pixel of the region."""
    kept: set[Delivery] = set()
    for period in periods:
        own = {each for each in deliveries if in_period(each.dates, period)}
        listed = sorted((each for each in deliveries if each in own and _cloud_file(each)), key=_rank)
        if views and len(listed) > MANY_SCENES:
            own -= _unused(listed, views + SPARE_VIEWS, opener)
        kept |= own
    return [each for each in deliveries if each in kept]


def _rank(delivery: Delivery) -> tuple[float, object]:
    cloud = delivery.item.cloud if delivery.item else None
    return 1 if cloud is None else cloud, delivery.dates or ()


def _cloud_file(delivery: Delivery) -> File | None:
    rule = delivery.family.cloud_rule if delivery.item else None
    return next((file for file in delivery.files if rule and key_of(file.label) == key_of(rule.name)), None)


def _cloud_band(opener: Opener, delivery: Delivery) -> tuple[Asset, QualityRule] | None:
    """None if the file is gone or truncated. That is reported later, when the scene is opened."""
    file, rule = _cloud_file(delivery), delivery.family.cloud_rule
    assert file and rule
    try:
        (raster := opener.raster(file.address, None, file.access)).verify()
    except LOST:
        return None
    return Asset(raster), rule


def _unused(deliveries: Sequence[Delivery], views: int, opener: Opener) -> set[Delivery]:
    """The deliveries that add no view to any pixel, when they are taken in this order."""
    unused, days = set(deliveries), Counter(each.dates for each in deliveries)
    grid, tallies, done = None, list[Tally](), 0

    def useful(bands: dict[Delivery, tuple[Asset, QualityRule]], tally: Tally) -> set[Delivery]:
        assert grid
        window, found = tally.request.window, set()
        near = {each: band for each, band in bands.items() if reaches(band[0].raster.grid, grid, window)}
        fetch_ahead(quality_wants(list(near.values()), grid, window, tally.open))
        for each, band in near.items():
            if not tally.open.any():
                break
            overpass = each.dates if days[each.dates] > 1 else None
            if tally.add(quality_of([band], grid, window, tally.open), overpass) is not None:
                found.add(each)
        return found

    while (tallies or not grid) and (batch := deliveries[done : done + min(max(done, MANY_SCENES), _BATCH)]):
        done += len(batch)
        open_ahead((file.address, file.access) for file in map(_cloud_file, batch) if file)
        opened = on_threads(partial(_cloud_band, opener), batch, 1)
        bands = {each: band for each, band in zip(batch, opened, strict=True) if band}
        unused -= set(batch) - set(bands)
        if bands and not grid:
            first, _ = next(iter(bands.values()))
            grid, tallies = _empty_tallies(deliveries, first.raster.grid, opener, views)
            if not tallies:
                return set()
        unused = unused.difference(*on_threads(partial(useful, bands), tallies, None))
        tallies = [tally for tally in tallies if tally.open.any()]
    return unused


def _empty_tallies(
    deliveries: Sequence[Delivery], like: Grid, opener: Opener, views: int
) -> tuple[Grid, list[Tally]]:
    """A grid over the region or else the Items, and each tile's tally. There are no tallies if it is too large."""
    if opener.area:
        outline = opener.area.outline
    elif all(outlines := [each.item and each.item.outline for each in deliveries]):
        outline = shapely.geometrycollections(outlines).convex_hull
    else:
        return like, []
    lon, lat = shapely.get_coordinates(outline).T
    grid = like.crop(window_around(like, lon, lat, LONLAT))
    if grid.width * grid.height > MAX_SPANNED_PIXELS:
        return grid, []
    shape = Shapes.of(in_pixels(np.array([outline]), LONLAT, grid))
    touched = shape.touched(grid.window, _TILE)
    if min(grid.width * grid.height, touched.sum() * _TILE**2) > MAX_SCREENED_PIXELS:
        return grid, []
    tiles = squares(grid.window, _TILE, touched)
    inside = ((window, shape.cut(window, np.array([0])).cover() > 0) for window in tiles)
    return grid, [Tally(Request(window, pixels, pixels), views) for window, pixels in inside]
