"""The region, the forest mask, the zones and the strata, on the output grid."""

import logging
import re
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.field.vectors import Polygons
from forestmass.mapping.inputs import Inputs
from forestmass.options.groups import Settings, split
from forestmass.reasons import Reason
from forestmass_tiles.classes import Classes, PolygonClasses, RasterClasses
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.mosaic import Mosaic
from forestmass_tiles.shapes import Shapes, in_pixels

log = logging.getLogger(__name__)
MAX_TYPES = 40  # past this, a mask's values are a range of cover and not forest types


@dataclass(frozen=True)
class Mask:
    """Forest is the classes in `codes` and the values in `ranges`; with neither, the one class that is not zero."""

    name: str
    classes: Classes
    codes: tuple[float, ...]
    ranges: tuple[tuple[float, float], ...] = ()

    @property
    def types(self) -> tuple[float, ...]:
        """The classes that zones are broken down by."""
        return self.codes if 1 < len(self.codes) <= MAX_TYPES and not self.ranges else ()

    def is_forest(self, values: Array) -> Array:
        """For values from `classes`."""
        if self.codes or self.ranges:
            forest: Array = np.isin(values, np.array(self.codes, np.float32))
            for low, high in np.array(self.ranges, np.float32):
                forest |= (low <= values) & (values <= high)
            return forest
        forest = np.abs(values) > 0
        if forest.any() and np.ptp(present := values[forest]):
            self.refuse_several(present)
        return forest

    def refuse_several(self, present: Array) -> None:
        """A land-cover map must not pass for a map of forest."""
        names = [self.classes.name(code) for code in np.unique(present)]
        if len(names) > 1:
            listed = ",".join(names[:20]) + (",…" if len(names) > 20 else "")
            raise InputError(
                f"{self.name}: the mask has several classes ({listed}). Say which are forest with --mask-values."
            )


@dataclass(frozen=True)
class Land:
    """`zones` are cut to the region."""

    region: Shapes | None = None
    mask: Mask | None = None
    zones: Shapes | None = None
    strata: Classes | None = None

    @classmethod
    def on(cls, grid: Grid, inputs: Inputs) -> "Land":
        """The inputs' boundaries and classes in pixels."""
        outline = zones = None
        if inputs.region:
            outline = _in_pixels(np.array([inputs.outline]), inputs.region, grid)
        if inputs.zones:
            zones = _in_pixels(inputs.zones.geometry, inputs.zones, grid)
            zones = zones if outline is None else _clipped(zones, outline[0])
        return cls(
            None if outline is None else Shapes.of(outline),
            _mask(inputs.mask, grid, inputs.settings) if inputs.mask else None,
            None if zones is None else Shapes.of(zones),
            _classes(inputs.strata, grid) if inputs.strata else None,
        )

    def reasons(self, window: Window, *, anywhere: bool = False) -> tuple[Array, Array | None]:
        """MAPPED for forest in the region (or `anywhere`), why not elsewhere; and the mask's classes."""
        reason = np.zeros((window.height, window.width), np.uint8)
        if self.region and not anywhere:
            reason = ~self.region.inside(window) * np.uint8(Reason.OUTSIDE_REGION)
        if self.mask is None or reason.all():
            return reason, None
        values = self.mask.classes.read(window)
        return np.maximum(reason, ~self.mask.is_forest(values) * np.uint8(Reason.NOT_FOREST)), values


def _in_pixels(geometry: Array, source: Polygons, grid: Grid) -> Array:
    import shapely

    placed = in_pixels(geometry, source.crs.to_wkt(), grid)
    if np.isinf(shapely.bounds(placed)).any():
        raise InputError(
            f"{source.path}: it has points that lie nowhere near the imagery. Look for a stray vertex or a wrong CRS."
        )
    return placed


def _clipped(zones: Array, outline: object) -> Array:
    import shapely

    shapely.prepare(outline)
    zones, reaching_out = zones.copy(), ~shapely.contains_properly(outline, zones)
    crossing = reaching_out & shapely.intersects(outline, zones)
    zones[reaching_out & ~crossing] = shapely.Polygon()
    zones[crossing] = shapely.intersection(shapely.make_valid(zones[crossing]), shapely.make_valid(outline))
    return zones


def _classes(source: Polygons | Mosaic, grid: Grid) -> Classes:
    if isinstance(source, Mosaic):
        return RasterClasses(source, grid)
    return PolygonClasses.of(Shapes.of(_in_pixels(source.geometry, source, grid)), source.labels)


def _mask(source: Polygons | Mosaic, grid: Grid, settings: Settings) -> Mask:
    name, wanted = str(settings.mask), split(settings.mask_values)
    if isinstance(source, Mosaic):
        return _raster_mask(name, RasterClasses(source, grid), wanted)
    if wanted and not settings.mask_field:
        raise InputError(f"{name}: --mask-values needs --mask-field, to name the column that holds them.")
    if not settings.mask_field:
        log.info("%s: every polygon is taken as forest (--mask-field)", source.path.name)
    labels = source.labels if settings.mask_field else ["forest"] * len(source.labels)
    classes = PolygonClasses.of(Shapes.of(_in_pixels(source.geometry, source, grid)), labels)
    if unknown := [value for value in wanted if value not in classes.names]:
        raise InputError(
            f"{name}: no polygon has the class {unknown[0]}. Set --mask-values from {', '.join(classes.names[:20])}."
        )
    mask = Mask(
        name, classes, tuple(float(classes.names.index(value) + 1) for value in dict.fromkeys(wanted))
    )
    if not wanted:
        mask.refuse_several(classes.codes)
    return mask


def _raster_mask(name: str, classes: RasterClasses, wanted: list[str]) -> Mask:
    """A short range of whole numbers is a list of forest types. Any other is a range of cover."""
    whole = all("int" in r.dtype and (r.scales[0], r.offsets[0]) == (1, 0) for r in classes.mosaic.rasters)
    codes, ranges = [], []
    for low, high in map(_span, wanted):
        if low == high:
            codes.append(low)
        elif whole and high - low < MAX_TYPES and low.is_integer():
            codes += map(float, range(int(low), int(high) + 1))
        else:
            ranges.append((low, high))
    return Mask(name, classes, tuple(dict.fromkeys(codes)), tuple(ranges))


def _span(text: str) -> tuple[float, float]:
    """The ends of a range, or one class twice.

    >>> _span("2"), _span("0.3-1")
    ((2.0, 2.0), (0.3, 1.0))
    """
    number = r"(-?\d*\.?\d+)"
    if found := re.fullmatch(rf"{number}(?: ?- ?{number})?", text):
        low, high = float(found[1]), float(found[2] or found[1])
        if low <= high:
            return low, high
    raise InputError(f"--mask-values: {text} is not a number or a range. Write them as 1,2 or as 30-100.")
