"""One tile: read, evaluate and sum."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rasterio.windows import Window

from forestmass.estimate.ledger import area_by_reason, is_unseen
from forestmass.mapping.ground import Ground
from forestmass.mapping.surface import Surface, Values
from forestmass.predictors.stack import OUTSIDE, Pixels, Stack
from forestmass.reasons import LEGEND, Reason
from forestmass_tiles.blocks import RasterSpec
from forestmass_tiles.classes import ClassWindow
from forestmass_tiles.grid import Array
from forestmass_tiles.ground import area_ha
from forestmass_tiles.shapes import Shapes
from forestmass_tiles.store import Tile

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
            colours = {int(why): (*bytes.fromhex(colour[1:]), 255) for why, (_, colour) in LEGEND.items()}
            meanings = {f"flag_{why:02d}": words for why, (words, _) in LEGEND.items()}
            rasters["flags"] = RasterSpec(
                ("flags",), dtype="uint8", nodata=OUTSIDE, colours=colours, tags=meanings
            )
        if len({scene.overpass or scene.name for scene in self.stack.scenes}) > 1:
            rasters["views"] = RasterSpec(("clear views",), dtype="uint8", nodata=OUTSIDE)
        return rasters

    @cached_property
    def stride(self) -> int:
        """Mean features come from every so many pixels. Any tile starts on one of these."""
        pixels = self.stack.grid.width * self.stack.grid.height
        return next((stride for stride in (1, 2, 4) if pixels <= 500_000 * stride**2), 8)


def map_tile(job: MapJob, window: Window) -> Tile:
    """The tile's rasters, and records that add up over tiles."""
    start, forest_type = job.ground.reasons(window)
    pixels = job.stack.read(window, job.surface.features, start)
    reason, valid = pixels.reason, pixels.valid
    if reason.min() == OUTSIDE:
        return Tile({}, {})
    area = area_ha(job.stack.grid, window)
    values = Values(np.empty((len(job.surface.outputs), 0), np.float32), {})
    if valid.any():
        values = job.surface.evaluate(pixels.rows)
    rasters = {name: on_window(valid, *bands) for name, bands in values.rasters.items()}
    amounts = area[valid] * values.outputs
    unlike = np.empty(0, int) if values.unlike is None else values.unlike
    records = {
        "total": np.array(
            [[part.sum(dtype=float) for part in each] for each in (amounts, amounts[:, unlike])]
        )
    }
    if len(unlike):
        flags = np.zeros(amounts.shape[1], np.uint8)
        flags[unlike] = Reason.OUTSIDE_APPLICABILITY
        reason[valid] = flags
    if job.detailed:
        rasters["flags"] = reason[None]
        records |= _ground_sample(job, window, pixels, area)
    if pixels.views is not None and "views" in job.rasters:
        views = np.where((start == 0) & (reason != OUTSIDE), np.minimum(pixels.views, OUTSIDE - 1), OUTSIDE)
        rasters["views"] = views.astype(np.uint8)[None]
    records["area_ha"] = area_by_reason(reason, area)
    return Tile(rasters, records | _domain_sums(job, window, pixels, values.outputs, area, forest_type))


def on_window(valid: Array, *bands: Array, fill: float = NODATA) -> Array:
    """The valid pixels' values in their places, as (band, row, column)."""
    result = np.full((len(bands), *valid.shape), fill, np.float32)
    for plane, values in zip(result, bands, strict=True):
        plane[valid] = values
    return result


def _thinned(job: MapJob, pixels: Pixels, area: Array) -> tuple[Array, Array]:
    """Which of every `stride`-th pixel are valid, and for those their area and area x features."""
    chosen = np.zeros_like(pixels.valid)
    sparse = np.s_[:: job.stride, :: job.stride]
    chosen[sparse] = True
    valid = pixels.valid[sparse]
    features = pixels.rows.take(np.flatnonzero(chosen[pixels.valid]), axis=1)
    return valid, np.vstack([np.ones(features.shape[1]), features]) * area[sparse][valid]


def _ground_sample(job: MapJob, window: Window, pixels: Pixels, area: Array) -> dict[str, Array]:
    """Sums for the mean features, and a sparse lattice of mapped pixels, both anchored to the grid."""
    grid = job.stack.grid
    every = max(int((grid.width * grid.height / 20_000) ** 0.5), 1)
    top, left = -window.row_off % every, -window.col_off % every
    rows, cols = np.nonzero(pixels.valid[top::every, left::every])
    places = np.column_stack([rows * every + top + window.row_off, cols * every + left + window.col_off])
    return {"feature_sums": _thinned(job, pixels, area)[1].sum(axis=1), "places": places}


def _domain_sums(
    job: MapJob, window: Window, pixels: Pixels, outputs: Array, area: Array, forest_type: ClassWindow | None
) -> dict[str, Array]:
    """For each kind of domain, the `codes` that the tile touches and their `sums`, `features` and so on."""
    ground, reason = job.ground, pixels.reason
    records: dict[str, Array] = {}
    types = ground.mask.types if ground.mask and forest_type else ()
    domains: dict[str, ClassWindow | Shapes | None] = {
        "strata": ground.strata.read(window) if ground.strata and job.detailed else None,
        "types": forest_type if types else None,
        "zones": ground.zones
        if ground.zones is None or isinstance(ground.zones, Shapes)
        else ground.zones.read(window),
    }

    def fields(share: Array) -> Iterator[Array]:
        mapped = share * pixels.valid
        yield from mapped * on_window(pixels.valid, *outputs, fill=0)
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
        if job.detailed:
            valid, weighted = _thinned(job, pixels, area)
            records[f"{kind}_features"] = add_sparse(on_window(valid, *weighted, fill=0))
        if kind == "zones" and job.detailed:
            rows, cols = (
                np.indices(reason.shape) + np.array([window.row_off, window.col_off])[:, None, None] + 0.5
            )
            records["zones_positions"] = add(share * pixels.valid * np.array([cols, rows, cols**2 + rows**2]))
        if kind == "zones" and forest_type and types:
            records["zones_types"] = np.vstack(
                [add(fields(share * forest_type.equals(code))) for code in types]
            )
    return records


def _adders(parts: ClassWindow | Shapes, window: Window, stride: int) -> tuple[Array, Adder, Adder]:
    """The domains in a window, and how to sum over them: every pixel, and every `stride`-th."""
    if isinstance(parts, Shapes):
        near = parts.near(window)
        return (
            near,
            lambda f: parts.cut(window, near).sums(f),
            lambda f: parts.cut(window, near, stride).sums(f),
        )
    codes = np.unique(parts.codes[parts.known])
    index = np.where(parts.known, np.searchsorted(codes, parts.codes), len(codes))

    def adder(index: Array) -> Adder:
        return lambda fields: np.array(
            [np.bincount(index.ravel(), f.ravel(), len(codes) + 1)[:-1] for f in fields]
        )

    return codes, adder(index), adder(index[::stride, ::stride])
