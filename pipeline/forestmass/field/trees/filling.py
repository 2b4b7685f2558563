"""The heights and wood densities that equations need, filled in where a tree list has none."""

import numpy as np

from forestmass.errors import InputError
from forestmass.field.trees import columns
from forestmass.field.trees.height_curve import MIN_HEIGHTS, can_fit_heights, fill_heights
from forestmass.field.trees.measurements import MAX_DENSITY, MIN_DENSITY, read_wood_density
from forestmass.field.trees.rows import TreeList
from forestmass.notices import assume
from forestmass.tables.cells import as_number
from forestmass.tables.numeric import Floats, Indices, RowMask


def can_have_heights(trees: TreeList) -> bool:
    """Whether every counted row has a height, or a curve can give it one."""
    complete = not np.isnan(trees.height_m[trees.counted]).any()
    return complete or can_fit_heights(trees.dbh_cm[trees.counted], _curve_heights(trees))


def _curve_heights(trees: TreeList) -> Floats:
    """The heights that the curve is fitted to: those of counted live trees, as a dead one has often lost its top."""
    return np.where(trees.dead, np.nan, trees.height_m)[trees.counted]


def heights(trees: TreeList, needed: RowMask) -> tuple[Floats, RowMask]:
    """The counted rows' heights (1 where none is known or needed), and which come from the curve."""
    measured = trees.height_m[trees.counted]
    missing = np.isnan(measured) & needed
    if not missing.any():
        return np.nan_to_num(measured, nan=1.0), missing
    if not can_have_heights(trees):
        raise InputError(
            f"{trees.table.path}: the equation needs heights, missing in {trees.name_rows(missing).text()}, and a "
            f"height curve needs {MIN_HEIGHTS} measured trees. Add heights, set --height, or use an "
            "equation in DBH alone."
        )
    groupings = [trees.place[trees.counted], trees.species.of_row[trees.counted]]
    curve, sigma = fill_heights(trees.dbh_cm[trees.counted], _curve_heights(trees), groupings)
    assume(
        "trees.modelled_heights", file=trees.table.path.name, count=int(missing.sum()), spread=round(sigma, 3)
    )
    return np.where(np.isnan(measured), curve, measured), missing


def wood_densities(trees: TreeList, needed: RowMask, chosen: str | None) -> tuple[Floats | None, int]:
    """The counted rows' wood densities, and how many were blank. Those take their species' mean, or their plot's."""
    if not needed.any():
        return None, 0
    if chosen == "none":
        raise InputError("--wood-density none: the equation needs a wood density. Give a column or a value.")
    if chosen and (value := as_number(chosen)) is not None:
        if not MIN_DENSITY <= value <= MAX_DENSITY:
            raise InputError(
                f"--wood-density {value:g}: give it in g/cm³, from {MIN_DENSITY} to {MAX_DENSITY}."
            )
        return np.full(len(needed), value), 0
    table, species = trees.table, trees.species
    header = table.find(columns.WOOD_DENSITY, chosen)
    known = read_wood_density(table, header)
    of_species = _group_means(np.where(species.filled, known, np.nan), species.of_row)
    density = np.where(np.isnan(known), of_species, known)
    blank, by_plot = (trees.in_table(needed) & np.isnan(values) for values in (known, density))
    density = np.where(
        by_plot, _group_means(np.where(trees.counted, density, np.nan), trees.place + 1), density
    )
    cause = "is blank, and neither its species nor its plot has a density. Fill it in, or set --wood-density."
    table.refuse(header, by_plot & np.isnan(density), cause)
    if blank.any():
        counts = {"by_species": int(np.sum(blank & ~by_plot)), "by_plot": int(by_plot.sum())}
        assume("trees.filled_densities", file=table.path.name, **counts)
    return np.nan_to_num(density[trees.counted], nan=1.0), int(blank.sum())


def _group_means(values: Floats, groups: Indices) -> Floats:
    """For each row, the mean of what is known in its group; NaN if nothing is."""
    with np.errstate(invalid="ignore"):
        return np.asarray(
            np.bincount(groups, np.nan_to_num(values)) / np.bincount(groups, ~np.isnan(values))
        )[groups]
