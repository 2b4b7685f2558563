"""Clusters found from synthetic positions."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from forestmass.field.plots.groups import tight_groups, with_tight_groups
from forestmass.network.folds import group_labels

SQUARE = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])


def found(points):
    return group_labels(len(points), tight_groups(np.asarray(points, float)))


def grid(across, down, step):
    return np.indices((across, down)).reshape(2, -1).T * float(step)


@pytest.mark.parametrize("side_m", [3, 37, 150, 500])
@pytest.mark.parametrize("clusters", [6, 12, 500])
def test_tracts_are_found(side_m, clusters):
    rng = np.random.default_rng(0)
    centres = rng.permutation(grid(40, 40, 3000))[:clusters]
    points = (centres[:, None] + side_m * SQUARE).reshape(-1, 2) + rng.normal(
        0, side_m / 20, (4 * clusters, 2)
    )
    assert_array_equal(found(points), np.arange(clusters).repeat(4))


def test_a_few_groups_among_single_plots():
    singles = grid(6, 6, 1500) + np.random.default_rng(0).uniform(0, 700, (36, 2))
    points = np.vstack([singles, *(singles[:3] + 20 * corner for corner in SQUARE[1:])])
    assert_array_equal(found(points), [*range(36), *[0, 1, 2] * 3])


@pytest.mark.parametrize("count", [10, 45, 300, 3000])
@pytest.mark.parametrize("extent_m", [(3000, 3000), (20_000, 20_000), (30_000, 200)])
def test_random_plots_form_no_groups(count, extent_m):
    for seed in range(3000 // count // 6 + 1):
        points = np.random.default_rng(seed).uniform(0, extent_m, (count, 2))
        assert np.bincount(found(points)).max() <= 2 and found(points).max() >= 0.998 * count - 1


@pytest.mark.parametrize(
    "points",
    [
        grid(50, 60, 20),
        grid(30, 1, 100),
        grid(20, 8, 1) * [100, 400],
        grid(40, 40, 250)[np.random.default_rng(0).random(1600) < 0.4],
        np.vstack([grid(10, 10, 100), grid(3, 3, 5000) + 9000]),
        np.vstack([grid(5, 5, 100), grid(5, 5, 100) + 8000]),
        grid(1, 1, 1),
        grid(2, 1, 9),
    ],
    ids=["dense", "line", "oblong", "masked", "with outliers", "two stands", "one", "two"],
)
def test_grids_form_no_groups(points):
    assert_array_equal(found(points), np.arange(len(points)))


def test_named_clusters_at_one_place_are_joined_and_others_keep_their_names():
    points = np.array([[0, 0], [900, 0], [0, 700], [0, 0], [np.nan, np.nan]])
    assert with_tight_groups(list("aabcd"), points, "p") == [f"group {n}" for n in (1, 1, 2, 1, 3)]
    assert with_tight_groups(list("aabad"), points, "p") == list("aabad")
    assert with_tight_groups(None, points[1:], "p") is None


def test_grids_with_missing_plots_form_no_groups():
    """Their points are in line but for rounding, which a triangulation must survive."""
    for seed in range(1, 450, 3):
        rng = np.random.default_rng(seed)
        grid = np.indices((rng.integers(2, 15), rng.integers(1, 15))).reshape(2, -1).T * 250.0 + [5e5, 2.5e6]
        if len(grid) > 20:
            points = grid[rng.random(len(grid)) < 0.9]
            assert_array_equal(found(points), np.arange(len(points)))
