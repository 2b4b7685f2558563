"""The boundary of the ground that is totalled."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from forestmass.field.vectors import read_polygons
from forestmass.options.ground import GridOptions
from forestmass_tiles.grid import Grid, is_geographic
from forestmass_tiles.grid.shapes import unwrapped


@dataclass(frozen=True)
class Region:
    """A boundary file's polygons as one Shapely geometry, in the file's own CRS (as WKT).

    Across the antimeridian its longitudes run on past 180°.
    """

    path: Path
    outline: Any
    crs: str

    def touches(self, grid: Grid) -> bool:
        """Whether a raster reaches into it."""
        edge = np.column_stack(grid.outline(self.crs))
        if not np.isfinite(edge).all():
            return False
        laps = [0]
        if is_geographic(self.crs):  # either may have longitudes past 180°
            edge[:, 0], laps = np.unwrap(edge[:, 0], period=360), [0, 360, -360]
        return any(
            self.outline.intersects(shapely.Polygon(np.add(edge, (lap, 0))).convex_hull) for lap in laps
        )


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
