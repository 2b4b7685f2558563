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
from forestmass_tiles.read.gdal_pixels import close_files
from forestmass_tiles.read.tiff_pixels import forget_blocks
from forestmass_tiles.run.progress import progress
from forestmass_tiles.web.cache import CacheSettings
from forestmass_tiles.web.session import Session, session, within_session
from forestmass_tiles.web.waiting import in_step, stop
from forestmass_tiles.write.store import Tile, TileStore

log = logging.getLogger(__name__)
Plan = TypeVar("Plan")
Item = TypeVar("Item")
Result = TypeVar("Result")
CACHE_BYTES = 128 << 20  # GDAL's decoded blocks: about a row of tiles of one Landsat scene
SMALL_CACHE_BYTES = 16 << 20  # stays in the processor's own cache, so it is quicker where no block is reused
WAIT_FOR_WORKERS_S = 30.0
TILES_A_TASK = 6  # at most, where they wait for the network
TASKS_A_CORE = 3  # in flight there: one computes while the others wait
_worker_sessions: dict[CacheSettings, Session] = {}


def close_all() -> None:
    """Let go of open files and decoded blocks."""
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


def _blocks(items: Sequence[Item], tasks: int, most: int) -> list[Sequence[Item]]:
    """Runs of neighbours, small enough to give so many tasks work."""
    size = min(max(len(items) // tasks, 1), most) if session().is_remote else 1
    return [items[start : start + size] for start in range(0, len(items), size)]


def on_threads(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    workers: int | None,
    label: str | None = None,
    block: int = TILES_A_TASK,
) -> list[Result]:
    """The results for each item, in order. Items also start in order, so neighbours share blocks and requests."""
    workers = workers or CPU_COUNT
    threads = workers * (TASKS_A_CORE if session().is_remote else 1)
    blocks, cores = _blocks(items, threads, block), threading.Semaphore(workers)
    context, failed = copy_context(), threading.Event()
    context.run(stop.set, failed)

    def step(item: Item) -> Result:
        result = function(item)
        advance()
        return result

    # dask starts independent tasks in descending order of their keys.
    graph = {
        f"tiles-{len(blocks) - index:09d}": (partial(context.copy().run, in_step, step, each, cores),)
        for index, each in enumerate(blocks)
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
        blocks = _blocks(windows, TASKS_A_CORE * max(sum(client.nthreads().values()), 1), TILES_A_TASK)
        waiting = {
            client.submit(_run_on_worker, shared, block, pure=False, priority=-index): block
            for index, block in enumerate(blocks)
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


def _received(job: _Job) -> _Job:
    return job


@cache
def _worker_settings() -> ExitStack:
    settings = ExitStack()
    settings.enter_context(raster_work())
    return settings


def _run_on_worker(job: _Job, block: Sequence[Window]) -> None:
    _worker_settings()
    if not job.store.root.is_dir():
        raise InputError(f"{job.store.root}: a worker cannot see this folder. Put --out on shared storage.")
    with within_session(_worker_sessions.setdefault(job.cache, Session(job.cache))):
        in_step(job.run, block, threading.Semaphore())


def _finish_on_worker() -> None:
    close_all()
    while _worker_sessions:
        _worker_sessions.popitem()[1].close()
