"""One tile: read, evaluate and sum."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from forestmass.estimate.ledger import area_by_reason, is_unseen
from forestmass.mapping.surface import Surface, Values
from forestmass.predictors.stack import OUTSIDE, Pixels, Stack
from forestmass.reasons import Reason
from forestmass.site.ground import Ground
from forestmass_tiles.grid import Array
from forestmass_tiles.grid.ground import area_ha
from forestmass_tiles.grid.runs import Selection, run_edges, sum_by_run, weighted_sums
from forestmass_tiles.grid.shapes import Shapes
from forestmass_tiles.read.classes import ClassWindow
from forestmass_tiles.write.blocks import RasterSpec
from forestmass_tiles.write.store import Tile

NODATA = -9999
AREA_FIELDS = 4  # mapped, unseen, all and unlike ground; they follow the outputs in a domain's sums
Adder = Callable[[Iterable[Array]], Array]  # from fields on the window to (field, domain)


@dataclass(frozen=True)
class MapJob:
    """All that a tile depends on. A `detailed` map has flags, and the sums that intervals need."""

    stack: Stack
    ground: Ground
    surface: Surface
    detailed: bool

    @property
    def rasters(self) -> dict[str, RasterSpec]:
        """The rasters that it writes, by file name."""
        rasters = dict(self.surface.rasters)
        if self.detailed:
            rasters["flags"] = RasterSpec(("flags",), dtype="uint8", nodata=OUTSIDE)
        if len({scene.overpass or scene.name for scene in self.stack.scenes}) > 1:
            rasters["views"] = RasterSpec(("clear views",), dtype="uint8", nodata=OUTSIDE)
        return rasters

    @property
    def stride(self) -> int:
        """Mean features come from every so many pixels. Any tile starts on one of these."""
        pixels = self.stack.grid.width * self.stack.grid.height
        return next((stride for stride in (1, 2, 4) if pixels <= 500_000 * stride**2), 8)


def map_tile(job: MapJob, window: Window) -> Tile:
    """The tile's rasters, and records that add up over tiles."""
    start, forest_type = job.ground.reasons(window)
    pixels = job.stack.read(window, job.surface.features, start)
    reason, selected, specs = pixels.reason, pixels.selected, job.rasters
    if reason.min() == OUTSIDE:
        return Tile({}, {})
    area = area_ha(job.stack.grid, window)
    values = Values(np.empty((len(job.surface.outputs), 0), np.float32), {})
    if selected.count:
        values = job.surface.evaluate(pixels.rows)
    rasters = {
        name: selected.spread(bands, specs[name].nodata, specs[name].dtype)
        for name, bands in values.rasters.items()
    }
    mapped_ha, totals = selected.take(area), np.zeros((2, len(values.outputs)))
    totals[0] = weighted_sums(mapped_ha, values.outputs)
    if (unlike := values.unlike) is not None and len(unlike):
        totals[1] = weighted_sums(mapped_ha[unlike], values.outputs.take(unlike, axis=1))
        flags = np.zeros(selected.count, np.uint8)
        flags[unlike] = Reason.OUTSIDE_APPLICABILITY
        selected.put(flags, reason)
    records, thinned = {"total": totals, "area_ha": area_by_reason(reason, area)}, None
    strata = job.ground.strata.read(window) if job.ground.strata and job.detailed else None
    if job.detailed:
        rasters["flags"], thinned = reason[None], _thinned(pixels, area, job.stride)
        records |= {"feature_sums": thinned[1].sum(axis=1), "places": _places(job, window, pixels, strata)}
    if pixels.views is not None and "views" in specs:
        hidden = (start != 0) | (reason == OUTSIDE)
        rasters["views"] = (
            np.minimum(pixels.views, OUTSIDE - 1).astype(np.uint8) | hidden * np.uint8(OUTSIDE)
        )[None]
    return Tile(
        rasters,
        records | _domain_sums(job, window, pixels, values.outputs, area, forest_type, strata, thinned),
    )


def _thinned(pixels: Pixels, area: Array, stride: int) -> tuple[Selection, Array]:
    """Which of every `stride`-th pixel are valid, and for those their area and area x features."""
    sparse = Selection.of(np.ascontiguousarray(pixels.valid[::stride, ::stride]))
    rows, cols = sparse.mask.nonzero()
    features = pixels.rows.take(pixels.selected.places((rows * area.shape[1] + cols) * stride), axis=1)
    weights = sparse.take(area[::stride, ::stride]).astype(float)
    return sparse, np.vstack([weights, features * weights])


def _places(job: MapJob, window: Window, pixels: Pixels, strata: ClassWindow | None) -> Array:
    """Row, column and stratum of the forest's pixels, seen or not, on a sparse lattice that is anchored to the grid."""
    grid = job.stack.grid
    every = max(int((grid.width * grid.height / 20_000) ** 0.5), 1)
    top, left = -window.row_off % every, -window.col_off % every
    lattice = np.s_[top::every, left::every]
    forest = pixels.valid[lattice] | is_unseen(pixels.reason[lattice])
    rows, cols = np.nonzero(forest := forest & strata.known[lattice] if strata else forest)
    codes = strata.codes[lattice][forest] if strata else np.zeros(len(rows))
    return np.column_stack([rows * every + top + window.row_off, cols * every + left + window.col_off, codes])


def _domain_sums(
    job: MapJob,
    window: Window,
    pixels: Pixels,
    outputs: Array,
    area: Array,
    forest_type: ClassWindow | None,
    strata: ClassWindow | None,
    thinned: tuple[Selection, Array] | None,
) -> dict[str, Array]:
    """For each kind of domain, the `codes` that the tile touches and their `sums`, `features` and so on."""
    ground, reason = job.ground, pixels.reason
    records: dict[str, Array] = {}
    types = ground.mask.types if ground.mask and forest_type else ()
    domains: dict[str, ClassWindow | Shapes | None] = {
        "strata": strata,
        "types": forest_type if types else None,
        "zones": ground.zones
        if ground.zones is None or isinstance(ground.zones, Shapes)
        else ground.zones.read(window),
    }

    def fields(share: Array) -> Iterator[Array]:
        mapped = share * pixels.valid
        yield from mapped * pixels.selected.spread(outputs, 0)
        yield mapped
        yield share * is_unseen(reason)
        yield share * (reason != OUTSIDE)
        yield share * (reason == Reason.OUTSIDE_APPLICABILITY.value)

    for kind, parts in domains.items():
        if parts is None:
            continue
        codes, add, add_sparse = _adders(parts, window, job.stride)
        if not len(codes):
            continue
        share = area
        if isinstance(parts, Shapes) and ground.region:
            # The map has whole pixels, so the zones share out all of one that the region's edge runs through.
            share = area / np.maximum(ground.region.cut(window).cover(), 1e-6).astype(np.float32)
        records |= {f"{kind}_codes": codes, f"{kind}_sums": add(fields(share))}
        if thinned:
            records[f"{kind}_features"] = add_sparse(thinned[0].spread(thinned[1], 0, "float64"))
        if kind == "zones" and job.detailed:
            cols = np.arange(window.width) + window.col_off + 0.5
            rows = np.arange(window.height)[:, None] + window.row_off + 0.5
            mapped = (share * pixels.valid).astype(float)
            records["zones_positions"] = add(mapped * place for place in (cols, rows, cols**2 + rows**2))
        if kind == "zones" and forest_type and types:
            records["zones_types"] = np.vstack(
                [add(fields(share * forest_type.equals(code))) for code in types]
            )
    return records


def _adders(parts: ClassWindow | Shapes, window: Window, stride: int) -> tuple[Array, Adder, Adder]:
    """The domains in a window, and how to sum over them: every pixel, and every `stride`-th."""
    if isinstance(parts, Shapes):
        near = parts.near(window)
        return near, parts.cut(window, near).sums, lambda fields: parts.cut(window, near, stride).sums(fields)
    edges = run_edges(np.where(parts.known, parts.codes, 0), parts.known)
    codes = np.unique(parts.codes.ravel()[edges[:-1]][parts.known.ravel()[edges[:-1]]])

    def adder(found: Array, known: Array, edges: Array) -> Adder:
        starts = edges[:-1]
        owner = np.where(known.ravel()[starts], np.searchsorted(codes, found.ravel()[starts]), len(codes))
        return lambda fields: np.array(
            [sum_by_run(field, edges, owner, len(codes) + 1)[:-1] for field in fields]
        )

    sparse = parts.codes[::stride, ::stride], parts.known[::stride, ::stride]
    return codes, adder(parts.codes, parts.known, edges), adder(*sparse, np.arange(sparse[0].size + 1))
