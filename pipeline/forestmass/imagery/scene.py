"""One scene: its bands by name, and what its quality bands mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from hashlib import sha256
from typing import Any

import numpy as np
from rasterio.windows import Window

from forestmass.imagery.packed import Packed
from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.read.raster import Raster

BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")  # a scene may have more
# Where no quality band marks cloud, a pixel is cloud if its blue, red and NIR all exceed CLOUD_BRIGHT
# and its red is under CLOUD_WHITE times its blue. Sand and soil are as bright, but redder.
CLOUD_BRIGHT, CLOUD_WHITE = 0.25, 1.3


@dataclass(frozen=True)
class Asset:
    """One band of a file, on that file's own grid. Reflectance is its value x scale + offset."""

    raster: Raster
    band: int = 1
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class QualityRule:
    """What the values of a quality (QA) band mean."""

    name: str
    # Each is (reason, mask, value). The first with `x & mask == value` counts.
    tests: tuple[tuple[Reason, int, int], ...]
    margin_m: float = 0.0  # the buffer around cloud and shadow
    hazy: tuple[int, int] | None = None  # (mask, value) of pixels that are used only if no view is clear
    misses_cloud: bool = False  # so bright white pixels are masked as well

    @property
    def masks(self) -> set[Reason]:
        """The reasons that the band can mark."""
        return {reason for reason, _, _ in self.tests}

    def codes(self, values: Array) -> Array:
        """The values as uint8 or uint16. Exports store quality bands in the type of the other bands."""
        if values.dtype in (np.uint8, np.uint16):
            return values
        return np.where((values >= 0) & (values <= 0xFFFF), values, 0).astype(np.uint16)

    def reasons(self, values: Array) -> Array:
        """The reason for each value."""
        return reason_table(self).take(self.codes(values), mode="wrap")


Quality = Sequence[tuple[Asset, QualityRule]]


@cache
def reason_table(rule: QualityRule) -> Array:
    """The reason for each of the 65,536 values of a quality band."""
    values, table = np.arange(1 << 16, dtype=np.uint16), np.full(1 << 16, MAPPED, np.uint8)
    for reason, mask, value in reversed(rule.tests):
        table[values & mask == value] = reason.value
    return table


@dataclass(frozen=True)
class Footprint:
    """The ground that imagery covers, holes included, as coarse cells. Fill inside it stays in the total."""

    grid: Grid
    cells: bytes  # a byte for each cell, row by row: 1 inside and 0 outside

    def covers(self, grid: Grid, window: Window) -> Array:
        """Whether each pixel of a window lies inside."""
        rows, cols = np.indices((window.height, window.width)) + 0.5
        cols, rows = self.grid.pixels(*grid.crop(window).world(cols, rows), grid.crs)
        inside = self.grid.holds(cols, rows)
        cells = np.frombuffer(self.cells, bool).reshape(self.grid.height, self.grid.width)
        inside[inside] = cells[rows[inside].astype(int), cols[inside].astype(int)]
        return inside


@dataclass(frozen=True)
class Scene:
    """Bands of one date, with whatever is known of them. `grid` is the one that it is best mapped on.

    `bands` holds all of BANDS, except that the `features` command may be given a scene without SWIR.
    """

    name: str
    grid: Grid
    bands: Mapping[str, Asset]
    quality: tuple[tuple[Asset, QualityRule], ...] = ()  # an earlier band's reason comes before a later one's
    kind: str | None = None  # "surface" or "toa"
    sensor: str | None = None
    dates: tuple[date, date] | None = None
    overpass: str | None = None  # scenes from one pass of a satellite count as one view where they overlap
    sun: tuple[float, float] | None = None  # elevation and azimuth
    terrain_corrected: bool = False  # by its maker, so that it needs no correction of ours
    correction: tuple[float | None, ...] | None = None  # the constant C of the SCS+C correction, per band
    shading: tuple[float, ...] = ()  # the sums that C is fitted from
    season: str = ""  # the name of the composite that it goes into
    most_views: int | None = None  # the most that a pixel takes in that composite; None for all
    cloud: float | None = None  # its cloudy share, set only if there are more scenes than `most_views`
    is_screened: bool = False  # it was chosen from a long list of Items, because some pixel needs it
    footprint: Footprint | None = None
    item: Mapping[str, Any] | None = None  # the STAC Item that it came from, without access tokens

    def __dask_tokenize__(self) -> object:
        return sha256(repr(self).encode()).hexdigest()

    def packed(self) -> "Scene":
        """The scene in a tenth of the memory, for a long list. Its files' overviews are never read once it is open."""

        def plain(asset: Asset) -> Asset:
            return replace(asset, raster=replace(asset.raster, overviews=()))

        bands = Packed({name: plain(asset) for name, asset in self.bands.items()})
        return replace(self, bands=bands, quality=tuple((plain(asset), rule) for asset, rule in self.quality))

    @property
    def rasters(self) -> list[Raster]:
        """The files of its bands and quality bands, each once."""
        assets = [*self.bands.values(), *(asset for asset, _ in self.quality)]
        return list({asset.raster.path: asset.raster for asset in assets}.values())

    @property
    def masks(self) -> set[Reason]:
        """The reasons that its quality bands can mark."""
        return {reason for _, rule in self.quality for reason in rule.masks}

    @property
    def cloud_above(self) -> float | None:
        """The reflectance above which a white pixel is cloud. None if a quality band marks all cloud."""
        if any(Reason.CLOUD in rule.masks and not rule.misses_cloud for _, rule in self.quality):
            return None
        blue = self.bands["blue"]  # in uncalibrated 8-bit imagery, bare fields exceed CLOUD_BRIGHT too
        return 2 * CLOUD_BRIGHT if blue.raster.dtype == "uint8" and not blue.offset else CLOUD_BRIGHT

    @property
    def is_listed_remotely(self) -> bool:
        """Whether it is a STAC Item whose pixels would have to be fetched."""
        return self.item is not None and self.bands["red"].raster.is_remote
