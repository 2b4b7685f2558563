"""The plots of a study, and their thirds."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from forestmass.apps.study.options import StudyOptions
from forestmass.errors import InputError
from forestmass.model.table_features import feature_columns, table_inputs
from forestmass.model.training import TrainingSet, model_features
from forestmass.network.folds import NEVER, Labels, check_split, random_folds
from forestmass.tables import read_table

MAX_PLOTS = 5000  # up to 45 networks are each trained for 15,000 epochs


def read_study_plots(path: str | Path, options: StudyOptions) -> tuple[TrainingSet, TrainingSet, Labels]:
    """The plots with aspect in degrees, as the study took it; as the other models take it; and their rows."""
    table = read_table(path, sheet=options.sheet)
    raw = table_inputs(
        table,
        options.target,
        options.features,
        "paper",
        unit=options.unit,
        cluster=options.cluster,
        quantity=options.quantity,
    )
    if len(raw.y) > MAX_PLOTS:
        raise InputError(
            f"{path}: {len(raw.y):,} plots, past the study's limit of {MAX_PLOTS:,}. Give a sample."
        )
    names, used = model_features(raw.names, "robust"), raw.rows
    assert used is not None
    x = np.column_stack(list(feature_columns(table, names).values()))[used]
    if np.isnan(x).any():
        raise InputError(f"{path}: some rows have an aspect but not its sine or cosine. Fill them in.")
    return raw, replace(raw, names=names, x=x), np.array([table.row_number(index) for index in used.tolist()])


def split_in_thirds(groups: Labels, seed: int) -> Labels:
    """Fold 0 is the check plots of `--recipe paper`; the fitting plots are halved into folds 1 and 2."""
    thirds = check_split(groups.max() + 1, seed=seed)[groups]
    fitting = thirds == NEVER
    thirds[fitting] = 1 + random_folds(fitting.sum(), 2, seed=seed, groups=groups[fitting])
    return thirds
