"""`allometry fit` and `allometry plots`: from weighed trees to an equation, and from it to plot biomass."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from forestmass.field.survey import parse_size
from forestmass.field.trees import tree_plots
from forestmass.field.trees.allometry import GENERAL, KIND, Allometry
from forestmass.field.trees.biomass import PlotBiomass, read_tree_plots, sum_plots
from forestmass.field.trees.equation_choice import load_allometry
from forestmass.field.trees.tree_columns import Labels
from forestmass.field.trees.tree_equation import SIZES, EquationFit
from forestmass.field.trees.weighed_trees import WeighedTrees, as_allometry, fit_species, read_weighed_trees
from forestmass.network.accuracy import forestry_statistics, score
from forestmass.options.entry import command
from forestmass.options.marks import options_of
from forestmass.options.outputs import output_file, output_folder
from forestmass.options.trees import AllometryFitOptions, PlotBiomassOptions, WeighedOptions
from forestmass.stored import write_model
from forestmass.tables import Table, read_table, write_table
from forestmass.tables.results import as_columns, with_results

log = logging.getLogger(__name__)

ROSTER_ID = replace(tree_plots.PLOT, flag="--plot-id")
SOME_ID = replace(ROSTER_ID, synonyms=("id", "编号", "name", "名称"))


@command(AllometryFitOptions)
def fit_allometry(options: AllometryFitOptions) -> Allometry:
    """Fit every form to weighed trees.

    Writes `model.json`, `equations.csv`, `residuals.csv` (each tree's predictions) and `residuals.png`.
    """
    from forestmass.report.allometry_figures import draw_residuals

    settings = {name: getattr(options, name) for name in options_of(WeighedOptions)}
    weighed = read_weighed_trees(read_table(options.trees, sheet=settings.pop("sheet")), **settings)
    fits = fit_species(weighed)
    allometry = as_allometry(weighed, fits)
    rows = [_row(weighed, species, fit, fit is forms[0]) for species, forms in fits.items() for fit in forms]
    with output_folder(options, ["model.json"]) as stage:
        write_model(stage / "model.json", KIND, allometry.to_dict())
        write_table(stage / "equations.csv", as_columns(rows))
        write_table(stage / "residuals.csv", _residuals(weighed, fits[GENERAL]))
        draw_residuals(stage / "residuals.png", weighed.sizes, weighed.mass_kg, allometry.equations[GENERAL])
    for species, (best, *others) in fits.items():
        log.info(
            "%s: %s (kg, cm, m), with a held-out error of %s",
            "All trees" if species == GENERAL else species,
            best.equation.formula,
            " against ".join(f"{fit.held_out_log_rmse:.1%} ({fit.equation.form})" for fit in (best, *others)),
        )
    if weighed.pool is None:
        log.warning("The header does not say what was weighed. Set --pool above-ground or whole-tree.")
    return allometry


def _row(trees: WeighedTrees, species: str, fit: EquationFit, best: bool) -> dict[str, Any]:
    equation, own = fit.equation, trees.of_species(species)
    assert equation.covariance is not None
    weighed, predicted = trees.mass_kg[own], equation.mass_kg(trees.sizes[own])
    errors = np.sqrt(np.diag(equation.covariance)) * [equation.m, 1, 1, 1]
    fitted, held_out = score(weighed, predicted), score(weighed, fit.held_out_kg)
    return {
        **{name: getattr(equation, name) for name in ("form", "m", "n", "r", "q")},
        "species": species,
        "best": "yes" if best else "no",
        "pool": trees.pool,
        "trees": len(weighed),
        **{f"se_{name}": error for name, error in zip("mnrq", errors, strict=True)},
        "m_lognormal": fit.m_lognormal,
        "log_sigma": fit.log_sigma,
        "held_out_log_rmse": fit.held_out_log_rmse,
        "held_out_r2": held_out["r2"],
        "held_out_rmse_kg": held_out["rmse"],
        **{
            f"held_out_{name}": v
            for name, v in forestry_statistics(weighed, fit.held_out_kg, fit.parameters).items()
        },
        "fit_r2": fitted["r2"],
        "fit_rmse_kg": fitted["rmse"],
        **{
            f"{end}_{size}": limit
            for size in SIZES[:2]
            for end, limit in zip(("min", "max"), equation.ranges.get(size, [None, None]), strict=True)
        },
    }


def _residuals(trees: WeighedTrees, fits: list[EquationFit]) -> dict[str, Any]:
    used = (True, trees.with_height, trees.with_density)
    return {
        "row": [trees.table.row_number(index) for index in np.flatnonzero(trees.rows).tolist()],
        **{name: size for name, size, use in zip(SIZES, trees.sizes.T, used, strict=True) if use},
        "weighed_kg": trees.mass_kg,
        **{f"predicted_{fit.equation.form}_kg": fit.equation.mass_kg(trees.sizes).round(3) for fit in fits},
        **{f"held_out_{fit.equation.form}_kg": fit.held_out_kg.round(3) for fit in fits},
    }


@command(PlotBiomassOptions)
def plot_biomass(options: PlotBiomassOptions) -> PlotBiomass:
    """Write a table of plots with their `biomass` in t/ha.

    `plots` is the roster, whose columns are passed on. Without it, the plots are those that `trees` names.
    """
    settings, plots, plot_id, sheet = options, options.plots, options.plot_id, options.sheet
    if plots is None:
        settings = replace(
            settings, tree_plot_id=settings.tree_plot_id or plot_id, tree_sheet=settings.tree_sheet or sheet
        )
    area_ha = np.prod(parse_size(options.plot_size)) / 1e4 if options.plot_size else None
    allometry = load_allometry(options.equation)
    table = read_table(options.trees, sheet=settings.tree_sheet)
    labels = read_tree_plots(table, settings)
    roster, ids = _own_roster(table, labels) if plots is None else _read_roster(plots, plot_id, sheet)
    result = sum_plots(table, labels, allometry, roster, ids, area_ha, settings)
    ours = {"biomass": result.t_ha.round(4), **result.details}
    with output_file(options) as stage:
        write_table(stage, with_results(roster, ours))
    log.info("%s: %d plots, with a mean of %.1f t/ha", options.out, len(ids), result.t_ha.mean())
    return result


def _read_roster(path: str | Path, plot_id: str | None, sheet: str | None) -> tuple[Table, list[str]]:
    roster = read_table(path, sheet=sheet)
    return roster, roster.text(roster.find(ROSTER_ID if roster.candidates(ROSTER_ID) else SOME_ID, plot_id))


def _own_roster(table: Table, plots: Labels) -> tuple[Table, list[str]]:
    """The plots that a table names. With one row a plot, it is its own roster, coordinates and all."""
    tree_plots.refuse_near_twins(table, plots)
    if len(plots.names) == len(table):
        return table, plots.names
    log.info("Without --plots, a plot that has no row in %s is missing from the result", table.path.name)
    return Table(table.path, {"plot_id": plots.names}, range(len(plots.names))), plots.names
