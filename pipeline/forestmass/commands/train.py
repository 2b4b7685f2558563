"""`forestmass train`: a model from any table."""

from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from forestmass.model.diagnostics import announce_accuracy, diagnose
from forestmass.model.table_features import table_inputs
from forestmass.options.config import load_settings
from forestmass.tables import read_table
from forestmass_tiles.publish import staged_folder


def train(table: str | Path, **options: Any) -> dict[str, Any]:
    """Fit a model to a table's rows and write `out`/model.json. Returns its held-out accuracy.

    Options: `out`, `target`, `features`, `unit`, `cluster`, `sheet`, `recipe`, `seed`.
    """
    s = load_settings(None, options, "out")
    assert s.out
    rows = read_table(table, sheet=s.sheet)
    training = table_inputs(rows, s.target, s.features, s.recipe, unit=s.unit, cluster=s.cluster)
    with staged_folder(s.out, [table]) as stage, threadpool_limits(1):
        fit = training.fit(s.recipe, s.seed)
        notes = {"diagnostics": diagnose(training, fit, s.recipe, s.seed)}
        model = training.model(fit, s.recipe, s.seed, notes=notes)
        announce_accuracy(model)
        model.save(stage)
    return dict(model.training["accuracy"])
