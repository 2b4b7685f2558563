"""Running one function over many windows with dask, on threads or on a cluster."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import dask.threaded
import rasterio
from dask.system import CPU_COUNT
from rasterio.windows import Window
from threadpoolctl import threadpool_limits

from forestmass_tiles.errors import InputError
from forestmass_tiles.grid.patches import PATCH, scattered
from forestmass_tiles.read.gdal_pixels import close_files
from forestmass_tiles.read.tiff_pixels import forget_blocks
from forestmass_tiles.run.progress import progress
from forestmass_tiles.web.cache import CacheSettings
from forestmass_tiles.web.session import Session, session, within_session
from forestmass_tiles.web.waiting import run_group, stop
from forestmass_tiles.write.store import Tile, TileStore

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")
CACHE_BYTES = 128 << 20  # GDAL's decoded blocks: about a row of tiles of one Landsat scene
SMALL_CACHE_BYTES = 16 << 20  # stays in the processor's own cache, so it is quicker where no block is reused
WAIT_FOR_WORKERS_S = 30.0
# With remote inputs, a task is a group of neighbouring tiles, which share their requests.
MAX_GROUP = 6
TASKS_PER_CORE = 3  # one computes while the others wait for the network
_worker_sessions: dict[CacheSettings, Session] = {}


def close_all() -> None:
    """Close idle files, and free the decoded blocks."""
    close_files()
    forget_blocks()


@contextmanager
def raster_work() -> Iterator[None]:
    """Settings for tile work: a capped block cache, and one BLAS thread, as the tiles are the parallelism."""
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), threadpool_limits(1):
        try:
            yield
        finally:
            close_all()


def _groups(items: Sequence[T], tasks: int, most: int) -> list[Sequence[T]]:
    """Groups of up to `most` consecutive items, small enough to keep `tasks` busy. With local inputs, single items."""
    size = min(max(len(items) // tasks, 1), most) if session().is_remote else 1
    return [items[start : start + size] for start in range(0, len(items), size)]


def on_threads(
    function: Callable[[T], R],
    items: Sequence[T],
    workers: int | None,
    label: str | None = None,
    group: int = MAX_GROUP,
) -> list[R]:
    """The results for each item, in order. `group` is the most items in a task.

    Items also start in order, so that neighbours share decoded blocks and requests.
    """
    workers = workers or CPU_COUNT
    threads = workers * (TASKS_PER_CORE if session().is_remote else 1)
    groups, cores = _groups(items, threads, group), threading.Semaphore(workers)
    context, failed = copy_context(), threading.Event()
    context.run(stop.set, failed)

    def step(item: T) -> R:
        result = function(item)
        advance()
        return result

    # dask starts independent tasks in descending order of their keys.
    graph = {
        f"tiles-{len(groups) - index:09d}": (partial(context.copy().run, run_group, step, each, cores),)
        for index, each in enumerate(groups)
    }
    with progress(label, len(items)) as advance, ThreadPoolExecutor(threads) as pool:
        try:
            return [result for done in dask.threaded.get(graph, list(graph), pool=pool) for result in done]
        except BaseException:
            failed.set()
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
    function: Callable[[T, Window], Tile],
    plan: T,
    store: TileStore,
    *,
    workers: int | None = None,
    scheduler: str = "threads",
    shared_blocks: bool = True,
) -> int:
    """Store `function(plan, window)` for each tile that is missing. Returns how many were there already.

    `shared_blocks` says whether neighbouring tiles read the same blocks of the input files.
    """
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
        shared = client.submit(_identity, job, pure=False)
        groups = _groups(windows, TASKS_PER_CORE * max(sum(client.nthreads().values()), 1), MAX_GROUP)
        waiting = {
            client.submit(_run_on_worker, shared, group, pure=False, priority=-index): group
            for index, group in enumerate(groups)
        }
        alone_since = None
        while waiting:
            time.sleep(0.1)
            for future in [future for future in waiting if future.done()]:
                future.result()
                for _ in waiting.pop(future):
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


def _identity(job: _Job) -> _Job:
    return job


@cache
def _worker_settings() -> ExitStack:
    """Enter `raster_work` once in a worker's process, and stay in it."""
    settings = ExitStack()
    settings.enter_context(raster_work())
    return settings


def _run_on_worker(job: _Job, group: Sequence[Window]) -> None:
    _worker_settings()
    if not job.store.root.is_dir():
        raise InputError(f"{job.store.root}: a worker cannot see this folder. Put --out on shared storage.")
    with within_session(_worker_sessions.setdefault(job.cache, Session(job.cache))):
        run_group(job.run, group, threading.Semaphore())


def _finish_on_worker() -> None:
    close_all()
    while _worker_sessions:
        _worker_sessions.popitem()[1].close()


def read_patches(
    read: Callable[[Window], T], part: Window, count: int, workers: int | None, size: int = PATCH
) -> list[T]:
    """What `read` gives for about `count` squares that are spread evenly over a window, read on threads."""
    return on_threads(read, scattered(part, size, count), workers)
