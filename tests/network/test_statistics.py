import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forestmass.network.accuracy import forestry_statistics, score
from forestmass.network.folds import random_folds, spatial_blocks

OBSERVED, PREDICTED = [10, 20, 30, 40, 99], [8, 25, 30, 32, np.nan]  # errors 2, -5, 0, 8: squares add to 93


def test_score_matches_a_hand_calculation():
    rmse = (93 / 4) ** 0.5
    expected = {
        "n": 4,
        "r2": 1 - 93 / 500,
        "rmse": rmse,
        "bias": -1.25,
        "mae": 3.75,
        "relative_rmse": 4 * rmse,
    }
    assert score(OBSERVED, PREDICTED) == pytest.approx(expected)


def test_forestry_statistics_match_a_hand_calculation():
    p_mean = 100 * (1 - 3.18245 * 93**0.5 / (23.75 * 12**0.5))
    expected = {"rs": 500 / 95, "e1": 7.5, "e2": 17.5, "p_mean": p_mean, "p_rmse": 100 - 2 * 93**0.5}
    assert forestry_statistics(OBSERVED, PREDICTED) == pytest.approx(expected, rel=1e-5)


@pytest.mark.filterwarnings("error")
def test_undefined_statistics_are_nan():
    assert np.isnan(score([], [])["rmse"])
    assert np.isnan(score([3, 3], [2, 4])["r2"])
    assert np.isnan(forestry_statistics([1, 2], [0, 0])["e1"])
    assert np.isnan(forestry_statistics(OBSERVED, PREDICTED, parameters=145)["p_mean"])


@given(st.lists(st.sampled_from("abcdefghij"), min_size=1), st.integers(2, 7))
def test_folds_keep_groups_whole_and_leave_no_fold_empty(groups, count):
    fold = random_folds(len(groups), count, groups=groups)
    assert len(set(zip(groups, fold, strict=True))) == len(set(groups))
    assert set(fold) == set(range(min(count, len(set(groups)))))


def test_spatial_blocks_of_a_square_are_its_quadrants():
    easting, northing = np.mgrid[:10, :10].reshape(2, -1) * 100
    quadrant = 2 * (easting >= 500) + (northing >= 500)
    assert spatial_blocks(easting, northing, 4).tolist() == quadrant.tolist()


def test_spatial_blocks_keep_a_cluster_whole():
    assert spatial_blocks([0, 1, 2, 9, 5, 6], [0] * 6, 2, groups=list("abbbcd")).tolist() == [
        0,
        0,
        0,
        0,
        1,
        1,
    ]
