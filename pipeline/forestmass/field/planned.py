"""The note that `plan` writes beside each plot, by which its table is known when it comes back filled in."""

import re
from dataclasses import dataclass

import numpy as np

from forestmass.field.survey import Survey
from forestmass_tiles.grid import Array
from forestmass_tiles.ground import positions_m

MOVED_M = 30  # more than a hand-held receiver errs under a canopy
MAX_DISTURBED = 0.1  # of the plan's plots
_NOTE = re.compile(r"balanced (plot|reserve) (\d+) (?:of|for) (\d+) at (-?\d+\.\d+) (-?\d+\.\d+)")


def plan_note(number: int, count: int, lon: float, lat: float, *, reserve: bool = False) -> str:
    """What a plot was in a plan of `count` plots, and where.

    >>> plan_note(7, 45, 100.96, 22.78)
    'balanced plot 7 of 45 at 100.960000 22.780000'
    """
    role = f"reserve {number} for" if reserve else f"plot {number} of"
    return f"balanced {role} {count} at {lon:.6f} {lat:.6f}"


@dataclass(frozen=True)
class Planned:
    """How a survey's rows stand to the plan that they came from. Each array has an entry for each plot."""

    count: int  # the plots of the plan, without its reserves
    deleted: int  # those of them that have no row any more
    reserve: Array
    added: Array  # rows that are in no plan
    moved: Array
    measured: Array

    @property
    def unused(self) -> Array:
        """Reserves that were not needed: they are no part of the sample, and no non-response."""
        result: Array = self.reserve & ~self.measured
        return result

    @property
    def disturbed(self) -> int:
        """How many plots were lost or moved or, if that is more, measured where the plan has none."""
        kept = int((self.measured & ~(self.reserve | self.added | self.moved)).sum())
        return max(self.count, int(self.measured.sum())) - min(kept, self.count)

    @property
    def is_intact(self) -> bool:
        """Whether the measured plots are still spread as they were drawn."""
        return self.disturbed <= MAX_DISTURBED * self.count


def read_planned(survey: Survey) -> Planned | None:
    """None unless most rows bear a plan's note, in a column of any name."""
    table = survey.plots.table
    for header in table.headers:
        notes = [_NOTE.search(cell) for cell in table.text(header)]
        if 2 * sum(map(bool, notes)) > len(notes):
            break
    else:
        return None
    reserve = np.array([note is not None and note[1] == "reserve" for note in notes])
    number, count, lon, lat = np.array(
        [note.groups()[1:] if note else [np.nan] * 4 for note in notes], float
    ).T
    added, planned = np.isnan(number), int(np.nanmax(count))
    shift_m = np.linalg.norm(positions_m(lon, lat) - positions_m(survey.lon, survey.lat), axis=1)
    measured = np.isfinite(survey.plots.observed + survey.lon)
    deleted = planned - len(np.unique(number[~added & ~reserve]))
    return Planned(planned, deleted, reserve, added, shift_m > MOVED_M, measured)
