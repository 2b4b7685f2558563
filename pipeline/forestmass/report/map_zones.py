"""The zones on a map: their outlines, and their names, placed so that none covers another."""

import math
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping

import numpy as np
import shapely
from rasterio.features import shapes

from forestmass.field.vectors import Polygons
from forestmass.report.map_sheet import Panel, half_label
from forestmass.report.sketch import can_draw
from forestmass.report.styles import MapZones
from forestmass.report.words import Words
from forestmass_tiles.grid import Array, Grid, within
from forestmass_tiles.grid.resample import fineness
from forestmass_tiles.grid.shapes import in_pixels
from forestmass_tiles.read.classes import RasterClasses
from forestmass_tiles.read.mosaic import Mosaic

# Set by eye, on the printed page.
MAX_DRAWN, MAX_NAMED = 5000, 40
MAX_INK = 0.15  # of the picture's dots: more outline than this hides the map
LINE_EMS, MAX_LINES = 12, 3  # of a name
LETTER_EM = 0.66  # a generous mean width of a Latin letter; a Chinese character is one em
LEADER_DOTS = (12, 30, 55, 85, 120)  # how far a name may stand from its zone
MAX_READ = 200_000_000  # pixels of a raster of zones: about a second's reading


def label_of(name: str, row: int) -> str:
    """A zone's name in short lines. One that is too long, or that our fonts lack, goes by its row in the table.

    >>> label_of("Powder River Ranger District", 0), label_of("思茅区" * 20, 2)
    ('Powder River\\nRanger District', '#3')
    """
    lines = textwrap.wrap(name, int(LINE_EMS * len(name) / (_ems(name) or 1)) or 1)
    return "\n".join(lines) if 0 < len(lines) <= MAX_LINES and can_draw("".join(lines)) else f"#{row + 1}"


def keyed(name: str, row: int) -> str:
    """A zone's name for a table, after its key if the map shows that in its place."""
    return f"{key} {name}" if label_of(name, row) == (key := f"#{row + 1}") else name


def _ems(text: str) -> float:
    return sum(1 if unicodedata.east_asian_width(letter) in "WF" else LETTER_EM for letter in text)


def outline_zones(panel: Panel, zones: MapZones, inside: Array, words: Words) -> Array:
    """Draw the zones, and return the outlines of those that may be named. `inside` marks the region's dots."""
    rows = _largest_first(zones)
    outlines = _outlines(zones, rows, panel.frame.dots, inside) if len(rows) <= MAX_DRAWN else None
    if outlines is None or shapely.length(outlines).sum() / 2 > MAX_INK * inside.size:
        panel.legend.entry(words("figure.zones_too_fine"))
        return np.empty(0, object)
    if len(rings := shapely.get_rings(shapely.get_parts(shapely.get_parts(outlines)))):
        lines = [shapely.get_coordinates(ring) for ring in rings]
        panel.outlines(lines, words("figure.zone"), thin=len(rows) > MAX_NAMED)
    return outlines[:MAX_NAMED]


def name_zones(outlines: Mapping[Panel, Array], zones: MapZones, words: Words) -> None:
    """Name the zones with most forest, and say in the legend if others go without."""
    rows, legend = _largest_first(zones), next(iter(outlines)).legend
    labels = [label_of(zones.domains.names[row], row) for row in rows[:MAX_NAMED]]
    named = {at for panel, each in outlines.items() for at in _place_labels(panel, each, labels)}
    if 0 < len(named) < len(rows):
        legend.entry(words("figure.zones_named", named=len(named), count=len(rows)))
    if any(labels[at] == f"#{rows[at] + 1}" for at in named):
        legend.entry(words("figure.zone_key"))


def _largest_first(zones: MapZones) -> Array:
    """The table's rows of the zones in the region, by their forest."""
    rows = np.argsort(-zones.domains.sums.forest_ha, kind="stable")
    return np.asarray(rows[zones.domains.sums.area_ha[rows] > 0])


def _outlines(zones: MapZones, rows: Array, dots: Grid, inside: Array) -> Array | None:
    """The polygons of some zones, in dots, cut to the region. None for a raster too large or finely mixed."""

    def placed(geometry: Array, crs: str) -> Array:
        return np.asarray(shapely.make_valid(shapely.simplify(in_pixels(geometry, crs, dots), 0.3)))

    file, region = zones.boundaries.zones, zones.boundaries.region
    if isinstance(file, Polygons):
        edge = shapely.box(0, 0, dots.width, dots.height)
        if region:
            edge = edge.intersection(placed(np.array([region.outline]), region.crs)[0])
        return np.asarray(shapely.intersection(placed(file.geometry[rows], file.crs.to_wkt()), edge))
    assert file
    if _pixels_under(file, dots) > MAX_READ:  # not before, as overviews may have averaged the classes
        file = Mosaic(tuple(raster.coarsened(min(fineness(raster.grid, dots))) for raster in file.rasters))
    if _pixels_under(file, dots) > MAX_READ:
        return None
    classes, codes, zone = RasterClasses(file, dots), zones.domains.codes, np.zeros(inside.shape, np.int32)
    for window in dots.tiles(128):  # each dot may span many pixels
        found = classes.read(window)
        known = found.known & np.isin(found.codes, codes)
        zone[within(window, dots.window)] = (np.searchsorted(codes, found.codes) + 1) * known
    zone *= inside
    if sum(np.count_nonzero(np.diff(zone, axis=axis)) for axis in (0, 1)) > MAX_INK * zone.size:
        return None
    parts: dict[int, list[shapely.Polygon]] = {}
    for outline, value in shapes(zone, zone > 0):
        parts.setdefault(int(value) - 1, []).append(shapely.geometry.shape(outline))
    return np.array([shapely.MultiPolygon(parts.get(row, [])) for row in rows], object)


def _pixels_under(mosaic: Mosaic, dots: Grid) -> float:
    """About how many of its pixels the dots cover."""
    grids = [raster.grid for raster in mosaic.rasters]
    covered = math.prod(fineness(grids[0], dots)) * dots.width * dots.height  # the first is the finest
    return min(covered, sum(grid.width * grid.height for grid in grids))


def _place_labels(panel: Panel, outlines: Array, labels: list[str]) -> set[int]:
    """Each label goes in the first free place, if there is one. Returns the indices of those that found one."""
    frame = shapely.box(0, 0, panel.frame.width, panel.frame.height)
    shown = np.flatnonzero(shapely.area(outlines) > 0)
    circles = [_widest_part(outlines[at], outlines) for at in shown]
    marks = [shapely.Point(centre).buffer(4) for centre, _ in circles]
    taken, named = shapely.Polygon(), set()
    for at, (label, (centre, radius)) in enumerate(zip([labels[at] for at in shown], circles, strict=True)):
        half = half_label(label)
        obstacles = [taken, *marks[:at], *marks[at + 1 :]]
        for place, is_outside in _places(centre, radius, half):
            box = shapely.box(*place - half, *place + half)
            leader = shapely.LineString([centre, place])
            if frame.contains(box) and not (
                shapely.intersects(box, obstacles).any() or leader.crosses(taken)
            ):
                panel.label(place, label, centre if is_outside else None)
                taken = shapely.union_all([taken, box, leader.buffer(1)])
                named.add(shown[at])
                break
    return named


def _widest_part(zone: shapely.Geometry, zones: Array) -> tuple[Array, float]:
    """The centre and radius of the largest circle in a zone, clear of any smaller zones that lie within it."""
    zone = zone.buffer(0)  # without the lines that cutting it may leave
    smaller = zones[(shapely.area(zones) < 0.9 * zone.area) & shapely.intersects(zones, zone)]
    own = zone.difference(shapely.union_all(shapely.buffer(smaller, 0))) if len(smaller) else zone
    radius = shapely.maximum_inscribed_circle(
        own if own.area > 0.1 * zone.area else zone, zone.area**0.5 / 50
    )
    return shapely.get_coordinates(radius)[0], radius.length


def _places(centre: Array, radius: float, half: Array) -> Iterator[tuple[Array, bool]]:
    """Where a label of twice `half` may stand, best first, and whether it needs a leader line there."""
    if radius > half[1]:
        for shift in (0, -0.5, 0.5):
            yield centre + np.array([0, shift * radius]), False
    for reach in LEADER_DOTS:
        for angle in np.radians(np.arange(0, 360, 20) + 90):
            yield centre + (half + reach) * np.array([np.cos(angle), np.sin(angle)]), True
