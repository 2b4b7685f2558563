"""The boundary of the ground that is totalled."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from forestmass.field.vectors import read_polygons
from forestmass.options.ground import GridOptions
from forestmass_tiles.grid import Grid


@dataclass(frozen=True)
class Region:
    """A boundary file's polygons as one Shapely geometry, in the file's own CRS (as WKT)."""

    path: Path
    outline: Any
    crs: str

    def touches(self, grid: Grid) -> bool:
        """Whether a raster reaches into it."""
        edge = np.column_stack(grid.outline(self.crs))
        return bool(np.isfinite(edge).all() and self.outline.intersects(shapely.Polygon(edge).convex_hull))


def read_region(options: GridOptions) -> Region:
    """The region that the options name."""
    polygons = read_polygons(
        options.region, crs=options.region_crs, crs_flag="--region-crs", datum_shift=options.datum_shift
    )
    outline = polygons.geometry[0] if len(polygons.geometry) == 1 else shapely.union_all(polygons.geometry)
    shapely.prepare(outline)
    return Region(polygons.path, outline, polygons.crs.to_wkt())
