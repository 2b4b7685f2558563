"""The first phase of a plan's two-phase sample: some thousands of forest pixels, drawn in proportion to area."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from rasterio.windows import Window

from forestmass.estimate.ledger import is_unseen
from forestmass.predictors.stack import OUTSIDE
from forestmass.reasons import MAPPED
from forestmass.site import Site
from forestmass_tiles.grid import LONLAT, Array
from forestmass_tiles.grid.ground import area_ha, pixel_shape
from forestmass_tiles.run.runner import on_threads, read_patches

BLOCK = 512  # each block has a random stream of its own, so --tile-size and --workers change nothing
PICTURE = 630  # cells along the longer side of `Candidates.reasons`
PATCHES, MIN_FOREST_SHARE = 36, 0.02  # for a first guess of the forest's share of the grid


@dataclass(frozen=True)
class Candidates:
    """Pixels of forest, each with its centre and its features, which are NaN under cloud or in other gaps."""

    lon: Array
    lat: Array
    features: Array  # (cell, feature)
    reasons: Array  # of every few pixels of the whole grid, for the plan's map
    ground_ha: float  # the area that they were drawn from, with its water


def draw_candidates(site: Site, names: list[str], wanted: int, seed: int) -> Candidates:
    """From half to twice `wanted` cells, or all of a forest that has fewer."""
    grid, blocks = site.grid, site.grid.tiles(BLOCK)
    forest = read_patches(lambda at: site.ground.reasons(at)[0] == MAPPED, grid.window, PATCHES, site.workers)
    rate = wanted / (grid.width * grid.height * max(np.mean(forest).item(), MIN_FOREST_SHARE))
    stride = -(-max(grid.width, grid.height) // PICTURE)
    while True:
        read = partial(_read_block, site, names, min(rate, 1), stride, seed)
        cells, features, pictures, areas = zip(*on_threads(read, blocks, site.workers, "Tiles"), strict=True)
        rows, cols = np.hstack(cells) + 0.5
        if rate >= 1 or 2 * len(rows) >= wanted:
            break
        rate *= wanted / max(len(rows), 10)
    pixel = pixel_shape(grid, cols, rows)
    area = pixel.width * pixel.height  # it varies with latitude, so smaller pixels are kept less often
    kept = np.flatnonzero(np.random.default_rng([seed, 1]).random(len(area)) * area.max(initial=0) < area)
    if len(kept) > 2 * wanted:
        kept = np.sort(np.random.default_rng([seed, 2]).choice(kept, 2 * wanted, replace=False))
    lon, lat = grid.world(cols[kept], rows[kept], LONLAT)
    across = -(-grid.width // BLOCK)
    reasons = np.block([list(pictures[first : first + across]) for first in range(0, len(blocks), across)])
    return Candidates((lon + 180) % 360 - 180, lat, np.vstack(features)[kept], reasons, sum(areas))


def _read_block(
    site: Site, names: list[str], rate: float, stride: int, seed: int, block: Window
) -> tuple[Array, Array, Array, float]:
    """The rows and columns of the block's candidates, their features, its part of the picture, and its hectares."""
    rng, size = np.random.default_rng([seed, 0, block.row_off, block.col_off]), block.width * block.height
    drawn = np.sort(rng.choice(size, rng.binomial(size, rate), replace=False))
    pictured = np.s_[-block.row_off % stride :: stride, -block.col_off % stride :: stride]
    ground = site.ground.reasons(block)[0]
    start = np.full_like(ground, OUTSIDE)
    start[pictured], start.flat[drawn] = ground[pictured], ground.flat[drawn]
    pixels = site.stack.read(block, names, start)
    reason = pixels.reason.flat[drawn]
    # With no region, only ground within the imagery counts. The picture's cells estimate that share.
    looked = pixels.reason[pictured][ground[pictured] == MAPPED]
    imaged = np.mean(looked != OUTSIDE) if len(looked) else 1
    ground_ha = float(area_ha(site.grid, block)[ground == MAPPED].sum(dtype=float) * imaged)
    drawn = drawn[(reason == MAPPED) | is_unseen(reason)]
    seen = pixels.valid.flat[drawn]
    features = np.full((len(drawn), len(names)), np.nan, np.float32)
    features[seen] = pixels.rows[:, np.searchsorted(np.flatnonzero(pixels.valid), drawn[seen])].T
    rows, cols = np.divmod(drawn, block.width)
    cells = np.array([rows + block.row_off, cols + block.col_off])
    return cells, features, pixels.reason[pictured].copy(), ground_ha
