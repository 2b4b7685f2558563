"""The report's maps: the values with the plots, their uncertainty, and the flags."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_rgba

from forestmass.reasons import LEGEND, MASKED_OUT, NO_DATA, Reason
from forestmass.report.canvas import round_ticks
from forestmass.report.map_sheet import Frame, Sheet, map_sheet
from forestmass.report.model_figures import figure_path
from forestmass.report.qgis import RAMP
from forestmass.report.words import Words, with_unit
from forestmass.tables.writing import Column
from forestmass_tiles.grid import Array, Grid

LARGE, SMALL = 630, 390  # dots along a map's longer side
MARGIN_RAMP = ("#fdf0dc", "#fbbf86", "#ee7a52", "#b8324f", "#4f1458")
BLANKS = {"masked_out": (MASKED_OUT, "#e4e4e4"), "no_data": (NO_DATA, "#7f93b5")}
STRETCH = (1, 99)  # percentiles: a few extreme pixels must not flatten the colours
MAX_TITLE = 26


def draw_maps(
    folder: Path, grid: Grid, target: str, unit: str, plots: Mapping[str, Column] | None, words: Words
) -> None:
    """Write map.png, flags.png and, where there are pixel intervals, uncertainty.png into `folder`/figures."""
    large, small, unit = Frame.fit(grid, LARGE), Frame.fit(grid, SMALL), words.unit(unit)
    (values,), (flags,) = large.read(folder / "biomass.tif"), large.read(folder / "flags.tif")
    scale = _Scale(values, flags, RAMP)
    with map_sheet(figure_path(folder, "map"), large, scale.picture, words) as sheet:
        title = with_unit(words.quantity(target), unit)
        scale.explain(sheet, title if len(title) <= MAX_TITLE else unit, words)
        if plots:
            _mark_plots(sheet, plots, words)
    (flags,) = small.read(folder / "flags.tif")
    if (folder / "uncertainty.tif").exists():
        low, high = small.read(folder / "uncertainty.tif")
        scale = _Scale((high - low) / 2, flags, MARGIN_RAMP)
        with map_sheet(figure_path(folder, "uncertainty"), small, scale.picture, words) as sheet:
            scale.explain(sheet, with_unit(words("figure.margin"), unit), words)
    colours = {reason: colour for reason, (_, colour) in LEGEND.items()}
    with map_sheet(figure_path(folder, "flags"), small, _paint(flags, colours), words) as sheet:
        counts = np.bincount(flags.ravel(), minlength=256)
        for reason, (label, colour) in LEGEND.items():
            if counts[reason]:
                sheet.swatch(colour, words.label(label))


def _paint(flags: Array, colours: Mapping[Reason, str]) -> Array:
    palette = np.full((256, 4), 255, np.uint8)
    for reason, colour in colours.items():
        palette[reason] = np.round(np.multiply(to_rgba(colour), 255))
    return palette.take(flags, axis=0)


class _Scale:
    """Values as colours between round limits, on ground coloured by why it has none."""

    def __init__(self, values: Array, flags: Array, ramp: Sequence[str]) -> None:
        self.flags = flags
        mapped = flags <= Reason.OUTSIDE_APPLICABILITY.value
        shown = values[mapped]
        # A few scattered pixels of forest can all fall between those of an overview.
        low, high = np.percentile(shown[:: 1 + len(shown) // 20_000], STRETCH) if len(shown) else (0, 1)
        self.ticks = round_ticks(low, high if high > low else low + 1)
        low, high = self.ticks[[0, -1]].tolist()
        self.beyond = (shown < low).any(), (shown > high).any()
        self.colours = LinearSegmentedColormap.from_list("", ramp)(np.arange(256), bytes=True)
        self.picture = _paint(flags, {why: colour for reasons, colour in BLANKS.values() for why in reasons})
        shade = ((values - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)
        np.copyto(self.picture, self.colours.take(shade, axis=0), where=mapped[..., None])

    def explain(self, sheet: Sheet, title: str, words: Words) -> None:
        """Add the legend."""
        labels = [f"{tick:,g}".replace("-", "−") for tick in self.ticks]
        labels[0], labels[-1] = (
            "≤ " * int(self.beyond[0]) + labels[0],
            "≥ " * int(self.beyond[1]) + labels[-1],
        )
        sheet.ramp(title, self.colours, dict(zip(np.linspace(0, 1, len(labels)), labels, strict=True)))
        for name, (reasons, colour) in BLANKS.items():
            if ((self.flags >= min(reasons).value) & (self.flags <= max(reasons).value)).any():
                sheet.swatch(colour, words(f"ledger.{name}"))


def _mark_plots(sheet: Sheet, plots: Mapping[str, Column], words: Words) -> None:
    lon, lat, used = np.asarray(plots["lon"]), np.asarray(plots["lat"]), np.asarray(plots["excluded"]) == ""
    size = float(np.clip(60 / len(lon) ** 0.5, 1.8, 5))
    dot = {"marker": "o", "color": "white", "markeredgecolor": "black", "markeredgewidth": size / 6}
    sheet.points(lon[used], lat[used], words("figure.plot"), markersize=size, **dot)
    cross = {"marker": "X", "color": "C1", "markeredgecolor": "white", "markeredgewidth": size / 10}
    sheet.points(lon[~used], lat[~used], words("figure.excluded"), markersize=1.5 * size, **cross)
