"""The first phase of a plan's two-phase sample: some thousands of forest pixels, drawn in proportion to area."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from forestmass.estimate.ledger import is_unseen
from forestmass.planning.blocks import BLOCK, over_blocks
from forestmass.planning.strata import ForestStrata
from forestmass.predictors.stack import OUTSIDE
from forestmass.reasons import MAPPED
from forestmass.report.map_parts import parts_of
from forestmass.site import Site
from forestmass_tiles.grid import LONLAT, Array, Grid
from forestmass_tiles.grid.coverage import MAX_PIXELS, Coverage
from forestmass_tiles.grid.ground import area_ha, pixel_shape
from forestmass_tiles.run.runner import on_threads

PICTURE = 630  # cells along the longer side of the largest of `Candidates.pictures`
PATCHES, MIN_FOREST_SHARE = 36, 0.02  # for a first guess of the forest's share of the grid
# Draws some of a block's cells: their places in it, in order, and their strata.
Draw = Callable[[Window, np.random.Generator], tuple[Array, Array]]
LARGE_GRID_PATCHES = 1000  # there, a wrong guess costs a second long pass
MAX_STRIDE = 64  # between the pixels that tell a block's share within the imagery, on a sparse or large grid


class _Drawn(NamedTuple):
    """What some blocks gave."""

    cells: Array  # the row, column and stratum of each candidate
    features: Array
    pictured: Array  # the row, column and reason of each cell of the picture
    ground_ha: float


@dataclass(frozen=True)
class Candidates:
    """Pixels of forest, each with its centre and its features, which are NaN under cloud or in other gaps."""

    lon: Array
    lat: Array
    features: Array  # (cell, feature)
    stratum: Array  # its position among the strata; zero without any
    pictures: list[tuple[Window, Array]]  # each panel of the plan's map, and the reason of every few pixels
    ground_ha: float  # the area that they were drawn from, with its water


def draw_candidates(site: Site, names: list[str], wanted: int, seed: int) -> Candidates:
    """From half to twice `wanted` cells, or all of a forest that has fewer."""
    is_large = site.grid.width * site.grid.height > MAX_PIXELS
    frame = site.coverage if is_large else Coverage(site.grid)
    patches = frame.patches(LARGE_GRID_PATCHES if is_large else PATCHES)
    forest = on_threads(lambda at: site.ground.reasons(at)[0] == MAPPED, patches, site.workers)
    rate = wanted / (frame.pixels * max(np.mean(forest).item(), MIN_FOREST_SHARE))
    while True:
        drawn = _read_blocks(site, names, partial(_at_rate, rate), seed)
        found = drawn.cells.shape[1]
        if rate >= 1 or 2 * found >= wanted:
            return _by_true_area(site, drawn, 2 * wanted, seed)
        rate *= wanted / max(found, 10)


def _at_rate(rate: float, block: Window, rng: np.random.Generator) -> tuple[Array, Array]:
    size = block.width * block.height
    drawn = np.sort(rng.choice(size, rng.binomial(size, min(rate, 1)), replace=False))
    return drawn, np.zeros(len(drawn), int)


def draw_in_strata(
    site: Site, names: list[str], strata: ForestStrata, wanted: Array, seed: int
) -> Candidates:
    """About `wanted` cells of each stratum, or all of one that has fewer."""
    drawn = _read_blocks(site, names, partial(_by_stratum, strata, wanted / strata.cells), seed)
    return _by_true_area(site, drawn, 2 * wanted.sum(), seed)


def _by_stratum(
    strata: ForestStrata, rates: Array, block: Window, rng: np.random.Generator
) -> tuple[Array, Array]:
    found = strata.read(block)
    cells, stratum = np.flatnonzero(found.known), found.codes[found.known]
    drawn = rng.random(len(cells)) < rates[stratum]
    return cells[drawn], stratum[drawn]


def _read_blocks(site: Site, names: list[str], draw: Draw, seed: int) -> _Drawn:
    read = partial(_read_block, site, names, draw, seed, _picture_stride(parts_of(site)))
    return over_blocks(site, read, _joined, "Tiles")


def _joined(parts: list[_Drawn]) -> _Drawn:
    """The candidates stay in the order of their blocks, row by row, however those were grouped."""
    cells, features, pictured, areas = zip(*parts, strict=True)
    joined = np.hstack(cells)
    order = np.lexsort(joined[1::-1] // BLOCK)
    return _Drawn(joined[:, order], np.vstack(features)[order], np.hstack(pictured), sum(areas))


def _by_true_area(site: Site, drawn: _Drawn, most: int, seed: int) -> Candidates:
    grid, (rows, cols, stratum) = site.grid, drawn.cells
    pixel = pixel_shape(grid, cols + 0.5, rows + 0.5)
    area = pixel.width * pixel.height  # it varies with latitude, so smaller pixels are kept less often
    kept = np.flatnonzero(np.random.default_rng([seed, 1]).random(len(area)) * area.max(initial=0) < area)
    if len(kept) > most:
        kept = np.sort(np.random.default_rng([seed, 2]).choice(kept, most, replace=False))
    lon, lat = grid.world(cols[kept] + 0.5, rows[kept] + 0.5, LONLAT)
    parts = parts_of(site)
    pictures = [(part, _picture(grid, part, _picture_stride(parts), drawn.pictured)) for part in parts]
    return Candidates(
        (lon + 180) % 360 - 180, lat, drawn.features[kept], stratum[kept], pictures, drawn.ground_ha
    )


def _picture(whole: Grid, part: Window, stride: int, pictured: Array) -> Array:
    grid = whole.crop(part)
    rows, cols, reason = pictured - np.array([[part.row_off], [part.col_off], [0]])
    own = grid.holds(cols, rows)
    reasons = np.full((-(-grid.height // stride), -(-grid.width // stride)), OUTSIDE, np.uint8)
    reasons[rows[own] // stride, cols[own] // stride] = reason[own]
    return reasons


def _picture_stride(parts: list[Window]) -> int:
    return math.ceil(float(max(max(part.width, part.height) for part in parts)) / PICTURE)


def _lattice(block: Window, stride: int) -> tuple[slice, slice]:
    """A block's part of every few rows and columns of the grid."""
    return np.s_[-block.row_off % stride :: stride, -block.col_off % stride :: stride]


def _read_block(site: Site, names: list[str], draw: Draw, seed: int, stride: int, block: Window) -> _Drawn:
    drawn, stratum = draw(block, np.random.default_rng([seed, 0, block.row_off, block.col_off]))
    ground = site.ground.reasons(block)[0]
    pictured = probed = _lattice(block, stride)
    if site.coverage.is_sparse:
        probed = _lattice(block, min(math.ceil(math.sqrt(site.coverage.pixels) / PICTURE), MAX_STRIDE))
    start = np.full_like(ground, OUTSIDE)
    start.flat[drawn] = ground.flat[drawn]
    if not site.stack.bounded:
        start[probed] = ground[probed]
    if site.coverage.pixels <= MAX_PIXELS:  # past that, the picture shows the mask, and costs no imagery
        start[pictured] = ground[pictured]
    pixels = site.stack.read(block, names, start)
    reason = pixels.reason.flat[drawn]
    ground_ha = 0.0
    if (is_forest := ground == MAPPED).any():
        # With no region, only ground within the imagery counts. A lattice estimates that share.
        looked = pixels.reason[probed][is_forest[probed]]
        imaged = np.mean(looked != OUTSIDE) if len(looked) and not site.stack.bounded else 1
        ground_ha = float(area_ha(site.grid, block)[is_forest].sum(dtype=float) * imaged)
    forest = (reason == MAPPED) | is_unseen(reason)
    drawn, stratum = drawn[forest], stratum[forest]
    seen = pixels.valid.flat[drawn]
    features = np.full((len(drawn), len(names)), np.nan, np.float32)
    features[seen] = pixels.rows[:, np.searchsorted(np.flatnonzero(pixels.valid), drawn[seen])].T
    rows, cols = np.divmod(drawn, block.width)
    cells = np.array([rows + block.row_off, cols + block.col_off, stratum])
    shown = np.where(start[pictured] == OUTSIDE, ground[pictured], pixels.reason[pictured])
    down, across = np.ogrid[block.toslices()]
    picture = np.broadcast_arrays(down[pictured[0]], across[:, pictured[1]], shown)
    return _Drawn(cells, features, np.reshape(picture, (3, -1)), ground_ha)
