"""The options of the tiles. None of them changes a result."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from annotated_types import Interval

from forestmass.options.marks import File, Mark, option_group
from forestmass_tiles.web.cache import DEFAULT_GB, CacheSettings


@option_group
class EngineOptions:
    """How the tiles run, and where what they fetch is kept."""

    heading = "Speed and cache"

    workers: Annotated[int | None, "Threads. Default: all cores.", Interval(ge=1, le=1024)] = None
    scheduler: Annotated[str, "The address of a dask scheduler, or threads.", Mark.PRIVATE] = "threads"
    tile_size: Annotated[
        int, "Pixels along a tile, rounded up to a size that GeoTIFF allows.", Interval(ge=1, le=8192)
    ] = 512
    cache: Annotated[
        File,
        "A folder for fetched pixels. Default: forestmass in your user cache.",
        Mark.FOLDER,
        Mark.OUTPUT,
        Mark.PRIVATE,
    ] = None
    cache_gb: Annotated[
        float, "The most gigabytes that the cache may hold.", Interval(ge=0.001), Mark.PRIVATE
    ] = DEFAULT_GB


@contextmanager
def reading_for(options: object) -> Iterator[None]:
    """Within this, a command uses the cache and the scheduler that its options name."""
    if not isinstance(options, EngineOptions):
        yield
        return
    from forestmass_tiles.run.runner import running_on
    from forestmass_tiles.web.session import reading_with

    cache = CacheSettings(options.cache and options.cache.absolute(), options.cache_gb)
    with reading_with(cache), running_on(options.scheduler):
        yield
