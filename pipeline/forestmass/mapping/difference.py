"""One model at two dates, and the difference of its two maps."""

from dataclasses import dataclass, replace

import numpy as np

from forestmass.estimate.change import DATES, SUMMED
from forestmass.estimate.interval import Statistic
from forestmass.mapping.disturbed import DisturbanceTest
from forestmass.mapping.surface import ModelSurface, Values
from forestmass.model.pixels import PixelInterval, half_width
from forestmass.model.stored import Model
from forestmass.predictors.stack import Stack
from forestmass_tiles.compiled import kernel
from forestmass_tiles.grid import Array
from forestmass_tiles.write.blocks import RasterSpec

WITHIN_ERROR, GAIN, LOSS, NO_VALUE = 0, 1, 2, 255  # in significant.tif
MIN_PAIRS = 20  # fewer cannot show what 95% of the errors stay within
# After the sums that the estimator needs: all gains, the significant gains and losses, their areas, and the net change.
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

    @classmethod
    def of(
        cls, stack: Stack, model: Model, error: PixelInterval, test: DisturbanceTest | None, *, detailed: bool
    ) -> "DifferenceSurface":
        """A model at the stack's two dates. Neither date's map has bounds of its own."""
        assert model.calibration
        dated = [stack.at_date(model.features, date) for date in DATES]
        features = tuple(dict.fromkeys([*dated[0], *dated[1], *(test.features if test else ())]))
        rows = tuple(tuple(map(features.index, labels)) for labels in dated)
        without_bounds = replace(model, training={}, calibration=replace(model.calibration, pixels=None))
        return cls(ModelSurface(without_bounds, detailed), features, rows, error, test)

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


def change_interval(model: Model, observed: Array, predicted: Array, level: float) -> PixelInterval:
    """The error of a pixel's change, from the (plot, date) values of the plots that were measured twice.

    With few of those, the errors of the two dates count as independent.
    """
    missed = np.diff(observed - predicted)[:, 0]
    assert model.calibration
    if (paired := np.isfinite(missed)).sum() >= MIN_PAIRS:
        return PixelInterval.fit(predicted[paired].max(axis=1), missed[paired], model.network.floor, level)
    if pixels := model.calibration.pixels:
        return PixelInterval(2**0.5 * pixels.base, 2**0.5 * pixels.growth, None, pixels.level)
    accuracy = model.training["accuracy"]
    half = Statistic(0, 2 * accuracy["rmse"] ** 2, accuracy["n"]).bounds(level)[1]
    return PixelInterval(float(half), 0.0, None, level)
