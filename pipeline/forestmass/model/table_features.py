"""Features from a table, for the commands that read no raster."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from forestmass.errors import InputError, Problems
from forestmass.field.plots.reading import read_clusters
from forestmass.field.plots.target import biomass_columns, read_target
from forestmass.model.imagery_column import recorded_imagery
from forestmass.model.training import TrainingSet, model_features
from forestmass.options.marks import split
from forestmass.predictors.stack import RESERVED, STANDARD
from forestmass.predictors.terrain import CIRCULAR, circular
from forestmass.tables import Table, units
from forestmass_tiles.grid import Array

log = logging.getLogger(__name__)
_ASPECTS = {units.key(name): name for name in ("aspect", *CIRCULAR)}
# Numbers that say which plot it is, or where and when it was measured.
_NO_PREDICTOR = re.compile(
    r"(plot|stand|site|point|sample|object|f)?(id|no|number|code)|plot|stand|index|unnamed\d*|column\d+"
    r"|(utm)?[xy](utm|coord)?|lon|long|longitude|lat|latitude|easting|northing|(survey)?(date|year)"
    r"|.*(号|坐标)|经度|纬度|(调查)?(日期|年份)|"
)


def feature_columns(table: Table, names: Sequence[str]) -> dict[str, Array]:
    """The named features. The sine and cosine of aspect come from `aspect` where the table lacks them."""
    columns, problems = {}, Problems()
    known = {units.key(header) for header in table.headers}
    for name in names:
        with problems.gather():
            if name in CIRCULAR and units.key(name) not in known and "aspect" in known:
                slope = table.numbers(table.column("slope")) if "slope" in known else None
                columns[name] = circular(table.numbers(table.column("aspect")), slope)[name]
            else:
                columns[name] = table.numbers(table.column(name))
    problems.raise_any()
    return columns


def table_inputs(
    table: Table,
    target: str | None,
    features: str | Sequence[str] | None,
    recipe: str,
    *,
    unit: str | None = None,
    cluster: str | None = None,
) -> TrainingSet:
    """A table's complete rows. Without `features`, all number columns are used but ids, places and dates."""
    header, observed, unit = read_target(table, target, unit)
    clusters = read_clusters(table, cluster)
    chosen = split(features) if isinstance(features, str) else list(features or ())
    if header in [table.column(name) for name in chosen if name not in CIRCULAR]:
        raise InputError(f"{table.path}: '{header}' is the target, and cannot be among --features too.")
    names = chosen or _predictors(table, {header, cluster and table.column(cluster)}, recipe)
    columns = feature_columns(table, model_features([_ASPECTS.get(units.key(n), n) for n in names], recipe))
    complete = np.isfinite([observed, *columns.values()]).all(axis=0)
    if not complete.all():
        log.warning("%s: %d rows with a blank value are left out", table.path.name, (~complete).sum())
    training = TrainingSet.checked(
        table.path,
        {name: values[complete] for name, values in columns.items()},
        observed[complete],
        target=header,
        unit=unit,
        clusters=None if clusters is None else np.array(clusters)[complete],
        rows=np.flatnonzero(complete),
        imagery=recorded_imagery(table),
    )
    copies = np.abs(np.corrcoef(training.y, training.x.T)[0, 1:]) > 1 - 1e-9
    if copies.any() and not chosen:
        raise InputError(
            f"{table.path}: column '{training.names[copies.argmax()]}' is the target in another form. "
            "Name the predictors with --features."
        )
    log.info("%s: the features are %s", table.path.name, ", ".join(training.names))
    return training


def _predictors(table: Table, taken: set[str | None], recipe: str) -> list[str]:
    in_degrees = recipe == "paper" and "aspect" in map(units.key, table.headers)
    ours = {units.key(name) for name in (*RESERVED, *(CIRCULAR if in_degrees else ()))}
    others = {*taken, *biomass_columns(table)}
    names = [
        header
        for header in table.headers
        if header not in others
        and units.key(header) not in ours
        and not _NO_PREDICTOR.fullmatch(units.key(header))
        and table.is_numeric(header)
    ]
    if not names:
        raise InputError(
            f"{table.path}: there is no column of numbers to predict from. Add them with `forestmass sample`."
        )
    # In an order of our own, so that moving a column does not change the seeded fit.
    usual = {name: place for place, name in enumerate(STANDARD)}
    return sorted(names, key=lambda name: (usual.get(units.key(name), len(usual)), units.key(name)))
