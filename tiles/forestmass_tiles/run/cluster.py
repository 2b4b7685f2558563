"""Tasks on a dask.distributed scheduler. It is first contacted when there is work for it."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, TypeVar

from forestmass_tiles.errors import InputError

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")
WAIT_FOR_WORKERS_S = 30.0
WAIT_FOR_ANSWER_S = 60.0  # a scheduler that is silent for longer is taken as lost
CONNECT_S = 10
# Over 2, for the scheduler then holds tasks back until any worker is free, and not just one that has their input.
IN_FLIGHT_PER_CORE = 3
_COUNT_EVERY_S, _PAUSE_S = 1.0, 0.02


class Cluster:
    """One command's use of a scheduler."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._client: Any = None

    @property
    def client(self) -> Any:
        """The connection."""
        if self._client is None:
            try:
                from distributed import Client
            except ImportError as error:
                raise InputError(
                    "--scheduler needs dask.distributed. Install the `cluster` extra."
                ) from error
            try:
                self._client = Client(self.address, set_as_default=False, timeout=CONNECT_S)  # type: ignore[no-untyped-call]
            except (OSError, ValueError) as error:
                raise InputError(
                    f"--scheduler {self.address}: no dask scheduler answers there ({error})."
                ) from error
        return self._client

    def cores(self) -> int:
        """The threads that its workers have now."""
        client = self.client
        with self._unless_lost():
            return sum(client.sync(client.scheduler.ncores, callback_timeout=WAIT_FOR_ANSWER_S).values())

    def as_finished(self, function: Callable[[T], R], tasks: Sequence[T]) -> Iterator[tuple[int, R]]:
        """Each task's position and result. `function` goes to each worker once, and few tasks are in flight."""
        client, cores, alone_since = self.client, self.cores(), None
        from distributed import KilledWorker, as_completed

        finished: Any = as_completed(loop=client.loop, with_results=True)  # type: ignore[no-untyped-call]
        waiting, flying, counted = enumerate(tasks), dict[Any, int](), time.monotonic()
        with self._unless_lost():  # as a task's result, it can be made again if the worker that holds it dies
            shared = client.submit(_identity, function, pure=False)
        for _ in tasks:
            with self._unless_lost():
                for index, task in islice(waiting, max(IN_FLIGHT_PER_CORE * cores + 1 - len(flying), 0)):
                    future = client.submit(_call, shared, task, pure=False, priority=-index)
                    flying[future] = index
                    finished.add(future)
            while not finished.has_ready():
                time.sleep(_PAUSE_S)
                if time.monotonic() > counted + _COUNT_EVERY_S:
                    cores, counted = self.cores(), time.monotonic()
                    alone_since = None if cores else self._without_workers(alone_since)
            try:
                future, result = next(finished)
            except KilledWorker as error:
                raise InputError(
                    f"--scheduler {self.address}: one task ended several workers in turn, perhaps for lack of "
                    "memory. See their logs, and give the same command again to go on."
                ) from error
            if future.cancelled():
                raise self._lost()
            yield flying.pop(future), result

    def close(self, on_each_worker: Callable[[], None]) -> None:
        """Clear up on the workers, if they can be reached, and disconnect."""
        if client := self._client:
            with suppress(OSError, CancelledError):
                if client.status == "running":
                    client.sync(client._run, on_each_worker, on_error="ignore", callback_timeout=CONNECT_S)
            with suppress(OSError, CancelledError):
                client.close()

    def _without_workers(self, since: float | None) -> float:
        address = self.address
        if since is None:
            log.info(
                "The scheduler at %s has no workers. Waiting %.0f s for one.", address, WAIT_FOR_WORKERS_S
            )
        elif time.monotonic() > since + WAIT_FOR_WORKERS_S:
            raise InputError(
                f"--scheduler {address}: the scheduler has no workers. Start some with `dask worker {address}`, "
                "or leave out --scheduler."
            )
        return since or time.monotonic()

    @contextmanager
    def _unless_lost(self) -> Iterator[None]:
        """Around a message to the scheduler. dask's errors for a broken connection are of many kinds."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError | CancelledError) or self._client.status != "running":
                raise self._lost() from error
            raise

    def _lost(self) -> InputError:
        return InputError(
            f"--scheduler {self.address}: the scheduler was lost. Start it and its workers again, and give the "
            "same command: it goes on from what is finished."
        )


def _identity(value: T) -> T:
    return value


def _call(function: Callable[[T], R], task: T) -> R:
    return function(task)
