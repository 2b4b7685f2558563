import numpy as np
import pytest
import rasterio
from affine import Affine
from scipy.interpolate import RBFInterpolator

from forestmass import InputError
from forestmass.apps.heights.candidates import choose
from forestmass.apps.heights.geoid import read_geoid
from forestmass.apps.heights.levelling import LIMITS, grade
from forestmass.apps.heights.splines import KERNELS, best_smoothing


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_leave_one_out_formula_equals_refitting_scipys_spline(kernel):
    rng = np.random.default_rng(0)
    places = rng.uniform(-1, 1, (25, 2))
    values = np.sin(3 * places[:, 0]) + rng.normal(0, 0.2, 25)
    smoothing, to_weights = best_smoothing(places, values, kernel)
    refitted = [
        RBFInterpolator(places[rest], values[rest], kernel=kernel, smoothing=smoothing)(places[~rest])[0]
        for rest in ~np.eye(25, dtype=bool)
    ]
    np.testing.assert_allclose(to_weights @ values / np.diag(to_weights), values - refitted, atol=1e-8)


@pytest.mark.parametrize(("method", "count"), [("thin-plate-spline", 2001), ("quadratic", 9)])
def test_a_method_is_refused_past_its_limit(method, count):
    with pytest.raises(InputError, match=f"there are {count}"):
        choose(np.zeros((count, 2)), np.zeros(count), count, method, 0)


@pytest.mark.parametrize(
    ("error_mm", "distance_km", "order"),
    [(-23, 4, "third"), (25, 4, "fourth"), (41, 4, None), (11, 0.01, "third"), (13, 0.01, "fourth")],
)
def test_the_worst_point_sets_the_order(error_mm, distance_km, order):
    assert (
        grade(np.array([0, error_mm / 1000]), np.array([9, distance_km]), LIMITS["plain"])["order"] == order
    )


def test_a_global_geoid_joins_up_at_its_seam(tmp_path):
    heights = np.tile(np.arange(360) / 10, (181, 1))
    transform = Affine(1, 0, -0.5, 0, -1, 90.5)
    with rasterio.open(
        tmp_path / "world.tif", "w", "GTiff", 360, 181, 1, "EPSG:4326", transform, "float32"
    ) as target:
        target.write(heights, 1)
    points = np.array([[-0.5, 51.0], [0.5, 51.2]])
    geoid = read_geoid(tmp_path / "world.tif", points)
    np.testing.assert_allclose(geoid.at(points), [35.9 / 2, 0.05], atol=1e-5)
    assert geoid.heights.size < 50
