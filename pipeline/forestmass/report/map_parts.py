"""The parts of a region that lie so far apart that one map of them all would show specks."""

import numpy as np
from rasterio.windows import Window

from forestmass.report.words import Words
from forestmass.site import Site
from forestmass_tiles.grid import LONLAT, Array, Grid, around, overlap, padded
from forestmass_tiles.grid.shapes import in_pixels

MAX_PANELS = 9
MIN_GAIN = 3  # more panels must enlarge the map so many times
_MARGIN = 0.04  # of a part's longer side


def parts_of(site: Site) -> list[Window]:
    """The window of each panel of a site's maps. Mostly there is one, the whole grid."""
    grid = site.grid
    if region := site.boundaries.region:
        import shapely

        envelopes = shapely.envelope(shapely.get_parts(region.outline))
        return panels(grid, shapely.bounds(in_pixels(envelopes, region.crs, grid)))
    outlines = np.array([grid.pixels(*source.outline(grid.crs)) for source in site.sources])
    return panels(grid, np.hstack([outlines.min(axis=2), outlines.max(axis=2)]))


def place_of(part: Grid, words: Words) -> str:
    """A part goes by the latitude and longitude of its centre."""
    lon, lat = map(float, part.world(part.width / 2, part.height / 2, LONLAT))
    return f"{words.latitude(lat, 1)} {words.longitude(lon, 1)}"


def panels(grid: Grid, boxes: Array) -> list[Window]:
    """Windows that hold all the boxes (left, top, right, bottom), from west to east.

    The largest group of boxes is cut at its widest gap, again and again.
    """
    boxes = np.nan_to_num(boxes).clip(0, [grid.width, grid.height] * 2)
    groups = [boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]]
    best, best_span = [grid.window], float(max(grid.width, grid.height))
    while len(groups) < MAX_PANELS and (halves := _cut(groups[-1])):
        groups = sorted([*groups[:-1], *halves], key=_span)
        if MIN_GAIN * (span := _span(groups[-1]) * np.ceil(len(groups) ** 0.5)) < best_span:
            best, best_span = [_window(grid, group) for group in groups], span
    return sorted(best, key=lambda window: window.flatten())


def _span(boxes: Array) -> float:
    return float((boxes[:, 2:].max(axis=0) - boxes[:, :2].min(axis=0)).max())


def _cut(boxes: Array) -> list[Array]:
    """The boxes on each side of the widest gap, across or down. Nothing if there is no gap."""
    halves, widest = [], 0
    for axis in (0, 1) if len(boxes) > 1 else ():
        ordered = boxes[boxes[:, axis].argsort()]
        gaps = ordered[1:, axis] - np.maximum.accumulate(ordered[:-1, axis + 2])
        if gaps.max() > widest:
            halves, widest = np.split(ordered, [gaps.argmax() + 1]), gaps.max()
    return halves


def _window(grid: Grid, boxes: Array) -> Window:
    return overlap(padded(around(boxes[:, 0::2], boxes[:, 1::2]), int(_MARGIN * _span(boxes))), grid.window)
