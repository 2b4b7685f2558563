"""The region, the forest mask, the zones and the strata, on the output grid."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.field.vectors import Polygons
from forestmass.imagery.sources.catalogues import PREFIX
from forestmass.notices import assume
from forestmass.options.marks import split
from forestmass.reasons import Reason
from forestmass.site.boundaries import Boundaries, ClassFile, MaskFile
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.grid.shapes import Shapes, in_pixels
from forestmass_tiles.read.classes import Classes, ClassWindow, PolygonClasses, RasterClasses
from forestmass_tiles.read.mosaic import Mosaic

MAX_TYPES = 40  # past this, a mask's values are a range of cover and not forest types
_WORLDCOVER = re.compile(r"^stac:(esa-)?worldcover$|^ESA_WorldCover_10m_.*_Map\.tif$")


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

    def is_forest(self, found: ClassWindow) -> Array:
        """Which pixels of a window of `classes` are forest."""
        values = found.codes
        if self.codes or self.ranges:
            forest: Array = np.zeros(values.shape, bool)
            for code in self.codes:
                forest |= values == code  # unlike np.isin, == matches 0.3 in a float32 file
            for low, high in self.ranges:
                forest |= (low <= values) & (values <= high)
            forest &= found.known
            return forest
        marked: Array = found.known & (values != 0)
        if (marked & (values != values.flat[marked.argmax()])).any():
            self.refuse_several(values[marked])
        return marked

    def refuse_several(self, present: Array) -> None:
        """Refuse a mask with several classes and no --mask-values: it may be a map of all land cover."""
        names = [self.classes.name(code) for code in np.unique(present)]
        if len(names) > 1:
            listed = ",".join(names[:20]) + (",…" if len(names) > 20 else "")
            raise InputError(
                f"{self.name}: the mask has several classes ({listed}). Say which are forest with --mask-values."
            )


@dataclass(frozen=True)
class Ground:
    """The boundaries and classes of a site, in pixels. Polygon zones are cut to the region."""

    region: Shapes | None = None
    masks: tuple[Mask, ...] = ()
    zones: Shapes | RasterClasses | None = None
    strata: Classes | None = None

    @classmethod
    def on(cls, grid: Grid, boundaries: Boundaries) -> "Ground":
        """The boundaries on a grid."""
        region, file, outline = boundaries.region, boundaries.zones, None
        if region:
            outline = _in_pixels(np.array([region.outline]), region.crs, region.path, grid)
        zones: Shapes | RasterClasses | None = RasterClasses(file, grid) if isinstance(file, Mosaic) else None
        if isinstance(file, Polygons):
            placed = _in_pixels(file.geometry, file.crs.to_wkt(), file.path, grid)
            zones = Shapes.of(placed if outline is None else _clipped(placed, outline[0]))
        return cls(
            None if outline is None else Shapes.of(outline),
            tuple(_mask(mask, grid) for mask in boundaries.masks),
            zones,
            _classes(boundaries.strata, grid) if boundaries.strata else None,
        )

    @property
    def mask(self) -> Mask | None:
        """The first mask, whose classes are the forest types."""
        return self.masks[0] if self.masks else None

    def reasons(self, window: Window, *, anywhere: bool = False) -> tuple[Array, ClassWindow | None]:
        """MAPPED for forest in the region (or `anywhere`), why not elsewhere; and the forest types."""
        reason = np.zeros((window.height, window.width), np.uint8)
        if self.region and not anywhere:
            reason = ~self.region.inside(window) * np.uint8(Reason.OUTSIDE_REGION)
        if not self.masks or (self.region and reason.all()):
            return reason, None
        types = self.masks[0].classes.read(window)
        forest = self.masks[0].is_forest(types)
        for mask in self.masks[1:]:  # ground that only a later mask calls forest has that mask's type
            more = mask.is_forest(later := mask.classes.read(window)) & ~forest
            types = ClassWindow(np.where(more, later.codes, types.codes), types.known | more)
            forest = forest | more
        return np.maximum(reason, ~forest * np.uint8(Reason.NOT_FOREST)), types


def _in_pixels(geometry: Array, crs: str, path: Path, grid: Grid) -> Array:
    placed = in_pixels(geometry, crs, grid)
    if np.isinf(shapely.bounds(placed)).any():
        raise InputError(
            f"{path}: it has points that lie nowhere near the imagery. Look for a stray vertex or a wrong CRS."
        )
    return placed


def _clipped(zones: Array, outline: object) -> Array:
    """The zones, cut to the region's outline."""
    shapely.prepare(outline)
    zones, reaching_out = zones.copy(), ~shapely.contains_properly(outline, zones)
    crossing = reaching_out & shapely.intersects(outline, zones)
    zones[reaching_out & ~crossing] = shapely.Polygon()
    # An intersection costs time by the outline's length, so nearby zones share one small piece of it.
    outline, at = shapely.make_valid(outline), np.flatnonzero(crossing)
    _, squares = np.unique(shapely.bounds(zones[at])[:, :2] // 256, axis=0, return_inverse=True)
    for square in np.unique(squares):
        group = at[squares == square]
        piece = shapely.intersection(
            outline, shapely.box(*shapely.total_bounds(zones[group]) + np.array([-1, -1, 1, 1]))
        )
        zones[group] = shapely.intersection(shapely.make_valid(zones[group]), piece)
    return zones


def _classes(source: ClassFile, grid: Grid) -> Classes:
    if isinstance(source, Mosaic):
        return RasterClasses(source, grid)
    return PolygonClasses.of(
        Shapes.of(_in_pixels(source.geometry, source.crs.to_wkt(), source.path, grid)), source.labels
    )


def _mask(file: MaskFile, grid: Grid) -> Mask:
    name, source, wanted = file.address, file.source, split(file.options.mask_values)
    if isinstance(source, Mosaic):
        names = [name] if name.startswith(PREFIX) else [raster.name for raster in source.rasters]
        if not wanted and all(map(_WORLDCOVER.search, names)):
            wanted = ["10", "95"]  # tree cover and mangroves
            assume("rasters.worldcover", file=Path(name).name)
        return _raster_mask(name, RasterClasses(source, grid), wanted)
    if wanted and not file.options.mask_field:
        raise InputError(f"{name}: --mask-values needs --mask-field, to name the column that holds them.")
    if not file.options.mask_field:
        assume("mapping.every_polygon", file=source.path.name)
        source = replace(source, labels=["forest"] * len(source.labels))
    classes = _classes(source, grid)
    assert isinstance(classes, PolygonClasses)
    if unknown := [value for value in wanted if value not in classes.names]:
        raise InputError(
            f"{name}: no polygon has the class {unknown[0]}. Set --mask-values from {', '.join(classes.names[:20])}."
        )
    mask = Mask(name, classes, tuple(classes.names.index(value) + 1 for value in dict.fromkeys(wanted)))
    if not wanted:
        mask.refuse_several(classes.codes)
    return mask


def _raster_mask(name: str, classes: RasterClasses, wanted: list[str]) -> Mask:
    """A short range of whole numbers is a list of forest types. Any other is a range of cover."""
    whole = classes.dtype.kind != "f"
    codes: list[float] = []
    ranges = []
    for low, high in map(_span, wanted):
        if low == high:
            codes.append(int(low) if low.is_integer() else low)
        elif whole and high - low < MAX_TYPES and low.is_integer():
            codes += range(int(low), int(high) + 1)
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
