"""Polygons on a grid: the pixels inside them, and exact area-weighted sums over them.

Sums follow Green's theorem: the integral of f over a polygon is that of F dy round its edge, where F is
the running sum of f along a row. So the work goes with the perimeter, and polygons may overlap or be
smaller than a pixel.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from forestmass_tiles.compiled import kernel
from forestmass_tiles.grid import Array, Grid, is_geographic
from forestmass_tiles.grid.runs import running_sums

_ROUNDING = 1e-9  # what floating point leaves of a share that is really zero
_RUN = 64  # edges: a window looks only at the runs that reach its rows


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
    spans: Array  # (2, runs): the first and last row of each `_RUN` edges

    @classmethod
    def of(cls, polygons: Array) -> "Shapes":
        """From valid shapely polygons in pixel coordinates."""
        import shapely

        # Most polygons are one ring, and need not be copied into parts and rings.
        rings, polygon_of = polygons.copy(), np.arange(len(polygons))
        is_polygon = shapely.get_type_id(polygons) == shapely.GeometryType.POLYGON
        nested = np.flatnonzero(~is_polygon | (shapely.get_num_interior_rings(polygons) > 0))
        parts, nested_of = shapely.get_parts(shapely.orient_polygons(polygons[nested]), return_index=True)
        more, part_of = shapely.get_rings(parts, return_index=True)
        rings[nested] = None
        polygon_of = np.r_[polygon_of, nested[nested_of[part_of]]]
        order = np.argsort(polygon_of, kind="stable")
        points, ring_of = shapely.get_coordinates(np.r_[rings, more][order], return_index=True)
        edge = np.flatnonzero((ring_of[1:] == ring_of[:-1]) & (points[1:, 1] != points[:-1, 1]))
        owner = polygon_of[order][ring_of[edge]]
        x0, y0, x1, y1 = (points[edge + end, axis] for end in (0, 1) for axis in (0, 1))
        backwards = (np.bincount(owner, (x0 + x1) * (y1 - y0), len(polygons)) < 0)[owner]
        edges = np.array([x0, y0, x1, y1])
        edges[:, backwards] = edges[:, backwards][[2, 3, 0, 1]]
        starts = np.arange(0, len(owner), _RUN)
        spans = (
            np.minimum.reduceat(np.minimum(y0, y1), starts),
            np.maximum.reduceat(np.maximum(y0, y1), starts),
        )
        first = np.searchsorted(owner, np.arange(len(polygons) + 1))
        return cls(shapely.bounds(polygons).T.copy(), first, edges, np.array(spans))

    @property
    def area(self) -> float:
        """The polygons' pixels, added up."""
        x0, y0, x1, y1 = self.edges
        return float((x0 + x1) @ (y1 - y0)) / 2

    def near(self, window: Window) -> Array:
        """The polygons whose bounds touch a window."""
        left, top, right, bottom = self.bounds
        col, row, width, height = window.flatten()
        return np.flatnonzero((right > col) & (left < col + width) & (bottom > row) & (top < row + height))

    def _edges(self, window: Window, polygons: Array) -> Array:
        """These polygons' edges in the window's rows, relative to its corner."""
        col, row, _, height = window.flatten()
        starts, stops = self.first[polygons], self.first[polygons + 1]
        runs, owner = _ranges(starts // _RUN, -(-stops // _RUN) - starts // _RUN)
        near = (self.spans[1, runs] > row) & (self.spans[0, runs] < row + height)
        starts = np.maximum(starts[owner[near]], runs[near] * _RUN)
        stops = np.minimum(stops[owner[near]], (runs[near] + 1) * _RUN)
        edges = self.edges.take(_ranges(starts, stops - starts)[0], axis=1)
        above, below = edges[1::2] <= row, edges[1::2] >= row + height
        keep = np.flatnonzero(~((above[0] & above[1]) | (below[0] & below[1])))
        moved: Array = edges[:, keep] - np.array([[col], [row], [col], [row]])
        return moved

    def inside(self, window: Window, polygons: Array | None = None) -> Array:
        """Whether each pixel's centre lies in any of the polygons."""
        x0, y0, x1, y1 = self._edges(window, self.near(window) if polygons is None else polygons)
        width, height = window.width, window.height
        start, stop = np.clip(np.ceil(np.sort([y0, y1], axis=0) - 0.5), 0, height).astype(np.intp)
        rows, edge = _ranges(start, stop - start)
        crossing = x0[edge] + (rows + 0.5 - y0[edge]) * ((x1 - x0) / (y1 - y0))[edge]
        at = rows * width + np.clip(np.ceil(crossing - 0.5), 0, width).astype(np.intp)
        order = np.argsort(at)
        winding = np.cumsum(np.where(y1 < y0, 1, -1)[edge][order])
        runs = np.diff(at[order], prepend=0, append=width * height)
        return np.repeat(np.r_[False, winding > 0], runs).reshape(height, width)

    def touched(self, window: Window, size: int) -> Array:
        """Whether the polygons may reach into each of a window's squares of `size` pixels, as (row, column)."""
        cut = self.cut(window, stride=size)
        touched: Array = cut.cover() > _ROUNDING
        touched.flat[cut.pixel] = True
        return touched

    def cut(self, window: Window, polygons: Array | None = None, stride: int = 1) -> "Cut":
        """The polygons' edges cut at the borders of pixels, or of blocks of `stride` pixels."""
        polygons = self.near(window) if polygons is None else polygons
        shape = -(-window.height // stride), -(-window.width // stride)
        frame = np.array([window.col_off, window.row_off, stride, *shape], float)
        room, count = 0, 8 * sum(shape) + 64 * len(polygons)
        while count > room:  # if the guess is too small, the kernel returns the room that it needs
            places, sizes = np.empty((2, room := count), np.intp), np.empty((2, room))
            count = _cut_edges(self.edges, self.first, polygons, frame, places, sizes)
        return Cut(polygons, shape, *places[:, :count], *sizes[:, :count])


@kernel
def _cut_edges(edges: Array, first: Array, polygons: Array, frame: Array, places: Array, sizes: Array) -> int:
    """Write `Cut`'s `owner` and `pixel` to `places`, and `rise` and `across` to `sizes`. Returns the number of pieces.

    What lies left of the window adds nothing to a sum, and what lies right of it counts as on its border.
    """
    left, top, stride, height, width = frame[0], frame[1], frame[2], int(frame[3]), int(frame[4])
    count = 0
    for owner in range(len(polygons)):
        for edge in range(first[polygons[owner]], first[polygons[owner] + 1]):
            y0, y1 = (edges[1, edge] - top) / stride, (edges[3, edge] - top) / stride
            low, high = max(min(y0, y1), 0.0), min(max(y0, y1), float(height))
            if low >= high:
                continue
            x0, x1 = (edges[0, edge] - left) / stride, (edges[2, edge] - left) / stride
            slope, sign = (x1 - x0) / (y1 - y0), 1.0 if y1 > y0 else -1.0
            for row in range(int(low), int(np.ceil(high))):
                upper, lower = max(low, float(row)), min(high, row + 1.0)
                from_x, to_x = x0 + (upper - y0) * slope, x0 + (lower - y0) * slope
                west, east = min(from_x, to_x), max(from_x, to_x)
                if east <= 0:
                    continue
                first_col = int(min(max(west, 0.0), width))
                for col in range(first_col, max(int(min(np.ceil(east) - 1, width)), first_col) + 1):
                    start, stop = max(west, float(col)), east if col == width else min(east, col + 1.0)
                    if count < places.shape[1]:
                        share = (stop - start) / (east - west) if east > west else 1.0
                        places[0, count], places[1, count] = owner, row * width + min(col, width - 1)
                        sizes[0, count] = sign * (lower - upper) * share
                        sizes[1, count] = 1.0 if col == width else (start + stop) / 2 - col
                    count += 1
    return count


@dataclass(frozen=True)
class Cut:
    """Pieces of polygons' edges, each within one pixel of a window."""

    polygons: Array
    shape: tuple[int, int]
    owner: Array  # position in `polygons`
    pixel: Array  # flat index in the window
    rise: Array  # the signed height of the piece, in pixels
    across: Array  # how far into the pixel the piece's middle lies

    def sums(self, fields: Iterable[Array]) -> Array:
        """(field, polygon): the sum of each field, every pixel weighted by its share inside the polygon."""
        result = []
        for field in fields:
            result.append(sums := np.zeros(len(self.polygons)))
            _add_pieces(
                self.owner,
                self.pixel,
                self.rise,
                self.across,
                field.ravel(),
                running_sums(field).ravel(),
                sums,
            )
        return np.array(result, float)

    def cover(self) -> Array:
        """The share of each pixel inside the polygons, added over them."""
        share = np.zeros(self.shape)
        _cover(self.pixel, self.rise, self.across, share)
        return share


@kernel
def _cover(pixel: Array, rise: Array, across: Array, share: Array) -> None:
    """A piece covers its own pixel in part, and all of those to its left."""
    height, width = share.shape
    for piece in range(len(pixel)):
        row, col = pixel[piece] // width, pixel[piece] % width
        share[row, col] += rise[piece] * across[piece]
        if col:
            share[row, col - 1] += rise[piece] * (1 - across[piece])
    for row in range(height):
        for col in range(width - 2, -1, -1):
            share[row, col] += share[row, col + 1]


@kernel
def _add_pieces(
    owner: Array, pixel: Array, rise: Array, across: Array, field: Array, running: Array, sums: Array
) -> None:
    """Each piece adds its rise times the row's sum up to its middle."""
    for piece in range(len(pixel)):
        sums[owner[piece]] += rise[piece] * (
            running[pixel[piece]] - (1 - across[piece]) * field[pixel[piece]]
        )
