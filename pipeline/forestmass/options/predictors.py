"""The options of the predictors besides the imagery."""

from dataclasses import field
from typing import Annotated, Literal

from forestmass.options.marks import Addresses, Mark, Needs, Texts, option_group


@option_group
class PredictorOptions:
    """Terrain, the user's own layers, and what is derived from the bands."""

    heading = "Terrain and layers"

    dem: Annotated[Addresses, "Elevation: a file or a folder of tiles. Repeats.", Mark.RASTER] = field(
        default_factory=list
    )
    layer: Annotated[
        Addresses,
        "A raster of more predictors, as PATH or NAME=PATH; or radar, as stac:palsar, stac:sentinel-1 or JAXA's "
        "bundles. Repeats.",
        Mark.RASTER,
    ] = field(default_factory=list)
    class_layer: Annotated[
        Addresses, "A raster of classes, such as soil, as PATH or NAME=PATH. Repeats.", Mark.RASTER
    ] = field(default_factory=list)
    layer_nodata: Annotated[
        Texts,
        "Fill that layers do not declare, as VALUE or NAME=VALUE; none if all values are real. Repeats.",
    ] = field(default_factory=list)
    continuous: Annotated[str | None, "Names of layers that look like classes, and are quantities."] = None
    topographic_correction: Annotated[
        bool, "Take terrain shading out of the imagery (SCS+C).", Needs("dem")
    ] = False
    dem_nodata: Annotated[
        str | None, "The DEM's fill values that it does not declare, such as 0,-9999; nan if it has none."
    ] = None
    dem_unit: Annotated[
        Literal["m", "ft", "dm", "cm", "mm"] | None, "Unit of the DEM's elevations. Default: metres."
    ] = None
    extra: Annotated[
        str | None, "More predictors, from texture, slavi, plan_curvature, profile_curvature."
    ] = None
