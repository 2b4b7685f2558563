"""Ground that was felled, burnt or blown down between two dates, as the imagery or a dated layer shows it."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from rasterio.windows import Window

from forestmass.estimate.change import DATES
from forestmass.estimate.disturbance import Felling
from forestmass.field.survey import Survey
from forestmass.predictors.feature import Feature
from forestmass.predictors.indices import ndvi
from forestmass.predictors.stack import Stack
from forestmass.site import Site
from forestmass.site.at_plots import PlotFeatures, sample_plots
from forestmass_tiles.compiled import F32, elementwise
from forestmass_tiles.grid import Array, overlap, padded
from forestmass_tiles.grid.patches import PATCH
from forestmass_tiles.run.runner import on_threads

DEVIATIONS = 5  # robust standard deviations: Gaussian noise never falls so far
MIN_FALL = 0.1  # of the burn ratio: less counts as unburnt on the usual scale of burn severity
CONTRASTS = ("swir2", "swir1", "red")  # the burn ratio compares NIR with the first that the imagery has
MIN_CORRELATION = 0.5  # with the plots' values, for a layer to show felling
PATCHES = 36
MIN_PIXELS = 500  # for a median and its deviation


@dataclass(frozen=True)
class DisturbanceTest:
    """A fall of over `limit` in a layer, or in the normalised burn ratio, (NIR - SWIR2) / (NIR + SWIR2)."""

    features: tuple[str, ...]  # at each date: the layer, or else the contrasting band and NIR
    limit: float = np.inf
    sign: int = 0  # for a layer, -1 if it falls as biomass rises, and else 1; zero for the burn ratio

    def fall(self, rows: Array) -> Array:
        """The fall at each pixel, for (feature, pixel)."""
        if self.sign:
            return np.asarray(self.sign * (rows[0] - rows[1]))
        rows, ratios = np.ascontiguousarray(rows, F32), np.empty((2, rows.shape[1]), F32)
        for date, ratio in enumerate(ratios):
            elementwise(ndvi)(rows[2 * date], rows[2 * date + 1], ratio)
        return np.asarray(ratios[0] - ratios[1])

    def at_plots(self, site: Site, survey: Survey) -> Felling:
        """The share of each plot that lies on such ground."""

        def marked(rows: Array) -> Array:
            return np.broadcast_to(self.fall(rows) > self.limit, rows.shape)

        share = sample_plots(site, survey, list(self.features), marked).features[self.features[0]]
        return Felling(np.nan_to_num(share), by_layer=bool(self.sign))


def dated_layers(stack: Stack, sampled: PlotFeatures) -> dict[str, Array]:
    """The (plot, date) values of each band of the layers that have two dates."""
    names = dict.fromkeys(name for layer in stack.layers if layer.date for name in layer.names)
    return {
        name: np.column_stack([sampled.features[Feature(name, date=date).label] for date in DATES])
        for name in names
    }


def correlation(first: Array, second: Array) -> float:
    """Pearson's, over the entries that both have; zero if either is constant."""
    first, second = (each[np.isfinite(first + second)] for each in (first, second))
    return float(np.corrcoef(first, second)[0, 1]) if len(first) and np.ptp(first) and np.ptp(second) else 0.0


def _choose_test(stack: Stack, sampled: PlotFeatures) -> tuple[DisturbanceTest, float] | None:
    """The layer that follows the plots' values best, or else the burn ratio; and the least fall that counts."""
    layers = dated_layers(stack, sampled)
    follows = {name: correlation(values, sampled.survey.observed) for name, values in layers.items()}
    best = max(follows, key=lambda name: abs(follows[name]), default=None)
    if best and abs(follows[best]) >= MIN_CORRELATION:
        labels = tuple(Feature(best, date=date).label for date in DATES)
        return DisturbanceTest(labels, sign=int(np.sign(follows[best]))), float(np.nanstd(layers[best][:, 0]))
    if not (names := burn_ratio_bands(stack)):
        return None
    return DisturbanceTest(tuple(label for date in DATES for label in stack.at_date(names, date))), MIN_FALL


def burn_ratio_bands(stack: Stack) -> list[str]:
    """The contrasting band and NIR, as a model names them; none if the imagery lacks them."""
    for when, band in product(stack.seasons, CONTRASTS):
        names = [Feature(name, when.season).label for name in (band, "nir")]
        if set(names) <= set(stack.available):
            return names
    return []


def disturbance_test(site: Site, sampled: PlotFeatures) -> DisturbanceTest | None:
    """Its limit comes from patches spread over the forest. None if no predictor can show felling."""
    if not (chosen := _choose_test(site.stack, sampled)):
        return None
    test, least_fall = chosen

    def falls(window: Window) -> Array:
        return test.fall(site.stack.read(window, test.features, site.ground.reasons(window)[0]).rows)

    found = np.concatenate(site.sample(falls, PATCHES))
    if len(found) < MIN_PIXELS:  # the patches missed the forest, so read around the plots
        places = np.column_stack([sampled.cols, sampled.rows])[sampled.usable].astype(int)
        near = (
            padded(Window(*at, 1, 1), PATCH // 2) for at in places[:: 1 + len(places) // PATCHES].tolist()
        )
        windows = [window for each in near if (window := overlap(each, site.grid.window))]
        found = np.concatenate([np.empty(0), *on_threads(falls, windows, site.workers)])
    return replace(test, limit=unusual_fall(found, least_fall)) if len(found) else None


def unusual_fall(falls: Array, least: float = MIN_FALL) -> float:
    """The limit of ordinary variation, from the median and the median absolute deviation (MAD)."""
    usual = float(np.median(falls))
    deviation = 1.4826 * float(np.median(np.abs(falls - usual)))  # the MAD as a standard deviation
    return usual + max(DEVIATIONS * deviation, least)
