"""The field data of a change: one entry for each plot, with its value at each of two dates."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from forestmass.errors import InputError
from forestmass.field.plots.dates import YearSpan
from forestmass.field.plots.keys import read_key
from forestmass.field.plots.reading import Plots
from forestmass.field.plots.target import Target, read_target
from forestmass.field.survey import Survey, arrange, extent_of, open_plots, roster_of, with_one_table
from forestmass.field.visits.columns import Visit, find_columns, read_columns
from forestmass.field.visits.rows import NO_ROW, dated, one_row_each, pair_rows, periods_of_rows
from forestmass.options.plots import VisitOptions
from forestmass_tiles.grid import LONLAT, reproject
from forestmass_tiles.grid.ground import positions_m

log = logging.getLogger(__name__)


def read_visits(options: VisitOptions, datum_shift: str | None, spans: Sequence[YearSpan]) -> Survey:
    """Read two columns, rows with dates, or a tree list with two censuses. `spans` are the dates' periods, if given."""
    named = options.target_before or options.target_after
    if named and (options.target or options.trees):
        raise InputError(
            f"--target-before and --target-after take the place of --{'trees' if options.trees else 'target'}. "
            "Leave out one or the other."
        )
    options = with_one_table(options)
    plots, censuses = open_plots(options, datum_shift, need_target=None, repeats=True), None
    extent = extent_of(options, plots)
    if options.trees:
        plots = one_row_each(plots)
        from forestmass.field.trees.change import sum_censuses

        censuses = sum_censuses(options.trees, options.equation, *roster_of(plots, options), options)
        first = Visit(Target("biomass", censuses.before.t_ha, "t/ha", "biomass"), censuses.before.years)
        second = Visit(Target("biomass", censuses.after.t_ha, "t/ha", "biomass"), censuses.after.years)
        plots = plots.measuring(second.target)
    elif pair := find_columns(plots.table, options, spans):
        read_key(plots.table, options.plot_id, options.cluster)  # refuses a repeated id
        first, second = read_columns(plots.table, pair, options, spans, extent)
        plots = plots.measuring((second if pair[1] else first).target)
    else:
        target = read_target(plots.table, options.target, options.unit, options.quantity, extent)
        plots = plots.measuring(target)
        plots, first, second = _from_rows(plots, spans or periods_of_rows(plots))
    observed, years = (
        np.column_stack([first.target.values, second.target.values]),
        np.column_stack([first.years, second.years]),
    )
    plots = replace(plots, observed=np.where(np.isnan(observed[:, 1]), observed[:, 0], observed[:, 1]))
    survey = arrange(plots, options, observed, years, [censuses.before, censuses.after] if censuses else [])
    counts = Counter(map(tuple, np.isfinite(observed).tolist()))
    log.info(
        "%s: %d plots were measured at both dates, %d only before and %d only after",
        *(plots.path.name, counts[True, True], counts[True, False], counts[False, True]),
    )
    return replace(survey, equation_change_se=censuses.change_se_t_ha if censuses else None)


def _from_rows(plots: Plots, spans: Sequence[YearSpan]) -> tuple[Plots, Visit, Visit]:
    """One row for each plot: its later one, if that has a position."""
    places = positions_m(*reproject(plots.crs.to_wkt(), LONLAT, plots.easting, plots.northing))
    later, years = dated(plots, spans)
    pairs = pair_rows(plots, later, years, spans, places)
    first, second = pairs.T
    use_later = (second != NO_ROW) & (np.isfinite(places[second, 0]) | (first == NO_ROW))
    kept = plots.take(np.where(use_later, second, first).tolist())
    counts = Counter(kept.ids)
    ids = [
        name if counts[name] == 1 else f"{name} ({'after' if is_later else 'before'})"
        for name, is_later in zip(kept.ids, use_later, strict=True)
    ]
    values = np.where(pairs == NO_ROW, np.nan, plots.observed[pairs])
    first_visit, second_visit = (
        Visit(
            Target(plots.target, each, plots.unit, plots.quantity),
            np.where(np.isnan(each), np.nan, years[rows]),
        )
        for each, rows in zip(values.T, pairs.T, strict=True)
    )
    return replace(kept, ids=ids), first_visit, second_visit
