"""How a raster is coloured, in the report's maps and in QGIS alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from forestmass.estimate.ledger import Ledger
from forestmass.estimate.sums import Domains
from forestmass.mapping.difference import GAIN, LOSS, WITHIN_ERROR
from forestmass.notices import Phrase, phrase
from forestmass.reasons import COLOURS
from forestmass.report.formats import round_ticks
from forestmass.report.plot_list import PlotList
from forestmass.report.words import Words
from forestmass.site.boundaries import Boundaries
from forestmass_tiles.grid import Array
from forestmass_tiles.write.blocks import RasterSpec

LARGE, SMALL = 630, 390  # dots along the longer side of a map's figure
GREENS = ("#f7f4d0", "#c2dd8a", "#6fb865", "#23804a", "#0a4030")
REDS = ("#fdf0dc", "#fbbf86", "#ee7a52", "#b8324f", "#4f1458")
BLUES = ("#f0f6fb", "#b5d4ea", "#6aa9d2", "#2c6fb0", "#0b2f66")
PURPLES = ("#fde0ef", "#f2a2cf", "#c965b8", "#8738a0", "#3f1470")
DIVERGING = ("#8c3b0a", "#dfa660", "#fbf9f0", "#62b5a8", "#01574e")  # losses are brown, gains green
NEUTRAL = "#f6ecc0"


@dataclass(frozen=True)
class Ramp:
    """Colours that run evenly over a raster's values. `DIVERGING` colours have zero in the middle."""

    title: Phrase | str
    unit: str = ""
    colours: tuple[str, ...] = GREENS
    span: tuple[float, float] | None = None  # fixed ends, for rasters that must share one scale
    prefix: str = ""  # of the values in the legend of QGIS
    whole: bool = False  # whether the values are counts

    def ticks(self, low: float, high: float) -> list[float]:
        """Round values from one end of the ramp to the other, for values from `low` to `high`.

        >>> Ramp("change", colours=DIVERGING).ticks(-80, 20), Ramp("views", whole=True).ticks(2, 2)
        ([-100.0, -50.0, 0.0, 50.0, 100.0], [2.0, 3.0])
        """
        low, high = self.span or ((low, high) if low <= high else (0, 1))  # a raster may have no values
        if self.colours == DIVERGING:
            high = max(-low, high) or 1
            low = -high
        return round_ticks(float(low), float(high), whole=self.whole)

    def shades(self, count: int) -> list[str]:
        """So many colours, evenly spaced along the ramp.

        >>> Ramp("", colours=("#000000", "#ff0080")).shades(3)
        ['#000000', '#800040', '#ff0080']
        """
        channels = np.array([list(bytes.fromhex(colour[1:])) for colour in self.colours]).T
        places = np.linspace(0, len(self.colours) - 1, count)
        mixed = np.column_stack([np.interp(places, range(len(each)), each) for each in channels])
        return [f"#{rgb.tobytes().hex()}" for rgb in mixed.round().astype(np.uint8)]


@dataclass(frozen=True)
class NamedClasses:
    """The name and the colour of each value of a raster of classes."""

    title: Phrase | str
    classes: Mapping[int, tuple[Phrase | str, str]]


Style = Ramp | NamedClasses


@dataclass(frozen=True)
class MapZones:
    """The zones' file and the region that cuts them, with the names and the areas of the table's rows."""

    boundaries: Boundaries
    domains: Domains


@dataclass(frozen=True)
class MapFigure:
    """A figure of a raster. `values` makes what it shows from the bands; by default that is the first."""

    raster: str
    style: Style
    plots: PlotList | None = None
    dots: int = LARGE
    values: Callable[[Array], Array] = lambda bands: bands[0]
    zones: MapZones | None = None


def raster_styles(
    name: Phrase | str, unit: str, observed: Sequence[float], ledger: Ledger
) -> dict[str, Style]:
    """The style of each raster that a command may write. Two dates share the scale of the `observed` values."""
    stock = Ramp(name, unit)
    span = min([0, *observed]), max(observed, default=0)
    of_dates = {
        date: Ramp(phrase("qgis.dated", date=phrase(f"change.{date}"), quantity=name), unit, span=span)
        for date in ("before", "after")
    }
    significant = {
        WITHIN_ERROR: (phrase("change.within_error"), NEUTRAL),
        GAIN: (phrase("change.gain"), DIVERGING[-1]),
        LOSS: (phrase("change.loss"), DIVERGING[0]),
    }
    disturbed = {0: (phrase("change.undisturbed"), NEUTRAL), 1: (phrase("change.disturbed"), DIVERGING[0])}
    return {
        "biomass": stock,
        "map": stock,
        "uncertainty": Ramp(phrase("qgis.low"), unit, PURPLES, prefix="≥ "),  # QGIS shows its first band
        **of_dates,
        "change": Ramp(phrase("change.legend"), unit, DIVERGING),
        "significant": NamedClasses(phrase("qgis.significant"), significant),
        "disturbed": NamedClasses(phrase("change.disturbed"), disturbed),
        "flags": _flag_style(ledger),
        "views": Ramp(phrase("qgis.views"), colours=BLUES, whole=True),
    }


def map_figures(
    styles: Mapping[str, Style], plots: PlotList | None, zones: MapZones | None
) -> dict[str, MapFigure]:
    """The report's maps of these rasters, by the figure's name. The first is large, with the plots and the zones."""
    figures: dict[str, MapFigure] = {}
    for raster, style in styles.items():
        if not figures:
            figures["map" if raster == "biomass" else raster] = MapFigure(raster, style, plots, zones=zones)
        elif raster == "uncertainty" and isinstance(style, Ramp):
            margin = Ramp(phrase("figure.margin"), style.unit, REDS)
            figures[raster] = MapFigure(
                raster, margin, None, SMALL, lambda bounds: (bounds[1] - bounds[0]) / 2
            )
        elif raster != "views":
            figures[raster] = MapFigure(raster, style, dots=SMALL)
    return figures


def with_flag_names(spec: RasterSpec, ledger: Ledger) -> RasterSpec:
    """The specification of the flags' raster with a colour table and the flags' names, for other programs than QGIS."""
    flags = _flag_style(ledger).classes
    return replace(
        spec,
        colours={flag: (*bytes.fromhex(rgb[1:]), 255) for flag, (_, rgb) in flags.items()},
        tags={f"flag_{flag:02d}": Words("en").text(name) for flag, (name, _) in flags.items()},
    )


def _flag_style(ledger: Ledger) -> NamedClasses:
    """Only the flags that are in use."""
    used = (why for why in COLOURS if ledger.hectares[why] > 0)
    classes = {why.value: (phrase(f"reasons.{why.name.lower()}"), COLOURS[why]) for why in used}
    return NamedClasses(phrase("qgis.flags"), classes)
