"""A progress bar on a terminal, plain log lines elsewhere."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

log = logging.getLogger(__name__)


class _Fetched:
    """Text that is worked out whenever it is shown, so the bar moves while tiles wait for their bytes."""

    def __init__(self, count_bytes: Callable[[], int]) -> None:
        self._count_bytes = count_bytes

    def __str__(self) -> str:
        megabytes = self._count_bytes() // 1_000_000
        return f" ({megabytes:,} MB fetched)" if megabytes else ""


@contextmanager
def progress(label: str | None, total: int, fetched: Callable[[], int] = int) -> Iterator[Callable[[], None]]:
    """A function to call once for each finished step. Silent without a label. `fetched` counts remote bytes."""
    if not label or not log.isEnabledFor(logging.INFO):
        yield lambda: None
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress, TextColumn

        columns = *Progress.get_default_columns(), TextColumn("{task.fields[fetched]}")
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=total, fetched=_Fetched(fetched))
            yield lambda: bar.advance(task)
    else:
        steps, every = count(1), max(total // 10, 16)

        def advance() -> None:
            if (done := next(steps)) % every == 0 or done == total:
                log.info("%s: %d of %d%s", label, done, total, str(_Fetched(fetched)))

        yield advance
