"""The report's maps: any published raster in its style, with the plots and the zones."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from forestmass.reasons import MASKED_OUT, NO_DATA, Reason
from forestmass.report.formats import tick_label
from forestmass.report.map_sheet import MapFrame, Panel, frames_of, map_sheet
from forestmass.report.map_zones import name_zones, outline_zones
from forestmass.report.plot_list import PlotList
from forestmass.report.sketch import CROSS, DOT, ORANGE
from forestmass.report.styles import LARGE, MapFigure, NamedClasses, Ramp
from forestmass.report.words import Words
from forestmass_tiles.grid import Array, Grid

BLANKS = {"page.ledger_masked_out": (MASKED_OUT, "#e4e4e4"), "page.ledger_no_data": (NO_DATA, "#7f93b5")}
STRETCH = (1, 99)  # percentiles: a few extreme pixels must not flatten the colours
WIDTH = 910  # dots


def map_figure(
    paths: Mapping[str, Path], figure: MapFigure, grid: Grid, parts: Sequence[Window], words: Words
) -> bytes:
    """The PNG of one of the rasters at `paths`, with a panel for each of the grid's `parts`."""
    dots = figure.dots if len(parts) == 1 else LARGE
    frames, style, width = frames_of(grid, parts, dots), figure.style, WIDTH + dots - figure.dots
    values, flags, shown = zip(*(_read(paths, figure, frame) for frame in frames), strict=True)
    if isinstance(style, Ramp):
        ticks, labels = _ticks(
            style, np.concatenate([each[at] for each, at in zip(values, shown, strict=True)])
        )
        palette = _palette(dict(enumerate(style.shades(256))))
        values = tuple(((each - ticks[0]) * (255 / (ticks[-1] - ticks[0]))).clip(0, 255) for each in values)
    else:
        palette = _palette({value: colour for value, (_, colour) in style.classes.items()})
    blanks = _palette({why: colour for reasons, colour in BLANKS.values() for why in reasons})
    pictures = [
        np.vstack([blanks, palette]).take(np.where(at, each.astype(np.int16) + 256, why), axis=0)
        for each, why, at in zip(values, flags, shown, strict=True)
    ]
    legend, panels = map_sheet(frames, pictures, width, words)
    if isinstance(style, NamedClasses):
        for name, colour in style.classes.values():
            legend.swatch(colour, words.heading(name))
    else:
        title = words.titled(style.title, style.unit)
        legend.ramp(title if legend.fits(title) else words.unit(style.unit), palette, labels)
    for code, (reasons, colour) in BLANKS.items():
        if any(((why >= min(reasons).value) & (why <= max(reasons).value)).any() for why in flags):
            legend.swatch(colour, words(code))
    outlines = {}
    for panel, why in zip(panels, flags, strict=True):
        if figure.zones:
            outlines[panel] = outline_zones(panel, figure.zones, why != Reason.OUTSIDE_REGION.value, words)
        if figure.plots:
            _mark_plots(panel, figure.plots, words)
    if figure.zones:
        name_zones(outlines, figure.zones, words)
    return legend.sketch.png()


def _read(paths: Mapping[str, Path], figure: MapFigure, frame: MapFrame) -> tuple[Array, Array, Array]:
    """A frame's values, the flags that colour ground with none, and where the values show."""
    values = figure.values(frame.read(paths[figure.raster]))
    flags = np.zeros(values.shape, np.uint8)
    if figure.raster != "flags" and "flags" in paths:
        flags = frame.read(paths["flags"]).data[0]
    return np.ma.getdata(values), flags, ~np.ma.getmaskarray(values) & (flags < min(MASKED_OUT).value)


def _ticks(ramp: Ramp, values: Array) -> tuple[list[float], list[str]]:
    """Round values along a ramp, and their labels, which say if values lie beyond its ends."""
    # A few scattered pixels of forest can all fall between those of an overview.
    low, high = np.percentile(values[:: 1 + len(values) // 20_000], STRETCH) if len(values) else (0, 1)
    ticks = ramp.ticks(low, high)
    first, *middle, last = map(tick_label, ticks)
    below, above = bool((values < ticks[0]).any()), bool((values > ticks[-1]).any())
    return ticks, ["≤ " * below + first, *middle, "≥ " * above + last]


def _palette(colours: Mapping[int, str]) -> Array:
    """A colour for each byte: white, unless it is given."""
    palette = np.full((256, 3), 255, np.uint8)
    for value, colour in colours.items():
        palette[value] = list(bytes.fromhex(colour[1:]))
    return palette


def _mark_plots(panel: Panel, plots: PlotList, words: Words) -> None:
    lon, lat, used = plots.lon, plots.lat, plots.used
    size = np.clip(125 / len(lon) ** 0.5, 4, 10.5)
    panel.points(lon[used], lat[used], words("figure.plot"), size * DOT, "white", "black")
    panel.points(lon[~used], lat[~used], words("figure.excluded"), 1.6 * size * CROSS, ORANGE, "white")
