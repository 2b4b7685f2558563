"""The one output grid of a run."""

import math

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.field.datum import resolve_crs
from forestmass.field.region import Region
from forestmass.options.ground import GridOptions
from forestmass_tiles.grid import LONLAT, Grid, around, overlap, padded, reproject, same_crs
from forestmass_tiles.grid.ground import central_pixel
from forestmass_tiles.grid.patches import window_around

MAX_PIXELS = 2_000_000_000  # 1.8 million km² at 30 m
MAX_SPREAD = 30  # times the extent of the rasters: past it, a boundary has a stray vertex
DEGREE_M = 111_320
# With no raster, areas are counted on a grid of about AREA_PIXELS, whose pixels are at most AREA_PIXEL_M wide.
AREA_PIXELS, AREA_PIXEL_M = 4_000_000, 30


def choose_grid(
    region: Region | None, options: GridOptions, sources: list[Grid], *, within_sources: bool = False
) -> Grid:
    """A grid aligned with the source that covers most of the region. It spans the region, or else all sources."""
    main = max(dict.fromkeys(sources), key=lambda grid: (_cover(region, grid), *_tie_break(grid)))
    base = _as_asked(main.north_up(), options)
    cols, rows = base.pixels(*np.hstack([source.outline(base.crs) for source in sources]))
    if not np.isfinite(cols + rows).all():
        raise InputError(
            "The rasters lie too far apart, or too far from --crs, to share one grid. Give --region."
        )
    window = extent = around(cols, rows)
    if region:
        window = _window_of(region, base)
        if within_sources:
            window = overlap(window, extent) or extent
        elif window.width * window.height > MAX_SPREAD * extent.width * extent.height or (
            max(window.width, window.height) > MAX_SPREAD * max(extent.width, extent.height)
        ):
            raise InputError(
                f"{region.path}: the region reaches far beyond the imagery ({window.width:,} x "
                f"{window.height:,} pixels against {extent.width:,} x {extent.height:,}). Look for a stray "
                "vertex or a wrong CRS, or add scenes."
            )
    if window.width * window.height > MAX_PIXELS:
        raise InputError(
            f"The grid would be {window.width:,} x {window.height:,} pixels, past the limit of {MAX_PIXELS:,}. "
            "Give a smaller --region or a coarser --resolution."
        )
    return base.crop(window)


def grid_over(region: Region) -> Grid:
    """A grid in UTM for counting areas where there is no raster: a small region gets finer pixels."""
    lon, lat = reproject(region.crs, LONLAT, *region.outline.centroid.coords[0])
    if not np.isfinite(lon + lat):
        raise InputError(f"{region.path}: its coordinates lie outside its CRS. Check --region-crs.")
    crs = CRS.from_epsg((32601 if lat >= 0 else 32701) + int((lon + 180) // 6 % 60)).to_wkt()
    metres = _window_of(region, Grid(crs, Affine.scale(1, -1), 1, 1))
    size = min(math.ceil(math.sqrt(metres.width * metres.height / AREA_PIXELS)), AREA_PIXEL_M)
    base = Grid(crs, Affine.scale(size, -size), 1, 1)
    return base.crop(padded(_window_of(region, base), 1))


def _window_of(region: Region, grid: Grid) -> Window:
    """The window around the region's convex hull, whose sides may curve in the grid's CRS."""
    hull = region.outline.convex_hull
    easting, northing = shapely.get_coordinates(shapely.segmentize(hull, hull.length / 200)).T
    return window_around(grid, easting, northing, region.crs)


def _tie_break(grid: Grid) -> tuple[float, tuple[float, ...], int, int, str]:
    """Among sources that cover as much, the coarser wins, such as Landsat over Sentinel-2. File order never counts."""
    return float(f"{pixel_m(grid):.2g}"), tuple(grid.transform), grid.width, grid.height, grid.crs


def _cover(region: Region | None, grid: Grid) -> float:
    if region is None:
        pixel = central_pixel(grid)
        return float(f"{grid.width * grid.height * pixel.width * pixel.height:.2g}")
    west, south, east, north = region.outline.bounds
    points = np.array(np.meshgrid(np.linspace(west, east, 40), np.linspace(south, north, 40))).reshape(2, -1)
    inside = points[:, shapely.contains_xy(region.outline, *points)]
    return float(grid.holds(*grid.pixels(inside[0], inside[1], region.crs)).sum())


def _as_asked(grid: Grid, options: GridOptions) -> Grid:
    """A grid whose pixels are those that --crs and --resolution ask for. Its extent is set later."""
    size = options.resolution
    crs = resolve_crs(options.crs or grid.crs, "--crs", options.datum_shift)
    if size and crs.is_geographic and size >= 1:
        raise InputError(
            f"--resolution {size:g}: the output CRS is in degrees. Set a projected --crs, or give degrees."
        )
    if not options.crs or same_crs(crs.to_wkt(), grid.crs):
        corner = grid.transform
        return Grid(grid.crs, Affine(size, 0, corner.c, 0, -size, corner.f), 1, 1) if size else grid
    unit_m = DEGREE_M if crs.is_geographic else crs.axis_info[0].unit_conversion_factor
    size = size or float(f"{pixel_m(grid) / unit_m:.2g}")
    west, north = grid.world(0, 0, crs.to_wkt())
    if not np.isfinite(west + north):
        raise InputError(f"--crs {options.crs}: the imagery lies outside this CRS. Choose one for its area.")
    return Grid(crs.to_wkt(), Affine(size, 0, west // size * size, 0, -size, north // size * size), 1, 1)


def pixel_m(grid: Grid) -> float:
    """The side of a square with the ground area of a central pixel."""
    pixel = central_pixel(grid)
    return float(np.sqrt(pixel.width * pixel.height))
