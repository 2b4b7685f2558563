"""The one function that turns a window into features, for plots and for pixels alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.imagery.scene import BANDS, Scene
from forestmass.imagery.view import Request
from forestmass.predictors.dem import Dem
from forestmass.predictors.indices import INDICES
from forestmass.predictors.layers import ExtraLayer
from forestmass.predictors.sources import (
    LayerSource,
    Reading,
    Scope,
    SeasonSource,
    Source,
    TerrainSource,
    in_season,
)
from forestmass.predictors.terrain import TERRAIN
from forestmass.predictors.texture import texture_names
from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.grid.runs import Selection
from forestmass_tiles.read.raster import Raster, fetch_ahead

__all__ = ["OUTSIDE", "RESERVED", "STANDARD", "Pixels", "Stack", "in_all_seasons", "in_season"]

TEXTURED = ("green", "nir", "swir1")  # the bands whose texture `--extra texture` adds
STANDARD = (*BANDS, "dvi", "rvi", "savi", "ndvi", "arvi", "elevation", "slope", "aspect")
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
    seasons: Mapping[str, tuple[Scene, ...]]
    dem: Dem | None
    layers: tuple[ExtraLayer, ...]
    extra: tuple[str, ...]
    bounded: bool

    @property
    def scenes(self) -> tuple[Scene, ...]:
        """Those of all seasons."""
        return tuple(scene for scenes in self.seasons.values() for scene in scenes)

    def __getstate__(self) -> dict[str, object]:
        """What is worked out from the fields is no part of a fingerprint, and need not travel."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def sources(self) -> list[Source]:
        """Where the features come from. Where several lack a value, the first one's reason is given."""
        sources: list[Source] = [
            SeasonSource(name, scenes, self.grid) for name, scenes in self.seasons.items() if scenes
        ]
        layers = [LayerSource(layer, not (sources or index)) for index, layer in enumerate(self.layers)]
        terrain = [TerrainSource(self.dem, not (sources or layers))] if self.dem else []
        return [*sources, *terrain, *layers] if sources else [*layers[:1], *terrain, *layers[1:]]

    @cached_property
    def _givers(self) -> dict[str, Source]:
        """The source of each feature. A layer keeps its own name, whatever else that could mean."""
        givers = {name: source for source in self.sources for name in source.names}
        layers = [source for source in self.sources if isinstance(source, LayerSource)]
        return givers | {name: source for source in layers for name in source.layer.names}

    @property
    def available(self) -> list[str]:
        """Every feature that these inputs can give."""
        return list(self._givers)

    def usual(self) -> list[str]:
        """The study's fourteen as far as the inputs go, then the extras and the layers."""
        available, extra = set(self.available), [name for name in self.extra if name != "texture"]

        def each_season(name: str) -> list[str]:
            return [own for season in (*self.seasons, "") if (own := in_season(season, name)) in available]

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

    @cached_property
    def _rasters(self) -> tuple[list[Raster], list[Raster]]:
        """The files of the imagery and the layers, and those of the DEM."""
        main = [raster for scene in self.scenes for raster in scene.rasters]
        main += [raster for layer in self.layers for raster in layer.mosaic.rasters]
        return main, list(self.dem.mosaic.rasters) if self.dem else []

    @cached_property
    def is_remote(self) -> bool:
        """Whether reading waits for the network."""
        return any(raster.is_remote for rasters in self._rasters for raster in rasters)

    def share_blocks(self, tile_size: int) -> bool:
        """Whether neighbouring tiles need the same blocks of the files, but for a tiled DEM's few."""
        main, dem = self._rasters
        striped = any(raster.block[1] > tile_size for raster in dem)
        return striped or not all(raster.nests_in(self.grid, tile_size) for raster in main)

    def read(self, window: Window, names: Sequence[str], reason: Array) -> Pixels:
        """The named features where `reason` is MAPPED and every input has a value, and why not elsewhere.

        Of the seasons, only those are read that a name belongs to; all, if there is none such.
        """
        wanted = reason == MAPPED
        asked = wanted if self.bounded else reason != OUTSIDE
        if not asked.any():
            return Pixels(reason, Selection.of(wanted), np.empty((len(names), 0), np.float32))
        scope = Scope(self.grid, Request(window, wanted, asked), self.dem)
        shares = [
            (source, [name for name in names if self._givers[name] is source]) for source in self.sources
        ]
        seasons = [share for share in shares if isinstance(share[0], SeasonSource)]
        rest, seasons = shares[len(seasons) :], [share for share in seasons if share[1]] or seasons
        if self.is_remote:
            fetch_ahead(want for source, own in seasons + rest for want in source.wants(scope, own))

        # The seasons, or else the first source, say how far the imagery reaches.
        readings = [source.read(scope, own) for source, own in seasons or rest[:1]]
        found, beyond = in_all_seasons([reading.reason for reading in readings if reading.reason is not None])
        if found is not None:
            reason = found if wanted.all() else reason | found * wanted
            if not self.bounded:
                reason |= beyond * np.uint8(OUTSIDE)
        else:
            reason = reason.copy()
        counts = [reading.views for reading in readings if reading.views is not None]
        valid = reason == MAPPED
        for source, own in (seasons + rest)[len(readings) :] if valid.any() else ():
            readings.append(source.read(scope, own))
            if (gaps := readings[-1].reason) is not None:
                np.copyto(reason, gaps, where=valid)
                valid = reason == MAPPED
        selected = Selection.of(valid)
        rows = _rows(names, [own for _, own in seasons + rest], readings, selected)
        return Pixels(reason, selected, rows, reduce(np.minimum, counts) if counts else None)


def _rows(
    names: Sequence[str], shares: list[list[str]], readings: list[Reading], selected: Selection
) -> Array:
    rows = np.empty((len(names), selected.count), np.float32)
    if rows.size:
        by_name = dict(zip(names, rows, strict=True))
        for own, reading in zip(shares, readings, strict=True):
            if own:
                reading.fill({name: by_name[name] for name in own}, selected)
        for row, name in zip(rows, names, strict=True) if len(set(names)) < len(names) else ():
            row[:] = by_name[name]  # a name that is asked for twice
    return rows


def in_all_seasons(reasons: list[Array]) -> tuple[Array | None, Array]:
    """A pixel's reason over the seasons, and whether it lies beyond the imagery of them all."""
    if not reasons:
        return None, np.zeros((), bool)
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
    return "--dem" if name in TERRAIN else "--layer NAME=PATH"
