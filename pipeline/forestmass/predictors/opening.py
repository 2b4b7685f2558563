"""Opens the rasters of predictors that the options name."""

import re
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from forestmass.errors import InputError, Problems
from forestmass.imagery.finding import Seasons
from forestmass.imagery.scene import BANDS
from forestmass.imagery.sources.catalogues import PREFIX
from forestmass.imagery.sources.opener import Opener
from forestmass.options.commands import ChangeOptions
from forestmass.options.config import split_name
from forestmass.options.marks import split
from forestmass.options.predictors import PredictorOptions
from forestmass.predictors.dated_layers import LayerPair, paired, with_same_bands
from forestmass.predictors.dem import Dem
from forestmass.predictors.indices import INDICES
from forestmass.predictors.layers import ClassLayer, ExtraLayer, band_names
from forestmass.predictors.radar import RadarLayer, check_dates, open_radar
from forestmass.predictors.stack import RESERVED, Stack
from forestmass.predictors.terrain import CURVATURES, TERRAIN
from forestmass_tiles.grid import Grid
from forestmass_tiles.grid.ground import central_pixel
from forestmass_tiles.read.mosaic import Mosaic

USUAL_PIXEL_M = 30
SAME_COVER = 1.5
BUILT_IN = (*BANDS, *INDICES, *TERRAIN, *RESERVED)


@dataclass(frozen=True)
class PredictorFiles:
    """The DEM and the layers, opened and not yet on a grid. `whole` is false if any could not be opened."""

    dem: Dem | None = None
    layers: tuple[ExtraLayer, ...] = ()
    extra: tuple[str, ...] = ()
    whole: bool = True

    @property
    def footprint(self) -> list[Grid]:
        """The grids that stand in for a region where there is no imagery."""
        main = [layer for layer in self.layers if layer.name == self.layers[0].name]  # at each of its dates
        rasters = (raster for each in main or filter(None, [self.dem]) for raster in each.mosaic.rasters)
        return [grid for raster in rasters for grid in raster.footprint]

    def stack(self, grid: Grid, seasons: Seasons, *, bounded: bool) -> Stack:
        """These and the imagery on a grid. Unless `bounded` by a region, ground beyond the footprint is outside."""
        dem = self.dem
        if dem and not dem.fills:  # an overview has averaged such fill in
            dem = replace(dem, mosaic=dem.mosaic.with_overviews(grid))
        layers = tuple(
            x
            if x.fills or isinstance(x, ClassLayer | RadarLayer)
            else replace(x, mosaic=x.mosaic.with_overviews(grid))
            for x in self.layers
        )
        return Stack(grid, seasons, dem, layers, self.extra, bounded)


def open_predictors(opener: Opener, problems: Problems) -> PredictorFiles:
    """What is wrong goes to `problems`, and that input is left out."""
    layers: list[ExtraLayer] = []
    options, dem, before = opener.options, None, len(problems.messages)
    if options.dem:
        with problems.gather():
            fills, all_real = parse_fills(options.dem_nodata, "--dem-nodata")
            dem = Dem(opener.single_band(options.dem), fills, all_real, options.dem_unit)
    given = [(text, False) for text in options.layer] + [(text, True) for text in options.class_layer]
    # In order of their names: which layer keeps a band name that two have must not depend on the flags' order.
    for text, of_classes in sorted(given, key=lambda each: (Path(each[0]).name, each[0])):
        with problems.gather():
            name, address = split_name(text)
            if not of_classes and (radar := open_radar(address, name, opener)):
                layers.append(_unless_taken(radar, layers, "--layer"))
                continue
            mosaic = opener.single_band([address]) if of_classes else opener.mosaic([address])
            stem = Path(address.removeprefix(PREFIX).partition("?")[0]).stem
            layers.append(_layer(mosaic, name, stem, layers, "--class-layer" if of_classes else "--layer"))
    if isinstance(options, ChangeOptions):
        with problems.gather():
            for pair in paired(options.layer_before, options.layer_after):
                layers += _at_both_dates(pair, layers, opener)
    if len(problems.messages) == before:
        with problems.gather():
            layers = _as_described(layers, options)
    whole = len(problems.messages) == before
    if set(split(options.extra)) & set(CURVATURES) and not find_spec("richdem"):
        problems.messages.append("Curvature needs richdem. Install the `terrain` extra.")
    if not opener.options.imagery:
        layers = _main_first(layers)
    return PredictorFiles(dem, tuple(layers), tuple(split(options.extra)), whole)


def _layer(mosaic: Mosaic, name: str | None, stem: str, earlier: list[ExtraLayer], flag: str) -> ExtraLayer:
    """A layer called `name`. Without one, it takes the names of its bands, or else its file's `stem`."""
    first, of_classes = mosaic.rasters[0], flag == "--class-layer"
    if name or of_classes:
        first = replace(first, names=("",) * len(first.names))
    name = name or (f"{stem}_layer" if stem in BUILT_IN else stem)
    name = name.replace("=", "_")  # that sign marks a class
    names = tuple(band.replace("=", "_") for band in band_names(first, name, _taken(earlier)))
    return _unless_taken((ClassLayer if of_classes else ExtraLayer)(mosaic, names, name), earlier, flag)


def _taken(earlier: list[ExtraLayer]) -> set[str]:
    return {*BUILT_IN, *(band for layer in earlier for band in layer.names)}


def _unless_taken(layer: ExtraLayer, earlier: list[ExtraLayer], flag: str) -> ExtraLayer:
    if clash := _taken(earlier) & set(layer.names):
        path = layer.mosaic.rasters[0].path
        raise InputError(f"{path}: the name {min(clash)} is taken. Choose another: {flag} NAME=PATH")
    return layer


def _at_both_dates(pair: LayerPair, earlier: list[ExtraLayer], opener: Opener) -> list[ExtraLayer]:
    """Two layers that give the same features, each at its own date."""
    at_first, at_last = opener.at_date("before"), opener.at_date("after")
    first, last = open_radar(pair.before, pair.name, at_first), open_radar(pair.after, pair.name, at_last)
    if first and last and first.product == last.product:
        check_dates(first, last)
        return [
            replace(_unless_taken(first, earlier, "--layer-before"), date="before"),
            replace(last, date="after"),
        ]
    if first or last:
        raise InputError(
            f"{pair.before} and {pair.after} are not of one radar product. Give the same product at both dates, "
            "in the same order."
        )
    before, after = with_same_bands(at_first.mosaic([pair.before]), at_last.mosaic([pair.after]))
    layer = _layer(before, pair.name, pair.stem, earlier, "--layer-before")
    return [replace(layer, date="before"), replace(layer, mosaic=after, date="after")]


def _as_described(layers: list[ExtraLayer], options: PredictorOptions) -> list[ExtraLayer]:
    """The layers with what --layer-nodata and --continuous say of them. A pair of dates has one name."""

    def named(name: str | None, flag: str) -> list[int]:
        found = [at for at, layer in enumerate(layers) if name in (None, layer.name, *layer.names)]
        if not found:
            known = ", ".join(dict.fromkeys(layer.name for layer in layers)) or "none"
            raise InputError(f"{flag}: there is no {name or 'such'} layer. The layers are: {known}.")
        return found

    for name in split(options.continuous):
        for at in named(name, "--continuous"):
            layers[at] = replace(layers[at], continuous=True)
    for text in options.layer_nodata:
        name, _, listed = text.rpartition("=")
        fills, all_real = parse_fills(listed, "--layer-nodata")
        for at in named(name or None, "--layer-nodata"):
            layer = layers[at]
            layers[at] = replace(layer, fills=layer.fills + fills, all_real=layer.all_real or all_real)
    return layers


def parse_fills(text: str | None, flag: str) -> tuple[tuple[float, ...], bool]:
    """The fill values in a list, and whether it says that all other values are real.

    >>> parse_fills("255,-999", "--layer-nodata"), parse_fills("none", "--layer-nodata")
    (((255.0, -999.0), False), ((), True))
    """
    if text is None:
        return (), False
    words = split(text.lower())
    numbers = [word for word in words if word not in ("none", "nan")]
    if not words or not all(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", word) for word in numbers):
        raise InputError(f"{flag} {text}: give a number such as 255, or none.")
    return tuple(map(float, numbers)), numbers != words


def _main_first(layers: list[ExtraLayer]) -> list[ExtraLayer]:
    """The layers with the main one first: without imagery, it gives the footprint and the grid.

    It is the one that covers least, as no other ground can be mapped. Of those within `SAME_COVER`
    times that area, it is the one whose pixels are nearest the size of a plot.
    """
    sizes = []
    for layer in layers:
        grids = [raster.grid for raster in layer.mosaic.rasters]
        pixel_m2 = [float(central_pixel(grid).width * central_pixel(grid).height) for grid in grids]
        area = sum(grid.width * grid.height * m2 for grid, m2 in zip(grids, pixel_m2, strict=True))
        sizes.append((area, round(abs(np.log(pixel_m2[0] / USUAL_PIXEL_M**2)), 1)))
    least = min((area for area, _ in sizes), default=0)
    main = sorted(
        (misfit, area, at) for at, (area, misfit) in enumerate(sizes) if area <= SAME_COVER * least
    )[:1]
    return [layers[at] for at in dict.fromkeys([*(at for *_, at in main), *range(len(layers))])]
