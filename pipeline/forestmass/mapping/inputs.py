"""Opening the rasters and boundaries that the settings name."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from forestmass.errors import InputError, Problems
from forestmass.field.datum import resolve_crs
from forestmass.field.vectors import Polygons, is_vector, read_polygons
from forestmass.imagery.scene import Scene
from forestmass.imagery.selection import Period, in_period, parse_period, refuse_mixtures
from forestmass.imagery.sources.deliveries import Delivery, Hints, find_deliveries
from forestmass.imagery.sources.products import BANDS
from forestmass.options.config import split_name
from forestmass.options.groups import Settings, split
from forestmass.predictors.dem import Dem
from forestmass.predictors.indices import INDICES
from forestmass.predictors.layers import ExtraLayer, band_names
from forestmass.predictors.terrain import CURVATURES, TERRAIN
from forestmass_tiles.addresses import RASTER_SUFFIXES, files_under, is_remote
from forestmass_tiles.grid import Grid
from forestmass_tiles.mosaic import Mosaic
from forestmass_tiles.raster import Raster, open_raster

log = logging.getLogger(__name__)
# ASTER, ALOS and Copernicus deliver these beside each elevation tile.
_DEM_COMPANION = re.compile(r"_(num|MSK|STK|WBM|EDM|FLM|HEM|ACM)\.\w+$", re.IGNORECASE)
RESERVED = ("plot_id", "lon", "lat", "cluster", "observed", "predicted", "fold", "in_region", "excluded")


@dataclass
class Inputs:
    """Everything but the plots and the scenes, opened and checked, and not yet put on a grid."""

    settings: Settings
    region: Polygons | None = None
    dem: Dem | None = None
    layers: tuple[ExtraLayer, ...] = ()
    mask: Polygons | Mosaic | None = None
    zones: Polygons | None = None
    strata: Polygons | Mosaic | None = None

    @classmethod
    def open(cls, settings: Settings, problems: Problems) -> "Inputs":
        """What is wrong goes to `problems`, and that input is left out."""
        s, inputs = settings, cls(settings)
        polygons: Callable[..., Polygons] = partial(read_polygons, datum_shift=s.datum_shift)
        openers: dict[str, Any] = {
            "region": lambda: polygons(s.region, crs=s.region_crs, crs_flag="--region-crs"),
            "dem": inputs._dem,
            "mask": lambda: inputs._classes(s.mask, s.mask_crs, "--mask-crs", s.mask_field),
            "zones": lambda: polygons(s.zones, crs=s.zones_crs, crs_flag="--zones-crs", field=s.zone_field),
            "strata": lambda: inputs._classes(s.strata, s.strata_crs, "--strata-crs", s.stratum_field),
        }
        for name, opener in openers.items():
            if getattr(s, name):
                with problems.gather():
                    setattr(inputs, name, opener())
        for address in s.layer:
            with problems.gather():
                inputs.layers += (inputs._layer(address),)
        if not (s.imagery or s.layer or s.dem):
            problems.messages.append("There are no predictors. Give --imagery, --layer or --dem.")
        if set(split(s.extra) + split(s.features)) & set(CURVATURES) and not find_spec("richdem"):
            problems.messages.append("Curvature needs richdem. Install the `terrain` extra.")
        return inputs

    @cached_property
    def period(self) -> Period | None:
        """From --dates."""
        return parse_period(self.settings.dates) if self.settings.dates else None

    @cached_property
    def outline(self) -> Any:
        """The region as one shapely geometry, in its own CRS."""
        import shapely

        assert self.region
        geometry = self.region.geometry
        whole = geometry[0] if len(geometry) == 1 else shapely.union_all(geometry)
        shapely.prepare(whole)
        return whole

    def touches(self, grid: Grid) -> bool:
        """Whether a raster reaches into the region."""
        if self.region is None:
            return True
        import shapely

        edge = np.column_stack(grid.outline(self.region.crs.to_wkt()))
        return bool(np.isfinite(edge).all() and self.outline.intersects(shapely.Polygon(edge).convex_hull))

    def deliveries(self) -> list[Delivery]:
        """The imagery of the chosen dates, not yet opened."""
        found = find_deliveries(self.settings.imagery)
        chosen = [delivery for delivery in found if in_period(delivery.dates, self.period)]
        if found and not chosen:
            dates = sorted(delivery.dates[0] for delivery in found if delivery.dates)
            raise InputError(
                f"--dates {self.settings.dates}: no scene lies there. They run from {dates[0]} to {dates[-1]}."
            )
        return chosen

    def scenes_of(self, delivery: Delivery, scratch: Path) -> list[Scene]:
        """A delivery's scenes that reach into the region."""
        s = self.settings
        sun = None if s.sun_elevation is None or s.sun_azimuth is None else (s.sun_elevation, s.sun_azimuth)
        hints = Hints(split(s.bands), s.scale, s.offset, s.reflectance, sun, self._raster)
        return [
            scene
            for scene in delivery.scenes(hints, scratch, self.touches)
            if in_period(scene.dates, self.period)
        ]

    def scenes(self, scratch: Path) -> list[Scene]:
        """All scenes, to be blended into one composite."""
        problems, scenes = Problems(), []
        for delivery in self.deliveries():
            with problems.gather():
                scenes += self.scenes_of(delivery, scratch)
        problems.raise_any()
        if self.settings.imagery and not scenes:
            raise InputError(
                f"{self.region.path}: no scene reaches into this region. Check --imagery, and --region-crs."
                if self.region
                else f"{self.settings.imagery[0]}: no imagery here. Give band files, bundles or a stack."
            )
        refuse_mixtures(scenes, self.period)
        return scenes

    def _raster(self, address: str, stamp: str | None = None) -> Raster:
        raster = open_raster(address, stamp)
        crs = resolve_crs(raster.grid.crs, address, self.settings.datum_shift)
        return replace(raster, grid=replace(raster.grid, crs=crs.to_wkt())) if crs.is_bound else raster

    def _mosaic(self, addresses: list[str]) -> Mosaic:
        files: list[str] = []
        for address in addresses:
            found = files_under(address)
            if Path(address).is_dir():
                found = [
                    f for f in found if f.lower().endswith(RASTER_SUFFIXES) and not _DEM_COMPANION.search(f)
                ]
            if not found:
                raise InputError(f"{address}: no raster in this folder. Unzip the tiles, or check the path.")
            files += found
        rasters = tuple(map(self._raster, dict.fromkeys(files)))
        for raster in rasters:
            raster.verify()
            if len(raster.names) != len(rasters[0].names):
                raise InputError(
                    f"{raster.path}: its number of bands differs from {rasters[0].name}'s. Give tiles of one product."
                )
        return Mosaic(rasters)

    def _single_band(self, addresses: list[str]) -> Mosaic:
        mosaic = self._mosaic(addresses)
        if (count := len(mosaic.rasters[0].names)) > 1:
            raise InputError(
                f"{addresses[0]}: it has {count} bands, where one is needed. Save that band alone."
            )
        return mosaic

    def _dem(self) -> Dem:
        dem = Dem(self._single_band(self.settings.dem), self.settings.dem_nodata, self.settings.dem_unit)
        first = dem.mosaic.rasters[0]
        if "foot" in first.grid.crs.lower() and not (dem.unit or first.unit):
            log.warning(
                "%s: its CRS is in feet, and its elevations are taken as metres. See --dem-unit", first.name
            )
        return dem

    def _layer(self, text: str) -> ExtraLayer:
        stem, address = split_name(text)
        mosaic = self._mosaic([address])
        ours = (*BANDS, *INDICES, *TERRAIN, *RESERVED)
        taken = [*ours, *(name for layer in self.layers for name in layer.names)]
        first = mosaic.rasters[0]
        if stem:
            first = replace(first, names=("",) * len(first.names))
        elif (stem := Path(address.partition("?")[0]).stem) in ours:
            stem += "_layer"
        names = band_names(first, stem, taken)
        if clash := set(names) & set(taken):
            raise InputError(
                f"{address}: the name {min(clash)} is taken. Choose another: --layer NAME={address}"
            )
        return ExtraLayer(mosaic, names)

    def _classes(self, address: Any, crs: str | None, crs_flag: str, field: str | None) -> Polygons | Mosaic:
        if is_remote(address) or not is_vector(Path(address)):
            return self._single_band([address])
        return read_polygons(
            Path(address), crs=crs, crs_flag=crs_flag, field=field, datum_shift=self.settings.datum_shift
        )
