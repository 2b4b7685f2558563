"""The height model: all that turns an ellipsoidal height into a normal one."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import shapely

from forestmass.apps.heights.frame import Frame, reproject
from forestmass.apps.heights.geoid import Geoid
from forestmass.apps.heights.surfaces import Surface
from forestmass.tables.numeric import Floats

KIND = "heights"


@dataclass(frozen=True)
class HeightModel:
    """anomaly = geoid + surface. `control` holds the positions that it was fitted to, `headers` their columns.

    `degrees` is how those were stated to be written, if they were.
    """

    method: str
    frame: Frame
    surface: Surface
    geoid: Geoid | None
    control: Floats
    headers: dict[str, str]
    degrees: str | None = None

    def anomaly(self, positions: Floats) -> Floats:
        """Ellipsoidal minus normal height, in metres. NaN where the geoid does not reach."""
        return geoid_heights(self.geoid, self.frame, positions) + self.surface(self.frame.places(positions))

    def to_dict(self) -> dict[str, Any]:
        geoid = self.geoid and self.geoid.to_dict()
        return vars(self) | {"frame": self.frame.to_dict(), "surface": self.surface.to_list(), "geoid": geoid}

    @classmethod
    def from_dict(cls, body: dict[str, Any]) -> Self:
        model = cls(
            body["method"],
            Frame.from_dict(body["frame"]),
            Surface.from_list(body["surface"]),
            None if body["geoid"] is None else Geoid.from_dict(body["geoid"]),
            np.array(body["control"], float),
            dict(body["headers"]),
            body.get("degrees"),
        )
        np.asarray_chkfinite(model.anomaly(model.control))  # proves that the parts fit together
        return model


def geoid_heights(geoid: Geoid | None, frame: Frame, positions: Floats) -> Floats:
    """The geoid at positions of the frame; zero without one."""
    if geoid is None:
        return np.zeros(len(positions))
    return geoid.at(reproject(positions, frame.crs, frame.lon_lat_crs))


def outside_km(frame: Frame, control: Floats, positions: Floats) -> Floats:
    """How far each position lies outside the convex hull of `control`, to the metre."""
    hull = shapely.multipoints(frame.places(control)).convex_hull
    distance = shapely.distance(hull, shapely.points(frame.places(positions)))
    return np.asarray(distance * frame.radius_km).round(3)
