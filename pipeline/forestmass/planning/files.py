"""A plan's files: tables for the office, waypoints for a receiver, and a map."""

from collections.abc import Iterator, Mapping
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely

from forestmass.estimate.ledger import is_unseen
from forestmass.notices import phrase
from forestmass.planning.candidates import PICTURE
from forestmass.planning.draw import Plan
from forestmass.predictors.stack import OUTSIDE
from forestmass.reasons import COLOURS, MAPPED, Reason
from forestmass.tables import write_table
from forestmass.tables.writing import Column
from forestmass_tiles.grid import LONLAT, Array, Grid

if TYPE_CHECKING:
    from forestmass.report.map_sheet import Panel

# For each suffix: GDAL's driver and, where the format has fixed fields, their names for our columns.
_VECTORS: dict[str, tuple[str, dict[str, str] | None]] = {
    ".gpkg": ("GPKG", None),
    ".geojson": ("GeoJSON", None),
    ".gpx": ("GPX", {"plot_id": "name", "plan": "desc"}),
    ".kml": ("KML", {"plot_id": "Name", "plan": "Description"}),
}
WIDTH, MAX_LABELS = 910, 100  # of the map, in dots; and the most plots that it numbers
MARK_DOTS, LETTER_DOTS, LINE_DOTS = 6, 10, 13  # a mark's radius, and a label's letter and height
SUFFIXES = (".csv", ".xlsx", ".tsv", *_VECTORS)


def write_plots(path: Path, columns: Mapping[str, Column]) -> None:
    """Write plots in the format that the suffix names."""
    if path.suffix.lower() not in _VECTORS:
        write_table(path, columns)
        return
    from pyogrio import raw

    driver, fields = _VECTORS[path.suffix.lower()]
    fields = fields or {name: name for name in columns}
    raw.write(
        path,
        shapely.to_wkb(shapely.points(columns["lon"], columns["lat"])),
        [np.array(cells, object) if isinstance(cells := columns[name], list) else cells for name in fields],
        list(fields.values()),
        layer="plots",
        driver=driver,
        geometry_type="Point",
        crs=LONLAT,
        dataset_options={"VERSION": "1.2"} if driver == "GPKG" else None,  # older QGIS warns of a later one
    )


def draw_map(path: Path, grid: Grid, plan: Plan, language: str) -> None:
    """The plots and the reserves on the forest."""
    from forestmass.report.map_sheet import frames_of, map_sheet
    from forestmass.report.words import Words

    parts, thinned = zip(*plan.cells.pictures, strict=True)
    frames = frames_of(grid, parts, PICTURE)
    kinds = [_kinds(each, frame.height, frame.width) for each, frame in zip(thinned, frames, strict=True)]
    colours = [COLOURS[why] for why in (Reason.MAPPED, Reason.CLOUD, Reason.NOT_FOREST)]
    palette = np.array([list(bytes.fromhex(colour[1:])) for colour in (*colours, "#ffffff")], np.uint8)
    legend, panels = map_sheet(frames, [palette[kind] for kind in kinds], WIDTH, Words(language))
    for at, ground in enumerate(("forest", "unseen_forest", "other_ground")):
        if any((kind == at).any() for kind in kinds):
            legend.swatch(colours[at], phrase(f"planning.{ground}").text(language))
    for panel in panels:
        _mark_plots(panel, plan, language)
    path.write_bytes(legend.sketch.png())


def _kinds(thinned: Array, height: int, width: int) -> Array:
    """For each dot: 0 for forest, 1 for unseen forest, 2 for other ground, and 3 outside the region."""
    rows, cols = (
        np.arange(dots) * size // dots for dots, size in zip((height, width), thinned.shape, strict=True)
    )
    reason = thinned[np.ix_(rows, cols)]
    return np.select([reason == MAPPED, is_unseen(reason), reason != OUTSIDE], [0, 1, 2], 3)


def _mark_plots(panel: "Panel", plan: Plan, language: str) -> None:
    from forestmass.report.sketch import DOT, ORANGE, TRIANGLE

    size = np.clip(125 / len(plan.plots) ** 0.5, 4, 10.5)
    for drawn, name, shape, colour in (
        (plan.plots, "plot", DOT, "black"),
        (plan.reserves, "reserve", 1.3 * TRIANGLE, ORANGE),
    ):
        lon, lat, label = plan.cells.lon[drawn], plan.cells.lat[drawn], phrase(f"planning.{name}")
        panel.points(lon, lat, label.text(language), size * shape, colour, colour)
    if len(plan.plots) <= MAX_LABELS:
        drawn, dots = np.r_[plan.plots, plan.reserves[:MAX_LABELS]], panel.frame.dots
        labels = [str(n + 1) for n in range(len(plan.plots))] + [f"R{n + 1}" for n in range(MAX_LABELS)]
        across, down = dots.pixels(plan.cells.lon[drawn], plan.cells.lat[drawn], LONLAT)
        own, marks = dots.holds(across, down), np.column_stack([panel.left + across, panel.top + down])
        for place in _placed(list(compress(labels, own)), marks[own]):
            panel.sketch.text(*place)


def _placed(labels: list[str], marks: Array) -> Iterator[tuple[float, float, str]]:
    """Each mark's label with its left end: to the right of it, or else on the side with most room."""
    taken = np.column_stack([marks, np.full(len(marks), MARK_DOTS)])  # x, y and half the width
    for label, mark in zip(labels, marks, strict=False):
        half = len(label) * LETTER_DOTS / 2
        aside = half + MARK_DOTS
        sides = mark + np.array([[aside, 0], [-aside, 0], [0, LINE_DOTS], [0, -LINE_DOTS]])
        apart = np.abs(sides[:, None] - taken[:, :2])
        room = np.maximum(apart[..., 0] - half - taken[:, 2], apart[..., 1] - LINE_DOTS).min(axis=1)
        x, y = sides[np.where(sides[:, 0] < half, -np.inf, room.round(1).clip(max=0)).argmax()]
        taken = np.vstack([taken, [x, y, half]])
        yield x - half, y, label
