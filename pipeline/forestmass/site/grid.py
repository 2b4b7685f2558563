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
from forestmass.notices import assume
from forestmass.options.ground import GridOptions
from forestmass.site.equal_area import DEGREE_M, NAME, equal_area_crs, suits_wide_ground
from forestmass_tiles.grid import (
    LONLAT,
    Array,
    Grid,
    around,
    is_geographic,
    overlap,
    padded,
    reproject,
    same_crs,
)
from forestmass_tiles.grid.ground import central_pixel
from forestmass_tiles.grid.patches import window_around
from forestmass_tiles.grid.shapes import in_pixels

MAX_PIXELS = 200_000_000_000  # 20 million km² at 10 m
MAX_SPREAD = 30  # times the extent of the rasters: past it, a boundary has a stray vertex
# With no raster, areas are counted on a grid of about AREA_PIXELS, whose pixels are at most AREA_PIXEL_M wide
# unless the region would then hold over MAX_AREA_PIXELS.
AREA_PIXELS, AREA_PIXEL_M, MAX_AREA_PIXELS = 4_000_000, 30, 100_000_000
_COVER_POINTS = 40  # across the region's bounds


def choose_grid(
    region: Region | None, options: GridOptions, sources: list[Grid], *, within_sources: bool = False
) -> Grid:
    """A grid that spans the region, or else all sources.

    It is aligned with the source that covers most of the region, or is equal-area over more than two UTM zones.
    """
    sources, places = list(dict.fromkeys(sources)), _places_in(region) if region else None
    main = max(sources, key=lambda grid: (_cover(places, grid), *_tie_break(grid))).north_up()
    crs = options.crs or _wide_crs(None if within_sources else region, sources, main, options.resolution)
    base = _as_asked(main, crs, options)
    if not options.crs and (name := CRS(base.crs).name).startswith(NAME):
        assume("rasters.equal_area", crs=name)
    cols, rows = np.hstack([base.pixels(*_lattice(source, base.crs)) for source in sources])
    known = np.isfinite(cols + rows)
    if not (known.any() if region else known.all()):
        raise InputError(
            "The rasters lie too far apart, or too far from --crs, to share one grid. Give --region."
        )
    window = extent = around(cols[known], rows[known])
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
        elif equal_area_crs(*reproject(region.crs, LONLAT, *_hull(region))):
            _refuse_spike(region)
    if window.width * window.height > MAX_PIXELS:
        raise InputError(
            f"The grid would be {window.width:,} x {window.height:,} pixels, past the limit of {MAX_PIXELS:,}. "
            "Give a smaller --region or a coarser --resolution."
        )
    return base.crop(window)


def _wide_crs(region: Region | None, sources: list[Grid], main: Grid, resolution: float | None) -> str | None:
    """An equal-area CRS, if the ground needs one and the sources have none that will do."""
    if resolution and resolution < 1 and is_geographic(main.crs):  # degrees are asked for
        return None
    if region:
        lon, lat = reproject(region.crs, LONLAT, *_hull(region))
    else:
        lon, lat = np.hstack([_lattice(source, LONLAT) for source in sources])
    crs = equal_area_crs(lon, lat)
    return crs if crs and not suits_wide_ground(sources, lon, lat) else None


def _refuse_spike(region: Region) -> None:
    """Refuse a wide region whose longest polygon owes its length to one vertex. No raster's extent need show that."""
    parts = shapely.get_parts(region.outline)
    west, south, east, north = shapely.bounds(parts).T
    lengths = np.hypot(east - west, north - south)
    points = shapely.get_coordinates(parts[lengths.argmax()])[1:]
    farthest = np.hypot(*(points - np.median(points, axis=0)).T).argmax()
    if lengths.max() > MAX_SPREAD * np.hypot(*np.ptp(np.delete(points, farthest, axis=0), axis=0)):
        easting, northing = points[farthest]
        raise InputError(
            f"{region.path}: it has a stray vertex at {easting:.8g}, {northing:.8g}, far from the rest of its "
            "polygon. Move or delete it."
        )


def grid_over(region: Region) -> Grid:
    """A grid for counting areas where there is no raster. The smaller the region, the finer its pixels."""
    lon, lat = reproject(region.crs, LONLAT, *region.outline.centroid.coords[0])
    if not np.isfinite(lon + lat):
        raise InputError(f"{region.path}: its coordinates lie outside its CRS. Check --region-crs.")
    crs = equal_area_crs(*reproject(region.crs, LONLAT, *_hull(region)))
    crs = crs or CRS.from_epsg((32601 if lat >= 0 else 32701) + int((lon + 180) // 6 % 60)).to_wkt()
    in_metres = Grid(crs, Affine.scale(1, -1), 1, 1)
    box = _window_of(region, in_metres)
    size = min(math.ceil(math.sqrt(box.width * box.height / AREA_PIXELS)), AREA_PIXEL_M)
    if box.width * box.height > MAX_AREA_PIXELS * size**2:
        area_m2 = shapely.area(in_pixels(np.array([region.outline]), region.crs, in_metres))[0]
        size = max(size, math.ceil(math.sqrt(np.nan_to_num(area_m2, posinf=0) / MAX_AREA_PIXELS)))
    base = Grid(crs, Affine.scale(size, -size), 1, 1)
    return base.crop(padded(_window_of(region, base), 1))


def _hull(region: Region) -> Array:
    """Eastings and northings along the region's convex hull, whose sides may curve in another CRS."""
    hull = region.outline.convex_hull
    return np.asarray(shapely.get_coordinates(shapely.segmentize(hull, hull.length / 200)).T)


def _window_of(region: Region, grid: Grid) -> Window:
    easting, northing = _hull(region)
    return window_around(grid, easting, northing, region.crs)


def _lattice(source: Grid, crs: str) -> tuple[Array, Array]:
    """Points on and within a source's edge. The edge alone of a very wide one folds over in another CRS."""
    across, down = np.indices((17, 17)).reshape(2, -1) / 16
    return source.world(across * source.width, down * source.height, crs)


def _tie_break(grid: Grid) -> tuple[float, tuple[float, ...], int, int, str]:
    """Among sources that cover as much, the coarser wins, such as Landsat over Sentinel-2. File order never counts."""
    return float(f"{pixel_m(grid):.2g}"), tuple(grid.transform), grid.width, grid.height, grid.crs


def _places_in(region: Region) -> tuple[Array, Array, str]:
    """Points that stand for the region: easting and northing, their weights, and their CRS."""
    west, south, east, north = region.outline.bounds
    points = np.array(np.meshgrid(*np.linspace([west, south], [east, north], _COVER_POINTS).T)).reshape(2, -1)
    inside = points[:, shapely.contains_xy(region.outline, *points)]
    parts = shapely.get_parts(region.outline)
    if inside.shape[1] >= _COVER_POINTS or len(parts) == 1:
        return inside, np.ones(inside.shape[1]), region.crs
    return shapely.get_coordinates(shapely.point_on_surface(parts)).T, shapely.area(parts), region.crs


def _cover(places: tuple[Array, Array, str] | None, grid: Grid) -> float:
    if places is None:
        pixel = central_pixel(grid)
        return float(f"{grid.width * grid.height * pixel.width * pixel.height:.2g}")
    (easting, northing), weights, crs = places
    return float(weights[grid.holds(*grid.pixels(easting, northing, crs))].sum())


def _as_asked(grid: Grid, wanted: str | None, options: GridOptions) -> Grid:
    """A grid with pixels of --resolution in the `wanted` CRS. Its extent is set later."""
    size = options.resolution
    crs = resolve_crs(wanted or grid.crs, "--crs", options.datum_shift)
    if size and crs.is_geographic and size >= 1:
        raise InputError(
            f"--resolution {size:g}: the output CRS is in degrees. Set a projected --crs, or give degrees."
        )
    if not wanted or same_crs(crs.to_wkt(), grid.crs):
        corner = grid.transform
        return Grid(grid.crs, Affine(size, 0, corner.c, 0, -size, corner.f), 1, 1) if size else grid
    unit_m = DEGREE_M if crs.is_geographic else crs.axis_info[0].unit_conversion_factor
    size = size or float(f"{pixel_m(grid) / unit_m:.2g}")
    west, north = grid.world(0, 0, crs.to_wkt()) if options.crs else (0, 0)
    if not np.isfinite(west + north):
        raise InputError(f"--crs {options.crs}: the imagery lies outside this CRS. Choose one for its area.")
    return Grid(crs.to_wkt(), Affine(size, 0, west // size * size, 0, -size, north // size * size), 1, 1)


def pixel_m(grid: Grid) -> float:
    """The side of a square with the ground area of a central pixel."""
    pixel = central_pixel(grid)
    return float(np.sqrt(pixel.width * pixel.height))
