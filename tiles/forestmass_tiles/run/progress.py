"""A progress bar on a terminal, plain log lines elsewhere."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

log = logging.getLogger(__name__)


@contextmanager
def progress(label: str | None, total: int) -> Iterator[Callable[[], None]]:
    """A function to call once for each finished step. Silent without a label."""
    if not label or not log.isEnabledFor(logging.INFO):
        yield lambda: None
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=total)
            yield lambda: bar.advance(task)
    else:
        steps, every = count(1), max(total // 10, 16)

        def advance() -> None:
            if (done := next(steps)) % every == 0 or done == total:
                log.info("%s: %d of %d", label, done, total)

        yield advance
