"""The report's maps: any published raster in its style, with the plots and the zones."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_rgba

from forestmass.reasons import MASKED_OUT, NO_DATA, Reason
from forestmass.report.formats import tick_label
from forestmass.report.map_sheet import WIDTH, MapFrame, Sheet, map_sheet
from forestmass.report.map_zones import draw_zones
from forestmass.report.plot_list import PlotList
from forestmass.report.styles import MapFigure, NamedClasses, Ramp
from forestmass.report.words import Words
from forestmass_tiles.grid import Array, Grid

BLANKS = {"page.ledger_masked_out": (MASKED_OUT, "#e4e4e4"), "page.ledger_no_data": (NO_DATA, "#7f93b5")}
STRETCH = (1, 99)  # percentiles: a few extreme pixels must not flatten the colours
_LETTER = 9  # dots


def map_figure(paths: Mapping[str, Path], figure: MapFigure, grid: Grid, words: Words) -> bytes:
    """The PNG of one of the rasters at `paths`. Ground with no value is coloured by the flags, if there are any."""
    frame, style = MapFrame.fit(grid, figure.dots), figure.style
    values = figure.values(frame.read(paths[figure.raster]))
    flags = np.zeros(values.shape, np.uint8)
    if figure.raster != "flags" and "flags" in paths:
        flags = frame.read(paths["flags"]).data[0]
    shown = ~np.ma.getmaskarray(values) & (flags < min(MASKED_OUT).value)
    values = np.ma.getdata(values)
    blanks = _palette({why: colour for reasons, colour in BLANKS.values() for why in reasons})
    if isinstance(style, Ramp):
        ticks, labels = _ticks(style, values[shown])
        palette = LinearSegmentedColormap.from_list("", style.colours)(np.arange(256), bytes=True)
        values = ((values - ticks[0]) * (255 / (ticks[-1] - ticks[0]))).clip(0, 255)
    else:
        palette = _palette({value: colour for value, (_, colour) in style.classes.items()})
    rgba = np.vstack([blanks, palette]).take(np.where(shown, values.astype(np.int16) + 256, flags), axis=0)
    with map_sheet(png := BytesIO(), frame, rgba, words) as sheet:
        if isinstance(style, NamedClasses):
            for name, colour in style.classes.values():
                sheet.swatch(colour, words.heading(name))
        else:
            title = words.titled(style.title, style.unit)
            title = title if len(title) <= (WIDTH - sheet.left) / _LETTER else words.unit(style.unit)
            sheet.ramp(title, palette, dict(zip(np.linspace(0, 1, len(labels)), labels, strict=True)))
        for code, (reasons, colour) in BLANKS.items():
            if ((flags >= min(reasons).value) & (flags <= max(reasons).value)).any():
                sheet.swatch(colour, words(code))
        if figure.plots:
            _mark_plots(sheet, figure.plots, words)
        if figure.zones:
            draw_zones(sheet, figure.zones, flags != Reason.OUTSIDE_REGION.value, words)
    return png.getvalue()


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
    palette = np.full((256, 4), 255, np.uint8)
    for value, colour in colours.items():
        palette[value] = np.round(np.multiply(to_rgba(colour), 255))
    return palette


def _mark_plots(sheet: Sheet, plots: PlotList, words: Words) -> None:
    lon, lat, used = plots.lon, plots.lat, plots.used
    size = float(np.clip(60 / len(lon) ** 0.5, 1.8, 5))
    dot = {"marker": "o", "color": "white", "markeredgecolor": "black", "markeredgewidth": size / 6}
    sheet.points(lon[used], lat[used], words("figure.plot"), markersize=size, **dot)
    cross = {"marker": "X", "color": "C1", "markeredgecolor": "white", "markeredgewidth": size / 10}
    sheet.points(lon[~used], lat[~used], words("figure.excluded"), markersize=1.5 * size, **cross)
