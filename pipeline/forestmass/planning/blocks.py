"""A pass over all the region's ground, block by block, on threads or on the cluster."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from rasterio.windows import Window

from forestmass.site import Site
from forestmass_tiles.run.runner import on_workers

T = TypeVar("T")
BLOCK = 512  # each block has a random stream of its own, so --tile-size and --workers change nothing
MAX_TASKS = 4000


def over_blocks(site: Site, read: Callable[[Window], T], join: Callable[[list[T]], T], label: str) -> T:
    """What `read` gives for each block that the region reaches, joined. In a large region, each task joins some."""
    across = math.ceil(math.sqrt(site.coverage.pixels / MAX_TASKS) / BLOCK)
    sheets = site.squares(across * BLOCK) or site.grid.tiles(across * BLOCK)[:1]
    return join(on_workers(partial(_in_sheet, site, read, join), sheets, site.workers, label))


def _in_sheet(site: Site, read: Callable[[Window], T], join: Callable[[list[T]], T], sheet: Window) -> T:
    blocks = site.squares(BLOCK, sheet) if max(sheet.width, sheet.height) > BLOCK else [sheet]
    corner = Window(sheet.col_off, sheet.row_off, 1, 1)  # a result with nothing in it, if no block is reached
    return join([read(block) for block in blocks or [corner]])
