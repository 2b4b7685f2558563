"""The network as a scikit-learn regressor."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from forestmass.errors import InputError
from forestmass.network.ensemble import Ensemble
from forestmass.network.recipes import RECIPES
from forestmass.network.trainers import train_network
from forestmass.tables.numeric import Floats

SINGLE_NETWORK = ("trainer", "hidden", "hidden_activation", "output_activation", "goal", "epochs")


@dataclass(repr=False, eq=False)
class BPRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A back-propagation network for pipelines, cross-validation and grid searches.

    `recipe` is "robust" (the default model), "paper" (the Pu'er study) or "single": one network on all rows.
    Only "single" takes `trainer`, `hidden`, the activations, `goal` and `epochs`; those left at None are the
    study's. `floor` is a lower bound on predictions: set 0 for biomass.

    After `fit`, `network_` is an `Ensemble`. "single" adds `history_`, the error by epoch; the other recipes
    add `held_out_`, each row as predicted by a network that never saw it.

    >>> x = np.linspace(0, 3, 40)[:, None]
    >>> BPRegressor("single", trainer="trainlm", hidden=4).fit(x, np.sin(x[:, 0])).predict([[1.0]]).round(2)
    array([0.84])
    """

    recipe: str = "robust"
    _: KW_ONLY
    trainer: str | None = None
    hidden: int | None = None
    hidden_activation: str | None = None
    output_activation: str | None = None
    goal: float | None = None
    epochs: int | None = None
    floor: float | None = None
    seed: int = 0

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit `y` [n] or [n, outputs]. Rows of one of `groups` are held out together."""
        settings = self._settings()
        x, targets = validate_data(self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=2)
        self._row_shape = targets.shape[1:]
        if self.recipe == "single":
            training = train_network(x, targets, seed=self.seed, **settings)
            self.network_, self.history_ = Ensemble.of(training.network, self.floor), training.history
        else:
            fit = RECIPES[self.recipe](x, targets, seed=self.seed, groups=groups, floor=self.floor)
            self.network_, self.held_out_ = fit.network, fit.held_out.reshape(targets.shape)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predictions, with as many columns as `y` had."""
        check_is_fitted(self)
        return np.reshape(self.network_.predict(validate_data(self, X, reset=False)), (-1, *self._row_shape))

    def _settings(self) -> dict[str, Any]:
        settings = {name: value for name in SINGLE_NETWORK if (value := getattr(self, name)) is not None}
        if self.recipe not in (*RECIPES, "single"):
            raise InputError(f"There is no recipe {self.recipe!r}. Choose {', '.join(RECIPES)} or single.")
        if settings and self.recipe != "single":
            raise InputError(
                f"The {self.recipe} recipe sets its own {', '.join(settings)}. Use recipe='single'."
            )
        return settings
