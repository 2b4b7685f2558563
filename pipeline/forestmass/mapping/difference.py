"""One model at two dates, and the difference of its two maps."""

from dataclasses import dataclass, replace

import numpy as np

from forestmass.estimate.change import DATES, SUMMED
from forestmass.estimate.interval import Figure
from forestmass.mapping.disturbed import DisturbanceTest
from forestmass.mapping.surface import ModelSurface, Values
from forestmass.mapping.tile import MapJob
from forestmass.mapping.two_dates import FittedDates, VisitSet, at_date, dated_features
from forestmass.model.pixels import PixelInterval, half_width
from forestmass_tiles.compiled import kernel
from forestmass_tiles.grid import Array
from forestmass_tiles.write.blocks import RasterSpec

WITHIN_ERROR, GAIN, LOSS, NO_VALUE = 0, 1, 2, 255  # in significant.tif
MIN_PAIRS = 20  # fewer cannot show what 95% of the errors stay within
# Before the maps' difference come all gains; the gains and losses that exceed their error; the areas of those.
OUTPUTS = (*SUMMED, "gain", "significant_gain", "significant_loss", "gain_ha", "loss_ha", "change")


@dataclass(frozen=True)
class DifferenceSurface:
    """A model's surface at both dates. `error` is that of a pixel's change, by the larger of its two values."""

    each: ModelSurface
    features: tuple[str, ...]
    rows: tuple[tuple[int, ...], ...]  # for each date, the rows that are the model's features
    error: PixelInterval
    test: DisturbanceTest | None
    outputs = OUTPUTS

    @property
    def rasters(self) -> dict[str, RasterSpec]:
        """The two maps, their difference, where that exceeds its error, and the disturbed ground."""
        model = self.each.model
        rasters = {name: RasterSpec((f"{model.target} {name}",), model.unit) for name in ("change", *DATES)}
        meanings = {"class_0": "change within its error", "class_1": "gain", "class_2": "loss"}
        rasters["significant"] = RasterSpec(
            ("significant change",), dtype="uint8", nodata=NO_VALUE, tags=meanings
        )
        if self.test:
            rasters["disturbed"] = RasterSpec(("disturbed",), dtype="uint8", nodata=NO_VALUE)
        return rasters

    def evaluate(self, rows: Array) -> Values:
        """A pixel is outside the area of applicability if it is so at either date."""
        before, after = (self.each.evaluate(rows[list(which)]) for which in self.rows)
        outputs, classes = (
            np.empty((len(OUTPUTS), rows.shape[1]), np.float32),
            np.empty(rows.shape[1], np.uint8),
        )
        rasters, disturbed = {"significant": classes[None]}, np.zeros(rows.shape[1], np.uint8)
        if self.test:
            disturbed[:] = (
                self.test.fall(rows[list(map(self.features.index, self.test.features))]) > self.test.limit
            )
            rasters["disturbed"] = disturbed[None]
        _compare(
            before.outputs[0],
            after.outputs[0],
            disturbed,
            self.error.base,
            self.error.growth,
            outputs,
            classes,
        )
        rasters |= {name: outputs[OUTPUTS.index(name)][None] for name in ("change", *DATES)}
        unlike = (
            None if before.unlike is None or after.unlike is None else np.union1d(before.unlike, after.unlike)
        )
        return Values(outputs, rasters, unlike)


@kernel
def _compare(
    before: Array, after: Array, disturbed: Array, base: float, growth: float, outputs: Array, classes: Array
) -> None:
    """Fill the rows of `OUTPUTS`, and each pixel's class."""
    for at in range(len(before)):
        change, error = after[at] - before[at], half_width(max(before[at], after[at]), base, growth)
        gained, lost = change > error, change < -error
        outputs[0, at], outputs[1, at], outputs[2, at] = before[at], after[at], disturbed[at]
        outputs[3, at], outputs[4, at] = before[at] * disturbed[at], after[at] * disturbed[at]
        outputs[5, at], outputs[6, at], outputs[7, at] = max(change, 0), change * gained, change * lost
        outputs[8, at], outputs[9, at], outputs[10, at] = gained, lost, change
        classes[at] = GAIN * gained + LOSS * lost


def difference_job(visits: VisitSet, fitted: FittedDates, level: float, *, map_only: bool) -> MapJob:
    """The job of mapping a model at the site's two dates."""
    site, model, test = visits.plots.site, fitted.model, visits.test
    assert model.calibration
    dated = [at_date(site.stack, date, model.features) for date in DATES]
    features = tuple(dict.fromkeys([*dated_features(site, model), *(test.features if test else ())]))
    rows = tuple(tuple(map(features.index, names)) for names in dated)
    without_bounds = replace(model, training={}, calibration=replace(model.calibration, pixels=None))
    surface = DifferenceSurface(
        ModelSurface(without_bounds, not map_only),
        features,
        rows,
        _error(fitted, visits.observed, level),
        test,
    )
    return MapJob(site.stack, site.ground, surface, not map_only)


def _error(fitted: FittedDates, observed: Array, level: float) -> PixelInterval:
    """From the plots that were measured twice. With few of those, the two dates' errors count as independent."""
    model, missed = fitted.model, np.diff(observed - fitted.held_out)[:, 0]
    assert model.calibration
    if (paired := np.isfinite(missed)).sum() >= MIN_PAIRS:
        return PixelInterval.fit(
            fitted.held_out[paired].max(axis=1), missed[paired], model.network.floor, level
        )
    if pixels := model.calibration.pixels:
        return PixelInterval(2**0.5 * pixels.base, 2**0.5 * pixels.growth, None, pixels.level)
    accuracy = model.training["accuracy"]
    return PixelInterval(
        float(Figure(0, 2 * accuracy["rmse"] ** 2, accuracy["n"]).bounds(level)[1]), 0.0, None, level
    )
