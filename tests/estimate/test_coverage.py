"""Quick, seeded parts of benchmarks.coverage. Over 600 surveys, chance moves a coverage of 95% by under 2.5."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.coverage import __main__ as benchmark
from benchmarks.coverage import stocks
from benchmarks.coverage.cases import Case, kind_of
from benchmarks.coverage.designs import Survey
from benchmarks.coverage.ground import BIOMASS, Ground, fit_ridge, holds, reasons
from benchmarks.populations import tally_lake
from forestmass.estimate.region import estimate_total
from forestmass.estimate.sample import Sample
from forestmass.network.recipes import fit_robust
from forestmass.reasons import Reason


@pytest.fixture(scope="module")
def survey(square):
    return Survey(square)


def measure(survey, draw, draws, recipe=fit_ridge):
    return Case("", lambda: survey, draw, 45, {}).measure(recipe, range(draws))


@pytest.mark.parametrize("design", ["random", "stratified", "clustered", "clouded", "masked", "skewed"])
def test_design_based_intervals_hold(survey, errors, design):
    forest, rng = survey.forest, np.random.default_rng(0)
    if design == "skewed":
        forest = replace(forest, y=(rng.exponential(100, 3600) - 40).clip(0))
    ground = Ground.whole(forest, **({"strata": survey.third} if design == "stratified" else {}))
    if why := {"clouded": Reason.CLOUD, "masked": Reason.NOT_FOREST}.get(design):
        ground = replace(ground, reason=reasons(forest.elevation > 5000, why))
    totals, held = ground.totals(forest.x[:, 0]), []
    totals = replace(totals, ground_m=totals.ground_m[:20], ground_stratum=totals.ground_stratum[:20])
    for _ in range(600):
        rows, cluster = getattr(survey, design, survey.random)(60, rng)
        layout = ground.layout("random", rows, cluster)
        sample = Sample.of(layout, forest.y[rows], forest.x[rows], totals.region.mean[0, 0])
        found = estimate_total(totals, BIOMASS, errors, sample)
        held.append(holds(found.mean, forest.y.sum() / found.area_ha))
    # Off the mask, the upper bound allows for one more plot with trees.
    assert 0.925 <= np.mean(held) <= (0.99 if design == "masked" else 0.985)


def test_kriged_zones_beat_the_map_and_hold(survey):
    found = measure(survey, kind_of(stocks.by_chance, "random"), 12)
    assert found["RMSE of small zones / map's"] < 0.85
    assert 92 <= found["small zones"] < 99.7 and 92 <= found["pixels"] <= 98


def test_the_allowance_saves_plots_that_favour_good_stands(survey):
    found = measure(survey, kind_of(stocks.chosen, "good_stands_favoured"), 40)
    assert found["total"] >= 95 and found["no allowance"] <= 90


def test_a_map_of_noise_costs_little(survey):
    found = measure(survey, kind_of(stocks.ready_made, "noise"), 60)
    assert found["variance / plots'"] < 1.1 and found["stated / plots'"] < 1.05


def test_the_network_narrows_the_interval_on_tally_lake(real_data):
    found = measure(Survey(tally_lake(real_data)), kind_of(stocks.by_chance, "stratified"), 30, fit_robust)
    assert 92 <= found["pixels"] <= 98 and found["variance / plots'"] < 0.8


@pytest.mark.parametrize(("bar", "status"), [((0.5, 2), 0), ((0, 0.5), 1)])
def test_the_benchmark_fails_on_a_miss(survey, monkeypatch, bar, status):
    case = Case("noise", lambda: survey, kind_of(stocks.ready_made, "noise"), 45, {"stated / plots'": bar})
    monkeypatch.setattr(benchmark, "cases", lambda forests: [case])
    monkeypatch.setattr(sys, "argv", ["coverage", "--draws", "3", "--jobs", "1"])
    assert benchmark.main() == status
