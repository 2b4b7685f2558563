"""Polygons on a grid: the pixels inside them, and exact area-weighted sums over them.

Sums follow Green's theorem: the integral of f over a polygon is that of F dy round its edge, where F is
the running sum of f along a row. So the work goes with the perimeter, and polygons may overlap or be
smaller than a pixel.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from forestmass_tiles.grid import Array, Grid, is_geographic


def unwrapped(geometry: Array, crs: str) -> Array:
    """The geometries, with longitudes past 180° for those that lie across the antimeridian."""
    import shapely

    west, _, east, _ = shapely.bounds(geometry).T
    if not is_geographic(crs) or not len(wide := np.flatnonzero(east - west > 180)):
        return geometry
    moved = shapely.transform(geometry[wide], lambda xy: xy + (xy < 0) * [360, 0])
    west, _, east, _ = shapely.bounds(moved).T
    narrow = (east - west > 0) & (east - west < 180)
    geometry = geometry.copy()
    geometry[wide[narrow]] = shapely.make_valid(moved[narrow], method="structure", keep_collapsed=False)
    return geometry


def in_pixels(geometry: Array, crs: str, grid: Grid) -> Array:
    """Shapely geometries with columns and rows as their coordinates."""
    import shapely

    dense, step = unwrapped(geometry, crs).copy(), 0.01 if is_geographic(crs) else 1000
    west, south, east, north = shapely.bounds(dense).T
    large = np.hypot(east - west, north - south) > step
    dense[large] = shapely.segmentize(dense[large], step)  # long straight edges bend in another CRS
    result: Array = shapely.transform(dense, lambda xy: np.column_stack(grid.pixels(xy[:, 0], xy[:, 1], crs)))
    return result


def _ranges(starts: Array, counts: Array) -> tuple[Array, Array]:
    """All of range(start, start + count), joined, and the position in `starts` that each came from."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return np.arange(len(owner)) + (starts - np.cumsum(counts) + counts)[owner], owner


@dataclass(frozen=True)
class Shapes:
    """The edges of polygons, in pixels."""

    bounds: Array  # (4, polygons): left, top, right, bottom
    first: Array  # (polygons + 1): each polygon's first edge
    edges: Array  # (4, edges): from column, from row, to column, to row

    @classmethod
    def of(cls, polygons: Array) -> "Shapes":
        """From valid shapely polygons in pixel coordinates."""
        import shapely

        parts, polygon_of = shapely.get_parts(shapely.orient_polygons(polygons), return_index=True)
        rings, part_of = shapely.get_rings(parts, return_index=True)
        points, ring_of = shapely.get_coordinates(rings, return_index=True)
        edge = np.flatnonzero((ring_of[1:] == ring_of[:-1]) & (points[1:, 1] != points[:-1, 1]))
        first = np.searchsorted(polygon_of[part_of[ring_of[edge]]], np.arange(len(polygons) + 1))
        edges = np.hstack([points[edge], points[edge + 1]])
        return cls(shapely.bounds(polygons).T.copy(), first, edges.T.copy())

    def near(self, window: Window) -> Array:
        """The polygons whose bounds touch a window."""
        left, top, right, bottom = self.bounds
        col, row, width, height = window.flatten()
        return np.flatnonzero((right > col) & (left < col + width) & (bottom > row) & (top < row + height))

    def _edges(self, window: Window, polygons: Array) -> tuple[Array, Array]:
        """These polygons' edges in the window's rows, relative to its corner, and whose each is."""
        if len(polygons) == 1:  # a view: one boundary may have very many edges
            edges = self.edges[:, self.first[polygons[0]] : self.first[polygons[0] + 1]]
            owner = np.broadcast_to(np.intp(0), edges.shape[1])
        else:
            index, owner = _ranges(self.first[polygons], self.first[polygons + 1] - self.first[polygons])
            edges = self.edges.take(index, axis=1)
        col, row, _, height = window.flatten()
        above, below = edges[1::2] <= row, edges[1::2] >= row + height
        keep = np.flatnonzero(~((above[0] & above[1]) | (below[0] & below[1])))
        return edges[:, keep] - np.array([[col], [row], [col], [row]]), owner[keep]

    def inside(self, window: Window, polygons: Array | None = None) -> Array:
        """Whether each pixel's centre lies in any of the polygons."""
        (x0, y0, x1, y1), _ = self._edges(window, self.near(window) if polygons is None else polygons)
        width, height = window.width, window.height
        start, stop = np.clip(np.ceil(np.sort([y0, y1], axis=0) - 0.5), 0, height).astype(np.intp)
        rows, edge = _ranges(start, stop - start)
        crossing = x0[edge] + (rows + 0.5 - y0[edge]) * ((x1 - x0) / (y1 - y0))[edge]
        at = rows * width + np.clip(np.ceil(crossing - 0.5), 0, width).astype(np.intp)
        order = np.argsort(at)
        winding = np.cumsum(np.where(y1 < y0, 1, -1)[edge][order])
        runs = np.diff(at[order], prepend=0, append=width * height)
        return np.repeat(np.r_[False, winding > 0], runs).reshape(height, width)

    def cut(self, window: Window, polygons: Array | None = None, stride: int = 1) -> "Cut":
        """The polygons' edges cut at the borders of pixels, or of blocks of `stride` pixels."""
        polygons = self.near(window) if polygons is None else polygons
        edges, owner = self._edges(window, polygons)
        width, height = -(-window.width // stride), -(-window.height // stride)
        (y0, x0, y1, x1), by_row = _split(edges[[1, 0, 3, 2]] / stride, height)
        keep = np.flatnonzero((y0 + y1 > 0) & (y0 + y1 < 2 * height) & (np.maximum(x0, x1) > 0))
        (x0, y0, x1, y1), by_col = _split(np.stack([x0[keep], y0[keep], x1[keep], y1[keep]]), width)
        middle = np.clip((x0 + x1) / 2, 0, width)
        cols = np.minimum(middle.astype(np.intp), width - 1)
        pixel = np.minimum(((y0 + y1) / 2).astype(np.intp), height - 1) * width + cols
        return Cut(polygons, (height, width), owner[by_row[keep[by_col]]], pixel, y1 - y0, middle - cols)


def _split(edges: Array, size: int) -> tuple[Array, Array]:
    """Edges (u0, v0, u1, v1) cut wherever u is a whole number from 0 to `size`, and each piece's edge."""
    u0, v0, u1, v1 = edges
    low, high = np.minimum(u0, u1), np.maximum(u0, u1)
    first = np.clip(np.floor(low), -1, size).astype(np.intp)
    last = np.maximum(np.clip(np.ceil(high) - 1, -1, size).astype(np.intp), first)
    cell, edge = _ranges(first, last - first + 1)
    start = np.where(cell == first[edge], low[edge], cell)
    stop = np.where(cell == last[edge], high[edge], cell + 1)
    u0, v0, u1, v1 = edges[:, edge]
    start, stop = np.where(u1 < u0, [stop, start], [start, stop])
    slope = np.divide(v1 - v0, u1 - u0, out=np.zeros_like(v0), where=u1 != u0)
    return np.stack([start, v0 + (start - u0) * slope, stop, v1 + (stop - u1) * slope]), edge


@dataclass(frozen=True)
class Cut:
    """Pieces of polygons' edges, each within one pixel of a window."""

    polygons: Array
    shape: tuple[int, int]
    owner: Array  # position in `polygons`
    pixel: Array  # flat index in the window
    rise: Array
    across: Array  # how far into the pixel the piece's middle lies

    def sums(self, fields: Iterable[Array]) -> Array:
        """(field, polygon): the sum of each field, every pixel weighted by its share inside the polygon."""
        result = []
        for field in fields:
            running = np.cumsum(field, axis=1, dtype=float).ravel()[self.pixel]
            along = self.rise * (running - (1 - self.across) * field.ravel()[self.pixel])
            result.append(np.bincount(self.owner, along, len(self.polygons)))
        return np.array(result, float)

    def cover(self) -> Array:
        """The share of each pixel inside the polygons, added over them."""
        whole, part = (
            np.bincount(self.pixel, weight, self.shape[0] * self.shape[1]).reshape(self.shape)
            for weight in (self.rise, self.rise * (1 - self.across))
        )
        share: Array = np.cumsum(whole[:, ::-1], axis=1)[:, ::-1] - part
        return share
