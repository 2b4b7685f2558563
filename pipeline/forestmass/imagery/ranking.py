"""The order in which scenes serve a composite, and which of a long list it needs at all."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import shapely

from forestmass.errors import InputError
from forestmass.field.region import Region
from forestmass.imagery.periods import Period, in_period
from forestmass.imagery.quality import quality_of, quality_wants
from forestmass.imagery.scene import BANDS, Asset, Quality, Scene
from forestmass.imagery.sources.deliveries import LOST, Delivery
from forestmass.imagery.sources.files import File
from forestmass.imagery.sources.opener import Opener
from forestmass.imagery.sources.source import key_of
from forestmass.imagery.sources.stac import Item
from forestmass.imagery.sources.values import patches
from forestmass.imagery.tally import ALL, Tally
from forestmass.imagery.view import Request, Viewer
from forestmass.options.imagery import DEFAULT_VIEWS, ImageryOptions
from forestmass.reasons import Reason
from forestmass_tiles.compiled import F32
from forestmass_tiles.grid import LONLAT, Grid, around
from forestmass_tiles.raster import fetch_ahead, open_ahead
from forestmass_tiles.resample import reaches
from forestmass_tiles.runner import on_threads
from forestmass_tiles.shapes import Shapes, in_pixels

MANY_SCENES = 40  # fewer are opened sooner than they are screened
MAX_SCREENED_PIXELS = 16_000_000  # over a larger region, opening a scene costs little beside reading it
SPARE_VIEWS = 3  # for those that a scene's other bands take away
_BATCH = 256  # scenes, at most
Screen = tuple[Delivery, Quality]


def most_views(options: ImageryOptions) -> int | None:
    """What --views says. None is all."""
    text = (options.views or str(DEFAULT_VIEWS)).strip().lower()
    if text != "all" and not (text.isdecimal() and 0 < int(text) < ALL - SPARE_VIEWS):
        raise InputError(f"--views {options.views}: give a whole number from 1 up, or all.")
    return None if text == "all" else int(text)


def ranked(
    scenes: Sequence[Scene], views: int | None, region: Region | None, *, may_read: bool
) -> list[Scene]:
    """The scenes of one composite. If a pixel may have more than it takes, each has its share of cloud."""
    if views and len({scene.overpass or at for at, scene in enumerate(scenes)}) > views:
        shares = on_threads(partial(_cloud, region, may_read), scenes, None)
        scenes = [replace(scene, cloud=share) for scene, share in zip(scenes, shares, strict=True)]
    return [replace(scene, most_views=views) for scene in scenes]


def _cloud(region: Region | None, may_read: bool, scene: Scene) -> float:
    """As its Item states it; or else the share of a sample, over the region, that shows neither land nor water."""
    stated = Item(dict(scene.item), "").cloud if scene.item else None
    if stated is not None or not may_read:
        return stated or 0
    viewer, counts = (
        Viewer.of(scene, [band for band in BANDS if band in scene.bands], scene.grid),
        np.zeros(256),
    )
    for window in patches(scene.grid, region, 4):
        view = viewer.view(Request(window, *np.ones((2, window.height, window.width), bool)))
        if scene.cloud_above or not viewer.tells_fill:
            view.read(np.empty((len(viewer.scale), window.height, window.width), F32), as_stored=False)
        counts += np.bincount(view.reasons().ravel(), minlength=256)
    imaged = counts[: Reason.NO_SCENE].sum()
    return float(counts[Reason.CLOUD : Reason.NO_SCENE].sum() / imaged) if imaged else 1


def needed(
    deliveries: Sequence[Delivery], periods: Iterable[Period | None], views: int | None, opener: Opener
) -> list[Delivery]:
    """All but those of many Items that, by their quality bands, would add nothing to any pixel of the region."""
    spare = {id(each) for each in deliveries}
    for period in periods:
        own = [each for each in deliveries if in_period(each.dates, period)]
        listed = [(each, each.item) for each in own if each.item and _screen_file(each)]
        listed.sort(key=lambda pair: (1 if pair[1].cloud is None else pair[1].cloud, pair[1].dates or ()))
        unused = (
            _unused([each for each, _ in listed], views, opener) if views and listed[MANY_SCENES:] else set()
        )
        spare -= set(map(id, own)) - unused
    return [each for each in deliveries if id(each) not in spare]


def _screen_file(delivery: Delivery) -> File | None:
    rule = delivery.source.screen
    return next((file for file in delivery.files if rule and key_of(file.label) == key_of(rule.name)), None)


def _screen(opener: Opener, delivery: Delivery) -> Quality:
    """Empty for one that is lost, which opening the scene reports."""
    file, rule = _screen_file(delivery), delivery.source.screen
    assert file and rule
    try:
        (raster := opener.raster(file.address, None, file.access)).verify()
    except LOST:
        return ()
    return ((Asset(raster), rule),)


def _unused(deliveries: Sequence[Delivery], views: int, opener: Opener) -> set[int]:
    """The ids of those that add nothing, as they are taken in this order."""
    unused, days = set(map(id, deliveries)), Counter(each.dates for each in deliveries)
    grid, tallies, done = None, list[Tally](), 0

    def counted(screens: list[Screen], tally: Tally) -> set[int]:
        assert grid
        window, found = tally.request.window, set()
        near = [
            (each, quality) for each, quality in screens if reaches(quality[0][0].raster.grid, grid, window)
        ]
        fetch_ahead(want for _, quality in near for want in quality_wants(quality, grid, window, tally.open))
        for each, quality in near:
            overpass = each.dates if days[each.dates] > 1 else None
            if (
                tally.open.any()
                and tally.add(quality_of(quality, grid, window, tally.open), overpass) is not None
            ):
                found.add(id(each))
        return found

    while (tallies or not grid) and (batch := deliveries[done : done + min(max(done, MANY_SCENES), _BATCH)]):
        done += len(batch)
        open_ahead((file.address, file.access) for file in map(_screen_file, batch) if file)
        opened = list(zip(batch, on_threads(partial(_screen, opener), batch, 1), strict=True))
        unused -= {id(each) for each, quality in opened if not quality}
        if (screens := [pair for pair in opened if pair[1]]) and not grid:
            grid, tallies = _ground(deliveries, screens[0][1][0][0].raster.grid, opener, views + SPARE_VIEWS)
            if not tallies:
                return set()
        unused = unused.difference(*on_threads(partial(counted, screens), tallies, None))
        tallies = [tally for tally in tallies if tally.open.any()]
    return unused


def _ground(
    deliveries: Sequence[Delivery], like: Grid, opener: Opener, views: int
) -> tuple[Grid, list[Tally]]:
    """A grid over the region, or else over the Items, and a tally for each tile. None if it is too large."""
    outlines = (
        [opener.area.outline] if opener.area else [each.item and each.item.outline for each in deliveries]
    )
    if not all(outlines):
        return like, []
    outline = outlines[0] if opener.area else shapely.geometrycollections(outlines).convex_hull
    lon, lat = shapely.get_coordinates(outline).T
    corners = like.pixels(lon, lat, LONLAT)
    grid = like.crop(around(*np.clip(np.nan_to_num(corners), -1e9, 1e9)))
    if grid.width * grid.height > MAX_SCREENED_PIXELS:
        return grid, []
    shape = Shapes.of(in_pixels(np.array([outline]), LONLAT, grid))
    inside = ((window, shape.cut(window, np.array([0])).cover() > 0) for window in grid.tiles(512))
    return grid, [Tally(Request(window, pixels, pixels), views) for window, pixels in inside]
