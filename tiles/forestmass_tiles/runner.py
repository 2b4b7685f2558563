"""Running one function over many windows with dask, on threads or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import dask.threaded
import numpy as np
import rasterio
from dask.system import CPU_COUNT
from rasterio.windows import Window
from threadpoolctl import threadpool_limits

from forestmass_tiles.errors import InputError
from forestmass_tiles.handles import close_all
from forestmass_tiles.progress import progress
from forestmass_tiles.store import Tile, TileStore

Plan = TypeVar("Plan")
Item = TypeVar("Item")
Result = TypeVar("Result")
CACHE_BYTES = 128 << 20  # decoded blocks: about a row of tiles of one Landsat scene
SMALL_CACHE_BYTES = 16 << 20  # stays in the processor's own cache, so it is quicker where no block is reused


@contextmanager
def raster_work() -> Iterator[None]:
    """Settings for tile work: a capped block cache, and one BLAS thread, as the tiles are the parallelism."""
    # Freeing one large array raises glibc's threshold for handing memory back to the system; without
    # that, every tile's arrays are paged in anew.
    np.empty(31 << 20, np.uint8)
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), threadpool_limits(1):
        try:
            yield
        finally:
            close_all()


def on_threads(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int | None, label: str | None = None
) -> list[Result]:
    """The results for each item, in order. Items also start in order, so neighbours share decoded blocks."""
    # dask starts independent tasks in descending order of their keys.
    keys = [f"tile-{len(items) - index:09d}" for index in range(len(items))]
    graph = {
        key: (partial(copy_context().run, function, item),) for key, item in zip(keys, items, strict=True)
    }
    with progress(label, len(items)) as advance, ThreadPoolExecutor(workers or CPU_COUNT) as pool:
        callbacks = [(None, None, None, lambda *_: advance(), None)]
        return list(dask.threaded.get(graph, keys, pool=pool, callbacks=callbacks))


@dataclass(frozen=True)
class _Job:
    function: Callable[[Any, Window], Tile]
    plan: Any
    store: TileStore

    def run(self, window: Window) -> None:
        self.store.put(window, self.function(self.plan, window))


def fill_store(
    function: Callable[[Plan, Window], Tile],
    plan: Plan,
    store: TileStore,
    *,
    workers: int | None = None,
    scheduler: str = "threads",
    shared_blocks: bool = True,
) -> int:
    """Compute and store the tiles that are missing. Returns how many were there already."""
    windows, job = store.unfinished(), _Job(function, plan, store)
    if scheduler == "threads":
        with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES if shared_blocks else SMALL_CACHE_BYTES):
            on_threads(job.run, windows, workers, "Tiles")
    else:
        _on_cluster(job, windows, scheduler)
    return len(store.windows) - len(windows)


def _on_cluster(job: _Job, windows: list[Window], address: str) -> None:
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise InputError("--scheduler needs dask.distributed. Install the `cluster` extra.") from error
    try:
        client: Any = Client(address, set_as_default=False, timeout=10)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: no dask scheduler answers there ({error}).") from error
    with client, progress("Tiles", len(windows)) as advance:
        # As a task's result, the job reaches each worker once, and can be made again if its holder dies.
        shared = client.submit(_received, job, pure=False)
        futures = [
            client.submit(_run_on_worker, shared, window, pure=False, priority=-index)
            for index, window in enumerate(windows)
        ]
        for future in as_completed(futures, loop=client.loop):  # type: ignore[no-untyped-call]
            future.result()
            advance()
        client.run(close_all, on_error="ignore")


def _received(job: _Job) -> _Job:
    return job


@cache
def _worker_settings() -> ExitStack:
    settings = ExitStack()
    settings.enter_context(raster_work())
    return settings


def _run_on_worker(job: _Job, window: Window) -> None:
    _worker_settings()
    if not job.store.root.is_dir():
        raise InputError(f"{job.store.root}: a worker cannot see this folder. Put --out on shared storage.")
    job.run(window)
