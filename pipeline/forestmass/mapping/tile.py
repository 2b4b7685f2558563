"""One tile: read, compute, predict and sum."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rasterio.windows import Window

from forestmass.estimate.ledger import area_by_reason, is_unseen
from forestmass.mapping.ground import Land
from forestmass.model.stored import Model
from forestmass.predictors.stack import OUTSIDE, Pixels, Predictors
from forestmass.reasons import LEGEND, Reason
from forestmass_tiles.blocks import Layer
from forestmass_tiles.grid import Array
from forestmass_tiles.ground import area_ha
from forestmass_tiles.store import Tile

NODATA = -9999
ZONE_FIELDS = ("total", "mapped_ha", "no_data_ha", "area_ha", "outside_applicability_ha")
TYPE_FIELDS = ZONE_FIELDS[:3]


@dataclass(frozen=True)
class Plan:
    """All that a tile depends on. `strata` are the classes that hold plots."""

    predictors: Predictors
    land: Land
    model: Model
    with_uncertainty: bool
    strata: tuple[float, ...] = ()

    @property
    def layers(self) -> dict[str, Layer]:
        """The rasters that it writes, by file name."""
        unit, calibration = self.model.unit, self.model.calibration
        layers = {"biomass": Layer((self.model.target,), unit, nodata=NODATA)}
        if self.with_uncertainty and calibration:
            if calibration.pixels:
                layers["uncertainty"] = Layer(("low", "high"), unit, nodata=NODATA)
            colours = {int(why): (*bytes.fromhex(colour[1:]), 255) for why, (_, colour) in LEGEND.items()}
            meanings = {f"flag_{why:02d}": words for why, (words, _) in LEGEND.items()}
            layers["flags"] = Layer(("flags",), dtype="uint8", nodata=OUTSIDE, colours=colours, tags=meanings)
        if len({scene.overpass or scene.name for scene in self.predictors.scenes}) > 1:
            layers["views"] = Layer(("clear views",), dtype="uint8", nodata=OUTSIDE)
        return layers

    @cached_property
    def step(self) -> float | None:
        """Values are rounded to a power of two, far below their error: that halves the file."""
        if calibration := self.model.calibration:
            return min(2.0 ** np.floor(np.log2(calibration.observed_sd / 1000)).item(), 1 / 32)
        return None

    @cached_property
    def stride(self) -> int:
        """Mean features come from every so many pixels. Any tile starts on one of these."""
        pixels = self.predictors.grid.width * self.predictors.grid.height
        return next((stride for stride in (1, 2, 4) if pixels <= 500_000 * stride**2), 8)


def map_tile(plan: Plan, window: Window) -> Tile:
    """The tile's rasters, and records that add up over tiles."""
    start, forest_type = plan.land.reasons(window)
    pixels = plan.predictors.read(window, plan.model.features, start)
    reason, valid = pixels.reason, pixels.valid
    if reason.min() == OUTSIDE:
        return Tile({}, {})
    area = area_ha(plan.predictors.grid, window)
    layers, records = {}, {}
    predicted = np.empty(0, np.float32)
    if pixels.rows.size:
        predicted = _rounded(plan.model.network.predict_rows(pixels.rows)[0], plan.step)
        layers["biomass"] = on_window(valid, predicted)
    amount = area[valid] * predicted
    records["total"] = np.array([amount.sum(dtype=float), 0])
    if plan.with_uncertainty and (calibration := plan.model.calibration):
        layers["flags"] = reason[None]
        if pixels.rows.size:
            unlike = calibration.applicability.outside(pixels.rows)
            flags = np.zeros(len(predicted), np.uint8)
            flags[unlike] = Reason.OUTSIDE_APPLICABILITY
            reason[valid] = flags
            records["total"][1] = amount[unlike].sum(dtype=float)
            records |= _ground_sample(plan, window, pixels, area)
            if calibration.pixels:
                coarser = plan.step and 32 * plan.step
                low, high = calibration.pixels.bounds(predicted)
                layers["uncertainty"] = on_window(
                    valid, _rounded(low, coarser, np.floor), _rounded(high, coarser, np.ceil)
                )
    if pixels.views is not None and "views" in plan.layers:
        layers["views"] = np.where(start == 0, np.minimum(pixels.views, OUTSIDE - 1), OUTSIDE).astype(
            np.uint8
        )[None]
        layers["views"][0][reason == OUTSIDE] = OUTSIDE
    records["area_ha"] = area_by_reason(reason, area)
    if plan.land.strata and plan.strata:
        counted = valid | is_unseen(reason)
        strata, hectares = plan.land.strata.read(window)[counted], area[counted]
        records["stratum_ha"] = np.array([hectares[strata == code].sum(dtype=float) for code in plan.strata])
    if plan.land.zones:
        records |= _zone_sums(plan, window, pixels, predicted, area, forest_type)
    return Tile(layers, records)


def _rounded(values: Array, step: float | None, how: np.ufunc = np.rint) -> Array:
    if step:
        values *= 1 / step
        how(values, out=values)
        values *= step
    return values


def on_window(valid: Array, *bands: Array, fill: float = NODATA) -> Array:
    """The valid pixels' values in their places, as (band, row, column)."""
    result = np.full((len(bands), *valid.shape), fill, np.float32)
    for plane, values in zip(result, bands, strict=True):
        plane[valid] = values
    return result


def _thinned(plan: Plan, pixels: Pixels, area: Array) -> tuple[Array, Array]:
    """Which of every `stride`-th pixel are valid, and for those their area and area x features."""
    chosen = np.zeros_like(pixels.valid)
    sparse = np.s_[:: plan.stride, :: plan.stride]
    chosen[sparse] = True
    valid = pixels.valid[sparse]
    features = pixels.rows.take(np.flatnonzero(chosen[pixels.valid]), axis=1)
    return valid, np.vstack([np.ones(features.shape[1]), features]) * area[sparse][valid]


def _ground_sample(plan: Plan, window: Window, pixels: Pixels, area: Array) -> dict[str, Array]:
    """Sums for the mean features, and a sparse lattice of mapped pixels, both anchored to the grid."""
    grid = plan.predictors.grid
    every = max(int((grid.width * grid.height / 20_000) ** 0.5), 1)
    top, left = -window.row_off % every, -window.col_off % every
    rows, cols = np.nonzero(pixels.valid[top::every, left::every])
    places = np.column_stack([rows * every + top + window.row_off, cols * every + left + window.col_off])
    return {"feature_sums": _thinned(plan, pixels, area)[1].sum(axis=1), "places": places}


def _zone_sums(
    plan: Plan, window: Window, pixels: Pixels, predicted: Array, area: Array, forest_type: Array | None
) -> dict[str, Array]:
    land, reason = plan.land, pixels.reason
    assert land.zones
    if not len(near := land.zones.near(window)):
        return {}
    share = area
    if land.region:
        # The map has whole pixels, so the zones share out all of one that the region's edge runs through.
        share = area / np.maximum(land.region.cut(window).cover(), 1e-6).astype(np.float32)
    mapped = share * pixels.valid
    summed = [mapped * on_window(pixels.valid, predicted, fill=0)[0], mapped, share * is_unseen(reason)]

    def fields() -> Iterator[Array]:
        yield from summed
        yield share * (reason != OUTSIDE)
        yield share * (reason == Reason.OUTSIDE_APPLICABILITY.value)
        for code in land.mask.types if land.mask else ():
            yield from (field * (forest_type == code) for field in summed)

    records = {"zones": near, "zone_sums": land.zones.cut(window, near).sums(fields())}
    if plan.with_uncertainty:
        valid, weighted = _thinned(plan, pixels, area)
        records["zone_features"] = land.zones.cut(window, near, plan.stride).sums(
            on_window(valid, *weighted, fill=0)
        )
    return records
