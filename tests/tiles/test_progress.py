"""Progress in a notebook and in a log."""

import logging
import sys
from unittest.mock import Mock

from forestmass_tiles.run.progress import progress


def take_steps(label, total):
    with progress(label, total) as advance:
        for _ in range(total):
            advance()


def test_a_notebook_shows_a_bar_with_no_logging_set_up(monkeypatch):
    monkeypatch.setitem(sys.modules, "IPython", ipython := Mock())
    take_steps("<Tiles>", 1000)
    *bars, last = [call.args[0] for call in ipython.display.display.return_value.update.call_args_list]
    assert [bar["text/plain"] for bar in bars] == [f"<Tiles>: {n} of 1000" for n in range(10, 1001, 10)]
    assert bars[0]["text/html"] == '<progress value="10" max="1000"></progress> &lt;Tiles&gt;: 10 of 1000'
    assert last == {"text/plain": ""}


def test_a_log_gets_plain_lines(caplog):
    caplog.set_level(logging.INFO)
    take_steps("Tiles", 40)
    assert caplog.messages == ["Tiles: 16 of 40", "Tiles: 32 of 40", "Tiles: 40 of 40"]
