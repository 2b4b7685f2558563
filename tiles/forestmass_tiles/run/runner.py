"""Running one function over many windows with dask, on threads or on a cluster."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import TypeVar

import dask.threaded
import rasterio
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

from forestmass_tiles.read.gdal_pixels import close_files
from forestmass_tiles.read.tiff_pixels import forget_blocks
from forestmass_tiles.run.cluster import Cluster
from forestmass_tiles.run.progress import progress
from forestmass_tiles.web.cache import CacheSettings
from forestmass_tiles.web.session import Session, session, within_session
from forestmass_tiles.web.waiting import run_group, stop

T = TypeVar("T")
R = TypeVar("R")
CACHE_BYTES = 128 << 20  # GDAL's decoded blocks: about a row of tiles of one Landsat scene
# With remote inputs, a task is a group of neighbouring tiles, which share their requests.
MAX_GROUP = 6
TASKS_PER_CORE = 3  # one computes while the others wait for the network
_worker_sessions: dict[CacheSettings, Session] = {}
_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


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
    """Groups of up to `most` consecutive items, small enough to keep `tasks` busy."""
    size = min(max(len(items) // tasks, 1), most)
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
    threads, most = (workers * TASKS_PER_CORE, group) if session().is_remote else (workers, 1)
    groups, cores = _groups(items, threads, most), threading.Semaphore(workers)
    context, failed = copy_context(), threading.Event()
    context.run(
        stop.set, stop.get() or failed
    )  # within a task of another call, this one stops when that does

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


@contextmanager
def running_on(scheduler: str) -> Iterator[None]:
    """Within this, `on_workers` uses the dask scheduler at an address, or else "threads"."""
    cluster = None if scheduler == "threads" else Cluster(scheduler)
    token = _cluster.set(cluster)
    try:
        yield
    finally:
        _cluster.reset(token)
        if cluster:
            cluster.close(_finish_on_worker)


def thread_count(workers: int | None) -> int:
    """The threads that work for `on_workers` in this process; on a cluster, those of one task."""
    return 1 if _cluster.get() else workers or CPU_COUNT


def core_count(workers: int | None) -> int:
    """The cores that `on_workers` has. A cluster is asked, and may have none yet."""
    cluster = _cluster.get()
    return cluster.cores() if cluster else thread_count(workers)


def on_workers(
    function: Callable[[T], R],
    items: Sequence[T],
    workers: int | None,
    label: str | None = None,
    group: int = MAX_GROUP,
) -> list[R]:
    """`on_threads`, but on the command's cluster if it has one. There, all is pickled, and results should be small."""
    if not ((cluster := _cluster.get()) and items):
        return on_threads(function, items, workers, label, group)
    most = TASKS_PER_CORE * group if group > 1 else 1
    tasks = _groups(items, TASKS_PER_CORE * max(cluster.cores(), 1), most)
    run, found = partial(_run_on_worker, function, session().settings, session().is_remote), {}
    with progress(label, len(items)) as advance:
        for index, results in cluster.as_finished(run, tasks):
            found[index] = results
            for _ in results:
                advance()
    return [result for index in range(len(tasks)) for result in found[index]]


@cache
def _worker_settings() -> ExitStack:
    """Enter `raster_work` once in a worker's process, and stay in it."""
    settings = ExitStack()
    settings.enter_context(raster_work())
    return settings


def _run_on_worker(
    function: Callable[[T], R], settings: CacheSettings, is_remote: bool, items: Sequence[T]
) -> list[R]:
    _worker_settings()
    with within_session(own := _worker_sessions.setdefault(settings, Session(settings))):
        if is_remote:
            _ = own.client  # from the first task on, tiles then wait for the network together
        return on_threads(function, items, 1)


def _finish_on_worker() -> None:
    close_all()
    while _worker_sessions:
        _worker_sessions.popitem()[1].close()
