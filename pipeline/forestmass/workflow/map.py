"""The fourth stage: from a site and a surface to the stored tiles of a map, and their sums."""

import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event

import numpy as np
from dask.tokenize import tokenize
from rasterio.windows import Window

from forestmass import __version__
from forestmass.errors import InputError
from forestmass.estimate.ledger import CODES, Ledger
from forestmass.estimate.sums import MapTotals
from forestmass.field.vectors import Polygons
from forestmass.mapping.tile import MapJob, map_tile
from forestmass.mapping.totals import add_up, merged
from forestmass.options.commands import SiteOptions
from forestmass.options.common import CommandOptions
from forestmass.options.outputs import output_folder
from forestmass.report.styles import with_flag_names
from forestmass.site import Site
from forestmass_tiles.grid import padded
from forestmass_tiles.read.tiff_pixels import has_room_for_blocks
from forestmass_tiles.run.fill import fill_store
from forestmass_tiles.run.runner import raster_work, thread_count
from forestmass_tiles.web.session import session
from forestmass_tiles.write.blocks import legal_tile_size
from forestmass_tiles.write.outputs import PRIVATE
from forestmass_tiles.write.sheets import Store, is_in_sheets, store_for
from forestmass_tiles.write.store import Records


@dataclass(frozen=True)
class Workspace:
    """Where a map is made. Tiles stay there after a failure, so that the next run can go on from them."""

    stage: Path
    tiles: Path
    scratch: Path


@dataclass(frozen=True)
class Mapped:
    """A finished map, not yet published. `reused` counts the tiles or sheets that an earlier run left."""

    store: Store
    records: list[Records]
    totals: MapTotals
    reused: int


@contextmanager
def workspace(options: CommandOptions, names: Iterable[str], out: Path | None = None) -> Iterator[Workspace]:
    """Lock the output folder. What the block writes to the stage, among `names`, appears there if it ends well."""
    private = (out or options.out).absolute() / PRIVATE
    with output_folder(options, names, out, done_with=[private / "tiles"]) as stage:
        try:
            with raster_work():
                yield Workspace(stage, private / "tiles", private / "unpacked")
        finally:
            shutil.rmtree(private / "unpacked", ignore_errors=True)


@contextmanager
def decoding_ahead(site: Site, options: SiteOptions) -> Iterator[None]:
    """While the block works on one core, another decodes what the first tiles will read, as far as it can be kept."""
    stop = Event()

    def decode() -> None:
        for tile in site.squares(legal_tile_size(options.tile_size)):
            if stop.is_set() or not has_room_for_blocks():
                return
            # Blocks that are read in part are kept, and these pixels lie in all four of a usual tile's.
            middle = padded(Window(tile.col_off + tile.width // 2, tile.row_off + tile.height // 2, 0, 0), 1)
            site.stack.read(middle, (), site.ground.reasons(middle)[0])

    is_local = not (session().is_remote or is_in_sheets(site.grid))
    with ThreadPoolExecutor(1) as thread:
        if is_local and site.stack.scenes and thread_count(options.workers) > 1:
            thread.submit(decode)  # a fault in a file is left for its tile to report
        try:
            yield
        finally:
            stop.set()


def fingerprint(*parts: object) -> str:
    """A digest of these values, down to the stamps of their files, and of this release."""
    return tokenize(__version__, *parts)


def make_map(work: Workspace, site: Site, job: MapJob, options: SiteOptions) -> Mapped:
    """Compute the tiles that are missing, and add them all up. Only a scene of a batch may be empty."""
    rasters = job.rasters
    if "flags" in rasters:  # a sheet is written before it is known which flags are in use
        rasters["flags"] = with_flag_names(rasters["flags"], Ledger(np.ones(CODES)))
    store = store_for(work.tiles, fingerprint(job), site.grid, options.tile_size, rasters, site.squares)
    shared = site.stack.share_blocks(store.tile_size)
    reused = fill_store(
        partial(map_tile, job), store, merge=merged, workers=options.workers, shared_blocks=shared
    )
    records, zones = store.records(), site.boundaries.zones
    totals = add_up(job, records, zones.labels if isinstance(zones, Polygons) else [])
    if not (totals.ledger.mapped or options.command == "batch"):
        raise InputError(
            f"No pixel of the region's forest has a clear view and every input (ha: {totals.ledger.listed()}). "
            "Add scenes, or check --mask and --region."
        )
    return Mapped(store, records, totals, reused)
