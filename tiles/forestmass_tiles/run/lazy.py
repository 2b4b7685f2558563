"""A function of windows as dask arrays, which read nothing until they are computed."""

import atexit
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from operator import getitem
from typing import Any
from uuid import uuid4

import dask.array
import numpy as np
import rasterio
from dask.delayed import delayed
from dask.layers import ArraySliceDep
from rasterio.errors import EnvError
from rasterio.windows import Window

from forestmass_tiles.grid import Array, Grid
from forestmass_tiles.run.runner import close_all
from forestmass_tiles.web.cache import CacheSettings
from forestmass_tiles.web.session import Session, session, within_session

Read = Callable[[Window], Sequence[Array]]


class _Reader:
    """`read`, with the cache and the GDAL options that were in force when it was made."""

    def __init__(self, read: Read) -> None:
        self.read, self.cache, self.gdal = read, session().settings, {}
        with suppress(EnvError):  # outside any rasterio.Env
            self.gdal = rasterio.env.getenv()

    def planes(self, slices: tuple[slice, slice]) -> Sequence[Array]:
        with within_session(_lasting_session(self.cache, os.getpid())), rasterio.Env(**self.gdal):
            return self.read(Window.from_slices(*slices))


@cache
def _lasting_session(settings: CacheSettings, process: int) -> Session:
    """One for each process, as a forked child must leave its parent's sockets alone. It ends with the process."""
    lasting = Session(settings)
    atexit.register(lasting.close)
    atexit.register(close_all)
    return lasting


def lazy_planes(read: Read, names: Sequence[str], grid: Grid, chunk_size: int) -> dict[str, Any]:
    """A float32 dask array for each name. `read` gives a window's planes in their order, and must be picklable.

    The arrays share one task for each chunk. Their layers are all blockwise, so a task is made only for a chunk
    that is computed. The reader must stay their only root: with more, dask's `fuse_roots` makes every task.
    """
    da: Any = dask.array
    token, meta = uuid4().hex, np.empty((0, 0), np.float32)
    reader = delayed(_Reader(read), name=f"reader-{token}", traverse=False)
    windows = ArraySliceDep(da.core.normalize_chunks(chunk_size, (grid.height, grid.width)))
    planes = da.blockwise(
        _Reader.planes, "yx", reader, None, windows, "yx", meta=meta, name=f"read-{token}", align_arrays=False
    )
    return {
        name: da.blockwise(getitem, "yx", planes, "yx", at, None, meta=meta, name=f"band{at}-{token}")
        for at, name in enumerate(names)
    }
