"""One tile: read, evaluate and sum."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from rasterio.windows import Window

from forestmass.estimate.ledger import area_by_reason, is_unseen
from forestmass.estimate.sums import Sums
from forestmass.mapping.surface import Surface, Values
from forestmass.predictors.stack import OUTSIDE, Pixels, Stack
from forestmass.reasons import MAPPED, Reason
from forestmass.site import Site
from forestmass.site.ground import Ground
from forestmass_tiles.grid import Array
from forestmass_tiles.grid.ground import area_ha
from forestmass_tiles.grid.runs import Selection, run_edges, sum_by_run, weighted_sums
from forestmass_tiles.grid.shapes import Shapes
from forestmass_tiles.read.classes import ClassWindow, RasterClasses
from forestmass_tiles.write.blocks import RasterSpec
from forestmass_tiles.write.store import Tile

NODATA = -9999
MAX_THINNED = 500_000  # pixels of a grid, sampled for the mean of each feature
MAX_PLACES = 20_000  # pixels of a grid, sampled for where the forest lies
Adder = Callable[[Iterable[Array]], Array]  # from fields on the window to (field, domain)


@dataclass(frozen=True)
class MapJob:
    """All that a tile depends on. A `detailed` map has flags, and the sums that intervals need.

    Some of those are of a lattice, which is the sparser the more `sampled_pixels` it is spread over.
    """

    stack: Stack
    ground: Ground
    surface: Surface
    detailed: bool
    sampled_pixels: int

    @classmethod
    def on(cls, site: Site, surface: Surface, *, detailed: bool) -> "MapJob":
        """The job of mapping a surface over a site."""
        return cls(site.stack, site.ground, surface, detailed, site.coverage.pixels)

    @property
    def rasters(self) -> dict[str, RasterSpec]:
        """The rasters that it writes, by file name."""
        rasters = dict(self.surface.rasters)
        if self.detailed and rasters:
            rasters["flags"] = RasterSpec(("flags",), dtype="uint8", nodata=OUTSIDE)
        if self.stack.has_several_views:
            rasters["views"] = RasterSpec(("clear views",), dtype="uint8", nodata=OUTSIDE)
        return rasters

    @property
    def stride(self) -> int:
        """The step between the pixels whose features are averaged. It divides every legal tile size."""
        return next((stride for stride in (1, 2, 4) if self.sampled_pixels <= MAX_THINNED * stride**2), 8)


def map_tile(job: MapJob, window: Window) -> Tile:
    """The tile's rasters, and records that add up over tiles."""
    on_ground, forest_type = job.ground.reasons(window)
    pixels = job.stack.read(window, job.surface.features, on_ground)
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
    mapped_ha = selected.take(area)
    records = {"total": weighted_sums(mapped_ha, values.outputs)}
    if (unlike := values.unlike) is not None and len(unlike):
        records["unlike_total"] = weighted_sums(mapped_ha[unlike], values.outputs.take(unlike, axis=1))
        flags = np.zeros(selected.count, np.uint8)
        flags[unlike] = Reason.OUTSIDE_APPLICABILITY
        selected.put(flags, reason)
    records["area_ha"], thinned = area_by_reason(reason, area), None
    strata = job.ground.strata.read(window) if job.ground.strata and job.detailed else None
    if job.detailed:
        thinned = _thinned(pixels, area, job.stride)
        records |= {"features": thinned[1].sum(axis=1), "places": _places(job, window, pixels, strata)}
    if "flags" in specs:
        rasters["flags"] = reason[None]
    if pixels.views is not None and "views" in specs:
        hidden = (on_ground != MAPPED) | (reason == OUTSIDE)
        views = np.minimum(pixels.views, OUTSIDE - 1).astype(np.uint8)
        rasters["views"] = (views | hidden * np.uint8(OUTSIDE))[None]
    for kind, codes, sums in _domain_sums(
        job, window, pixels, values.outputs, area, forest_type, strata, thinned
    ):
        records |= {f"{kind}.{name}": field for name, field in (vars(sums) | {"codes": codes}).items()}
    return Tile(rasters, records)


def _thinned(pixels: Pixels, area: Array, stride: int) -> tuple[Selection, Array]:
    """Which of every `stride`-th pixel are valid, and for those their area and area x features."""
    sparse = Selection.of(np.ascontiguousarray(pixels.valid[::stride, ::stride]))
    rows, cols = sparse.mask.nonzero()
    features = pixels.rows.take(pixels.selected.places((rows * area.shape[1] + cols) * stride), axis=1)
    weights = sparse.take(area[::stride, ::stride]).astype(float)
    return sparse, np.vstack([weights, features * weights])


def _places(job: MapJob, window: Window, pixels: Pixels, strata: ClassWindow | None) -> Array:
    """Row, column and stratum of the forest's pixels, seen or not, on a sparse lattice that is anchored to the grid."""
    every = max(int((job.sampled_pixels / MAX_PLACES) ** 0.5), 1)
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
) -> Iterator[tuple[str, Array, Sums]]:
    """For each kind of domain, the codes of those that the tile touches, and their sums."""
    ground, reason = job.ground, pixels.reason
    types = ground.mask.types if ground.mask and forest_type else ()
    zones = ground.zones.read(window) if isinstance(ground.zones, RasterClasses) else ground.zones

    def sums(add: Adder, share: Array) -> Sums:
        mapped = share * pixels.valid
        parts = is_unseen(reason), reason != OUTSIDE, reason == Reason.OUTSIDE_APPLICABILITY.value
        total, areas = (
            add(mapped * pixels.selected.spread(outputs, 0)),
            add([mapped, *(share * x for x in parts)]),
        )
        mapped_ha, unseen_ha, all_ha, unlike_ha = areas
        return Sums(total, mapped_ha, unseen_ha, all_ha, unlike_ha, features=total[:0], positions=total[:0])

    for kind, domains in {"strata": strata, "types": forest_type if types else None, "zones": zones}.items():
        if domains is None:
            continue
        codes, add, add_thinned = _adders(domains, window, job.stride)
        if not len(codes):
            continue
        share = area
        if isinstance(domains, Shapes) and ground.region:
            # The map has whole pixels, so the zones share out all of one that the region's edge runs through.
            share = area / np.maximum(ground.region.cut(window).cover(), 1e-6).astype(np.float32)
        found = sums(add, share)
        if thinned:
            found = replace(found, features=add_thinned(thinned[0].spread(thinned[1], 0, "float64")))
        if kind == "zones" and job.detailed:
            cols = np.arange(window.width) + window.col_off + 0.5
            rows = np.arange(window.height)[:, None] + window.row_off + 0.5
            mapped = (share * pixels.valid).astype(float)
            found = replace(found, positions=add(mapped * place for place in (cols, rows, cols**2 + rows**2)))
        yield kind, codes, found
        if kind == "zones" and forest_type:
            for code in types:
                yield f"zones of type {code}", codes, sums(add, share * forest_type.equals(code))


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
