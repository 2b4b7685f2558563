"""The one function that turns a window into features, for plots and for pixels alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.imagery.composite import composite
from forestmass.imagery.scene import BANDS, Scene
from forestmass.imagery.view import View
from forestmass.predictors.dem import Dem
from forestmass.predictors.indices import INDICES
from forestmass.predictors.layers import ExtraLayer
from forestmass.predictors.terrain import TERRAIN, Terrain
from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.grid import Array, Grid

STANDARD = (*BANDS, "dvi", "rvi", "savi", "ndvi", "arvi", "elevation", "slope", "aspect")
RESERVED = ("plot_id", "lon", "lat", "cluster", "observed", "predicted", "fold", "in_region", "excluded")
OUTSIDE = Reason.OUTSIDE_REGION.value


def in_season(season: str, name: str) -> str:
    """A season's name for a band or an index."""
    return f"{season}_{name}" if season else name


@dataclass(frozen=True)
class Pixels:
    """`rows` is (feature, pixel), for just the pixels where `valid` is true."""

    reason: Array
    valid: Array
    rows: Array
    views: Array | None = None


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

    @property
    def available(self) -> list[str]:
        """Every feature that these inputs can give."""
        spectral = [in_season(season, name) for season in self.seasons for name in (*BANDS, *INDICES)]
        return [*spectral, *(TERRAIN if self.dem else ()), *(name for x in self.layers for name in x.names)]

    def usual(self) -> list[str]:
        """The study's fourteen as far as the inputs go, then the extras and the layers."""
        self.require([x for x in self.extra if x not in INDICES or not self.scenes], "--extra")
        names = [
            in_season(season, name) for name in (*STANDARD, *self.extra) for season in (*self.seasons, "")
        ]
        names += [name for layer in self.layers for name in layer.names]
        return [name for name in dict.fromkeys(names) if name in self.available]

    def require(self, names: Sequence[str], who: str) -> None:
        """Stop if the inputs cannot give all of these features."""
        if missing := [name for name in names if name not in self.available]:
            flags = {
                "--dem"
                if name in TERRAIN
                else "--imagery"
                if name in (*BANDS, *INDICES)
                else "--layer NAME=PATH"
                for name in missing
            }
            raise InputError(
                f"{who} needs the feature {', '.join(missing)}, which the inputs do not give. "
                f"Add {' and '.join(sorted(flags))}. There is now: {', '.join(self.available)}."
            )

    def share_blocks(self, tile_size: int) -> bool:
        """Whether neighbouring tiles need the same blocks of the files, but for a tiled DEM's few."""
        main = [raster for scene in self.scenes for raster in scene.rasters]
        main += [raster for layer in self.layers for raster in layer.mosaic.rasters]
        striped = self.dem and any(raster.block[1] > tile_size for raster in self.dem.mosaic.rasters)
        return striped or not all(raster.nests_in(self.grid, tile_size) for raster in main)

    def read(self, window: Window, names: Sequence[str], reason: Array) -> Pixels:
        """The named features where `reason` is MAPPED and every input has a value, and why not elsewhere."""
        wanted = reason == MAPPED
        if not wanted.any() and (self.bounded or reason.min() == OUTSIDE):
            return Pixels(reason, wanted, np.empty((len(names), 0), np.float32))

        @cache
        def terrain() -> Terrain:
            assert self.dem
            return self.dem.terrain(self.grid, window)

        layer = cache(lambda index: self.layers[index].read(self.grid, window))
        views, seen = None, {}
        if self.scenes:
            asked = [s for s in self.seasons if any(in_season(s, n) in names for n in (*BANDS, *INDICES))]
            for season in asked or self.seasons:
                seen[season], count = composite(
                    self.seasons[season], self.grid, window, wanted, lambda: (terrain().east, terrain().north)
                )
                views = count if views is None else np.minimum(views, count)
            view = View(np.max([each.reason for each in seen.values()], axis=0))
        else:
            first = np.fmax.reduce(layer(0)) if self.layers else terrain().bordered[1:-1, 1:-1]
            view = View(np.isnan(first) * np.uint8(Reason.NO_SCENE))
        reason = view.reason if wanted.all() else np.where(wanted, view.reason, reason)
        if not self.bounded:
            reason[view.reason == Reason.NO_SCENE.value] = OUTSIDE
        valid = reason == MAPPED
        if valid.any():
            checks = [(Reason.NO_DEM, terrain().east)] if self.dem else []
            checks += [(Reason.NO_LAYER, layer(index).min(axis=0)) for index in range(len(self.layers))]
            for why, values in checks:
                if np.isnan(values.min()):
                    reason[valid & np.isnan(values)] = why
                    valid = reason == MAPPED
        rows = np.empty((len(names), np.count_nonzero(valid)), np.float32)
        if rows.size:
            found = terrain().features(names, valid) if set(names) & set(TERRAIN) else {}
            for index, extra in enumerate(self.layers):
                found |= {
                    name: band[valid]
                    for name, band in zip(extra.names, layer(index), strict=True)
                    if name in names
                }
            by_name = dict(zip(names, rows, strict=True))
            for season, each in seen.items():
                own = {
                    n: by_name.pop(in_season(season, n))
                    for n in (*BANDS, *INDICES)
                    if in_season(season, n) in names
                }
                _fill(own, {}, each, valid)
            _fill(by_name, found, view, valid)
        return Pixels(reason, valid, rows, views)


def _fill(rows: dict[str, Array], found: dict[str, Array], view: View, valid: Array) -> None:
    @cache
    def band(name: str) -> Array:
        return view.reflectance(BANDS.index(name), valid, rows.get(name))

    for name, row in rows.items():
        if name in BANDS:
            band(name)
        elif name in INDICES:
            formula, needs = INDICES[name]
            row[:] = formula(*map(band, needs))
        else:
            row[:] = found[name]
