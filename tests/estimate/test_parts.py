import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import null_space
from scipy.spatial.distance import cdist, pdist
from scipy.stats import multivariate_normal

from forestmass.estimate.correlation import SHARES, Correlation
from forestmass.estimate.ledger import Ledger, area_by_reason
from forestmass.estimate.model_based import ErrorModel
from forestmass.model.applicability import Applicability
from forestmass.model.pixels import PixelInterval
from forestmass.reasons import Reason


@given(st.integers(0, 10_000), st.integers(1, 40), st.integers(1, 40))
def test_the_ledger_counts_every_hectare_of_the_region_once(seed, height, width):
    rng = np.random.default_rng(seed)
    reason = rng.choice(np.array(list(Reason), "uint8"), (height, width)).repeat(rng.integers(1, 4), axis=1)
    area = rng.uniform(0.05, 0.1, reason.shape).astype("float32")
    ledger = Ledger(area_by_reason(reason, area))
    expected = {
        "region": reason != 255,
        "mapped": reason <= 1,
        "masked_out": (reason == 10) | (reason == 11),
        "no_data": (reason >= 20) & (reason != 255),
    }
    assert ledger.areas() == pytest.approx(
        {name: area[where].sum(dtype=float) for name, where in expected.items()}
    )
    for group, reasons in ledger.by_reason().items():
        assert sum(reasons.values()) == pytest.approx(ledger.areas()[group])


@pytest.mark.parametrize("count", [12, 45, 700])
def test_applicability_is_meyer_and_pebesmas(count):
    rng = np.random.default_rng(count)
    size, centre = np.array([0.01, 1, 400, 3]), np.array([0.3, 0, 1500, 9000])
    x, fold = centre + size * rng.normal(size=(count, 4)), np.arange(count) % 5
    pixels = (centre + 1.5 * size * rng.normal(size=(30_000, 4))).astype("float32")
    z, new = ((values - x.mean(axis=0)) / x.std(axis=0, ddof=1) for values in (x, pixels))
    own = np.where(fold[:, None] == fold, np.inf, cdist(z, z)).min(axis=1) / pdist(z).mean()
    lower, upper = np.quantile(own, [0.25, 0.75])
    excess = cdist(new, z).min(axis=1) / pdist(z).mean() - own[own <= upper + 1.5 * (upper - lower)].max()
    found = np.isin(np.arange(30_000), Applicability.fit(x, fold).outside(pixels.T.copy()))
    assert found.any() and ((found == (excess > 0)) | (abs(excess) < 1e-3)).all()


def test_pixel_intervals_widen_with_the_prediction_and_stay_above_zero():
    rng = np.random.default_rng(0)
    predicted = rng.uniform(0, 300, 20_000)
    interval = PixelInterval.fit(predicted, rng.normal(0, 20 + 0.1 * predicted), 0.0)
    low, high = interval.bounds(np.array([10.0, 300.0]))
    assert low[0] == 0 and high - [10, 300] == pytest.approx(1.96 * np.array([21, 50]), rel=0.04)


@pytest.mark.parametrize("radius_m", [100, 1000, 10_000])
def test_the_mean_correlation_in_a_disc_matches_a_simulation(radius_m):
    rng = np.random.default_rng(0)
    points = radius_m * np.sqrt(rng.uniform(size=2000)) * np.exp(2j * np.pi * rng.uniform(size=2000))
    simulated = np.exp(-pdist(np.column_stack([points.real, points.imag])) / 1000).mean()
    found = Correlation(np.array([1000.0]), np.array([1.0])).within(np.pi * radius_m**2 / 1e4, 1e-6)
    assert found == pytest.approx(simulated, rel=0.06)


def test_ranges_are_weighted_by_their_restricted_likelihood():
    """The reference is the density of the contrasts, which do not depend on the mean, at its best variance."""
    rng = np.random.default_rng(0)
    places = rng.uniform(0, 20_000, (30, 2))
    residual = np.sin(places[:, 0] / 3000) + rng.normal(0, 0.5, 30)
    found = Correlation.fit(residual, places, np.arange(30))
    basis = null_space(np.ones((1, 30)))

    def density(share, length):
        shape = basis.T @ (share * np.exp(-cdist(places, places) / length) + (1 - share) * np.eye(30)) @ basis
        variance = residual @ basis @ np.linalg.solve(shape, residual @ basis) / 29
        return multivariate_normal(cov=variance * shape).pdf(residual @ basis)

    weights = np.array([[density(share, length) for share in SHARES] for length in found.ranges_m])
    assert found.shares == pytest.approx(weights @ SHARES / weights.sum())


def test_plots_in_one_corner_give_a_wider_interval_than_spread_ones():
    rng = np.random.default_rng(1)
    ground = np.column_stack([rng.uniform(0, 10_000, (900, 2)), np.zeros(900)])
    error = np.linalg.cholesky(0.7 * np.exp(-cdist(ground, ground) / 800) + 0.3 * np.eye(900)) @ rng.normal(
        size=900
    )

    def variance(plots):
        model = ErrorModel.fit(
            rng.normal(size=(100, 3)), error[plots], error[plots], 0, np.arange(100), ground[plots]
        )
        return model.of_placement(ground[plots], np.arange(100), ground, 10_000, 0.09)

    assert variance(np.arange(100)) < 0.005 and variance(np.argsort(ground.sum(axis=1))[:100]) > 0.02
