"""A tree list whose rows are put on their plots, before any of them is read as a tree."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from forestmass.field.trees import censuses, columns, keys, sites, stocking, tags
from forestmass.field.trees.censuses import CensusColumn
from forestmass.field.trees.columns import Indices, Rows
from forestmass.field.trees.keys import Roster, TreePlots
from forestmass.field.trees.status import STATUS
from forestmass.options.trees import TreeOptions
from forestmass.tables import Table, read_table

_OF_TREES = r"specie|genus|family|taxon|status|dead|live|sub ?plot|\bsubp\b|quadrat|crew|observer|树种|调查员"


@dataclass(frozen=True)
class Inventory:
    """A tree list whose rows are on their plots, with all its censuses. `codes` is of `codes_by_column`."""

    table: Table
    codes: dict[str, set[str]]
    plots: TreePlots
    roster: Roster
    place: Indices
    censuses: list[CensusColumn]

    def take(self, rows: Rows) -> "Inventory":
        """These rows alone, as one census."""
        if rows.all():
            return self
        table = self.table.take(np.flatnonzero(rows).tolist())
        plots = replace(self.plots, labels=self.plots.labels.take(rows))
        return replace(self, table=table, plots=plots, place=self.place[rows], censuses=[])


def open_inventory(path: Path, roster: Roster | None, options: TreeOptions) -> Inventory:
    """Put each row on its plot. With no roster, the plots are those that the list names."""
    table = read_table(path, sheet=options.tree_sheet)
    codes, plots = columns.codes_by_column(table), keys.read_plots(table, roster, options)
    census_headers = [
        h for h in censuses.census_columns(table, codes, options.census_column) if h not in plots.key
    ]
    ids = [header for header in tags.id_columns(table, options.tree_id) if header not in plots.key]
    stems = tags.read_tags(table, plots.labels, ids)
    found = censuses.read_censuses(table, plots.labels, census_headers, stems)
    if not options.unique_plot_ids:
        dates = (
            censuses.census_columns(table, codes, None) if options.census_column == "none" else census_headers
        )
        known = {*dates, *ids, *_described(table, options)}
        sites.refuse_hidden_sites(
            table, plots, ids, stems, [header for header in codes if header not in known]
        )
    roster = roster or keys.own_roster(table, plots)
    return Inventory(table, codes, plots, roster, keys.place_on_roster(table, plots, roster, options), found)


def _described(table: Table, options: TreeOptions) -> list[str]:
    """The columns that describe a tree, or a part of a plot."""
    roles = (columns.DBH_OR_MEAN, columns.HEIGHT, columns.SPECIES, STATUS, stocking.STEMS, stocking.EXPANSION)
    named = {options.dbh, options.height, options.species, options.status, options.plot_area}
    return [
        header
        for header in table.headers
        if header in named
        or table.unit(header)
        or any(role.matches(header) for role in roles)
        or columns.header_says(header, _OF_TREES)
    ]
