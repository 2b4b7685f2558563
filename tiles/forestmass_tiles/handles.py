"""Open raster files, lent to one thread at a time.

GDAL caches decoded blocks per open file. Lending the most recently used handle lets neighbouring tiles
share those blocks, and another handle is opened only when two threads want one file at once.
"""

import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader

from forestmass_tiles.addresses import is_remote

MAX_IDLE = 200  # macOS allows a process 256 open files
_guard = threading.Lock()
_idle: list[tuple[tuple[str, str], DatasetReader]] = []
_turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")  # refused with a cause


@contextmanager
def borrow(path: str, stamp: str, *, striped: bool = False) -> Iterator[DatasetReader]:
    """An open file. Threads queue for a striped one: each strip serves a whole row of tiles."""
    key = path, stamp
    with _turns[path] if striped else nullcontext():
        with _guard:
            at = next((i for i in reversed(range(len(_idle))) if _idle[i][0] == key), None)
            dataset = None if at is None else _idle.pop(at)[1]
        if dataset is None:
            with rasterio.Env(**{"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"} if is_remote(path) else {}):
                dataset = rasterio.open(path)
        try:
            yield dataset
        finally:
            with _guard:
                _idle.append((key, dataset))
                if len(_idle) > MAX_IDLE:
                    _idle.pop(0)[1].close()


def close_all() -> None:
    """Close the files that no thread is reading."""
    with _guard:
        while _idle:
            _idle.pop()[1].close()
