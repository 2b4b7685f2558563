"""A quick, seeded part of benchmarks/coverage.py. The limits allow for the chance in so few draws."""

import pytest

from benchmarks.coverage import coverage
from benchmarks.designs import Survey
from benchmarks.populations import synthetic, tally_lake


@pytest.fixture(scope="module")
def survey():
    return Survey(synthetic(size=200))


@pytest.mark.parametrize("design", ["random", "systematic", "stratified", "clustered", "clouded"])
def test_intervals_hold_on_a_synthetic_landscape_with_correlated_error(survey, design):
    found = coverage(survey, design, 45, range(20))
    assert found["total"] >= 85
    assert 91 <= found["pixels"] <= 98.5
    if design == "random":
        assert min(found["as purposive"], found["large zones"], found["small zones"]) >= 85
        assert max(found["large zones"], found["small zones"]) < 99.5


def test_the_map_narrows_the_interval_on_tally_lake(real_data):
    found = coverage(Survey(tally_lake(real_data)), "random", 45, range(40))
    assert found["total"] >= 87.5
    assert 92 <= found["pixels"] <= 98
    assert found["variance ratio"] < 0.8
