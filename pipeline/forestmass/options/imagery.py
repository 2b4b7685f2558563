"""The options of the imagery."""

from dataclasses import field
from typing import Annotated, Literal

from annotated_types import Interval

from forestmass.options.marks import Addresses, JoinedBy, Mark, Needs, Texts, option_group

DEFAULT_VIEWS = 7


@option_group
class ImageryOptions:
    """Which scenes are read, and what a stack does not say of itself."""

    heading = "Imagery"

    imagery: Annotated[
        Addresses,
        "stac:landsat, stac:sentinel-2 or stac:hls to search a catalogue; or a product's folder or bundle, "
        "a folder of them, a STAC items.json or a multi-band raster. Repeats.",
        Mark.RASTER,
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
    season: Annotated[
        Texts,
        "NAME=FROM/TO: a composite of its own, with features such as NAME_nir. In a change, at both dates. Repeats.",
    ] = field(default_factory=list)
    catalog: Annotated[
        str | None,
        "Where stac: searches: planetary-computer (the default), earth-search, or a STAC API's URL.",
    ] = None
    max_cloud: Annotated[
        float | None, "Leave out STAC Items with more than this percentage of cloud.", Interval(ge=0, le=100)
    ] = None
    views: Annotated[
        str | None,
        f"Clear views a pixel takes, least cloudy scenes first, or all. Default: {DEFAULT_VIEWS}, or the model's.",
    ] = None
    skip_scene: Annotated[Texts, "The id of a scene to leave out. Repeats."] = field(default_factory=list)
    requester_pays: Annotated[bool, "Read files whose transfer is charged to your AWS account."] = False
    blend_sensors: Annotated[bool, "Allow Landsat, Sentinel-2 and HLS in one composite."] = False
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

    @property
    def periods(self) -> dict[str, str | None]:
        """The period of each date, as it was typed. The name of a lone date is empty."""
        return {"": self.dates}
