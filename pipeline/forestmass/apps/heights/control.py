"""Points with both a GNSS and a levelled height: their positions, and their height anomaly."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from forestmass.apps.heights.geoid import LARGEST_M
from forestmass.apps.heights.positions import LocalFrame
from forestmass.apps.heights.spacing import first_within
from forestmass.errors import InputError
from forestmass.field.plots.order import content_order
from forestmass.notices import warn
from forestmass.tables import Role, Table
from forestmass.tables.headers import BARE_IDS, BARE_NAMES, POINT_IDS
from forestmass.tables.numeric import Floats

ELLIPSOIDAL = Role(
    "ellipsoidal height", "--ellipsoidal-height",
    ("ellipsoid_height", "ellipsoidal", "ell_height", "h_ell", "hae", "gnss_height", "gps_height", "大地高", "椭球高"),
    "length",
)  # fmt: skip
NORMAL = Role(
    "normal height", "--normal-height",
    ("levelled_height", "leveled_height", "orthometric_height", "orthometric", "正常高", "水准高", "水准高程", "正高"),
    "length",
)  # fmt: skip
ANOMALY = Role(
    "height anomaly",
    "--anomaly",
    ("anomaly", "zeta", "ζ", "geoid_height", "undulation", "高程异常"),
    "length",
)
NAME = Role.of("point name", "--point-id", f"{POINT_IDS} {BARE_IDS} {BARE_NAMES} point station 点名")
SAME_PLACE_KM = 0.001  # closer points are repeats of one mark
# No land is this far from the ellipsoid, so a larger height is in another unit.
HIGHEST_M = 9000


@dataclass(frozen=True)
class LevelledPoints:
    """The points of one file. `rows` are their row numbers in it."""

    path: Path
    rows: NDArray[np.int_]
    names: NDArray[np.str_]
    positions: Floats
    anomaly: Floats

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, kept: NDArray[np.bool_] | list[int]) -> Self:
        parts = ("rows", "names", "positions", "anomaly")
        return replace(self, **{part: getattr(self, part)[kept] for part in parts})

    def where(self, index: int) -> str:
        """A point as messages name it."""
        name = f"row {self.rows[index]}"
        return f"{self.path}: {name}" + (f" ({self.names[index]})" if self.names[index] != name else "")


def read_heights(table: Table, header: str) -> Floats:
    """A column of heights, in metres."""
    heights = table.quantity(header, "m")
    table.refuse(header, np.abs(heights) > HIGHEST_M, "is too large for metres. Put its unit in the header.")
    return heights


def find_anomaly(table: Table, chosen: Mapping[str, str | None]) -> dict[str, str]:
    """The headers that give the anomaly: both heights if the table has them, or else the anomaly itself."""
    roles = {"ellipsoidal_height": ELLIPSOIDAL, "normal_height": NORMAL}
    has_both = all(table.candidates(role) for role in roles.values())
    if chosen["anomaly"] or (
        table.candidates(ANOMALY) and not (has_both or any(chosen[key] for key in roles))
    ):
        roles = {"anomaly": ANOMALY}
    headers = {key: table.find(role, chosen[key]) for key, role in roles.items()}
    if len(set(headers.values())) < len(headers):
        raise InputError(
            f"{table.path}: --ellipsoidal-height and --normal-height name the same column. Change either."
        )
    return headers


def read_levelled(
    table: Table, positions: Floats, headers: Mapping[str, str], point_id: str | None
) -> LevelledPoints:
    """The rows that have a position and an anomaly, sorted by both. `headers` are those of `find_anomaly`."""
    first, *second = headers.values()
    anomaly = read_heights(table, first) - sum(read_heights(table, header) for header in second)
    table.refuse(
        first,
        np.abs(anomaly) > LARGEST_M,
        f"gives a height anomaly beyond ±{LARGEST_M:.0f} m, which no place has. Check the row, and the columns.",
    )
    rows = np.array([table.row_number(index) for index in range(len(table))])
    named = table.column(point_id) if point_id else next(iter(table.candidates(NAME)), None)
    names = table.text(named) if named else [""] * len(table)
    labels = np.array([name or f"row {row}" for name, row in zip(names, rows, strict=True)])
    points = LevelledPoints(table.path, rows, labels, positions, anomaly)
    whole = np.isfinite(anomaly) & np.isfinite(positions).all(axis=1)
    if not whole.any():
        raise InputError(f"{table.path}: no row has both a position and its heights. Fill them in.")
    if not whole.all():
        warn("heights.incomplete", point=points.where(int(whole.argmin())), count=int(sum(~whole)))
    return points.take([row for row in content_order([positions, anomaly]) if whole[row]])


def merge_repeats(points: LevelledPoints, frame: LocalFrame) -> LevelledPoints:
    """Points within a metre of each other become one, or cross-validation would predict each from its twin."""
    first = first_within(frame.places(points.positions), SAME_PLACE_KM / frame.radius_km)
    kept = first == np.arange(len(points))
    if kept.all():
        return points
    gap = np.where(kept, -1, np.abs(points.anomaly - points.anomaly[first]))
    worst = int(gap.argmax())
    row, repeats = int(points.rows[first[worst]]), int(sum(~kept))
    warn("heights.repeats", point=points.where(worst), row=row, gap=float(gap[worst]), count=repeats)
    mean = np.bincount(first, points.anomaly)[first] / np.bincount(first)[first]
    return replace(points, anomaly=mean).take(kept)
