"""Estimates the time, transfer and disk that a map will take, from a sample of its tiles."""

import logging
import math
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from rasterio.windows import Window

from forestmass.imagery.transfer import gigabytes, gigabytes_in
from forestmass.notices import warn
from forestmass.options.commands import CheckOptions
from forestmass.predictors.radar import RadarLayer
from forestmass.reasons import MAPPED, Reason
from forestmass.site import Site
from forestmass_tiles.grid import overlap, shifted
from forestmass_tiles.read.classes import RasterClasses
from forestmass_tiles.read.raster import Raster
from forestmass_tiles.run.runner import close_all
from forestmass_tiles.write import sheets

log = logging.getLogger(__name__)
T = TypeVar("T")
TILE = 512
LINK_MBIT_S = 100
SAMPLED_SHEETS, SAMPLED_TILES = 32, 16
MIN_TIMED, TIMING_S = 3, 2.0  # more tiles are read only within this much processor time
MIN_ROOM = 1.25  # times the estimate, which the disk should have free
# Fitted to runs on synthetic Landsat and Sentinel-2, on one core of a server. For a bare map, and for a full run:
MODEL_NS = 30, 90  # to predict, sum and compress a mapped pixel
PIXEL_BYTES = 1.85, 3.9  # of all rasters, for a mapped pixel
WRITE_NS = 8, 20  # to write any pixel of a tile
# For imagery that `check` does not fetch:
FETCH_S_PER_GB, FEATURES_NS = 6, 60


@dataclass(frozen=True)
class Forecast:
    """What mapping will take, once the inputs are open and the model is fitted. All are estimates."""

    pixels: int  # of the region
    mapped_pixels: int
    cores: int  # that the work can keep busy
    core_seconds: float
    seconds: float  # on those cores, or for the transfer if that takes longer
    transfer_gb: float
    disk_gb: float  # of the finished rasters
    peak_disk_gb: float  # while they are made, and without the cache
    cache_gb: float

    def tell(self) -> None:
        """Log it."""
        cores = f"{self.cores} core{'s' * (self.cores > 1)}"
        log.info(
            "Estimated for %s pixels of region, %s of them mapped:",
            *map(_count, (self.pixels, self.mapped_pixels)),
        )
        log.info("  time: about %s of mapping on %s", _duration(self.core_seconds / self.cores), cores)
        if self.transfer_gb:
            wait = _duration(_transfer_s(self.transfer_gb))
            log.info(
                "  transfer: about %s, which takes %s at %d Mbit/s",
                _size(self.transfer_gb),
                wait,
                LINK_MBIT_S,
            )
        log.info(
            "  disk: about %s of rasters, and %s while they are made%s",
            _size(self.disk_gb),
            _size(self.peak_disk_gb),
            f", besides {_size(self.cache_gb)} of cache" * bool(self.cache_gb),
        )


def forecast(
    site: Site, features: Sequence[str], options: CheckOptions, cores: int, *, may_read: bool
) -> Forecast:
    """The reading of some tiles is timed, unless the imagery may not be read. The rest is by the constants above."""
    tiles, count, tasks = _sample_of_tiles(site)
    reasons = [site.ground.reasons(tile)[0] for tile in tiles]
    counts = [(x.size, (x != Reason.OUTSIDE_REGION).sum(), (x == MAPPED).sum()) for x in reasons]
    in_tiles, in_region, wanted = count * np.mean(counts or [(0, 0, 0)], axis=0)
    region, stack = site.boundaries.region, site.stack
    remote = {
        when: [x for x in own if x.bands["red"].raster.is_remote] for when, own in stack.seasons.items()
    }
    transfer_gb = gigabytes(remote, region, features) + gigabytes_in(list(_remote_files(site)), region)
    if may_read and tiles:
        tile_s, mapped_share, region_share = _timed(site, features, tiles)
        reading_s, mapped, in_region = count * tile_s, wanted * mapped_share, in_region * region_share
    else:
        reading_s, mapped = transfer_gb * FETCH_S_PER_GB + in_tiles * FEATURES_NS / 1e9, wanted
    kind, has_map = int(not options.map_only), bool(features)
    core_s = reading_s + (mapped * MODEL_NS[kind] * has_map + in_tiles * WRITE_NS[kind]) / 1e9
    disk_gb, cores = mapped * PIXEL_BYTES[kind] * has_map / 1e9, max(min(cores, tasks), 1)
    # The tiles stay until their COG is whole: all of them, or those of the sheets that are in work.
    peak_gb = disk_gb * (1 + (cores / max(tasks, 1) if sheets.is_in_sheets(site.grid) else 1))
    _check_room(options.out or Path(), peak_gb)
    return Forecast(
        pixels=round(in_region),
        mapped_pixels=round(mapped),
        cores=cores,
        core_seconds=float(core_s),
        seconds=float(max(core_s / cores, _transfer_s(transfer_gb))),
        transfer_gb=transfer_gb,
        disk_gb=float(disk_gb),
        peak_disk_gb=float(peak_gb),
        cache_gb=min(transfer_gb, options.cache_gb),
    )


def _sample(items: Sequence[T], count: int) -> list[T]:
    """One item at random from each of `count` equal runs, in a random order. It is always the same."""
    rng = np.random.default_rng(0)
    runs = np.array_split(np.arange(len(items)), min(count, len(items))) if items else []
    return [items[rng.choice(runs[at])] for at in rng.permutation(len(runs))]


def _sample_of_tiles(site: Site) -> tuple[list[Window], float, int]:
    """Some of the tiles that the region reaches, about how many it reaches, and how many tasks they make."""
    reached = site.squares(sheets.SHEET)
    chosen = _sample(reached, SAMPLED_SHEETS)
    tiles = [tile for sheet in chosen for tile in site.squares(TILE, sheet)]
    count = len(tiles) * len(reached) / max(len(chosen), 1)
    return (
        _sample(tiles, SAMPLED_TILES),
        count,
        len(reached) if sheets.is_in_sheets(site.grid) else math.ceil(count),
    )


def _timed(site: Site, features: Sequence[str], tiles: list[Window]) -> tuple[float, float, float]:
    """The processor time to read a tile, the share of the forest that is mapped, and of the ground that is imaged."""
    seconds, counts, began = list[float](), np.zeros((2, 2)), time.thread_time()

    def read(tile: Window) -> list[list[int]]:
        before = site.ground.reasons(tile)[0]
        after = site.stack.read(tile, features, before.copy()).reason
        return [[(x == MAPPED).sum(), (x != Reason.OUTSIDE_REGION).sum()] for x in (after, before)]

    # A row's first tile opens the files, and decodes blocks or whole strips that the next ones use too.
    in_row = math.ceil(min(site.grid.width, sheets.SHEET) / TILE)
    for tile in tiles:
        close_all()
        start = time.thread_time()
        read(overlap(shifted(tile, -TILE if tile.col_off else TILE, 0), site.grid.window) or tile)
        middle = time.thread_time()
        counts += read(tile)
        first_s, next_s = middle - start, time.thread_time() - middle
        seconds.append(next_s + max(first_s - next_s, 0) / in_row)
        if len(seconds) >= MIN_TIMED and time.thread_time() - began > TIMING_S:
            break
    highest = sorted(seconds)[-2:][0]  # the slowest may have waited for a kernel to be compiled
    mapped, imaged = np.divide(counts[0], counts[1], out=np.ones(2), where=counts[1] > 0)
    return float(np.minimum(seconds, highest).mean()), mapped, imaged


def _remote_files(site: Site) -> Iterator[Raster]:
    """Those that are not imagery."""
    stack, ground = site.stack, site.ground
    mosaics = [stack.dem.mosaic] if stack.dem else []
    for layer in stack.layers:
        mosaics += layer.mosaics if isinstance(layer, RadarLayer) else [layer.mosaic]
    classes = (*(mask.classes for mask in ground.masks), ground.zones, ground.strata)
    mosaics += [each.mosaic for each in classes if isinstance(each, RasterClasses)]
    return (raster for mosaic in mosaics for raster in mosaic.on(site.grid).rasters if raster.is_remote)


def _check_room(out: Path, needed_gb: float) -> None:
    folder = next(path for path in (out.absolute(), *out.absolute().parents) if path.exists())
    if (free_gb := shutil.disk_usage(folder).free / 1e9) < MIN_ROOM * needed_gb:
        warn("imagery.little_room", folder=str(folder), free=_size(free_gb), needed=_size(needed_gb))


def _transfer_s(size_gb: float) -> float:
    return size_gb * 8000 / LINK_MBIT_S


def _scaled(value: float, units: Sequence[tuple[float, str]]) -> str:
    """To two figures, in the largest unit that it fills."""
    size, name = next((unit for unit in units if value >= unit[0]), units[-1])
    return f"{float(f'{value / size:.2g}'):,g} {name}".rstrip()


def _size(size_gb: float) -> str:
    return _scaled(size_gb, [(1e3, "TB"), (1, "GB"), (1e-3, "MB"), (1e-6, "kB")])


def _count(pixels: float) -> str:
    return _scaled(pixels, [(1e9, "billion"), (1e6, "million"), (1, "")])


def _duration(seconds: float) -> str:
    """In whole seconds at least.

    >>> [_duration(seconds) for seconds in (0.02, 130, 40_000, 1_000_000)]
    ['1 s', '2.2 min', '11 h', '12 days']
    """
    return _scaled(max(round(seconds), 1), [(86_400, "days"), (3600, "h"), (60, "min"), (1, "s")])
