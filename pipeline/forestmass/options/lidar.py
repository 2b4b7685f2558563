"""The options of lidar."""

from dataclasses import field
from typing import Annotated

from annotated_types import Interval

from forestmass.options.marks import Addresses, Mark, Needs, option_group


@option_group
class LidarOptions:
    """Lidar that samples the region, for the network to learn from."""

    heading = "Lidar"

    lidar: Annotated[
        Addresses,
        "GEDI granules, a table of footprints, or a raster over part of the region; or gedi, to fetch "
        "granules with an Earthdata login (untried against NASA). Repeats.",
        Mark.RASTER,
        Mark.TABLE,
    ] = field(default_factory=list)
    lidar_value: Annotated[
        str | None, "What to read of it: biomass, height, or a name such as agbd or rh98.", Needs("lidar")
    ] = None
    lidar_unit: Annotated[
        str | None, "Its unit, where its file does not say: t/ha, kg/m2, m, ft, cm...", Needs("lidar")
    ] = None
    lidar_nodata: Annotated[
        str | None,
        "A lidar raster's fill values that it does not declare, such as 0; or none.",
        Needs("lidar"),
    ] = None
    lidar_crs: Annotated[
        str | None,
        "CRS of a table of footprints. Longitude and latitude need none.",
        Mark.CRS,
        Needs("lidar"),
    ] = None
    lidar_years: Annotated[
        float, "The most years between a footprint and the imagery.", Interval(gt=0, le=100), Needs("lidar")
    ] = 2.0
