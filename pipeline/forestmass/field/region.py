"""The boundary of the ground that is totalled."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from forestmass.field.vectors import read_polygons
from forestmass.options.ground import GridOptions
from forestmass_tiles.grid import LONLAT, Array, Grid, is_geographic, reproject
from forestmass_tiles.grid.shapes import unwrapped


@dataclass(frozen=True)
class Region:
    """A boundary file's polygons as one Shapely geometry, in the file's own CRS (as WKT).

    Across the antimeridian its longitudes run on past 180°.
    """

    path: Path
    outline: Any
    crs: str

    def holds(self, lon: Array, lat: Array) -> Array:
        """Whether each place lies inside it, or on its edge."""
        easting, northing = reproject(LONLAT, self.crs, lon, lat)
        inside = [shapely.intersects_xy(self.outline, easting + lap, northing) for lap in self._laps]
        return np.asarray(np.any(inside, axis=0))

    @property
    def _laps(self) -> list[int]:
        """In degrees, one place has several longitudes."""
        return [0, 360, -360] if is_geographic(self.crs) else [0]

    @cached_property
    def hull(self) -> Any:
        """Its convex hull."""
        return self.outline.convex_hull

    def touches(self, grid: Grid) -> bool:
        """Whether a raster reaches into it."""
        shapely.prepare(self.outline)  # a worker's copy is not yet
        return any(map(self.outline.intersects, self._footprints(grid)))

    def parts_on(self, grid: Grid) -> Array:
        """Its polygons, cut to the bounds of a raster."""
        cut = [shapely.clip_by_rect(self.outline, *each.bounds) for each in self._footprints(grid)]
        parts = shapely.get_parts(np.array(cut, object))
        return np.asarray(parts[shapely.area(parts) > 0])

    def _footprints(self, grid: Grid) -> list[Any]:
        """A raster's hull in this CRS, at each of its longitudes."""
        edge = np.column_stack(grid.outline(self.crs))
        if not np.isfinite(edge).all():
            return []
        if is_geographic(self.crs):
            edge[:, 0] = np.unwrap(edge[:, 0], period=360)
        return [shapely.Polygon(np.add(edge, (lap, 0))).convex_hull for lap in self._laps]


def read_region(options: GridOptions) -> Region:
    """The region that the options name."""
    polygons = read_polygons(
        options.region, crs=options.region_crs, crs_flag="--region-crs", datum_shift=options.datum_shift
    )
    crs = polygons.crs.to_wkt()
    parts = unwrapped(polygons.geometry, crs)
    (outline,) = parts if len(parts) == 1 else unwrapped(np.array([shapely.union_all(parts)]), crs)
    shapely.prepare(outline)
    return Region(polygons.path, outline, crs)
