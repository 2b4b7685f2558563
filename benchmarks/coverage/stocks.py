"""One survey of a forest at one date. Each case returns what is averaged over the surveys."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter

from benchmarks.coverage.ground import BIOMASS, Ground, holds, map_of, reasons, width
from forestmass.estimate.model_based import share_elsewhere
from forestmass.estimate.region import estimate_total
from forestmass.estimate.regression import correct_map
from forestmass.estimate.representativeness import feature_excess
from forestmass.estimate.sample import Sample
from forestmass.estimate.skill import beats_the_mean
from forestmass.model.calibration import Calibration
from forestmass.reasons import MAPPED, Reason


@dataclass(frozen=True)
class Run:
    """A model fitted to some plots, and its map."""

    ground: Ground
    rows: np.ndarray
    cluster: np.ndarray
    held_out: np.ndarray
    calibration: Calibration
    mapped: np.ndarray
    unlike: np.ndarray

    @classmethod
    def of(cls, ground, plots, recipe, seed):
        (rows, cluster), forest = plots, ground.forest
        usable = ground.reason[rows] == MAPPED
        x, y, held_out = forest.x[rows[usable]], forest.y[rows[usable]], np.full(len(rows), np.nan)
        fit = recipe(x, y, seed=seed, groups=cluster[usable])
        held_out[usable] = fit.held_out[:, 0]
        calibration = Calibration.of(fit, x, y, cluster[usable], forest.positions_m[rows[usable]])
        unlike = np.zeros(len(forest.y))
        unlike[calibration.applicability.outside(np.ascontiguousarray(forest.x.T, np.float32))] = 1
        mapped = map_of(fit, forest.x)
        if not beats_the_mean(y, fit.held_out[:, 0]):
            mapped[:], held_out[usable] = y.mean(), y.mean()
        return cls(ground, rows, cluster, held_out, calibration, mapped, unlike)

    def inputs(self, design, **classes):
        ground = replace(self.ground, classes=self.ground.classes | classes)
        totals, layout = (
            ground.totals(self.mapped, unlike=self.unlike),
            ground.layout(design, self.rows, self.cluster),
        )
        plots_mean = ground.forest.y[self.rows][layout.seen].mean()
        errors = self.calibration.map_errors(
            totals.region, plots_mean, design, share_elsewhere(layout, layout.seen)
        )
        return (
            totals,
            errors,
            Sample.of(layout, ground.forest.y[self.rows], self.held_out, totals.region.mean[0, 0]),
        )

    def estimate(self, design, **classes):
        totals, errors, sample = self.inputs(design, **classes)
        return estimate_total(totals, BIOMASS, errors, sample)

    def truth(self, estimate):
        """The region's true total, over the area of the estimate."""
        return self.ground.forest.y[self.ground.inside].sum() * self.ground.pixel_ha / estimate.area_ha

    def verdict(self, estimate):
        truth = self.truth(estimate)
        return {
            "total": holds(estimate.mean, truth),
            "bias %": 100 * (estimate.mean.value / truth - 1),
            "half-width %": 50 * width(estimate.mean) / truth,
        }


def _true_means(y, code):
    return np.bincount(code, y) / np.bincount(code)


def by_chance(survey, design, count, rng, recipe, seed):
    """A probability design. "clouded" is a random one whose highest third has no imagery."""
    forest = survey.forest
    ground = Ground.whole(forest, **({"strata": survey.third} if design == "stratified" else {}))
    if design == "clouded":
        ground = replace(ground, reason=reasons(survey.third == 2, Reason.CLOUD))
    run = Run.of(ground, getattr(survey, design.replace("clouded", "random"))(count, rng), recipe, seed)
    estimate, (low, high) = run.estimate("random"), run.calibration.pixels.bounds(run.mapped)
    elsewhere, truth = (ground.reason == MAPPED) & ~np.isin(np.arange(len(low)), run.rows), forest.y.mean()
    found = run.verdict(estimate) | {
        "pixels": np.mean(((low <= forest.y) & (forest.y <= high))[elsewhere]),
        "width / Student's": (width(estimate.mean), width(replace(estimate.mean, third=0, tail=0, above=0))),
        "variance / plots'": [
            (mean.value - truth) ** 2 for mean in (estimate.mean, estimate.plots_alone.mean)
        ],
    }
    if design == "stratified":
        found["strata"] = holds(estimate.domains["strata"].mean, _true_means(forest.y, survey.third)).mean()
    if design in ("random", "clouded"):
        found["as purposive"] = holds(run.estimate("purposive").mean, truth)
    return found | (_domains(survey, run) if design == "random" else {})


def _domains(survey, run):
    y, (totals, _, sample) = survey.forest.y, run.inputs("random")
    types = run.estimate("random", types=survey.types).domains["types"].mean
    found = {
        "types": holds(types, _true_means(y, survey.types)).mean(),
        "plots unlike region": feature_excess(totals, sample, survey.forest.x[run.rows]).any(),
    }
    for name, code in survey.zones.items():
        zones, truth = run.estimate("random", zones=code).domains["zones"].mean, _true_means(y, code)
        found[name] = holds(zones, truth).mean()
        if name != "large zones":
            errors = zones.value - truth, _true_means(run.mapped, code) - truth
            found[f"RMSE of {name} / map's"] = [np.sqrt(np.mean(error**2)) for error in errors]
    return found


def imperfect_mask(survey, count, rng, recipe, seed):
    """Random plots over all the ground, some of them off the forest mask."""
    ground = replace(Ground.whole(survey.forest), reason=reasons(~survey.forest.mask, Reason.NOT_FOREST))
    run = Run.of(ground, survey.random(count, rng), recipe, seed)
    estimate = run.estimate("random")
    found = run.verdict(estimate) | {"mask alone": holds(estimate.within_mask, run.truth(estimate))}
    if estimate.mask:
        found["forest area"] = holds(estimate.mask.forest_ha, (survey.forest.y > 0).sum() * ground.pixel_ha)
    return found


def chosen(survey, choice, count, rng, recipe, seed):
    """Plots that people chose, under the default design."""
    run = Run.of(Ground.whole(survey.forest), getattr(survey, choice)(count, rng), recipe, seed)
    estimate = run.estimate("purposive")
    return run.verdict(estimate) | {
        "no allowance": holds(_without(estimate, "plot_selection"), run.truth(estimate))
    }


def _without(estimate, *sources):
    return replace(estimate.mean.plus(variance=-sum(estimate.sources[name] for name in sources)), above=0)


def from_elsewhere(survey, count, rng, recipe, seed):
    """One half of the forest has the plots, and the other is the region."""
    inside = survey.half(rng)
    plots = rng.choice(np.flatnonzero(~inside), count, replace=False), np.arange(count)
    run = Run.of(replace(Ground.whole(survey.forest), inside=inside), plots, recipe, seed)
    estimate = run.estimate("purposive")
    bare = _without(estimate, "plot_selection", "plots_elsewhere")
    return run.verdict(estimate) | {"no allowance": holds(bare, run.truth(estimate))}


def awkward(survey, placing, count, rng, recipe, seed):
    """Plots placed by chance, given as random and under the default design."""
    run = Run.of(Ground.whole(survey.forest), getattr(survey, placing)(count, rng), recipe, seed)
    as_purposive = holds(run.estimate("purposive").mean, survey.forest.y.mean())
    return run.verdict(run.estimate("random")) | {"as purposive": as_purposive}


def few_plots(survey, count, rng, recipe, seed):
    """Random plots, with and without the allowance for a tail that they missed."""
    run = Run.of(Ground.whole(survey.forest), survey.random(count, rng), recipe, seed)
    estimate = run.estimate("random")
    return run.verdict(estimate) | {
        "no allowance": holds(replace(estimate.mean, tail=0), run.truth(estimate))
    }


def planned(survey, count, rng, recipe, seed):
    """A balanced design, against the exact variance of 100 random plots with no map."""
    y, run = survey.forest.y, Run.of(Ground.whole(survey.forest), survey.balanced(count, rng), recipe, seed)
    estimate, of_hundred = run.estimate("balanced"), y.var(ddof=1) * (1 / 100 - 1 / len(y))
    return run.verdict(estimate) | {
        "variance / 100 plots'": ((estimate.mean.value - y.mean()) ** 2, of_hundred),
        "stated / 100 plots'": (estimate.mean.variance, y.var(ddof=1) / 100),
    }


def ready_made(survey, kind, count, rng, recipe, seed):
    """`assess` of the truth x 0.7, blurred to about 100 m and noisy; or of pure noise. No model is fitted."""
    forest, noise = survey.forest, rng.normal(0, survey.forest.y.std(), len(survey.forest.y))
    mapped = forest.y.mean() + noise if kind == "noise" else 0.7 * _blurred(forest) + 0.3 * noise
    ground, (rows, cluster) = Ground.whole(forest), survey.random(count, rng)
    layout, truth = ground.layout("random", rows, cluster), forest.y.mean()
    estimate = correct_map(ground.totals(mapped), BIOMASS, layout, forest.y[rows], mapped[rows]).estimate
    return {
        "total": holds(estimate.mean, truth),
        "bias %": 100 * (estimate.mean.value / truth - 1),
        "map's bias %": (100 * np.mean(mapped[rows] - forest.y[rows]), truth),
        "variance / plots'": [
            (mean.value - truth) ** 2 for mean in (estimate.mean, estimate.plots_alone.mean)
        ],
        "stated / plots'": (estimate.mean.variance, estimate.plots_alone.mean.variance),
    }


def _blurred(forest):
    cells = forest.cells
    image = np.zeros((2, cells[0].max() + 1, cells[1].max() + 1))
    image[0][cells], image[1][cells] = forest.y, 1
    total, count = uniform_filter(image, (1, 3, 3))
    return total[cells] / count[cells]


def against_bootstrap(survey, count, rng, recipe, seed, refits=20):
    """The model-based variance before any allowance, and its part gᵀΣg, over that of refits to resampled plots."""
    forest, plots = survey.forest, survey.random(count, rng)
    sources = Run.of(Ground.whole(forest), plots, recipe, seed).estimate("purposive").sources
    again = enumerate(rng.choice(plots[0], (refits, count)))  # a plot that is drawn twice stays in one fold
    fits = (recipe(forest.x[some], forest.y[some], seed=k, groups=some) for k, some in again)
    resampled = np.var([map_of(fit, forest.x).mean() for fit in fits], ddof=1)
    return {
        "model-based / bootstrap": (sources["model_fit"] + sources["correlated_error"], resampled),
        "gᵀΣg / bootstrap": (sources["model_fit"], resampled),
    }
