"""The Pu'er study's search for a trainer and a number of hidden units, and a fair score for its choice."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from forestmass.network.ensemble import Ensemble
from forestmass.network.folds import NEVER, Labels, group_labels
from forestmass.network.trainers import EPOCHS, Training, train_network
from forestmass.tables.numeric import Floats

ALGORITHMS = ("powell-beale", "fletcher-reeves", "polak-ribiere")
RUNS = 5
FIRST_HIDDEN = 15
HIDDEN_SIZES = range(5, 16)


class Candidate(NamedTuple):
    """One network to train. Runs of the same number start from the same weights, whatever the trainer."""

    trainer: str
    hidden: int
    run: int


class Trial(NamedTuple):
    """A trained candidate, and its predictions for the check plots."""

    training: Training
    predicted: Floats


@dataclass(frozen=True)
class Search:
    """Every network that was trained, and the one that all check plots chose.

    `unaided` predicts each check plot by the network that the other check plots would have chosen,
    so that its score, unlike that of `chosen`, owes nothing to the choice.
    """

    trials: dict[Candidate, Trial]
    chosen: Candidate
    unaided: Floats


def repeats(trainer: str) -> list[Candidate]:
    """The runs on which trainers are compared."""
    return [Candidate(trainer, FIRST_HIDDEN, run) for run in range(1, RUNS + 1)]


def sizes(trainer: str) -> list[Candidate]:
    """The networks on which sizes are compared."""
    return [Candidate(trainer, hidden, 1) for hidden in HIDDEN_SIZES]


def search(
    x: Floats,
    y: Floats,
    fold: Labels,
    *,
    groups: Labels | None = None,
    floor: float | None = 0.0,
    epochs: int = EPOCHS,
    seed: int = 0,
    workers: int | None = None,
) -> Search:
    """Choose the trainer by its mean RMSE on the check plots (`fold` 0), and then the size by its RMSE."""
    fitting, trials = fold == NEVER, dict[Candidate, Trial]()
    labels = group_labels(len(y), groups)[~fitting]
    # Who has a say: first all check plots, then all but one plot (or cluster) in turn.
    juries = [np.ones(len(labels), bool), *(labels != label for label in np.unique(labels))]

    def train(candidates: Iterable[Candidate]) -> None:
        new = [candidate for candidate in dict.fromkeys(candidates) if candidate not in trials]
        trainings = Parallel(workers or -1)(
            delayed(train_network)(
                x[fitting], y[fitting], trainer=trainer, hidden=hidden, epochs=epochs, seed=seed * RUNS + run
            )
            for trainer, hidden, run in new
        )
        for candidate, training in zip(new, trainings, strict=True):
            predicted = Ensemble((training.network,), floor=floor).predict(x[~fitting])
            trials[candidate] = Trial(training, predicted[:, 0])

    def rmse(candidate: Candidate, jury: NDArray[np.bool_]) -> float:
        return float(np.sqrt(np.mean((trials[candidate].predicted - y[~fitting])[jury] ** 2)))

    train(candidate for trainer in ALGORITHMS for candidate in repeats(trainer))
    winners = [min(ALGORITHMS, key=lambda t: sum(rmse(d, jury) for d in repeats(t))) for jury in juries]
    train(candidate for trainer in winners for candidate in sizes(trainer))
    choices = [min(sizes(t), key=lambda d: rmse(d, jury)) for t, jury in zip(winners, juries, strict=True)]
    unaided = np.empty(len(labels))
    for candidate, jury in zip(choices[1:], juries[1:], strict=True):
        unaided[~jury] = trials[candidate].predicted[~jury]
    return Search(trials, choices[0], unaided)
