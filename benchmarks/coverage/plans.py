"""Plans by strata on a synthetic forest: drawn as `plan` draws them, and estimated from their notes alone by `run`.

Only the figures and the report are left out, which take most of those commands' time.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import shapely
from rasterio.transform import array_bounds

from benchmarks.coverage import sites
from forestmass.errors import Problems
from forestmass.options.commands import RunOptions
from forestmass.options.config import load_options
from forestmass.options.in_memory import saved
from forestmass.planning.draw import draw_plan
from forestmass.planning.options import PlanOptions
from forestmass.planning.precision import Pilot
from forestmass.planning.strata import ForestStrata
from forestmass.workflow.estimate import estimate_map
from forestmass.workflow.fit import fit_surface
from forestmass.workflow.map import make_map, workspace
from forestmass.workflow.open import open_inputs
from forestmass.workflow.sample import sample_survey
from sample_data import landscape

SIDE = 50  # pixels of forest: few, so that a plan is quick
PILOTS, PILOT_PLOTS = 10, 30  # the draws take turns among so many earlier runs, each of so many random plots
MEANS, DEVIATIONS = np.array([[40, 140, 300], [6, 25, 100]])
LEAST = PlanOptions.min_plots


def estate(folder, has_map, patchy):
    """Young plantation, closed and old forest on 50%, 30% and 20% of the ground; and 16 square compartments.

    If it is `patchy`, neighbouring plots are alike. Otherwise they lie further apart than a stand is wide.
    """
    rng, (rows, cols) = np.random.default_rng(0), np.indices((sites.SIZE,) * 2)
    age, cover, hidden = (landscape.field(rng, sites.SIZE, waves) for waves in ((8, 24), (4, 16), (2, 4)))
    if not patchy:
        cover, hidden = rng.normal(size=(2, *age.shape))
    forest = (rows < SIDE) & (cols < SIDE)
    kind = np.searchsorted(np.quantile(age[forest], [0.5, 0.8]), age)
    seen, truth = (
        forest * (MEANS[kind] + 0.7 * DEVIATIONS[kind] * part).clip(1) for part in (cover, cover + hidden)
    )
    site = sites.Site(folder, truth[None], forest).write(seen)
    site.raster("ages.tif", (1 + kind).astype("uint8"))
    site.raster("compartments.tif", (1 + 4 * rows // SIDE * 4 + 4 * cols // SIDE).astype("uint8"))
    outline = shapely.box(*array_bounds(SIDE, SIDE, site.transform))
    region = saved("region", outline, {"region_crs": landscape.CRS}, folder)
    return replace(
        site, predictors=(site.predictors if has_map else {}) | {"region": region, "resolution": 30}
    )


class Planner:
    """A site opened once for all its plans, with the strata of one of its rasters."""

    def __init__(self, site, strata="ages.tif"):
        options = load_options(PlanOptions, site.options | {"strata": site.folder / strata})
        self.site, self.opened = site, open_inputs(options, site.folder).site
        self.strata, self.deviations = ForestStrata.of(self.opened, LEAST), cache(self._of_pilot)

    def _of_pilot(self, number):
        self.site.run(self.site.plots(np.random.default_rng(number), self.site.mask, PILOT_PLOTS))
        return Pilot.read(self.site.options["out"]).deviations_in(self.opened, self.strata)["with_map"]

    def survey(self, count, seed, deviations=None):
        """The filled-in sheets of the plots and of the reserves."""
        plan = draw_plan(
            self.opened, self.strata.allocated(count, LEAST, deviations), None, seed, self.strata
        )
        for reserves in (False, True):
            sheet = pd.DataFrame(plan.columns(reserves=reserves))
            metres = sites.TO_DEGREES.transform(sheet.lon.values, sheet.lat.values, direction="INVERSE")
            cols, rows = np.array(~self.site.transform @ metres, int)
            yield sheet.assign(biomass_t_ha=self.site.truth[0, rows, cols])

    def verdict(self, sheet):
        sheet.to_csv(self.site.folder / "plots.csv", index=False)
        options = load_options(RunOptions, self.site.options | {"plots": self.site.folder / "plots.csv"})
        with workspace(options, []) as work:
            fitted = fit_surface(
                sample_survey(open_inputs(options, work.scratch), options, Problems()), options
            )
            mapped = make_map(work, fitted.site, fitted.job, options)
            estimate = estimate_map(fitted, mapped).estimates["estimate"]
        (low, high), truth = estimate.mean.bounds(), self.site.truth[0][self.site.mask].mean()
        return {
            "total": low <= truth <= high,
            "bias %": 100 * (estimate.mean.value / truth - 1),
            "half-width %": 50 * (high - low) / truth,
        }


def planner(folder, has_map, patchy=True, **more):
    return Planner(estate(folder, has_map, patchy), **more)


def both_allocations(planner, count, rng, recipe, seed):
    """A plan by Neyman's rule, and one of as many plots by area."""
    neyman, by_area = (
        planner.verdict(next(planner.survey(count, seed, deviations)))
        for deviations in (planner.deviations(seed % PILOTS), None)
    )
    return neyman | {
        "by area": by_area["total"],
        "squared error / by area's": (neyman["bias %"] ** 2, by_area["bias %"] ** 2),
        "width / by area's": (neyman["half-width %"], by_area["half-width %"]),
    }


def rough_survey(planner, count, rng, recipe, seed):
    """By area. A twentieth of the plots are not reached, and their strata's next reserves stand in for them."""
    plots, reserves = planner.survey(count, seed)
    lost = rng.permutation(count) < count // 20
    wanted = reserves.stratum.map(plots.stratum[lost].value_counts())
    plots.loc[lost, ["biomass_t_ha", "status"]] = 0, "not reached"
    return planner.verdict(pd.concat([plots, reserves[reserves.groupby("stratum").cumcount() < wanted]]))
