"""A progress bar on a terminal or in a notebook, plain log lines elsewhere."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from itertools import count
from typing import Any

log = logging.getLogger(__name__)


@contextmanager
def progress(label: str | None, total: int) -> Iterator[Callable[[], None]]:
    """A function to call once for each finished step. Silent without a label."""
    if label and (ipython := _notebook()):
        yield from _notebook_bar(ipython, label, total)
    elif not label or not log.isEnabledFor(logging.INFO):
        yield lambda: None
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=total)
            yield lambda: bar.advance(task)
    else:
        yield _every(max(total // 10, 16), total, lambda done: log.info("%s: %d of %d", label, done, total))


def _every(period: int, total: int, show: Callable[[int], None]) -> Callable[[], None]:
    """A function that counts its calls, and shows every `period`-th and the last."""
    steps, in_order = count(1), threading.Lock()

    def advance() -> None:
        with in_order:
            if (done := next(steps)) % period == 0 or done == total:
                show(done)

    return advance


def _notebook() -> Any:
    """The IPython package, if this process is a Jupyter kernel."""
    ipython = sys.modules.get("IPython")
    return ipython if ipython and hasattr(ipython.get_ipython(), "kernel") else None


def _notebook_bar(ipython: Any, label: str, total: int) -> Iterator[Callable[[], None]]:
    """HTML's own bar, which unlike rich's needs no ipywidgets. As on a terminal, it is gone at the end."""

    def bar(done: int) -> dict[str, str]:
        text = f"{label}: {done} of {total}"
        html = f'<progress value="{done}" max="{total}"></progress> {escape(text)}'
        return {"text/plain": text, "text/html": html}

    shown = ipython.display.display(bar(0), raw=True, display_id=True)
    try:
        yield _every(max(total // 100, 1), total, lambda done: shown.update(bar(done), raw=True))
    finally:
        shown.update({"text/plain": ""}, raw=True)
