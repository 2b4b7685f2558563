"""Whether plots off the mask lie so near it that an error of position explains them."""

import numpy as np
from rasterio.windows import Window

from forestmass.estimate.correlation import fixed_subsample
from forestmass.estimate.ledger import is_unseen
from forestmass.field.planned import GPS_ERROR_M
from forestmass.field.plots.reading import Plots
from forestmass.reasons import MAPPED
from forestmass.site import Site
from forestmass.site.at_plots import PlotFeatures
from forestmass.site.equal_area import DEGREE_M
from forestmass.site.grid import pixel_m
from forestmass_tiles.grid import Array, overlap, padded

DEGREE_STEPS = (0.001, 1 / 600, 0.01, 1 / 60, 0.1)  # decimals of a degree, and tenths and wholes of a minute
METRE_STEP = 100
TAIL_SHARE, TAIL_REACH = 0.25, 2  # errors have a tail: this share of the plots may lie up to twice as far
MAX_TESTED = 100  # plots: a random sample of any more
MAX_REACH_PIXELS = 512


def rounding_m(plots: Plots, *, on_a_grid: bool) -> Array:
    """How far the rounding of each plot's coordinates can have moved it; zero for those that show none.

    Plots on a regular grid have round coordinates in metres, which are exact.
    """
    places = np.nan_to_num([plots.easting, plots.northing], nan=np.pi)

    def are_multiples(step: float) -> Array:
        return np.asarray((np.abs(places / step - np.round(places / step)) < 1e-3).all(axis=0))

    if not plots.crs.is_geographic:
        is_grid = on_a_grid or any(are_multiples(step * METRE_STEP).mean() > 0.5 for step in (2, 5))
        return np.where(are_multiples(METRE_STEP) & (not is_grid), METRE_STEP / 2**0.5, 0)
    step = np.max([are_multiples(step) * step for step in DEGREE_STEPS], axis=0)
    return np.asarray(step * DEGREE_M * np.hypot(1, np.cos(np.radians(places[1]))) / 2)


def lie_near_mask(site: Site, sampled: PlotFeatures, plots: Array, rounding: Array) -> bool:
    """Whether these plots lie within their position's error of the forest."""
    plots, size_m, far = plots[fixed_subsample(len(plots), MAX_TESTED)], pixel_m(site.grid), 0
    for plot in plots[sampled.forest_share[plots] == 0]:
        error = np.hypot(max(GPS_ERROR_M, size_m), rounding[plot]) / size_m
        distance = _pixels_to_forest(site, sampled.cols[plot], sampled.rows[plot], TAIL_REACH * error)
        far += distance > error
        if distance > TAIL_REACH * error or far > np.ceil(TAIL_SHARE * len(plots)):
            return False
    return True


def _pixels_to_forest(site: Site, col: float, row: float, reach: float) -> float:
    """The distance to the edge of the nearest pixel of forest; infinite if none is in reach."""
    around = padded(Window(int(col // 1), int(row // 1), 1, 1), min(int(reach) + 1, MAX_REACH_PIXELS))
    if not (window := overlap(around, site.grid.window)):
        return np.inf
    reason = site.stack.read(window, (), site.ground.reasons(window)[0]).reason
    rows, cols = np.nonzero((reason == MAPPED) | is_unseen(reason))
    gaps = np.abs([cols + window.col_off + 0.5 - col, rows + window.row_off + 0.5 - row]) - 0.5
    return float(np.hypot(*gaps.clip(0)).min(initial=np.inf))
