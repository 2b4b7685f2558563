"""Computing what a store lacks: the tiles of a grid, or the sheets of a very large one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory

import rasterio
from rasterio.windows import Window

from forestmass_tiles.errors import InputError
from forestmass_tiles.grid import shifted
from forestmass_tiles.run.runner import CACHE_BYTES, on_threads, on_workers, thread_count
from forestmass_tiles.write.sheets import SheetStore, Store
from forestmass_tiles.write.store import Records, Tile, TileStore

SMALL_CACHE_BYTES = 16 << 20  # stays in the processor's own cache, so it is quicker where no block is reused
Merge = Callable[[Sequence[Records]], Records]


def fill_store(
    function: Callable[[Window], Tile],
    store: Store,
    *,
    merge: Merge = lambda _: {},
    workers: int | None = None,
    shared_blocks: bool = True,
) -> int:
    """Store what is missing of `function` over the tiles. Returns how many tiles or sheets were there already.

    `merge` adds up the records of a sheet's tiles. `shared_blocks` says whether neighbouring tiles read the same
    blocks of the input files.
    """
    if not (missing := store.unfinished()):
        return len(store.wanted)
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES if shared_blocks else SMALL_CACHE_BYTES):
        if isinstance(store, TileStore):
            on_workers(partial(_put_tile, function, store), missing, workers, "Tiles")
        else:  # a sheet has one thread, unless there are more threads than sheets
            threads = -(-thread_count(workers) // len(missing))
            on_workers(partial(_put_sheet, function, store, merge, threads), missing, workers, "Sheets", 1)
    return len(store.wanted) - len(missing)


def _check_shared(store: Store) -> None:
    if not store.root.is_dir():
        raise InputError(f"{store.root}: a worker cannot see this folder. Put --out on shared storage.")


def _put_tile(function: Callable[[Window], Tile], store: TileStore, window: Window) -> None:
    _check_shared(store)
    store.put(window, function(window))


def _put_sheet(
    function: Callable[[Window], Tile], store: SheetStore, merge: Merge, threads: int, sheet: Window
) -> None:
    """The tiles go to a folder of this task's own, as a task of a killed run may still be at the same sheet."""
    _check_shared(store)
    with TemporaryDirectory(dir=store.root, ignore_cleanup_errors=True) as folder:
        tiles = store.tiles_of(sheet, folder)

        def put(window: Window) -> Records:
            tile = function(shifted(window, sheet.col_off, sheet.row_off))
            if tile.layers:
                tiles.put(window, Tile(tile.layers, {}))
                stored.append(window)
            return dict(tile.records)

        stored: list[Window] = []
        records = on_threads(put, tiles.unfinished(), threads)
        stored.sort(key=lambda window: (window.row_off, window.col_off))
        store.put(sheet, replace(tiles, wanted=stored), merge(records))
