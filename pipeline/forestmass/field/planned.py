"""The note that `plan` writes beside each plot. It lets `run` recognise the table when it comes back filled in."""

import re
from dataclasses import dataclass

import numpy as np

from forestmass.tables import Table
from forestmass_tiles.grid import Array
from forestmass_tiles.grid.ground import positions_m

GPS_ERROR_M = 30  # more than a hand-held receiver errs under a canopy
MAX_DISTURBED = 0.1  # of the plan's plots
_BY_POSITION = " by position"
_NOTE = re.compile(
    r"balanced (plot|reserve) (\d+) (?:of|for) (\d+) at (-?\d+\.\d+) (-?\d+\.\d+)(?: on (\d+\.\d+) ha)?"
)


def plan_note(
    number: int, count: int, lon: float, lat: float, ground_ha: float, *, reserve: bool, by_position: bool
) -> str:
    """A plot's number in a plan of `count` plots, its place, and the area that they were drawn from.

    A plan `by_position` had no predictors to spread its plots over.

    >>> plan_note(7, 45, 100.96, 22.78, 6150, reserve=False, by_position=False)
    'balanced plot 7 of 45 at 100.960000 22.780000 on 6150.00 ha'
    """
    role = f"reserve {number} for" if reserve else f"plot {number} of"
    return (
        f"balanced {role} {count} at {lon:.6f} {lat:.6f} on {ground_ha:.2f} ha" + _BY_POSITION * by_position
    )


@dataclass(frozen=True)
class Planned:
    """A survey's rows, compared with the plan that they came from. Each array has an entry for each plot."""

    count: int  # the plots of the plan, without its reserves
    deleted: int  # those of them that have no row any more
    grounds_ha: Array  # the distinct areas that the notes record; none in a plan from version 0.2
    reserve: Array
    added: Array  # rows that are in no plan
    moved: Array
    measured: Array
    by_position: bool

    @property
    def unused(self) -> Array:
        """Reserves that were not needed: they are no part of the sample, and no non-response."""
        return np.asarray(self.reserve & ~self.measured)

    @property
    def disturbed(self) -> int:
        """How many plots were lost or moved or, if that is more, measured where the plan has none."""
        kept = int((self.measured & ~(self.reserve | self.added | self.moved)).sum())
        return max(self.count, int(self.measured.sum())) - min(kept, self.count)

    @property
    def is_intact(self) -> bool:
        """Whether the measured plots are still spread as they were drawn."""
        return self.disturbed <= MAX_DISTURBED * self.count


def plan_notes(table: Table) -> list[re.Match[str] | None] | None:
    """Each row's note. None unless most rows bear one, in a column of any name."""
    for header in table.headers:
        notes = [_NOTE.search(cell) for cell in table.text(header)]
        if 2 * sum(map(bool, notes)) > len(notes):
            return notes
    return None


def read_planned(table: Table, lon: Array, lat: Array, measured: Array) -> Planned | None:
    """For a table whose plots lie at these places. None if it is no plan's."""
    if not (notes := plan_notes(table)):
        return None
    reserve = np.array([note is not None and note[1] == "reserve" for note in notes])
    number, count, *drawn, ground_ha = np.array(
        [note.groups("nan")[1:] if note else [np.nan] * 5 for note in notes], float
    ).T
    added, planned = np.isnan(number), int(np.nanmax(count))
    moved = np.linalg.norm(positions_m(*drawn) - positions_m(lon, lat), axis=1) > GPS_ERROR_M
    deleted = planned - len(np.unique(number[~added & ~reserve]))
    grounds_ha = np.unique(ground_ha[np.isfinite(ground_ha)])
    by_position = any(_BY_POSITION in note.string for note in notes if note)
    return Planned(
        planned, deleted, grounds_ha, reserve, added, moved, measured & np.isfinite(lon), by_position
    )
