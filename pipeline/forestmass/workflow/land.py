"""The region, the forest mask, the zones and the strata, on the output grid."""

import re
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.field.vectors import Polygons
from forestmass.reasons import Reason
from forestmass.workflow.inputs import Inputs
from forestmass.workflow.options import Settings, split
from forestmass_tiles.classes import Classes, PolygonClasses, RasterClasses
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.mosaic import Mosaic
from forestmass_tiles.shapes import Shapes, in_pixels

MAX_TYPES = 40  # past this, a mask's values are a range of cover and not forest types


@dataclass(frozen=True)
class Mask:
    """Forest is the classes in `codes` or, with none, the one class that is not zero."""

    name: str
    classes: Classes
    codes: tuple[float, ...]

    @property
    def types(self) -> tuple[float, ...]:
        """The classes that zones are broken down by."""
        return self.codes if 1 < len(self.codes) <= MAX_TYPES else ()

    def is_forest(self, values: Array) -> Array:
        """For values from `classes`."""
        if self.codes:
            return np.isin(values, np.array(self.codes, np.float32))
        forest: Array = np.abs(values) > 0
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
        return Mask(
            name, _classes(source, grid), tuple(dict.fromkeys(v for text in wanted for v in _numbers(text)))
        )
    if wanted and not settings.mask_field:
        raise InputError(f"{name}: --mask-values needs --mask-field, to name the column that holds them.")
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


def _numbers(text: str) -> list[float]:
    """One class, or a range of whole numbers.

    >>> _numbers("2"), _numbers("30-32")
    ([2.0], [30.0, 31.0, 32.0])
    """
    if (span := re.fullmatch(r"(\d{1,4})-(\d{1,4})", text)) and int(span[1]) <= int(span[2]):
        return [float(value) for value in range(int(span[1]), int(span[2]) + 1)]
    try:
        return [float(text)]
    except ValueError as error:
        raise InputError(f"--mask-values: {text} is not a number. Write them as 1,2 or as 30-100.") from error
