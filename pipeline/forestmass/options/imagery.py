"""The options of the imagery."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Interval

from forestmass.options.marks import Addresses, JoinedBy, Mark, Needs


@dataclass(frozen=True, kw_only=True)
class ImageryOptions:
    """Which scenes are read, and what a stack does not say of itself."""

    imagery: Annotated[
        Addresses,
        "A scene folder, a folder of scenes, a tar bundle or a multi-band raster. Repeats.",
        Mark.ADDRESS,
    ] = field(default_factory=list)
    bands: Annotated[str | None, "A stack's bands in order, such as blue,green,red,nir,swir1,swir2."] = None
    scale: Annotated[
        float | None, "A stack's reflectance = value x scale + offset.", Interval(ge=1e-12, le=1e6)
    ] = None
    offset: Annotated[float | None, "See --scale.", Interval(ge=-1e6, le=1e6), Needs("scale")] = None
    reflectance: Annotated[
        Literal["surface", "toa"] | None, "What a stack holds, where its band names do not say."
    ] = None
    dates: Annotated[
        str | None, "Use only scenes of these dates, as 2015-01-01/2015-03-31.", JoinedBy("/")
    ] = None
    sun_elevation: Annotated[
        float | None,
        "Degrees, for correcting imagery that has no MTL.",
        Interval(ge=0.1, le=90),
        Needs("sun_azimuth"),
    ] = None
    sun_azimuth: Annotated[
        float | None,
        "Degrees from north, for correcting imagery that has no MTL.",
        Interval(ge=-180, le=360),
        Needs("sun_elevation"),
    ] = None
