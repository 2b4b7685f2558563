"""The tables and console lines of `allometry fit`."""

import logging
from typing import Any

import numpy as np

from forestmass.field.trees.allometry import GENERAL
from forestmass.field.trees.equation import SIZES, EquationFit
from forestmass.field.trees.weighed import WeighedTrees
from forestmass.network.accuracy import forestry_statistics, score
from forestmass.notices import warn
from forestmass.tables.results import as_columns
from forestmass.tables.writing import Column

log = logging.getLogger(__name__)


def equation_columns(trees: WeighedTrees, fits: dict[str, list[EquationFit]]) -> dict[str, Column]:
    """Every equation with its errors and statistics."""
    return as_columns(
        [_row(trees, species, fit, fit is forms[0]) for species, forms in fits.items() for fit in forms]
    )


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


def residual_columns(trees: WeighedTrees, fits: list[EquationFit]) -> dict[str, Any]:
    """Each weighed tree, as each form predicts it."""
    used = (True, trees.with_height, trees.with_density)
    return {
        "row": [trees.table.row_number(index) for index in np.flatnonzero(trees.rows).tolist()],
        **{name: size for name, size, use in zip(SIZES, trees.sizes.T, used, strict=True) if use},
        "weighed_kg": trees.mass_kg,
        **{f"predicted_{fit.equation.form}_kg": fit.equation.mass_kg(trees.sizes).round(3) for fit in fits},
        **{f"held_out_{fit.equation.form}_kg": fit.held_out_kg.round(3) for fit in fits},
    }


def announce_equations(trees: WeighedTrees, fits: dict[str, list[EquationFit]]) -> None:
    """Print each species' best equation."""
    for species, (best, *others) in fits.items():
        log.info(
            "%s: %s (kg, cm, m), with a held-out error of %s",
            "All trees" if species == GENERAL else species,
            best.equation.formula,
            " against ".join(f"{fit.held_out_log_rmse:.1%} ({fit.equation.form})" for fit in (best, *others)),
        )
    if trees.pool is None:
        warn("trees.no_pool")
