"""The sources of a stack's features: a season's imagery, the terrain, a layer. A new kind of predictor is a new one."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from rasterio.windows import Window

from forestmass.imagery.composite import Composite, Compositor
from forestmass.imagery.illumination import Gradient
from forestmass.imagery.scene import BANDS, Scene
from forestmass.imagery.view import Request
from forestmass.predictors.dem import Dem
from forestmass.predictors.indices import INDICES, compute_index
from forestmass.predictors.layers import ClassLayer, ExtraLayer
from forestmass.predictors.terrain import TERRAIN, Terrain
from forestmass.predictors.texture import MARGIN, fill_texture, texture_names, widened
from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.compiled import F32
from forestmass_tiles.grid import Array, Grid, padded
from forestmass_tiles.grid.resample import reaches, source_window
from forestmass_tiles.grid.runs import Selection
from forestmass_tiles.read.mosaic import Mosaic
from forestmass_tiles.read.raster import Want

Rows = Mapping[str, Array]
_INNER = np.s_[..., MARGIN:-MARGIN, MARGIN:-MARGIN]


class Reading(NamedTuple):
    """What a source has on a window."""

    reason: Array | None  # None if it has a value everywhere
    fill: Callable[[Rows, Selection], None]  # writes its features at some pixels
    views: Array | None = None


@dataclass(frozen=True)
class Scope:
    """One reading of a stack: the pixels, and the terrain that its sources share."""

    grid: Grid
    request: Request
    dem: Dem | None
    _terrains: dict[int, Terrain] = field(default_factory=dict)

    def terrain(self, margin: int = 0) -> Terrain:
        """On the window with a margin."""
        assert self.dem
        if margin not in self._terrains:
            self._terrains[margin] = self.dem.terrain(self.grid, padded(self.request.window, margin))
        return self._terrains[margin]


class Source(Protocol):
    """Named features that are read together."""

    @property
    def names(self) -> Collection[str]:
        """All that it can give."""

    def wants(self, scope: Scope, names: Sequence[str]) -> Iterator[Want]:
        """What `read` will need first of remote files."""

    def read(self, scope: Scope, names: Sequence[str]) -> Reading:
        """Where it has values, ready to give these of its features."""


def in_season(season: str, name: str) -> str:
    """A season's name for a band, an index or a texture."""
    return f"{season}_{name}" if season else name


@dataclass(frozen=True)
class SeasonSource:
    """The composite of a season's scenes: the bands that all of them have, their indices, and the textures of both."""

    season: str
    scenes: tuple[Scene, ...]
    grid: Grid
    _compositors: dict[tuple[str, ...], Compositor] = field(default_factory=dict)

    @cached_property
    def bands(self) -> list[str]:
        """The six first."""
        shared = set.intersection(*(set(scene.bands) for scene in self.scenes))
        return [name for name in (*BANDS, *sorted(shared - set(BANDS))) if name in shared]

    @cached_property
    def spectral(self) -> list[str]:
        """Bands and indices, by their plain names."""
        return [*self.bands, *(name for name, (_, needs) in INDICES.items() if set(needs) <= set(self.bands))]

    @cached_property
    def names(self) -> dict[str, str]:
        """Each feature, with its name outside any season."""
        return {in_season(self.season, name): name for name in (*self.spectral, *self._textures)}

    @cached_property
    def _textures(self) -> dict[str, str]:
        return texture_names(self.spectral)

    def _plan(self, scope: Scope, names: Sequence[str]) -> tuple[tuple[str, ...], Request]:
        """The bands to read, which are the six and any other that is asked for, and their pixels."""
        plain = [self.names[name] for name in names]
        bases = {self._textures.get(name, name) for name in plain}
        bands, request = tuple(band for band in self.bands if band in BANDS or band in bases), scope.request
        if bands not in self._compositors:
            self._compositors[bands] = Compositor.of(self.scenes, bands, self.grid)
        if any(name in self._textures for name in plain):
            wanted = widened(request.wanted)
            request = Request(padded(request.window, MARGIN), wanted, wanted | np.pad(request.asked, MARGIN))
        return bands, request

    def wants(self, scope: Scope, names: Sequence[str]) -> Iterator[Want]:
        """The quality bands."""
        bands, request = self._plan(scope, names)
        return self._compositors[bands].wants(request)

    def read(self, scope: Scope, names: Sequence[str]) -> Reading:
        """The composite."""
        bands, request = self._plan(scope, names)
        margin = 0 if request is scope.request else MARGIN

        def gradient() -> Gradient:
            return scope.terrain(margin).east, scope.terrain(margin).north

        found = self._compositors[bands].read(request, gradient)

        def bordered(name: str) -> Array:
            clear = Selection.of(request.wanted & (found.reason == MAPPED))
            row = np.empty(clear.count, F32)
            _fill_spectral({name: row}, bands, found, found.values, clear)
            plane: Array = clear.spread(row[None], np.nan)[0]
            return plane

        def fill(rows: Rows, pixels: Selection) -> None:
            plain = {self.names[name]: row for name, row in rows.items()}
            _fill_spectral(plain, bands, found, found.values[inner], pixels)
            if margin:
                fill_texture(plain, self.spectral, bordered, pixels)

        inner = _INNER if margin else np.s_[...]
        return Reading(np.ascontiguousarray(found.reason[inner]), fill, found.views[inner])


def _fill_spectral(
    rows: Rows, bands: Sequence[str], found: Composite, values: Array, pixels: Selection
) -> None:
    taken: dict[str, Array] = {}

    def band(name: str) -> Array:
        if name not in taken:
            at = bands.index(name)
            taken[name] = pixels.take(values[at], rows.get(name), found.scale[at], found.offset[at])
        return taken[name]

    for name, row in rows.items():
        if name in bands:
            band(name)
        elif name in INDICES:
            compute_index(name, band, row)


@dataclass(frozen=True)
class TerrainSource:
    """Elevation, slope, aspect and curvature. `alone`, the DEM's footprint stands in for the imagery's."""

    dem: Dem
    alone: bool
    names = TERRAIN

    def wants(self, scope: Scope, names: Sequence[str]) -> Iterator[Want]:
        """The DEM's blocks."""
        return _wants(self.dem.mosaic, scope.grid, padded(scope.request.window, 1))

    def read(self, scope: Scope, names: Sequence[str]) -> Reading:
        """A pixel needs a slope as well as an elevation."""
        terrain = scope.terrain()
        return Reading(
            _gaps(terrain.east[None], Reason.NO_DEM, terrain.elevation[None] if self.alone else None),
            terrain.fill,
        )


@dataclass(frozen=True)
class LayerSource:
    """A layer's bands and, but for classes, their textures. `alone`, its footprint stands in for the imagery's."""

    layer: ExtraLayer
    alone: bool

    @cached_property
    def textures(self) -> dict[str, str]:
        """Each with its band."""
        return texture_names(() if isinstance(self.layer, ClassLayer) else self.layer.names)

    @cached_property
    def names(self) -> dict[str, None]:
        """The bands first."""
        return dict.fromkeys([*self.layer.names, *self.textures])

    def wants(self, scope: Scope, names: Sequence[str]) -> Iterator[Want]:
        """The layer's blocks."""
        margin = MARGIN * any(name in self.textures for name in names)
        return _wants(self.layer.mosaic, scope.grid, padded(scope.request.window, margin))

    def read(self, scope: Scope, names: Sequence[str]) -> Reading:
        """A pixel needs a value in every band."""
        margin, own = MARGIN * any(name in self.textures for name in names), self.layer.names
        bordered = self.layer.read(scope.grid, padded(scope.request.window, margin)).astype(F32, copy=False)
        values = bordered[_INNER] if margin else bordered

        def fill(rows: Rows, pixels: Selection) -> None:
            for name, plane in zip(own, values, strict=True):
                if name in rows:
                    pixels.take(plane, rows[name])
            if margin:
                fill_texture(rows, own, lambda name: bordered[own.index(name)], pixels)

        return Reading(_gaps(values, Reason.NO_LAYER, values if self.alone else None), fill)


def _gaps(planes: Array, why: Reason, footprint: Array | None) -> Array | None:
    """`why` where any plane is NaN, but NO_SCENE where all of `footprint` is."""
    if not np.isnan(planes.min()):
        return None
    reason = np.asarray(np.isnan(planes).any(axis=0) * np.uint8(why))
    if footprint is not None:
        reason[np.isnan(footprint).all(axis=0)] = Reason.NO_SCENE
    return reason


def _wants(mosaic: Mosaic, grid: Grid, window: Window) -> Iterator[Want]:
    for raster in mosaic.on(grid).rasters:
        if raster.is_remote and reaches(raster.grid, grid, window):
            yield Want(raster, range(1, len(raster.names) + 1), source_window(raster.grid, grid, window))
