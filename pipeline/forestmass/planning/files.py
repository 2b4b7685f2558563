"""A plan's files: tables for the office, waypoints for a receiver, and a map."""

from collections.abc import Mapping
from pathlib import Path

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
from forestmass_tiles.grid import LONLAT, Grid

# For each suffix: GDAL's driver and, where the format has fixed fields, their names for our columns.
_VECTORS: dict[str, tuple[str, dict[str, str] | None]] = {
    ".gpkg": ("GPKG", None),
    ".geojson": ("GeoJSON", None),
    ".gpx": ("GPX", {"plot_id": "name", "plan": "desc"}),
    ".kml": ("KML", {"plot_id": "Name", "plan": "Description"}),
}
MAX_LABELS = 100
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
    from matplotlib.colors import to_rgba_array

    from forestmass.report.map_sheet import PAD, MapFrame, map_sheet
    from forestmass.report.words import Words

    frame, thinned = MapFrame.fit(grid, PICTURE), plan.cells.reasons
    rows, cols = (
        np.arange(dots) * size // dots
        for dots, size in zip((frame.height, frame.width), thinned.shape, strict=True)
    )
    reason = thinned[np.ix_(rows, cols)]
    kind = np.select([reason == MAPPED, is_unseen(reason), reason != OUTSIDE], [0, 1, 2], 3)
    colours = [COLOURS[why] for why in (Reason.MAPPED, Reason.CLOUD, Reason.NOT_FOREST)]
    picture = (to_rgba_array([*colours, "white"]) * 255).round().astype(np.uint8)[kind]
    size = float(np.clip(60 / len(plan.plots) ** 0.5, 1.8, 5))
    with map_sheet(path, frame, picture, Words(language)) as sheet:
        for at, ground in enumerate(("forest", "unseen_forest", "other_ground")):
            if (kind == at).any():
                sheet.swatch(colours[at], phrase(f"planning.{ground}").text(language))
        for drawn, name, marker, colour in (
            (plan.plots, "plot", "o", "black"),
            (plan.reserves, "reserve", "^", "C1"),
        ):
            label = phrase(f"planning.{name}").text(language)
            sheet.points(
                plan.cells.lon[drawn],
                plan.cells.lat[drawn],
                label,
                marker=marker,
                color=colour,
                markersize=size,
            )
        if len(plan.plots) <= MAX_LABELS:
            across, down = grid.pixels(plan.cells.lon[plan.plots], plan.cells.lat[plan.plots], LONLAT)
            places = zip(across * frame.width / grid.width, down * frame.height / grid.height, strict=True)
            for number, (x, y) in enumerate(places, 1):
                sheet.text(PAD + x + 6, sheet.top - y, str(number))
