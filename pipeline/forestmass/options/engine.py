"""The options of the tiles. None of them changes a result."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval

from forestmass.options.marks import Mark


@dataclass(frozen=True, kw_only=True)
class EngineOptions:
    """How the tiles run."""

    workers: Annotated[int | None, "Threads. Default: all cores.", Interval(ge=1, le=1024)] = None
    scheduler: Annotated[str, "The address of a dask scheduler, or threads.", Mark.PRIVATE] = "threads"
    tile_size: Annotated[
        int, "Pixels along a tile, rounded up to a size that GeoTIFF allows.", Interval(ge=1, le=8192)
    ] = 512
