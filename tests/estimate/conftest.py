import numpy as np
import pytest

from benchmarks.populations import Population
from forestmass.estimate.correlation import Correlation
from forestmass.estimate.model_based import ErrorModel, MapErrors


@pytest.fixture(scope="session")
def square():
    """A synthetic forest of 60 x 60 cells of one hectare. Its one feature is a fair map of it."""
    rng, places = np.random.default_rng(0), 100.0 * np.argwhere(np.ones((60, 60)))
    mapped = 120 + 30 * np.sin(places[:, 0] / 700) + rng.normal(0, 20, 3600)
    truth = mapped + 15 * np.cos(places[:, 1] / 500) + rng.normal(5, 10, 3600)
    return Population(mapped[:, None], truth, places, places[:, 0], 100.0)


@pytest.fixture(scope="session")
def errors():
    """Residuals of 20 t/ha, correlated over 500 m, from plots with a standard deviation of 40 t/ha."""
    rho = Correlation(np.array([500.0]), np.array([0.6]))
    return MapErrors(ErrorModel(np.zeros(1), np.diag([9.0, 0]), 400.0, rho, 44.0), 40.0, design="random")
