"""The part of publishing that needs no map. It runs on a thread, beside the other stages."""

import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from threading import Event
from typing import Any

from forestmass.model.stored import Model
from forestmass.options.record import repeat_command
from forestmass.report.checksums import checksums
from forestmass.report.words import Words

# Drawing holds the interpreter's lock. A tile that wants it back waits this long, in place of the usual 5 ms.
SWITCH_S = 1e-4


class HeadStart:
    """Work begun early. Asking for a result waits for it, and raises its error. A bare map begins none."""

    def __init__(self, options: Any, threads: ThreadPoolExecutor, stop: Event) -> None:
        self._options, self._threads, self._day = options, threads, date.today()
        self._bare = getattr(options, "map_only", False)
        self._checksums = None if self._bare else threads.submit(checksums, options, stop)
        self._figures: Future[dict[str, bytes]] | None = None

    def begin_report(self, model: Model | None = None) -> None:
        """Load what draws the report, and draw a model's figures. Call it just before the tiles."""
        if not (self._bare or self._figures or (model and not model.calibration)):
            self._figures = self._threads.submit(_prepare_report, model, Words(self._options.language))

    def figures(self) -> dict[str, bytes]:
        """The PNGs that `begin_report` drew, by name."""
        return self._figures.result() if self._figures else {}

    def audit(self) -> dict[str, Any]:
        """The summary's `date`, `command` and `inputs`."""
        inputs = {"inputs": self._checksums.result()} if self._checksums else {}
        return {"date": self._day.isoformat(), "command": repeat_command(self._options), **inputs}


@contextmanager
def head_start(options: Any) -> Iterator[HeadStart]:
    """Begin the inputs' checksums. No thread outlives the block, however that ends."""
    stop = Event()
    with ThreadPoolExecutor(2) as threads:
        try:
            yield HeadStart(options, threads, stop)
        finally:
            stop.set()


def _prepare_report(model: Model | None, words: Words) -> dict[str, bytes]:
    usual = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_S)
    try:
        import scipy.special  # noqa: F401 (the intervals need it as soon as the tiles end)

        from forestmass.report.model_figures import model_figures
        from forestmass.report.page import compile_shared_templates

        compile_shared_templates()
        return model_figures(model.training, model.unit, words) if model else {}
    finally:
        if usual > 2 * SWITCH_S:  # else another run in this process lowered it, and will put it back
            sys.setswitchinterval(usual)
