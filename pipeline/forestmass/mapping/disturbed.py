"""Ground that was felled, burnt or blown down between two dates, from the imagery alone."""

from dataclasses import dataclass, replace

import numpy as np
from rasterio.windows import Window

from forestmass.estimate.change import DATES
from forestmass.field.survey import Survey
from forestmass.predictors.feature import Feature
from forestmass.predictors.indices import ndvi
from forestmass.site import Site
from forestmass.site.at_plots import PlotFeatures, sample_plots
from forestmass_tiles.compiled import F32, elementwise
from forestmass_tiles.grid import Array, overlap, padded, scattered
from forestmass_tiles.run.runner import on_threads

DEVIATIONS = 5  # robust standard deviations: Gaussian noise never falls so far
MIN_FALL = 0.1  # less counts as unburnt on the usual scale of burn severity, however quiet the imagery
CONTRASTS = ("swir2", "swir1", "red")  # the first that there is stands against NIR
PATCH, PATCHES = 64, 36
MIN_PIXELS = 500  # for a median and its deviation


@dataclass(frozen=True)
class DisturbanceTest:
    """A fall of over `limit` in the normalised burn ratio, (NIR - SWIR2) / (NIR + SWIR2)."""

    features: tuple[str, ...]  # the contrasting band and NIR, at each date
    limit: float = np.inf

    def fall(self, rows: Array) -> Array:
        """For (feature, pixel)."""
        rows, ratios = np.ascontiguousarray(rows, F32), np.empty((2, rows.shape[1]), F32)
        for date, ratio in enumerate(ratios):
            elementwise(ndvi)(rows[2 * date], rows[2 * date + 1], ratio)
        result: Array = ratios[0] - ratios[1]
        return result

    def at_plots(self, site: Site, survey: Survey) -> Array:
        """The part of each plot that lies on such ground."""

        def marked(rows: Array) -> Array:
            return np.broadcast_to(self.fall(rows) > self.limit, rows.shape)

        return np.nan_to_num(
            sample_plots(site, survey, list(self.features), marked).features[self.features[0]]
        )


def disturbance_test(site: Site, sampled: PlotFeatures) -> DisturbanceTest | None:
    """Its limit comes from patches spread over the forest. None if the imagery lacks the bands."""
    stack = site.stack
    choices = [
        [Feature(name, when.season).label for name in (band, "nir")]
        for when in stack.seasons
        for band in CONTRASTS
    ]
    if not (bands := next((names for names in choices if set(names) <= set(stack.available)), None)):
        return None
    test = DisturbanceTest(tuple(label for date in DATES for label in stack.at_date(bands, date)))

    def falls(windows: list[Window]) -> Array:
        def read(window: Window) -> Array:
            return test.fall(site.stack.read(window, test.features, site.ground.reasons(window)[0]).rows)

        return np.concatenate([np.empty(0), *on_threads(read, windows, site.workers)])

    found = falls(scattered(site.grid.window, PATCH, PATCHES))
    if len(found) < MIN_PIXELS:  # the forest lies between the patches, and the plots show where
        places = np.column_stack([sampled.cols, sampled.rows])[sampled.usable].astype(int)
        near = [
            padded(Window(*at, 1, 1), PATCH // 2) for at in places[:: 1 + len(places) // PATCHES].tolist()
        ]
        found = falls([window for each in near if (window := overlap(each, site.grid.window))])
    return replace(test, limit=unusual_fall(found)) if len(found) else None


def unusual_fall(falls: Array) -> float:
    """The limit of ordinary variation, by the median and the median absolute deviation."""
    usual = float(np.median(falls))
    deviation = 1.4826 * float(np.median(np.abs(falls - usual)))
    return usual + max(DEVIATIONS * deviation, MIN_FALL)
