import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from forestmass import BPRegressor, InputError

TABLE = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["nir", "red"])
Y = np.sin(6 * TABLE["nir"]) + TABLE["red"]


@parametrize_with_checks([BPRegressor("single", trainer="trainlm", hidden=3, epochs=10)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_default_keeps_names_shapes_and_held_out_predictions():
    regressor = BPRegressor().fit(TABLE, Y)
    assert list(regressor.feature_names_in_) == ["nir", "red"]
    assert regressor.predict(TABLE).shape == regressor.held_out_.shape == (40,)
    assert regressor.score(TABLE, Y) > 0.99


def test_a_grid_search_finds_that_a_sine_needs_more_than_one_unit():
    search = GridSearchCV(BPRegressor("single", trainer="trainlm", epochs=50), {"hidden": [1, 6]}, cv=3)
    assert search.fit(TABLE, Y).best_params_ == {"hidden": 6}


@pytest.mark.parametrize(("settings", "message"), [({"hidden": 3}, "single"), ({"recipe": "best"}, "robust")])
def test_settings_that_would_do_nothing_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        BPRegressor(**settings).fit(TABLE, Y)
