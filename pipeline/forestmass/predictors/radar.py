"""Radar backscatter as a layer: averaged as power over pixels and passes, and only then put in decibels."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
from rasterio.windows import Window

from forestmass.errors import InputError
from forestmass.imagery.finding import MAX_LOST
from forestmass.imagery.sources.deliveries import LOST
from forestmass.imagery.sources.opener import Opener
from forestmass.imagery.sources.radar import MASK, Granule, RadarProduct, find_radar, with_polarisation
from forestmass.imagery.transfer import gigabytes_in
from forestmass.notices import assume, warn
from forestmass.predictors.layers import ExtraLayer
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.grid.resample import WindowIndex
from forestmass_tiles.read.classes import ClassWindow, RasterClasses
from forestmass_tiles.read.mosaic import Mosaic
from forestmass_tiles.read.raster import Raster, Want, fetch_ahead, open_ahead
from forestmass_tiles.web.access import Denied
from forestmass_tiles.web.addresses import split_band

log = logging.getLogger(__name__)
PALSAR_2_SINCE = 2014  # the year of its launch; the mosaics of 2007 to 2010 are its forerunner's


@dataclass(frozen=True, kw_only=True)
class RadarLayer(ExtraLayer):
    """Gamma naught in decibels. `mosaic` only says where it lies.

    Overviews are never read: they may hold means of amplitude, or of masked pixels.
    """

    product: RadarProduct
    passes: tuple[tuple[Mosaic, ...], ...]  # each has a mosaic for each polarisation
    masks: Mosaic | None
    water: tuple[int, ...]  # the mask's codes of ground that is left out of the total
    looks: tuple[str, ...]  # the instruments or the orbits' directions, which should be alike at two dates

    def __getstate__(self) -> dict[str, object]:
        """What is cached is not sent to workers."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def mosaics(self) -> list[Mosaic]:
        """All that are read."""
        return [*(mosaic for each in self.passes for mosaic in each), *filter(None, [self.masks])]

    @cached_property
    def _footprints(self) -> Callable[[Grid], WindowIndex]:
        sources = [raster.grid for mosaics in self.passes for raster in mosaics[0].rasters]
        return cache(partial(WindowIndex.of, sources))

    @cached_property
    def _pass_of_file(self) -> list[int]:
        return [at for at, mosaics in enumerate(self.passes) for _ in mosaics[0].rasters]

    def _reaching(self, grid: Grid, window: Window) -> list[tuple[Mosaic, ...]]:
        """The passes that may have a pixel in a window."""
        files = self._footprints(grid).reaching(window)
        return [self.passes[at] for at in sorted({self._pass_of_file[file] for file in files})]

    def wants(self, grid: Grid, window: Window) -> Iterator[Want]:
        """The blocks of the first pass. All of them at once would take too much memory."""
        for mosaics in self._reaching(grid, window)[:1]:
            yield from self._wants(mosaics, grid, window)

    def _wants(self, mosaics: tuple[Mosaic, ...], grid: Grid, window: Window) -> Iterator[Want]:
        for mosaic in filter(None, (*mosaics, self.masks)):
            yield from mosaic.wants(grid, window)

    def read(self, grid: Grid, window: Window) -> Array:
        """(polarisation, row, column), from the passes that have all of them at a pixel; NaN where none has."""
        total = np.zeros((len(self.names), window.height, window.width))
        count = np.zeros_like(total[0])
        for mosaics in self._reaching(grid, window):
            fetch_ahead(self._wants(mosaics, grid, window))
            power = np.concatenate([mosaic.read(self._power, grid, window) for mosaic in mosaics])
            seen = (power > 0).all(axis=0)
            total, count = total + np.where(seen, power, 0), count + seen
        with np.errstate(invalid="ignore"):
            return np.asarray(10 * np.log10(total / count), np.float32)

    def flags(self, grid: Grid, window: Window) -> ClassWindow:
        """The product's mask at the centre of each pixel. It is `known` on ground that was imaged."""
        assert self.masks
        found = RasterClasses(self.masks, grid).read(window)
        return ClassWindow(found.codes * found.known, found.known & (found.codes != 0))

    def _power(self, raster: Raster, window: Window) -> Array:
        product, values = self.product, self.values(raster, window)
        valid = values > product.floor
        if self.masks:
            valid &= np.isin(self.flags(raster.grid, window).codes, product.land)
        return np.where(valid, values**product.exponent * np.float32(product.gain), np.float32("nan"))


def open_radar(address: str, name: str | None, opener: Opener) -> RadarLayer | None:
    """The layer at the opener's date, called `name` or else after its product. None if it is no radar product."""
    address, band = split_band(address)
    if not (found := find_radar(address, opener)):
        return None
    product = with_polarisation(address, found.product, band) if band else found.product
    granules, name = [granule for each in found.passes for granule in each], name or product.name
    opened = _opened(granules, product, opener)
    passes = [
        own for each in found.passes if (own := [opened[x.item.id] for x in each if x.item.id in opened])
    ]

    def mosaic(tiles: list[dict[str, Raster]], label: str) -> Mosaic:
        return Mosaic(tuple(rasters[label] for rasters in tiles))

    days = sorted(x.item.dates[0] for x in granules if x.item.dates and x.item.id in opened)
    years = sorted({day.year for day in days})
    if product.is_yearly:
        assume("rasters.radar_mosaic", name=name, years=years)
        looks = {"PALSAR-2" if year >= PALSAR_2_SINCE else "PALSAR" for year in years}
    else:
        assume("rasters.radar_passes", name=name, count=len(passes), first=str(days[0]), last=str(days[-1]))
        looks = {granule.item.get("sat:orbit_state") for granule in granules}
    if opener.year and (years != [opener.year] if product.is_yearly else opener.year not in years):
        warn("rasters.radar_year", name=name, years=years, year=opener.year)
    if remote := [raster for rasters in opened.values() for raster in rasters.values() if raster.is_remote]:
        log.info("%s: about %.2g GB to fetch", name, gigabytes_in(remote, opener.region))
    everything = list(opened.values())
    return RadarLayer(
        mosaic(everything, product.polarisations[0]),
        tuple(f"{name}_{label}" for label in product.polarisations),
        name,
        product=product,
        passes=tuple(tuple(mosaic(each, label) for label in product.polarisations) for each in passes),
        masks=mosaic(everything, MASK) if product.land else None,
        # Imagery and a forest mask know better: JAXA's may take mangroves or a drained lake for water.
        water=() if opener.options.imagery or opener.options.masks else product.water,
        looks=tuple(sorted(looks)),
    )


def _opened(granules: list[Granule], product: RadarProduct, opener: Opener) -> dict[str, dict[str, Raster]]:
    """The rasters by granule and label. A few scenes whose files are gone are left out, as other passes remain."""
    open_ahead(
        (each.files[label].address, each.files[label].access) for each in granules for label in product.labels
    )
    opened, lost = {}, []
    for granule in granules:
        try:
            opened[granule.item.id] = {
                label: _raster(granule, label, product, opener) for label in product.labels
            }
        except Denied as error:
            raise InputError(
                f"{error} The catalogue may keep {product.collection} for those with an account, and forestmass "
                "cannot log in. Download the backscatter, and give it in decibels as --layer NAME=PATH."
            ) from None
        except LOST:
            lost.append(granule.item.id)
            if product.is_yearly or len(lost) > MAX_LOST * len(granules):
                raise
    if lost:
        warn("imagery.scenes_lost", scenes=lost)
    return opened


def _raster(granule: Granule, label: str, product: RadarProduct, opener: Opener) -> Raster:
    file = granule.files[label]
    raster = opener.raster(file.address, file.stamp, file.access)
    raster.verify()
    if file.stamp:  # a bundle is unpacked to a new folder each time, which must not look like a new input
        raster = replace(raster, path=f"{file.folder}/{file.name}")
    if product.exponent != 1 and np.dtype(raster.dtype).kind == "f":
        raise InputError(
            f"{raster.path}: it holds floats, and the product has whole numbers, so it may be converted already. "
            "Give the files as they were downloaded, or each polarisation as a --layer of its own."
        )
    return raster


def check_dates(before: RadarLayer, after: RadarLayer) -> None:
    """Refuse a pair that cannot show a change, and warn of one that was seen in two ways."""
    if before.mosaic == after.mosaic:
        raise InputError(
            f"--layer-before and --layer-after: {before.name} has the same files at both dates, such as "
            f"{before.mosaic.rasters[0].name}, so it cannot show a change. Set --before and --after to dates "
            "that it has, or give it once with --layer."
        )
    if before.looks != after.looks:
        warn("rasters.radar_looks", name=before.name)
