"""Features from a table, for the commands that read no raster.

A column of classes gives a feature for each class, named as `type=pine`, which is 1 or 0.
"""

import logging
from collections.abc import Sequence

import numpy as np

from forestmass.errors import InputError, Problems
from forestmass.field.plots.groups import with_tight_groups
from forestmass.field.plots.keys import cluster_column, read_clusters
from forestmass.field.plots.order import content_order
from forestmass.field.plots.positions import degrees_if_any
from forestmass.field.plots.target import Target, find_target, read_target, target_columns
from forestmass.model.provenance import Provenance, read_provenance
from forestmass.model.table_predictors import default_predictors
from forestmass.model.training import TrainingSet, in_fixed_order, model_features
from forestmass.notices import warn
from forestmass.options.commands import TrainOptions
from forestmass.options.marks import split
from forestmass.predictors.terrain import CIRCULAR, circular
from forestmass.tables import Table, units
from forestmass.tables.cells import is_blank, tidy
from forestmass_tiles.grid import Array
from forestmass_tiles.grid.ground import positions_m

log = logging.getLogger(__name__)
MAX_CLASSES = 50
_ASPECTS = {units.key(name): name for name in ("aspect", *CIRCULAR)}


def feature_columns(table: Table, names: Sequence[str]) -> dict[str, Array]:
    """The named features, NaN where a cell is blank or holds a class that is not among them.

    The sine and cosine of aspect come from `aspect` where the table lacks them.
    """
    columns, problems = {}, Problems()
    known = {units.key(header) for header in table.headers}
    for name in names:
        with problems.gather():
            if name in CIRCULAR and units.key(name) not in known and "aspect" in known:
                slope = table.numbers(table.column("slope")) if "slope" in known else None
                columns[name] = circular(table.numbers(table.column("aspect")), slope)[name]
            else:
                columns[name] = _indicator(table, name) if "=" in name else table.numbers(table.column(name))
    problems.raise_any()
    for source in dict.fromkeys(name.partition("=")[0] for name in names if "=" in name):
        classes = [name for name in names if name.startswith(f"{source}=")]
        if len(classes) > 1 and (unknown := np.sum([columns[name] for name in classes], axis=0) == 0).any():
            warn("plots.unknown_class", file=table.path.name, column=source, count=int(unknown.sum()))
            columns |= {name: np.where(unknown, np.nan, columns[name]) for name in classes}
    return columns


def _indicator(table: Table, name: str) -> Array:
    source, _, wanted = name.partition("=")
    if ready := _indicator_columns(table, source):
        same = [header for header in ready if _class_of(header.partition("=")[2]) == _class_of(wanted)]
        return table.numbers(same[0]) if same else 0 * table.numbers(ready[0])
    cells = table.labels(table.column(source))
    values = {
        cell: np.nan if _is_missing(cell) else _class_of(cell) == _class_of(wanted) for cell in set(cells)
    }
    return np.array([values[cell] for cell in cells], float)


def _indicator_columns(table: Table, source: str) -> list[str]:
    """The columns such as `soil=3` that `sample` writes for a layer of classes."""
    return [h for h in table.headers if "=" in h and units.key(h.partition("=")[0]) == units.key(source)]


def _class_of(cell: str) -> str:
    return " ".join(tidy(cell).split()).removesuffix(".0")


def _is_missing(cell: str) -> bool:
    """Whether a cell is blank. "none" and 无 are not, here: they are classes, such as no understorey."""
    return is_blank(cell) and _class_of(cell) not in ("none", "无")


def _expanded(table: Table, name: str) -> list[str]:
    """The features that an item of --features means. `soil=` takes a column of numbers as classes."""
    source, is_class, _ = name.partition("=")
    if name in CIRCULAR or (name in table.headers and table.is_numeric(name) and not is_class):
        return [name]
    if ready := _indicator_columns(table, source):
        return in_fixed_order(ready)
    header = table.column(source)
    classes = {_class_of(cell) for cell in set(table.text(header)) if not _is_missing(cell)}
    if not classes or (table.is_numeric(header) and not is_class):
        return [name]
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{table.path}: column '{header}' holds {len(classes)} classes, past the limit of {MAX_CLASSES}. "
            "Merge them, or leave it out of --features."
        )
    return in_fixed_order([f"{source}={each}" for each in classes])


def table_inputs(table: Table, options: TrainOptions) -> TrainingSet:
    """A table's complete rows, in the order of their content. `rows` says where each stands in the table."""
    provenance, cluster, chosen = read_provenance(table), options.cluster, split(options.features)
    measured, clusters = _target(table, options, provenance), read_clusters(table, cluster)
    names = _names(
        table, chosen, {measured.header, cluster_column(table, cluster)}, provenance, options.recipe
    )
    if measured.header in [table.column(name) for name in names if name not in CIRCULAR and "=" not in name]:
        raise InputError(
            f"{table.path}: '{measured.header}' is the target, and cannot be among --features too."
        )
    columns = feature_columns(table, names)
    complete = np.asarray(np.isfinite([measured.values, *columns.values()]).all(axis=0))
    if not complete.all():
        warn("plots.blank_rows", file=table.path.name, count=int((~complete).sum()))
    places = degrees_if_any(table)
    order = content_order([*places, measured.values.astype(np.float32), *columns.values()], clusters)
    if places and cluster is None and provenance.features is None:  # `sample` has already found its clusters
        clusters = with_tight_groups(clusters, positions_m(*places), table.path.name)
    rows = np.array(order)[complete[order]]
    training = TrainingSet.checked(
        table.path,
        {name: values[rows] for name, values in columns.items()},
        measured.values[rows],
        target=measured.header,
        unit=measured.unit,
        quantity=measured.quantity,
        clusters=None if clusters is None else np.array(clusters)[rows],
        rows=rows,
        imagery=provenance.imagery,
    )
    with np.errstate(invalid="ignore"):  # a class that every plot has gives a constant column
        copies = np.abs(np.corrcoef(training.y, training.x.T)[0, 1:]) > 1 - 1e-9
    if copies.any() and not chosen:
        raise InputError(
            f"{table.path}: column '{training.names[copies.argmax()]}' is the target in another form. "
            "Name the predictors, without it, in --features."
        )
    if copies.any():
        warn("plots.target_copy", file=table.path.name, column=training.names[copies.argmax()])
    log.info("%s: the features are %s", table.path.name, ", ".join(training.names))
    return training


def _target(table: Table, options: TrainOptions, provenance: Provenance) -> Target:
    """The measured values. A column that `sample` wrote has the unit and the quantity that it recorded."""
    target, unit, quantity = options.target, options.unit, options.quantity
    ours = [header for header in table.headers if units.key(header) in provenance.units]
    if target is None and ours and not target_columns(table, quantity):
        target = min(ours, key=lambda header: units.key(header) == "observed")
    header = find_target(table, target, quantity)
    if written := provenance.units.get(units.key(header)):
        if unit and (stated := units.lookup(unit)) and stated.name != written:
            raise InputError(
                f"{table.path}: `sample` has written column '{header}' in {written}. Leave out --unit {unit}."
            )
        unit, quantity = unit or written, quantity or provenance.quantity
    return read_target(table, header, unit, quantity)


def _names(
    table: Table, chosen: list[str], taken: set[str | None], provenance: Provenance, recipe: str
) -> list[str]:
    if chosen:
        names = [_ASPECTS.get(units.key(name), name) for name in chosen]
        return model_features([part for name in names for part in _expanded(table, name)], recipe)
    names = [_ASPECTS.get(units.key(name), name) for name in default_predictors(table, taken, provenance)]
    in_degrees = recipe == "paper" and "aspect" in names
    return model_features([name for name in names if not (in_degrees and name in CIRCULAR)], recipe)
