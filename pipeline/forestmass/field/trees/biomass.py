"""Plot biomass from trees or stand means and an equation."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from forestmass.errors import InputError
from forestmass.field.trees import tree_columns as columns
from forestmass.field.trees import tree_plots
from forestmass.field.trees.allometry import GENERAL, Allometry
from forestmass.field.trees.equation_choice import assign_equations, load_allometry
from forestmass.field.trees.height_curve import MIN_HEIGHTS, can_fit_heights, fill_heights
from forestmass.field.trees.tree_columns import Rows
from forestmass.field.trees.tree_equation import Equation, Floats, tree_sizes
from forestmass.field.trees.tree_list import TreeList, read_tree_list
from forestmass.options.trees import TreeOptions
from forestmass.tables import Table, read_table
from forestmass.tables.table import quoted

log = logging.getLogger(__name__)

Assigned = list[tuple[str, Equation, Rows]]
MEAN_TREE_BIAS = {
    "quadratic": "One mean tree stands for each plot, and no interval covers the error of that. In uneven "
    "stands it gives too little biomass, unless the height is Lorey's (weighted by basal area).",
    "arithmetic": "The mean DBH is arithmetic, so plot biomass is too low, by a fifth or more in uneven "
    "stands, and no interval covers this. Give the quadratic mean, or the standard deviation of DBH "
    "(--dbh-sd).",
}


@dataclass(frozen=True)
class PlotBiomass:
    """The biomass of every plot on the roster, 0 where there are no trees.

    `relative_se` is the standard error that the coefficients give the plots' mean, over that mean; None for
    the user's own coefficients. `description` is ready for JSON. `details` has more columns, a value a plot.
    """

    t_ha: Floats
    relative_se: float | None
    description: dict[str, Any]
    details: dict[str, Any]


def biomass_at_plots(
    trees: Path,
    equation: Path | str,
    roster: Table,
    plot_ids: list[str],
    plot_area_ha: ArrayLike | None,
    options: TreeOptions,
) -> PlotBiomass:
    """Biomass for `plot_ids`, the ids of the roster's rows. Areas are one for all or one each, or NaN."""
    allometry = load_allometry(equation)
    table = read_table(trees, sheet=options.tree_sheet)
    return sum_plots(
        table, read_tree_plots(table, options), allometry, roster, plot_ids, plot_area_ha, options
    )


def read_tree_plots(table: Table, options: TreeOptions) -> columns.Labels:
    """The plot of every row of a tree list."""
    return tree_plots.read_plots(table, table.find(tree_plots.PLOT, options.tree_plot_id))


def sum_plots(
    table: Table,
    plots: columns.Labels,
    allometry: Allometry,
    roster: Table,
    ids: list[str],
    plot_area_ha: ArrayLike | None,
    options: TreeOptions,
) -> PlotBiomass:
    """t/ha = Σ m·Dⁿ·Hʳ·ρ^q × stems per hectare / 1000, over each plot's rows."""
    areas = None if plot_area_ha is None else np.broadcast_to(np.asarray(plot_area_ha, float), len(ids))
    trees = read_tree_list(table, plots, roster, ids, areas, options)
    assigned = assign_equations(
        trees, allometry, _form(trees, allometry, options), general=options.general_equation
    )
    height_m, modelled = _heights(trees, assigned)
    sizes = tree_sizes(trees.dbh_cm[trees.counted], height_m, _wood_density(trees, assigned, options))
    t_ha, beyond = trees.stems_ha[trees.counted] / 1000, np.zeros(len(sizes), dtype=bool)
    for _, equation, rows in assigned:
        t_ha[rows] *= equation.mass_kg(sizes[rows])
        beyond[rows] = equation.beyond_range(sizes[rows])
    relative_se = _relative_se(assigned, sizes, t_ha) if allometry.fitted else None
    details = _details(trees, modelled, beyond, len(ids))
    description = {
        "method": "mean tree" if trees.mean_dbh else "each tree",
        "mean_dbh": trees.mean_dbh,
        "fitted": allometry.fitted,
        "pool": _pool(allometry, options),
        "form": ", ".join(dict.fromkeys(equation.form for _, equation, _ in assigned)),
        "equations": [_describe(*each) for each in assigned],
        "relative_se": relative_se,
        "min_dbh_cm": options.min_dbh,
        "trees": len(sizes),
        **trees.left_out,
        "dead_included": int(trees.dead[trees.counted].sum()),
        "modelled_heights": int(modelled.sum()),
        "beyond_range": int(beyond.sum()),
        "beyond_range_share": float(t_ha[beyond].sum() / t_ha.sum()) if beyond.any() else 0.0,
        "empty_plots": [ids[place] for place in np.flatnonzero(details["trees"] == 0)],
        "warnings": [MEAN_TREE_BIAS[trees.mean_dbh]] if trees.mean_dbh else [],
    }
    _tell(trees, description, beyond)
    return PlotBiomass(trees.by_plot(t_ha, len(ids)), relative_se, description, details)


def _details(trees: TreeList, modelled: Rows, beyond: Rows, plots: int) -> dict[str, Any]:
    return {
        "trees": trees.by_plot(np.ones(len(beyond)), plots).astype(int),
        "stems_ha": trees.by_plot(trees.stems_ha[trees.counted], plots).round(1),
        "basal_area_m2_ha": trees.by_plot(trees.basal_area_m2_ha, plots).round(2),
        "modelled_heights": trees.by_plot(modelled, plots).astype(int),
        "beyond_range": trees.by_plot(beyond, plots).astype(int),
        "beyond_range_rows": _rows_by_plot(trees, beyond, plots),
    }


def _curve_heights(trees: TreeList) -> Floats:
    """The counted rows' heights that a curve may learn from: a dead tree has often lost its top."""
    return np.where(trees.dead, np.nan, trees.height_m)[trees.counted]


def _can_have_heights(trees: TreeList) -> bool:
    complete = not np.isnan(trees.height_m[trees.counted]).any()
    return complete or can_fit_heights(trees.dbh_cm[trees.counted], _curve_heights(trees))


def _form(trees: TreeList, allometry: Allometry, options: TreeOptions) -> str | None:
    if options.form or _can_have_heights(trees) or not allometry.fitted:
        return options.form
    if any(equation.r for equation in allometry.chosen().values()):
        log.warning(
            "%s: too few heights were found (see --height), so the equation in DBH alone is used",
            trees.table.path.name,
        )
    return "D"


def _heights(trees: TreeList, assigned: Assigned) -> tuple[Floats, Rows]:
    """The counted rows' heights (1 where none is known or needed), and which come from the curve."""
    measured = trees.height_m[trees.counted]
    missing = np.isnan(measured) & _need(assigned, "r")
    if not missing.any():
        return np.nan_to_num(measured, nan=1.0), missing
    if not _can_have_heights(trees):
        raise InputError(
            f"{trees.table.path}: the equation needs heights, missing in {_name(trees, missing)}, and a "
            f"height curve needs {MIN_HEIGHTS} measured trees. Add heights, set --height, or use an "
            "equation in DBH alone."
        )
    groupings = [trees.place[trees.counted], trees.species.of_row[trees.counted]]
    curve, sigma = fill_heights(trees.dbh_cm[trees.counted], _curve_heights(trees), groupings)
    log.info(
        "%d heights come from a curve, around which measured ones vary by %.0f%%", missing.sum(), 100 * sigma
    )
    return np.where(np.isnan(measured), curve, measured), missing


def _need(assigned: Assigned, exponent: str) -> Rows:
    """The counted rows whose equation has this exponent."""
    return np.asarray(np.any([rows for _, equation, rows in assigned if getattr(equation, exponent)], axis=0))


def _wood_density(trees: TreeList, assigned: Assigned, options: TreeOptions) -> Floats | None:
    needed = _need(assigned, "q")
    if not needed.any():
        if options.wood_density:
            log.warning("--wood-density has no effect: the equation has no term for it")
        return None
    if options.wood_density and (value := columns.number_in(options.wood_density)) is not None:
        if not 0.05 <= value <= 1.5:
            raise InputError(f"--wood-density {value:g}: give it in g/cm³, from 0.05 to 1.5.")
        return np.full(len(needed), value)
    header = trees.table.find(columns.WOOD_DENSITY, options.wood_density)
    density = columns.read_wood_density(trees.table, header)
    trees.table.refuse(
        header, _in_table(trees, needed) & np.isnan(density), "is no wood density, which the equation needs."
    )
    return np.nan_to_num(density[trees.counted], nan=1.0)


def _relative_se(assigned: Assigned, sizes: Floats, t_ha: Floats) -> float:
    """Species' equations are independent. The general one shares their trees, so its error adds in full."""
    variances = {name: equation.variance_of_sum(sizes[rows], t_ha[rows]) for name, equation, rows in assigned}
    se = variances.pop(GENERAL, 0.0) ** 0.5 + sum(variances.values()) ** 0.5
    return float(se / t_ha.sum()) if se else 0.0


def _pool(allometry: Allometry, options: TreeOptions) -> str:
    if options.pool and allometry.pool not in (None, options.pool):
        raise InputError(
            f"--pool {options.pool}: the equation gives {allometry.pool} mass. Leave out --pool."
        )
    return options.pool or allometry.pool or "not stated"


def _describe(species: str, equation: Equation, rows: Rows) -> dict[str, Any]:
    fields = {name: getattr(equation, name) for name in ("form", "m", "n", "r", "q", "formula", "ranges")}
    return {"species": species, **fields, "trees": int(rows.sum())}


def _in_table(trees: TreeList, of_counted: Rows) -> Rows:
    rows = np.zeros_like(trees.counted)
    rows[trees.counted] = of_counted
    return rows


def _name(trees: TreeList, of_counted: Rows) -> str:
    return columns.name_rows(trees.table, _in_table(trees, of_counted))


def _rows_by_plot(trees: TreeList, of_counted: Rows, plots: int) -> list[str]:
    numbers: list[list[str]] = [[] for _ in range(plots)]
    for row in np.flatnonzero(_in_table(trees, of_counted)).tolist():
        numbers[trees.place[row]].append(str(trees.table.row_number(row)))
    return ["; ".join(each) for each in numbers]


def _tell(trees: TreeList, description: dict[str, Any], beyond: Rows) -> None:
    name = trees.table.path.name
    for equation in description["equations"][:10]:
        log.info(
            "%s (kg, cm, m; pool: %s) for %d rows",
            equation["formula"],
            description["pool"],
            equation["trees"],
        )
    for reason, count in trees.left_out.items():
        if count:
            level = logging.INFO if reason in ("dead", "under_min_dbh") else logging.WARNING
            log.log(level, "%s: %d left out: %s", name, count, reason.replace("_", " ").replace("dbh", "DBH"))
    for warning in description["warnings"]:
        log.warning("%s: %s", name, warning)
    if empty := description["empty_plots"]:
        log.warning(
            "%s has no trees for %d plots, which get 0 t/ha: %s", name, len(empty), quoted(empty[:10])
        )
    if beyond.any():
        log.warning(
            "%s: trees beyond the sizes that were weighed: %d, with %.2f%% of the biomass (%s)",
            *(name, beyond.sum(), 100 * description["beyond_range_share"], _name(trees, beyond)),
        )
    if description["relative_se"]:
        log.info(
            "The equation gives the mean biomass a standard error of %.1f%%", 100 * description["relative_se"]
        )
