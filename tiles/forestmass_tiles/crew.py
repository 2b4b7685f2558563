"""Threads that compute, and threads that wait for the network on their behalf.

Over a slow link, more tasks are in flight than may compute: one that waits gives up its turn. Neighbouring
tasks form a team, whose requests are sent together so that adjacent ranges become one.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
CONNECTIONS = 96
TEAM = 6
# A task may wait while it holds a lock that the others need. After this long it goes on without them.
_PATIENCE_S = 30.0
_POLL_S = 0.2  # on Windows, Ctrl-C does not end a wait


@dataclass
class _Round:
    """What a team's members have asked for since it last sent its requests."""

    asked: list[Any] = field(default_factory=list)
    send: Callable[[list[Any]], None] | None = None
    members: int = 0
    sent: threading.Event = field(default_factory=threading.Event)


class _Team:
    def __init__(self, size: int) -> None:
        self._size, self._round, self._lock = size, _Round(), threading.Lock()

    def pool(self, asked: list[Item], send: Callable[[list[Item]], None]) -> None:
        with self._lock:
            joined = self._round
            joined.asked += asked
            joined.send = send
            joined.members += 1
        self._send(joined)
        if not joined.sent.wait(_PATIENCE_S):
            self._send(joined, early=True)
            joined.sent.wait()

    def disband(self) -> None:
        with self._lock:
            self._size = 0
        self._send(self._round)

    def leave(self) -> None:
        with self._lock:
            self._size -= 1
        self._send(self._round)

    def _send(self, due: _Round, *, early: bool = False) -> None:
        with self._lock:
            if due is not self._round or not due.send or (due.members < self._size and not early):
                return
            self._round = _Round()
        try:
            due.send(due.asked)
        finally:
            due.sent.set()


@dataclass
class _Task:
    crew: "Crew"
    team: _Team
    has_turn: bool = True


_task: ContextVar[_Task | None] = ContextVar("task", default=None)


class Crew:
    """A number of tasks, of which `workers` compute at a time. It needs `threads` threads to run them."""

    def __init__(self, tasks: int, workers: int, *, remote: bool) -> None:
        self._team_size = TEAM if remote else 1
        self.threads = workers + 3 * TEAM - 2 if remote else workers  # on two cores, three teams
        self.turns, self.stopped = threading.Semaphore(workers), threading.Event()
        self._tasks, self._started, self._team, self._lock = tasks, 0, _Team(0), threading.Lock()

    def stop(self) -> None:
        """End the tasks that wait, and drop their requests."""
        self.stopped.set()
        self._team.disband()  # the last one may lack members that will now never start

    def run(self, function: Callable[[Item], Result], item: Item) -> Result:
        """One task, in its turn."""
        with self._lock:
            if self._started % self._team_size == 0:
                self._team = _Team(min(self._team_size, self._tasks - self._started))
            self._started += 1
            task = _Task(self, self._team)
        _task.set(task)
        self.turns.acquire()
        try:
            _unless_stopped()
            return function(item)
        finally:
            task.team.leave()
            if task.has_turn:
                self.turns.release()


def _unless_stopped() -> None:
    if (task := _task.get()) and task.crew.stopped.is_set():
        raise CancelledError


@contextmanager
def standing_by() -> Iterator[None]:
    """Let another task compute while this one waits."""
    if (task := _task.get()) and task.has_turn:
        task.has_turn = False
        task.crew.turns.release()
    yield
    if task:
        task.has_turn = task.crew.turns.acquire(timeout=_PATIENCE_S)


def with_team(asked: list[Item], send: Callable[[list[Item]], None]) -> None:
    """Have `send` called once, for what this task and the rest of its team ask."""
    if task := _task.get():
        task.team.pool(asked, send)
    else:
        send(asked)


_on_connection = threading.local()


@cache
def _jobs() -> SimpleQueue[Callable[[], None]]:
    jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        _on_connection.yes = True
        while True:
            jobs.get()()

    for _ in range(
        CONNECTIONS
    ):  # daemons, unlike an executor's threads: a stalled one must not delay the exit
        threading.Thread(target=serve, name="forestmass-connection", daemon=True).start()
    return jobs


def in_background(function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """Start a call that waits for the network."""
    future: Future[Result] = Future()

    def job() -> None:
        try:
            _unless_stopped()
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    if getattr(
        _on_connection, "yes", False
    ):  # to wait for a second connection while holding one could deadlock
        job()
    else:
        context = copy_context()
        _jobs().put(lambda: context.run(job))
    return future


def results(started: Sequence[Future[Result]]) -> list[Result]:
    """Wait for all of these, for the first that fails, or for the crew to be stopped."""
    while True:
        done, waiting = futures.wait(started, _POLL_S, futures.FIRST_EXCEPTION)
        _unless_stopped()
        for future in done:
            future.result()
        if not waiting:
            return [future.result() for future in started]
