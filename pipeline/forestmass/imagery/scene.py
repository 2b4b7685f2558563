"""One scene: its bands by name, and what its quality bands mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache

import numpy as np

from forestmass.reasons import MAPPED, Reason
from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.raster import Raster

BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")  # every scene has these, and may have more


@dataclass(frozen=True)
class Asset:
    """One band of a file, on that file's own grid. Reflectance is its value x scale + offset."""

    raster: Raster
    band: int = 1
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class QualityRule:
    """What a quality band's values mean. A test is (reason, mask, value), and the first that matches counts.

    It matches where `values & mask == value`. `margin_m` widens cloud and shadow. Pixels that match `hazy`,
    a (mask, value), are used only where no other view is clear.
    """

    name: str
    tests: tuple[tuple[Reason, int, int], ...]
    margin_m: float = 0.0
    hazy: tuple[int, int] | None = None

    def reasons(self, values: Array) -> Array:
        """The reason for each value. Exports store quality bands in the type of the other bands."""
        if values.dtype != np.uint16:
            values = np.where((values >= 0) & (values <= 0xFFFF), values, 0).astype(np.uint16)
        return reason_table(self).take(values, mode="wrap")


@cache
def reason_table(rule: QualityRule) -> Array:
    """The reason for each of the 65,536 values of a quality band."""
    values, table = np.arange(1 << 16, dtype=np.uint16), np.full(1 << 16, MAPPED, np.uint8)
    for reason, mask, value in reversed(rule.tests):
        table[values & mask == value] = reason.value
    return table


@dataclass(frozen=True)
class Scene:
    """Bands of one date, with whatever is known of them. `grid` is the one that it is best mapped on."""

    name: str
    grid: Grid
    bands: Mapping[str, Asset]
    quality: tuple[tuple[Asset, QualityRule], ...] = ()  # an earlier band's reason comes before a later one's
    kind: str | None = None  # "surface" or "toa"
    sensor: str | None = None
    dates: tuple[date, date] | None = None
    overpass: str | None = None  # scenes of one overpass are pieces of one view
    sun: tuple[float, float] | None = None  # elevation and azimuth
    terrain_corrected: bool = False  # by its maker, so that it needs no correction of ours
    correction: tuple[float | None, ...] | None = None  # SCS+C's C per band
    shading: tuple[float, ...] = ()  # the sums that C is fitted from

    @property
    def rasters(self) -> list[Raster]:
        """Its files."""
        assets = [*self.bands.values(), *(asset for asset, _ in self.quality)]
        return list({asset.raster.path: asset.raster for asset in assets}.values())

    @property
    def masks(self) -> set[Reason]:
        """What its quality bands can tell."""
        return {reason for _, rule in self.quality for reason, _, _ in rule.tests}
