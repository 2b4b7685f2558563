"""Plot biomass at the two censuses of one tree list."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from forestmass.decision import ask_with_results
from forestmass.errors import InputError
from forestmass.field.trees import censuses
from forestmass.field.trees.allometry import Allometry
from forestmass.field.trees.biomass import (
    PlotBiomass,
    allometry_of,
    describe_mean,
    equation_error,
    sum_census,
)
from forestmass.field.trees.censuses import CensusColumn
from forestmass.field.trees.inventory import Inventory, open_inventory
from forestmass.field.trees.keys import Roster
from forestmass.options.marks import split
from forestmass.options.trees import TreeOptions
from forestmass.tables.numeric import Floats, RowMask


@dataclass(frozen=True)
class Censuses:
    """Both censuses, with each plot's years; NaN where those are unknown.

    `change_se_t_ha` is the standard error that the equation, which both share, gives the plots' mean change.
    """

    before: PlotBiomass
    after: PlotBiomass
    years_before: Floats
    years_after: Floats
    change_se_t_ha: float | None


def sum_censuses(
    trees: Path,
    equation: Path | str | None,
    roster: Roster,
    plot_area_ha: ArrayLike | None,
    options: TreeOptions,
) -> Censuses:
    """As `sum_plots`, at the list's two censuses, or at the two that --census names."""
    allometry = allometry_of(equation, options)
    return ask_with_results(
        lambda chosen: _sum_both(open_inventory(trees, roster, chosen), allometry, plot_area_ha, chosen),
        options,
        lambda both: f"from [{describe_mean(both.before)}] to [{describe_mean(both.after)}]",
    )


def _sum_both(
    inventory: Inventory, allometry: Allometry | None, plot_area_ha: ArrayLike | None, options: TreeOptions
) -> Censuses:
    both = _two_censuses(inventory, _census_column(inventory), options.census)
    before, after = (sum_census(inventory, rows, allometry, plot_area_ha, options) for rows in both)
    if before.description["form"] != after.description["form"] and "D" in (
        each.description["form"] for each in (before, after)
    ):
        # One census lacks heights. A change of equation must not pass for growth.
        alike = replace(options, form="D")
        before, after = (sum_census(inventory, rows, allometry, plot_area_ha, alike) for rows in both)
    slopes = dict(after.gradients)
    for species, (own, gradient) in before.gradients.items():
        slopes[species] = own, slopes.get(species, (own, 0.0))[1] - gradient
    dates = next((column for column in reversed(inventory.censuses) if column.dated), None)
    years_before, years_after = (_years(inventory, dates, rows) for rows in both)
    return Censuses(before, after, years_before, years_after, equation_error(slopes) if slopes else None)


def _census_column(inventory: Inventory) -> CensusColumn:
    """The column by which plots were visited twice or, for two samples of different plots, that has two values."""
    found = [census for census in inventory.censuses if census.visits.any()]
    if found := found or [census for census in inventory.censuses if census.labels.names[1:]]:
        return found[0]
    raise InputError(
        f"{inventory.table.path}: no column tells two censuses apart. Name it with --census-column."
    )


def _two_censuses(inventory: Inventory, census: CensusColumn, chosen: str | None) -> tuple[RowMask, RowMask]:
    """The earlier rows and the later. A plot's only visit joins the census to which it is nearer in time."""
    table, plots = inventory.table, inventory.plots.labels
    censuses.refuse_unlabelled(table, census, in_order=chosen is None)
    if chosen is not None:
        if len(set(names := split(chosen))) != 2:
            raise InputError(f"--census {chosen}: name the earlier census and the later, as in 2008,2018.")
        earlier, later = map(census.rows_of, names)
        if (earlier & later).any():  # they seemed to be one census, and are stated to be two
            census = replace(census, visits=census.trips)
            earlier, later = map(census.rows_of, names)
        if (earlier & later).any() or np.mean(census.order[earlier]) > np.mean(census.order[later]):
            raise InputError(f"--census {chosen}: name two different censuses, with the earlier first.")
        for rows in (earlier, later):
            censuses.check_one_visit(table, census, rows)
        return earlier, later
    visits, last = census.visits, census.last_visits
    if last.max() != 1 and (len(np.unique(census.order)) != 2 or census.trips.any()):
        raise InputError(
            f"{table.path}: column '{census.header}' does not hold just two censuses. Name the earlier and "
            "the later with --census, as in 2008,2018."
        )
    paired = last == 1
    middle = (
        np.median(census.order[paired & (visits == 0)]) / 2 + np.median(census.order[visits == 1]) / 2
        if paired.any()
        else np.unique(census.order).mean()
    )
    of_plot = np.bincount(plots.of_row, census.order) / np.bincount(plots.of_row)
    later = np.where(paired, visits == 1, of_plot[plots.of_row] > middle)
    return ~later, later


def _years(inventory: Inventory, dates: CensusColumn | None, rows: RowMask) -> Floats:
    """Each plot's mean date among these rows."""
    years = dates.order if dates else np.full(len(rows), np.nan)
    known, plots = rows & (inventory.place >= 0) & np.isfinite(years), len(inventory.roster.ids)
    sums, counts = (np.bincount(inventory.place[known], weights, plots) for weights in (years[known], None))
    means: Floats = np.divide(sums, counts, out=np.full(plots, np.nan), where=counts > 0)
    return means.round(6)
