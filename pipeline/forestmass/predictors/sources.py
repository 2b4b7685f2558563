"""The sources of a stack's features: a season's imagery, the terrain, or a layer."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from forestmass.imagery.composite import Composite, Compositor
from forestmass.imagery.illumination import Gradient
from forestmass.imagery.scene import BANDS, Scene
from forestmass.imagery.view import Request
from forestmass.predictors.dem import Dem
from forestmass.predictors.feature import Feature
from forestmass.predictors.indices import INDICES, compute_index
from forestmass.predictors.layers import ClassLayer, ExtraLayer
from forestmass.predictors.radar import RadarLayer
from forestmass.predictors.terrain import TERRAIN, Terrain
from forestmass.predictors.texture import MARGIN, fill_texture, texture_names, widened
from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.compiled import F32
from forestmass_tiles.grid import Array, Grid, padded
from forestmass_tiles.grid.runs import Selection
from forestmass_tiles.read.raster import Want

FeatureRows = Mapping[str, Array]  # a row of values, one for each pixel, by the feature's label
_planning = threading.Lock()  # a compositor of many scenes takes seconds to make, and reads no raster
_INNER = np.s_[..., MARGIN:-MARGIN, MARGIN:-MARGIN]


class Reading(NamedTuple):
    """What a source has on a window."""

    reason: Array | None  # None if it has a value everywhere
    fill: Callable[[FeatureRows, Selection], None]  # writes its features at some pixels
    views: Array | None = None


@dataclass(frozen=True)
class Scope:
    """One reading of a stack: the pixels, and the terrain that its sources share."""

    grid: Grid
    request: Request
    dem: Dem | None
    _terrains: dict[int, Terrain] = field(default_factory=dict)

    def terrain(self, margin: int = 0) -> Terrain:
        """The terrain of the window and a margin around it, computed once."""
        assert self.dem
        if margin not in self._terrains:
            self._terrains[margin] = self.dem.terrain(self.grid, padded(self.request.window, margin))
        return self._terrains[margin]


class FeatureSource(Protocol):
    """Features that are read together."""

    @property
    def date(self) -> str:
        """Empty if its values serve every date."""

    @property
    def is_footprint(self) -> bool:
        """Whether it says how far the site reaches, where no region is given."""

    @property
    def features(self) -> Mapping[str, Feature]:
        """All that it can give, by label."""

    def wants(self, scope: Scope, names: Sequence[str]) -> Iterator[Want]:
        """The remote blocks that `read` will need first, so that they can be fetched together."""

    def read(self, scope: Scope, names: Sequence[str]) -> Reading:
        """Where it has values, and a function that writes the named features."""


def _by_label(features: Iterable[Feature]) -> dict[str, Feature]:
    return {feature.label: feature for feature in features}


@dataclass(frozen=True)
class SeasonSource:
    """The composite of a season's scenes: the bands that all of them have, their indices, and the textures of both."""

    date: str
    season: str
    scenes: tuple[Scene, ...]
    grid: Grid
    _compositors: dict[tuple[str, ...], Compositor] = field(default_factory=dict)
    is_footprint = True

    @cached_property
    def bands(self) -> list[str]:
        """Those that every scene has: blue to SWIR2, and then any others."""
        shared = set.intersection(*(set(scene.bands) for scene in self.scenes))
        return [name for name in (*BANDS, *sorted(shared - set(BANDS))) if name in shared]

    @cached_property
    def spectral(self) -> list[str]:
        """Bands and indices, by their plain names."""
        return [*self.bands, *(name for name, (_, needs) in INDICES.items() if set(needs) <= set(self.bands))]

    @cached_property
    def features(self) -> dict[str, Feature]:
        """The bands, the indices, and then their textures."""
        return _by_label(Feature(name, self.season, self.date) for name in (*self.spectral, *self._textures))

    @cached_property
    def _textures(self) -> dict[str, str]:
        return texture_names(self.spectral)

    def _plan(self, scope: Scope, names: Sequence[str]) -> tuple[tuple[str, ...], Request]:
        """The bands to read, which are blue to SWIR2 and any other that is asked for, and the pixels to read."""
        plain = [self.features[name].name for name in names]
        bases = {self._textures.get(name, name) for name in plain}
        bands, request = tuple(band for band in self.bands if band in BANDS or band in bases), scope.request
        with _planning:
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

        def fill(rows: FeatureRows, pixels: Selection) -> None:
            plain = {self.features[name].name: row for name, row in rows.items()}
            _fill_spectral(plain, bands, found, found.values[inner], pixels)
            if margin:
                fill_texture(plain, self.spectral, bordered, pixels)

        inner = _INNER if margin else np.s_[...]
        return Reading(np.ascontiguousarray(found.reason[inner]), fill, found.views[inner])


def _fill_spectral(
    rows: FeatureRows, bands: Sequence[str], found: Composite, values: Array, pixels: Selection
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
    """Elevation, slope, aspect and curvature. With no imagery or layer, the DEM `is_footprint` of the site."""

    dem: Dem
    is_footprint: bool
    date = ""
    features = _by_label(map(Feature, TERRAIN))

    def wants(self, scope: Scope, names: Sequence[str]) -> Iterator[Want]:
        """The DEM's blocks."""
        return self.dem.mosaic.wants(scope.grid, padded(scope.request.window, 1))

    def read(self, scope: Scope, names: Sequence[str]) -> Reading:
        """A pixel needs a slope as well as an elevation."""
        terrain = scope.terrain()
        return Reading(
            _gaps(terrain.east[None], Reason.NO_DEM, terrain.elevation[None] if self.is_footprint else None),
            terrain.fill,
        )


@dataclass(frozen=True)
class LayerSource:
    """A layer's bands and, unless it holds classes, their textures. With no imagery, one layer `is_footprint`."""

    layer: ExtraLayer
    is_footprint: bool

    @cached_property
    def textures(self) -> dict[str, str]:
        """The band that each texture is computed from, by the texture's name."""
        return texture_names(() if isinstance(self.layer, ClassLayer) else self.layer.names)

    @cached_property
    def features(self) -> dict[str, Feature]:
        """The bands, and then their textures."""
        return _by_label(Feature(name, date=self.date) for name in (*self.layer.names, *self.textures))

    @property
    def date(self) -> str:
        """The layer's."""
        return self.layer.date

    def _margin(self, names: Sequence[str]) -> int:
        """Textures need the pixels around the window."""
        return MARGIN if any(self.features[name].name in self.textures for name in names) else 0

    def wants(self, scope: Scope, names: Sequence[str]) -> Iterator[Want]:
        """The layer's blocks."""
        return self.layer.wants(scope.grid, padded(scope.request.window, self._margin(names)))

    def read(self, scope: Scope, names: Sequence[str]) -> Reading:
        """A pixel needs a value in every band."""
        margin, own = self._margin(names), self.layer.names
        bordered = self.layer.read(scope.grid, padded(scope.request.window, margin)).astype(F32, copy=False)
        values = bordered[_INNER] if margin else bordered

        def fill(rows: FeatureRows, pixels: Selection) -> None:
            rows = {self.features[label].name: row for label, row in rows.items()}
            for name, plane in zip(own, values, strict=True):
                if name in rows:
                    pixels.take(plane, rows[name])
            if margin:
                fill_texture(rows, own, lambda name: bordered[own.index(name)], pixels)

        reason = _gaps(values, Reason.NO_LAYER, values if self.is_footprint else None)
        if isinstance(self.layer, RadarLayer) and self.layer.masks:
            flags = self.layer.flags(scope.grid, scope.request.window)
            reason = np.zeros(flags.known.shape, np.uint8) if reason is None else reason
            reason[flags.known & (reason != MAPPED)] = Reason.NO_LAYER  # layover and shadow stay in the total
            reason[np.isin(flags.codes, self.layer.water)] = Reason.WATER
        return Reading(reason, fill)


def _gaps(planes: Array, why: Reason, footprint: Array | None) -> Array | None:
    """`why` where any plane is NaN, but NO_SCENE where all of `footprint` is."""
    if not np.isnan(planes.min()):
        return None
    reason = np.asarray(np.isnan(planes).any(axis=0) * np.uint8(why))
    if footprint is not None:
        reason[np.isnan(footprint).all(axis=0)] = Reason.NO_SCENE
    return reason
