"""The coordinates that points are given in, and the small flat frame that surfaces are fitted in."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pyproj import CRS

from forestmass.apps.heights.geoid import near
from forestmass.tables.numeric import Floats
from forestmass_tiles import grid

KM_PER_DEGREE = 111.2
# Points no wider than this share of their length say nothing of the slope across them.
LEAST_WIDTH = 0.005


@dataclass(frozen=True)
class Frame:
    """Positions are (longitude, latitude) or (easting, northing) in `crs`, which is None for a site's own grid.

    Places are positions less `centre`, at `km_per_unit` on each axis, in units of `radius_km`.
    """

    crs: str | None
    centre: Floats
    km_per_unit: Floats
    radius_km: float

    @classmethod
    def around(cls, positions: Floats, crs: str | None) -> Self:
        """The frame centred on these positions. It holds across longitude 180."""
        if in_degrees(crs):
            positions = np.column_stack([near(positions[:, 0], positions[0, 0]), positions[:, 1]])
            km_per_unit = KM_PER_DEGREE * np.array([np.cos(np.radians(positions[:, 1].mean())), 1])
        else:
            km_per_unit = np.full(2, (CRS(crs).axis_info[0].unit_conversion_factor if crs else 1) / 1000)
        radius_km = float(np.linalg.norm(positions.std(axis=0) * km_per_unit))
        return cls(crs, positions.mean(axis=0), km_per_unit, radius_km or 1.0)

    def places(self, positions: Floats) -> Floats:
        offsets = positions - self.centre
        if in_degrees(self.crs):
            offsets[:, 0] = near(offsets[:, 0], 0)
        return offsets * self.km_per_unit / self.radius_km

    @property
    def lon_lat_crs(self) -> str:
        """Longitude and latitude on the frame's own datum, so that no datum shift comes into a height."""
        return str(CRS(self.crs).geodetic_crs)

    def to_dict(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_dict(cls, body: dict[str, Any]) -> Self:
        centre, km_per_unit = (np.array(body[key], float).reshape(2) for key in ("centre", "km_per_unit"))
        return cls(body["crs"], centre, km_per_unit, float(body["radius_km"]))


def in_degrees(crs: str | None) -> bool:
    return crs is not None and CRS(crs).is_geographic


def reproject(positions: Floats, source: str | None, target: str | None) -> Floats:
    """Positions in another CRS, east first in both."""
    if source == target:
        return positions
    assert source and target
    return np.column_stack(grid.reproject(source, target, *positions.T))


def on_one_line(places: Floats) -> bool:
    """Whether the places span no area.

    >>> on_one_line(np.array([[0, 0], [1, 1], [3, 3.001]]))
    True
    """
    length, width = np.linalg.svd(places - places.mean(axis=0), compute_uv=False)
    return bool(width <= LEAST_WIDTH * length)
