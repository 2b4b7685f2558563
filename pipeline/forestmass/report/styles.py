"""How a raster is coloured, in the report's maps and in QGIS alike."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from forestmass.notices import Phrase, phrase
from forestmass.reasons import COLOURS, Reason
from forestmass.report.plot_list import PlotList
from forestmass_tiles.grid import Array

LARGE, SMALL = 630, 390  # dots along the longer side of a map's figure
GREENS = ("#f7f4d0", "#c2dd8a", "#6fb865", "#23804a", "#0a4030")
REDS = ("#fdf0dc", "#fbbf86", "#ee7a52", "#b8324f", "#4f1458")
BLUES = ("#f0f6fb", "#b5d4ea", "#6aa9d2", "#2c6fb0", "#0b2f66")
DIVERGING = ("#8c3b0a", "#dfa660", "#fbf9f0", "#62b5a8", "#01574e")  # losses are brown, gains green


@dataclass(frozen=True)
class Ramp:
    """Colours that run evenly over a raster's values. `DIVERGING` colours have zero in the middle."""

    title: Phrase | str
    unit: str = ""
    colours: tuple[str, ...] = GREENS
    span: tuple[float, float] | None = None  # fixed ends, for rasters that must share one scale
    prefix: str = ""  # of the values in the legend of QGIS

    def limits(self, low: float, high: float) -> tuple[float, float]:
        """The ends of the ramp for values from `low` to `high`.

        >>> Ramp("change", colours=DIVERGING).limits(-80, 20), Ramp("views").limits(2, 2)
        ((-80, 80), (2, 3))
        """
        low, high = self.span or ((low, high) if low <= high else (0, 1))  # a raster may have no values
        if self.colours == DIVERGING:
            most = max(-low, high) or 1
            return -most, most
        return low, high if high > low else low + 1


@dataclass(frozen=True)
class NamedClasses:
    """The name and the colour of each value of a raster of classes."""

    classes: Mapping[int, tuple[Phrase | str, str]]


Style = Ramp | NamedClasses


@dataclass(frozen=True)
class MapFigure:
    """A figure of `raster`.tif. `values` makes what it shows from the bands; by default that is the first."""

    raster: str
    style: Style
    plots: PlotList | None = None
    dots: int = LARGE
    values: Callable[[Array], Array] = lambda bands: bands[0]


def flag_style(reasons: Iterable[Reason]) -> NamedClasses:
    """The style of flags.tif, with these flags only."""
    return NamedClasses({why.value: (phrase(f"reasons.{why.name.lower()}"), COLOURS[why]) for why in reasons})
