"""The one function that turns a window into features, for plots and for pixels alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.imagery.finding import Seasons, scenes_at
from forestmass.imagery.periods import When
from forestmass.imagery.scene import BANDS, Scene
from forestmass.imagery.sources.radar import PRODUCTS
from forestmass.imagery.view import Request
from forestmass.predictors.dem import Dem
from forestmass.predictors.feature import Feature
from forestmass.predictors.indices import INDICES
from forestmass.predictors.layers import ExtraLayer
from forestmass.predictors.sources import (
    FeatureSource,
    LayerSource,
    Reading,
    Scope,
    SeasonSource,
    TerrainSource,
)
from forestmass.predictors.terrain import TERRAIN
from forestmass.predictors.texture import texture_names
from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.grid.runs import Selection
from forestmass_tiles.read.raster import Raster, fetch_ahead

TEXTURED = ("green", "nir", "swir1")  # the bands whose texture `--extra texture` adds
# The fourteen predictors of the Pu'er study.
STANDARD = (*BANDS, "dvi", "rvi", "savi", "ndvi", "arvi", "elevation", "slope", "aspect")
# The columns of plots.csv, which no layer may be named after.
RESERVED = (
    "plot_id",
    "lon",
    "lat",
    "cluster",
    "observed",
    "predicted",
    "fold",
    "in_region",
    "excluded",
    "role",
)
OUTSIDE = Reason.OUTSIDE_REGION.value


@dataclass(frozen=True)
class Pixels:
    """`rows` is (feature, pixel), for just the `selected` pixels: those that are MAPPED."""

    reason: Array
    selected: Selection
    rows: Array
    views: Array | None = None

    @property
    def valid(self) -> Array:
        """Where the pixels of `rows` are."""
        return self.selected.mask


@dataclass(frozen=True)
class Stack:
    """The rasters on the output grid. Unless `bounded` by a region, ground beyond the imagery is outside."""

    grid: Grid
    seasons: Seasons
    dem: Dem | None
    layers: tuple[ExtraLayer, ...]
    extra: tuple[str, ...]
    bounded: bool

    @cached_property
    def scenes(self) -> list[Scene]:
        """Those of all dates and seasons."""
        return scenes_at(self.seasons)

    @cached_property
    def has_several_views(self) -> bool:
        """Whether its scenes are of more than one overpass."""
        return len({scene.overpass or scene.name for scene in self.scenes}) > 1

    def __getstate__(self) -> dict[str, object]:
        """Cached properties are left out of fingerprints, and are not sent to workers."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def sources(self) -> list[FeatureSource]:
        """Where the features come from. Where several lack a value, the first one's reason is given."""
        imagery = [SeasonSource(*when, scenes, self.grid) for when, scenes in self.seasons.items() if scenes]
        layers = [LayerSource(x, not imagery and x.name == self.layers[0].name) for x in self.layers]
        terrain = [TerrainSource(self.dem, not (imagery or layers))] if self.dem else []
        sources: list[FeatureSource] = [*imagery, *terrain, *layers]
        return sorted(sources, key=lambda source: not source.is_footprint)

    @cached_property
    def _source_of(self) -> dict[str, FeatureSource]:
        """By each feature's label. A layer keeps its own name, whatever else that could mean."""
        layers = [source for source in self.sources if isinstance(source, LayerSource)]
        bands = {Feature(name, date=x.date).label: x for x in layers for name in x.layer.names}
        return {label: source for source in self.sources for label in source.features} | bands

    @cached_property
    def _labels(self) -> dict[str, dict[str, str]]:
        """For each feature as a model names it, its label at each date."""
        labels: dict[str, dict[str, str]] = {}
        for label, source in self._source_of.items():
            labels.setdefault(source.features[label].undated.label, {})[source.date] = label
        return labels

    @property
    def available(self) -> list[str]:
        """Every feature that these inputs can give at all dates, as a model names it."""
        dates = {source.date for source in self.sources} - {""}
        return [name for name, labels in self._labels.items() if "" in labels or labels.keys() == dates]

    def at_date(self, names: Sequence[str], date: str) -> list[str]:
        """The labels of a model's features at one date. Terrain and undated layers are the same at all."""
        return [self._labels[name].get(date, name) for name in names]

    def usual(self) -> list[str]:
        """The default features: those of `STANDARD` that the inputs give, then the extras and the layers."""
        available, extra = set(self.available), [name for name in self.extra if name != "texture"]

        def each_season(name: str) -> list[str]:
            labels = (Feature(name, when.season).label for when in (*self.seasons, When()))
            return [label for label in labels if label in available]

        self.require([name for name in extra if not each_season(name)], "--extra")
        layers = [name for layer in self.layers for name in layer.names]
        names = [*(own for name in (*STANDARD, *extra) for own in each_season(name)), *layers]
        if "texture" in self.extra:
            textures = [
                own
                for name in texture_names(TEXTURED if self.scenes else layers)
                for own in each_season(name)
            ]
            if not textures:
                raise InputError("--extra texture needs --imagery, or a --layer of quantities.")
            names += textures
        return list(dict.fromkeys(names))

    def require(self, names: Sequence[str], who: str) -> None:
        """Stop if the inputs cannot give all of these features."""
        available = self.available
        if missing := [name for name in names if name not in available]:
            textures = texture_names(available)
            raise InputError(
                f"{who} needs the feature {', '.join(missing)}, which the inputs do not give. "
                f"Add {' and '.join(sorted(set(map(_flag_for, missing))))}. "
                f"There is now: {', '.join(name for name in available if name not in textures)}."
            )

    def _rasters(self) -> Iterator[Raster]:
        """The files of the imagery and the layers."""
        yield from (raster for scene in self.scenes for raster in scene.rasters)
        yield from (raster for layer in self.layers for raster in layer.mosaic.rasters)

    @cached_property
    def is_remote(self) -> bool:
        """Whether reading waits for the network."""
        return any(
            raster.is_remote for raster in chain(self.dem.mosaic.rasters if self.dem else (), self._rasters())
        )

    def share_blocks(self, tile_size: int) -> bool:
        """Whether neighbouring tiles read the same blocks of the files. A tiled DEM's margins do not count."""
        striped = self.dem and any(raster.block[1] > tile_size for raster in self.dem.mosaic.rasters)
        return bool(striped) or not all(raster.nests_in(self.grid, tile_size) for raster in self._rasters())

    def read(self, window: Window, labels: Sequence[str], reason: Array) -> Pixels:
        """These features where `reason` is MAPPED and every input has a value, and the reason elsewhere."""
        wanted = reason == MAPPED
        asked = wanted if self.bounded else reason != OUTSIDE
        if not (asked.any() and self.sources):
            return Pixels(reason, selected := Selection.of(wanted), _rows(labels, [], selected))
        scope, needed = Scope(self.grid, Request(window, wanted, asked), self.dem), self._needed(labels)
        if self.is_remote:
            fetch_ahead(want for source, own in needed for want in source.wants(scope, own))
        readings = [(own, source.read(scope, own)) for source, own in needed if source.is_footprint]
        reasons = [np.zeros_like(reason) if each.reason is None else each.reason for _, each in readings]
        found, beyond = in_all_seasons(reasons)
        reason = found if wanted.all() else reason | found * wanted
        if not self.bounded:
            reason |= beyond * np.uint8(OUTSIDE)
        counts = [reading.views for _, reading in readings if reading.views is not None]
        valid = reason == MAPPED
        for source, own in needed[len(readings) :] if valid.any() else ():
            readings.append((own, reading := source.read(scope, own)))
            if reading.reason is not None:
                np.copyto(reason, reading.reason, where=valid)
                valid = reason == MAPPED
        selected = Selection.of(valid)
        views = reduce(np.minimum, counts) if counts else None
        return Pixels(reason, selected, _rows(labels, readings, selected), views)

    def _needed(self, labels: Sequence[str]) -> list[tuple[FeatureSource, list[str]]]:
        """The sources to read, each with its labels. Other dates and seasons than those named are left out."""
        dates = {self._source_of[label].date for label in labels} - {""}
        shares = [
            (source, [label for label in labels if self._source_of[label] is source])
            for source in self.sources
            if not (dates and source.date) or source.date in dates
        ]
        if any(own and isinstance(source, SeasonSource) for source, own in shares):
            return [(source, own) for source, own in shares if own or not isinstance(source, SeasonSource)]
        return shares


def _rows(labels: Sequence[str], readings: list[tuple[list[str], Reading]], selected: Selection) -> Array:
    rows = np.empty((len(labels), selected.count), np.float32)
    if rows.size:
        by_label = dict(zip(labels, rows, strict=True))
        for own, reading in readings:
            if own:
                reading.fill({label: by_label[label] for label in own}, selected)
        for row, label in zip(rows, labels, strict=True) if len(by_label) < len(labels) else ():
            row[:] = by_label[label]  # a feature that is asked for twice
    return rows


def in_all_seasons(reasons: list[Array]) -> tuple[Array, Array]:
    """A pixel's reason over several seasons or dates, and whether it lies beyond the footprint of them all."""
    best, worst = reduce(np.minimum, reasons), reduce(np.maximum, reasons)
    if len(reasons) > 1:
        worst[(best == MAPPED) & (worst == Reason.WATER.value)] = Reason.WATER_AT_TIMES
    return worst, best == Reason.NO_SCENE.value


def _flag_for(name: str) -> str:
    """The flag that would give a feature."""
    spectral = (*BANDS, *INDICES, "rededge1", "rededge2", "rededge3", "nir_broad")
    for plain in (*spectral, *texture_names(spectral)):
        if name == plain:
            return "--imagery" + ("" if name in STANDARD else " that has it, with no --season")
        if name.endswith(f"_{plain}"):
            return f"--season {name.removesuffix(f'_{plain}')}=FROM/TO"
    for product in PRODUCTS:
        if name.startswith(tuple(f"{product.name}_{label}" for label in product.polarisations)):
            return f"--layer stac:{product.name}"
    return "--dem" if name in TERRAIN else "--layer NAME=PATH"
