"""Running one function over many windows with dask, on threads or on a cluster."""

import ctypes
import logging
import sys
import time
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

from forestmass_tiles.cache import CacheSettings
from forestmass_tiles.crew import Crew
from forestmass_tiles.errors import InputError
from forestmass_tiles.gdal_pixels import close_files
from forestmass_tiles.progress import progress
from forestmass_tiles.remote import Session, session, within_session
from forestmass_tiles.store import Tile, TileStore
from forestmass_tiles.tiff_pixels import forget_blocks
from forestmass_tiles.web import forget_failures

log = logging.getLogger(__name__)
Plan = TypeVar("Plan")
Item = TypeVar("Item")
Result = TypeVar("Result")
CACHE_BYTES = 128 << 20  # GDAL's decoded blocks: about a row of tiles of one Landsat scene
SMALL_CACHE_BYTES = 16 << 20  # stays in the processor's own cache, so it is quicker where no block is reused
WAIT_FOR_WORKERS_S = 30.0
_M_ARENA_MAX = -8
_worker_sessions: dict[CacheSettings, Session] = {}


def close_all() -> None:
    """Let go of open files, decoded blocks and what is known of servers."""
    close_files()
    forget_blocks()
    forget_failures()


def _reuse_memory() -> None:
    """Have glibc hand one tile's arrays on to the next."""
    # Freeing one large array raises its threshold for handing memory back to the system; without
    # that, every tile's arrays are paged in anew.
    np.empty(31 << 20, np.uint8)
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # Threads take turns at remote tiles, and each would keep a heap as large as its largest tile.
        mallopt(_M_ARENA_MAX, max(CPU_COUNT // 8, 1))


@contextmanager
def raster_work() -> Iterator[None]:
    """Settings for tile work: a capped block cache, and one BLAS thread, as the tiles are the parallelism."""
    _reuse_memory()
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), threadpool_limits(1):
        try:
            yield
        finally:
            close_all()


def on_threads(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int | None, label: str | None = None
) -> list[Result]:
    """The results for each item, in order. Items also start in order, so neighbours share blocks and requests."""
    reading = session()
    crew = Crew(len(items), workers or CPU_COUNT, remote=reading.cache is not None)
    # dask starts independent tasks in descending order of their keys.
    keys = [f"tile-{len(items) - index:09d}" for index in range(len(items))]
    graph = {
        key: (partial(copy_context().run, crew.run, function, item),)
        for key, item in zip(keys, items, strict=True)
    }
    with (
        progress(label, len(items), lambda: reading.fetched) as advance,
        ThreadPoolExecutor(crew.threads) as pool,
    ):
        callbacks = [(None, None, None, lambda *_: advance(), None)]
        try:
            return list(dask.threaded.get(graph, keys, pool=pool, callbacks=callbacks))
        except BaseException:
            crew.stop()
            raise


@dataclass(frozen=True)
class _Job:
    function: Callable[[Any, Window], Tile]
    plan: Any
    store: TileStore
    cache: CacheSettings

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
    windows, job = store.unfinished(), _Job(function, plan, store, session().settings)
    if scheduler == "threads":
        with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES if shared_blocks else SMALL_CACHE_BYTES):
            on_threads(job.run, windows, workers, "Tiles")
    else:
        _on_cluster(job, windows, scheduler)
    return len(store.windows) - len(windows)


def _on_cluster(job: _Job, windows: list[Window], address: str) -> None:
    try:
        from distributed import Client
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
        waiting, alone_since = set(futures), None
        while waiting:
            time.sleep(0.1)
            for future in [future for future in waiting if future.done()]:
                future.result()
                waiting.remove(future)
                advance()
            alone_since = None if client.nthreads() else _without_workers(address, alone_since)
        client.run(_finish_on_worker, on_error="ignore")


def _without_workers(address: str, since: float | None) -> float:
    if since is None:
        log.info("The scheduler at %s has no workers. Waiting %.0f s for one.", address, WAIT_FOR_WORKERS_S)
    elif time.monotonic() > since + WAIT_FOR_WORKERS_S:
        raise InputError(
            f"--scheduler {address}: the scheduler has no workers. Start some with `dask worker {address}`, "
            "or leave out --scheduler."
        )
    return since or time.monotonic()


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
    with within_session(_worker_sessions.setdefault(job.cache, Session(job.cache))):
        job.run(window)


def _finish_on_worker() -> None:
    close_all()
    while _worker_sessions:
        _worker_sessions.popitem()[1].close()
