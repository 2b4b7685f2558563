"""Opens the rasters of predictors that the options name."""

import logging
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from forestmass.errors import InputError, Problems
from forestmass.imagery.finding import Seasons
from forestmass.imagery.scene import BANDS
from forestmass.imagery.sources.opener import Opener
from forestmass.options.config import split_name
from forestmass.options.marks import split
from forestmass.options.predictors import PredictorOptions
from forestmass.predictors.dem import Dem
from forestmass.predictors.indices import INDICES
from forestmass.predictors.layers import ExtraLayer, band_names
from forestmass.predictors.stack import RESERVED, Stack
from forestmass.predictors.terrain import CURVATURES, TERRAIN
from forestmass_tiles.grid import Grid

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PredictorFiles:
    """The DEM and the layers, opened and not yet on a grid. `whole` is false if any could not be opened."""

    dem: Dem | None
    layers: tuple[ExtraLayer, ...]
    extra: tuple[str, ...]
    whole: bool

    @property
    def footprint(self) -> list[Grid]:
        """The grids that stand in for a region where there is no imagery."""
        first = self.layers[0] if self.layers else self.dem
        return [raster.grid for raster in first.mosaic.rasters] if first else []

    def stack(self, grid: Grid, seasons: Seasons, *, bounded: bool) -> Stack:
        """These and the imagery on a grid. Unless `bounded` by a region, ground beyond the footprint is outside."""
        return Stack(grid, seasons, self.dem, self.layers, self.extra, bounded)


def open_predictors(options: PredictorOptions, opener: Opener, problems: Problems) -> PredictorFiles:
    """What is wrong goes to `problems`, and that input is left out."""
    layers: list[ExtraLayer] = []
    dem, before = None, len(problems.messages)
    if options.dem:
        with problems.gather():
            dem = _dem(options, opener)
    for address in options.layer:
        with problems.gather():
            layers.append(_layer(address, layers, opener))
    whole = len(problems.messages) == before
    if not (opener.options.imagery or options.layer or options.dem):
        problems.messages.append("There are no predictors. Give --imagery, --layer or --dem.")
    if set(split(options.extra)) & set(CURVATURES) and not find_spec("richdem"):
        problems.messages.append("Curvature needs richdem. Install the `terrain` extra.")
    return PredictorFiles(dem, tuple(layers), tuple(split(options.extra)), whole)


def _dem(options: PredictorOptions, opener: Opener) -> Dem:
    dem = Dem(opener.single_band(options.dem), options.dem_nodata, options.dem_unit)
    first = dem.mosaic.rasters[0]
    if "foot" in first.grid.crs.lower() and not (dem.unit or first.unit):
        log.warning(
            "%s: its CRS is in feet, and its elevations are taken as metres. See --dem-unit", first.name
        )
    return dem


def _layer(text: str, earlier: list[ExtraLayer], opener: Opener) -> ExtraLayer:
    stem, address = split_name(text)
    mosaic = opener.mosaic([address])
    ours = (*BANDS, *INDICES, *TERRAIN, *RESERVED)
    taken = [*ours, *(name for layer in earlier for name in layer.names)]
    first = mosaic.rasters[0]
    if stem:
        first = replace(first, names=("",) * len(first.names))
    elif (stem := Path(address.partition("?")[0]).stem) in ours:
        stem += "_layer"
    names = band_names(first, stem, taken)
    if clash := set(names) & set(taken):
        raise InputError(f"{address}: the name {min(clash)} is taken. Choose another: --layer NAME={address}")
    return ExtraLayer(mosaic, names)
