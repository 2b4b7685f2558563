"""Several raster files read as one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import TypeVar

import numpy as np
from rasterio.windows import Window, union

from forestmass_tiles.grid import (
    LONLAT,
    Array,
    Grid,
    is_geographic,
    offset_of,
    on_any,
    overlap,
    shifted,
    within,
)
from forestmass_tiles.grid.ground import central_pixel
from forestmass_tiles.grid.patches import patches_from_centre
from forestmass_tiles.grid.resample import WindowIndex, fineness, nearest, smooth, source_window
from forestmass_tiles.read.raster import Raster, Want

FloatReader = Callable[[Raster, Window], Array]  # float32, NaN where there is none
Masked = tuple[Array, Array]  # values of any type, and where they are valid
MaskedValues = Callable[[Raster, Window], Masked]
Placed = TypeVar("Placed", Raster, "_AlignedFiles")
_PATCH = 16  # the side, in an overview's pixels, of the windows in which it is checked
# An overview counts as averaged if its squared error from the true means is under this share of nearest-neighbour's.
_MAX_ERROR_RATIO = 0.25
_GRIDS = 64  # for which a mosaic remembers where its files lie
_GLOBAL_DEGREES = 350  # a raster at least this wide goes round the world


@dataclass(frozen=True)
class _AlignedFiles:
    """Files whose pixels line up, each with its window on their common grid."""

    grid: Grid
    parts: tuple[tuple[Raster, Window], ...]

    @cached_property
    def _places(self) -> WindowIndex:
        return WindowIndex(place for _, place in self.parts)

    def _pieces(self, window: Window) -> list[tuple[Raster, Window, Window]]:
        """Each file that a window meets, the pixels that they share, and those in the file's own terms."""
        return [
            (raster, shared, shifted(shared, -place.col_off, -place.row_off))
            for raster, place in map(self.parts.__getitem__, self._places.reaching(window))
            if (shared := overlap(place, window))
        ]

    def read(self, values: FloatReader, window: Window) -> Array:
        if len(self.parts) == 1:
            return values(self.parts[0][0], window)
        result = np.full((len(self.parts[0][0].names), window.height, window.width), np.nan, np.float32)
        for raster, shared, own in self._pieces(window):
            target = result[within(shared, window)]
            np.copyto(target, values(raster, own), where=np.isnan(target))
        return result

    def read_masked(self, values: MaskedValues, dtype: np.dtype, window: Window) -> Masked:
        if len(self.parts) == 1:
            return values(self.parts[0][0], window)
        result = _blank(self.parts[0][0], dtype, window)
        for raster, shared, own in self._pieces(window):
            at = within(shared, window)
            _fill_gaps((result[0][at], result[1][at]), values(raster, own))
        return result

    def centred_on(self, grid: Grid) -> "_AlignedFiles":
        """Files that go round the world, with their seam moved to the far side from `grid`. Others as they are."""
        step = self.grid.transform.a
        if not is_geographic(self.grid.crs) or self.grid.width * abs(step) < _GLOBAL_DEGREES:
            return self
        turn = round(360 / abs(step))
        middle = self.grid.pixels(*grid.world(grid.width / 2, grid.height / 2), grid.crs)[0]
        left = int(np.nan_to_num(middle)) - turn // 2
        parts = [(r, shifted(at, lap - left, 0)) for r, at in self.parts for lap in (0, -turn, turn)]
        return _AlignedFiles(self.grid.crop(Window(left, 0, turn, self.grid.height)), tuple(parts))


def _by_place(sources: Callable[[Grid], Sequence[Placed]]) -> Callable[[Grid, Window], list[Placed]]:
    """A function that gives those of a grid's `sources` which may reach a window of it."""

    @lru_cache(maxsize=_GRIDS)
    def index(grid: Grid) -> tuple[Sequence[Placed], WindowIndex]:
        return (own := sources(grid)), WindowIndex.of([source.grid for source in own], grid)

    def near(grid: Grid, window: Window) -> list[Placed]:
        own, footprints = index(grid)
        return [own[at] for at in footprints.reaching(window)]

    return near


def _blank(raster: Raster, dtype: np.dtype, window: Window) -> Masked:
    shape = len(raster.names), window.height, window.width
    return np.zeros(shape, dtype), np.zeros(shape, bool)


def _fill_gaps(target: Masked, found: Masked) -> None:
    np.copyto(target[0], found[0], where=~target[1])
    np.logical_or(target[1], found[1], out=target[1])


@dataclass(frozen=True)
class Mosaic:
    """Files whose pixels line up are joined before resampling, so no seam shows.

    Where files overlap the finer wins, and of equals the one further north, then west: never their order.
    """

    rasters: tuple[Raster, ...]
    overviews: "tuple[Grid, Mosaic] | None" = None  # a grid, and what is read in place of the files for it

    def __getstate__(self) -> dict[str, object]:
        """What is cached is not sent to workers."""
        return {"rasters": self.rasters, "overviews": self.overviews}

    def __post_init__(self) -> None:
        if len(self.rasters) > 1:
            object.__setattr__(self, "rasters", tuple(sorted(self.rasters, key=_precedence)))

    @cached_property
    def _groups(self) -> list[_AlignedFiles]:
        groups: list[list[tuple[Raster, Window]]] = []
        for raster in self.rasters:
            for group in groups:
                if (offset := raster.grid.offset_in(group[0][0].grid)) is not None:
                    group.append((raster, shifted(raster.grid.window, *offset)))
                    break
            else:
                groups.append([(raster, raster.grid.window)])
        return [_join(group) for group in groups]

    def with_overviews(self, grid: Grid) -> "Mosaic":
        """The mosaic with `read` using the files' overviews, where `grid` is coarse enough. Not for classes."""
        coarse = Mosaic(tuple(_checked_overview(raster, grid) for raster in self.rasters))
        if coarse == self or len(coarse._groups) > len(self._groups):  # or seams would show
            return self
        return replace(self, overviews=(grid, coarse))

    def on(self, grid: Grid) -> "Mosaic":
        """The mosaic that `read` uses for a grid: that of the overviews, or this one."""
        return self.overviews[1] if self.overviews and self.overviews[0] == grid else self

    @cached_property
    def _near(self) -> Callable[[Grid, Window], list[_AlignedFiles]]:
        groups = self._groups
        return _by_place(lambda grid: [group.centred_on(grid) for group in groups])

    @cached_property
    def _remote_near(self) -> Callable[[Grid, Window], list[Raster]]:
        remote = [raster for raster in self.rasters if raster.is_remote]
        return _by_place(lambda _: remote)

    def wants(self, grid: Grid, window: Window) -> Iterator[Want]:
        """The remote blocks that `read` will need."""
        for raster in self.on(grid)._remote_near(grid, window):
            yield Want(raster, range(1, len(raster.names) + 1), source_window(raster.grid, grid, window))

    def read(self, values: FloatReader, grid: Grid, window: Window) -> Array:
        """What `values` reads from the files, interpolated to (band, row, column) on `grid`; else NaN."""
        result = None
        for group in self.on(grid)._near(grid, window):
            found = smooth(partial(group.read, values), group.grid, grid, window)
            result = found if result is None else np.where(np.isnan(result), found, result)
        if result is None:
            return np.full((len(self.rasters[0].names), window.height, window.width), np.nan, np.float32)
        return result

    @cached_property
    def dtype(self) -> np.dtype:
        """The type that holds the stored values of every file."""
        return np.result_type(*{raster.dtype for raster in self.rasters})

    def pick(self, values: MaskedValues, dtype: np.dtype, grid: Grid, window: Window) -> Masked:
        """What `values` reads at the centre of each pixel, as (band, row, column) of `dtype`, and where valid."""
        result = None
        for group in self._near(grid, window):
            found = _nearest_masked(partial(group.read_masked, values, dtype), group.grid, grid, window)
            if result is None:
                result = found[0].astype(dtype, copy=False), found[1]
            else:
                _fill_gaps(result, found)
        return result or _blank(self.rasters[0], dtype, window)

    def covers(self, easting: Array, northing: Array, crs: str) -> Array:
        """Whether each place lies within some file."""
        return on_any([raster.grid for raster in self.rasters], easting, northing, crs)


def _checked_overview(raster: Raster, grid: Grid) -> Raster:
    """The overview for a grid, if a patch shows that it holds means. Otherwise the raster itself.

    Many overviews are nearest-neighbour samples, or out of date. Without a nodata, fill may have been averaged in.
    """
    coarse = raster if raster.nodata is None else raster.coarsened(min(fineness(raster.grid, grid)))
    for patch in [] if coarse is raster else patches_from_centre(coarse.grid.window, 3, _PATCH):
        mean = smooth(raster.values, raster.grid, coarse.grid, patch)
        values = [coarse.values(patch), nearest(raster.grid, coarse.grid, patch)(raster.values)]
        errors = (np.array(values) - mean) ** 2
        of_overview, of_nearest = errors[:, np.isfinite(errors).all(axis=0)].sum(axis=1)
        if of_overview or of_nearest:
            return coarse if of_overview < _MAX_ERROR_RATIO * of_nearest else raster
    return raster


def _nearest_masked(read: Callable[[Window], Masked], source: Grid, grid: Grid, window: Window) -> Masked:
    if (offset := offset_of(grid, source)) is not None:
        return read(shifted(window, *offset))
    values, valid = np.split(nearest(source, grid, window)(lambda part: np.concatenate(read(part))), 2)
    return values, valid != 0


def _precedence(raster: Raster) -> tuple[float, float, float, str, str]:
    lon, lat = raster.grid.world(raster.grid.width / 2, raster.grid.height / 2, LONLAT)
    height_m = float(f"{central_pixel(raster.grid).height:.2g}")  # tiles of one product tie at any latitude
    return height_m, -float(lat), float(lon), raster.name, raster.path


def _join(group: list[tuple[Raster, Window]]) -> _AlignedFiles:
    whole = Window(*map(int, union(*(place for _, place in group)).flatten()))
    parts = tuple((raster, shifted(place, -whole.col_off, -whole.row_off)) for raster, place in group)
    return _AlignedFiles(group[0][0].grid.crop(whole), parts)
