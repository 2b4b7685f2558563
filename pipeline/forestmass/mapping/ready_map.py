"""A map that someone else made, as a layer and as a surface."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely
from affine import Affine
from rasterio.windows import Window

from forestmass.errors import InputError, Problems
from forestmass.field.plots import Plots
from forestmass.field.region import Region
from forestmass.field.survey import Survey
from forestmass.imagery.periods import dates_in, parse_period
from forestmass.imagery.sources.opener import Opener
from forestmass.mapping.surface import Values
from forestmass.notices import assume
from forestmass.options.commands import AssessOptions
from forestmass.predictors.layers import ExtraLayer
from forestmass.predictors.opening import PredictorFiles, parse_fills
from forestmass.predictors.stack import Stack
from forestmass.site.boundaries import Boundaries
from forestmass.site.grid import MAX_PIXELS, choose_grid, pixel_m
from forestmass.tables.units import lookup
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.grid.coverage import MIN_SHARE
from forestmass_tiles.grid.shapes import in_pixels
from forestmass_tiles.read.fill import USUAL_FILLS, as_typed
from forestmass_tiles.read.mosaic import Masked, Mosaic
from forestmass_tiles.read.raster import Raster
from forestmass_tiles.write.blocks import RasterSpec

MAP = "map"
PLOT_SIZED_M = 30
MAX_REFINED_PIXELS = 100_000_000
# Values beyond these are fill, unless the plots come near them: no forest has 5,000 t/ha, and no map errs to -100.
FILL_ABOVE, FILL_BELOW = 5000, -100


@dataclass(frozen=True)
class ReadyMap(ExtraLayer):
    """One band of a ready-made map. On a finer grid its cells keep their values and their edges."""

    coarse: bool = False
    years: tuple[int, int] | None = None  # the first and the last that it shows, if that is known

    def nodata_flag(self, value: str) -> str:
        """What the user types to name another fill value. This flag does not repeat, so it lists them all."""
        return f"--map-nodata {as_typed(self.fills)}{',' * bool(self.fills)}{value}"

    def may_be_real(self, fills: list[float]) -> bool:
        """Not a usual code such as 65535, which would go straight into the total."""
        return not any(fill in USUAL_FILLS and abs(fill) >= 999 for fill in fills)

    def read(self, grid: Grid, window: Window) -> Array:
        """(1, row, column), NaN in its gaps."""
        if not self.coarse:
            return super().read(grid, window)

        def valued(raster: Raster, part: Window) -> Masked:
            values = self.values(raster, part)
            return values, ~np.isnan(values)

        values, valid = self.mosaic.pick(valued, np.dtype(np.float32), grid, window)
        return np.where(valid, values, np.float32("nan"))


def open_map(options: AssessOptions, opener: Opener, problems: Problems) -> PredictorFiles:
    """The map's tiles, as the one layer of a site. What is wrong with them goes to `problems`."""
    with problems.gather():
        mosaic = opener.single_band(options.map, options.map_band, "--map-band NAME")
        if len(stated := {lookup(x.units[0]) or x.units[0]: x for x in mosaic.rasters if x.units[0]}) > 1:
            which = ", ".join(f"{raster.name} is in {raster.units[0]}" for raster in stated.values())
            raise InputError(f"The map's tiles differ in their unit: {which}. Give tiles of one product.")
        fills, all_real = parse_fills(options.map_nodata, "--map-nodata")
        years = _years(mosaic, options.map_year)
        ready = ReadyMap(mosaic, (MAP,), MAP, fills, all_real, continuous=True, years=years)
        return PredictorFiles(layers=(ready,))
    return PredictorFiles(whole=False)


def _years(mosaic: Mosaic, stated: str | None) -> tuple[int, int] | None:
    """As stated, or else as the name of the band or the file has them, if all tiles agree."""
    if stated:
        first, last = parse_period(stated, "--map-year")
        return first.year, last.year
    periods = (dates_in(raster.names[0]) or dates_in(raster.name) for raster in mosaic.rasters)
    years, *others = {period and (period[0].year, period[1].year) for period in periods}
    if others or not years:
        return None
    assume("assess.year_taken", years="/".join(map(str, dict.fromkeys(years))))
    return years


def years_of_map(layers: Sequence[ExtraLayer]) -> tuple[int, int] | None:
    """The first and the last year that a ready-made map shows. None if unknown, and for other layers."""
    return next((layer.years for layer in layers if isinstance(layer, ReadyMap)), None)


def year_of_map(files: PredictorFiles, survey: Survey | None) -> int | None:
    """The map's last year, or else that of the median plot."""
    if years := years_of_map(files.layers):
        return years[1]
    return int(np.nanmedian(survey.years)) if survey and np.isfinite(survey.years).any() else None


def map_stack(files: PredictorFiles, grid: Grid, boundaries: Boundaries, options: AssessOptions) -> Stack:
    """The map on its grid, which is refined if any boundary must keep its edges. Gaps are inside the region."""
    (ready,), region = files.layers, boundaries.region
    assert isinstance(ready, ReadyMap)
    if not options.resolution and (region or boundaries.masks or boundaries.zones or boundaries.strata):
        grid = choose_grid(region, options, [_refined(grid, region)]) if region else _refined(grid)
    ready = replace(ready, coarse=pixel_m(files.footprint[0]) > 0.99 * pixel_m(grid))
    return replace(files, layers=(ready,)).stack(grid, {}, bounded=True)


def _refined(grid: Grid, region: Region | None = None) -> Grid:
    """A coarse map's grid with its cells cut to about a plot's size, so that masks and zones keep their edges."""
    pixels, parts = grid.width * grid.height, math.ceil(pixel_m(grid) / PLOT_SIZED_M - 0.5)
    most = MAX_REFINED_PIXELS / pixels
    if region and parts > 1 and parts**2 > most:  # the ground between far forests costs nothing
        inside = max(shapely.area(in_pixels(np.array([region.outline]), region.crs, grid))[0], 1)
        most = max(most, min(MAX_REFINED_PIXELS * MIN_SHARE / inside, MAX_PIXELS / pixels))
    parts = min(parts, math.isqrt(int(most)))
    if parts <= 1:
        return grid
    return Grid(grid.crs, grid.transform @ Affine.scale(1 / parts), grid.width * parts, grid.height * parts)


@dataclass(frozen=True)
class ReadySurface:
    """The map's values times `factor`, which brings them to the plots' quantity and unit."""

    target: str
    unit: str
    factor: float
    map: ExtraLayer
    limits: tuple[float, float]  # beyond these, a value is fill that the samples of the map missed
    features = outputs = (MAP,)

    @classmethod
    def of(cls, ready: ExtraLayer, plots: Plots, factor: float) -> "ReadySurface":
        """The map as the plots measure it."""
        size = float(np.nanmax(np.abs(plots.observed), initial=0))
        limits = min(-2 * size, FILL_BELOW), max(10 * size, FILL_ABOVE)
        return cls(plots.quantity or plots.target, plots.unit, factor, ready, limits)

    @property
    def rasters(self) -> dict[str, RasterSpec]:
        """The map as it was assessed."""
        return {MAP: RasterSpec((self.target,), self.unit)}

    def evaluate(self, rows: Array) -> Values:
        """The converted values."""
        values = rows * np.float32(self.factor)
        for at in (values.argmin(), values.argmax()) if values.size else ():
            if not self.limits[0] <= values.flat[at] <= self.limits[1]:
                self._refuse(float(rows.flat[at]))
        return Values(values, {MAP: values})

    def _refuse(self, value: float) -> None:
        raster = self.map.mosaic.rasters[0]
        stored = [float(f"{(value - raster.offsets[0]) / raster.scales[0]:.6g}")]
        if not (self.map.all_real and self.map.may_be_real(stored)):
            raise InputError(
                f"{raster.path}: the forest has a value of {value * self.factor:.6g} {self.unit}, which looks "
                f"like fill that is not declared as nodata. {self.map.advice(stored)}"
            )
