"""The compiled network and applicability, against their plain definitions in float64."""

import numpy as np
import pytest

from forestmass.model.applicability import Applicability
from forestmass.network.ensemble import Ensemble, Network
from forestmass.network.evaluation import UNITS, tanh
from forestmass.network.layers import Architecture
from forestmass.network.scaling import Scaling
from forestmass.predictors.terrain import aspect_of


def member(rng, inputs, hidden, unit):
    weights = rng.normal(size=(inputs + 1) * hidden + hidden + 1)
    scalings = (Scaling(rng.normal(size=size), rng.uniform(1, 2, size)) for size in (inputs, 1))
    return Network(
        Architecture(inputs, hidden, 1, unit), weights, *scalings, np.tile([[-2.0], [2.5]], inputs)
    )


@pytest.mark.parametrize("unit", [*UNITS, "logsig", "linear"])
@pytest.mark.parametrize(("inputs", "hidden"), [(1, (1,)), (4, (4, 4)), (15, (3, 9, 5)), (41, (17,))])
def test_any_shape_of_ensemble_maps_as_it_predicts(unit, inputs, hidden):
    rng = np.random.default_rng(inputs)
    members = tuple(member(rng, inputs, size, unit) for size in hidden)
    ensemble = Ensemble(-1.0, tuple(rng.dirichlet(np.ones(len(members)))), members)
    rows = rng.normal(0, 2, (inputs, 601)).astype("float32")
    found = ensemble.predict_rows(rows)
    np.testing.assert_allclose(found, ensemble.predict(rows.T).T, atol=2e-4)
    np.testing.assert_array_equal(ensemble.predict_rows(rows[:, 77:90]), found[:, 77:90])


def test_tanh_and_aspect_are_the_librarys():
    z = np.linspace(-30, 30, 20001, dtype="float32")
    np.testing.assert_allclose(tanh(z), np.tanh(z.astype(float)), atol=3e-7)
    degrees = np.arange(0, 360, 0.25)
    found = aspect_of(np.sin(np.radians(degrees)), np.cos(np.radians(degrees)))
    np.testing.assert_allclose(found, degrees, atol=5e-5)


@pytest.mark.parametrize(("plots", "features"), [(9, 1), (45, 15), (1000, 6)])
def test_unlike_pixels_are_those_far_from_every_plot(plots, features):
    rng = np.random.default_rng(plots)
    area = Applicability.fit(rng.normal(5, 2, (plots, features)), np.arange(plots) % 3)
    rows = rng.normal(5, 2.6, (features, 1500)).astype("float32")
    nearest = np.array(
        [np.linalg.norm((x - area.centre) * area.scale - area.plots, axis=1).min() for x in rows.T]
    )
    assert len(area.plots) == plots and 0.02 < np.mean(nearest > area.radius) < 0.9
    assert area.outside(rows).tolist() == np.flatnonzero(nearest > area.radius).tolist()
