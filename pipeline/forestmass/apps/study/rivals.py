"""The models that a study sets beside the chosen network."""

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from forestmass.model.training import TrainingSet
from forestmass.network.ensemble import Ensemble
from forestmass.network.folds import Labels
from forestmass.network.recipes import fit_robust
from forestmass.network.trainers import train_network
from forestmass.network.validation import baselines
from forestmass.tables.numeric import Floats


def rival_predictions(
    raw: TrainingSet, usual: TrainingSet, thirds: Labels, epochs: int, seed: int
) -> dict[str, Floats]:
    """Every plot as predicted from the other two thirds, by models whose settings were fixed beforehand."""
    paper, forest, default = np.empty((3, len(raw.y)))
    for third in range(3):
        held, seen = thirds == third, thirds != third
        x, y = usual.x[seen], usual.y[seen]
        network = train_network(raw.x[seen], y, epochs=epochs, seed=seed).network
        paper[held] = Ensemble((network,), floor=raw.floor).predict(raw.x[held])[:, 0]
        trees = RandomForestRegressor(150, max_features=1 / 3, min_samples_leaf=3, random_state=seed % 2**32)
        forest[held] = trees.fit(x, y).predict(usual.x[held])
        fit = fit_robust(x, y, seed=seed, groups=usual.groups[seen], floor=usual.floor)
        default[held] = fit.network.predict(usual.x[held])[:, 0]
    simple = baselines(usual.x, usual.y, thirds, groups=usual.groups, floor=usual.floor)
    return {"paper recipe": paper, **simple, "random forest": forest, "default": default}
