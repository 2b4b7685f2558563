"""Why a pixel has a value or has none. The numbers are those of flags.tif."""

from enum import IntEnum


class Reason(IntEnum):
    """The state of a pixel. Where several views of it differ, the one with the lowest number is kept."""

    MAPPED = 0
    OUTSIDE_APPLICABILITY = 1  # mapped, but unlike any plot
    NOT_FOREST = 10
    WATER = 11
    CLOUD = 20
    SHADOW = 21
    SNOW = 22
    SATURATED = 23
    CORRECTION_FAILED = 24
    MISSING_BAND = 25
    NO_SCENE = 26
    NO_DEM = 27
    NO_LAYER = 28
    OUTSIDE_REGION = 255


# Plain integers: NumPy widens a uint8 array that meets an IntEnum.
MAPPED = Reason.MAPPED.value
MASKED_OUT = tuple(reason for reason in Reason if Reason.NOT_FOREST <= reason < Reason.CLOUD)
NO_DATA = tuple(reason for reason in Reason if Reason.CLOUD <= reason < Reason.OUTSIDE_REGION)

# The words for plots.csv and legends, and the colour in flags.tif.
LEGEND = {
    Reason.MAPPED: ("mapped", "#b8dcae"),
    Reason.OUTSIDE_APPLICABILITY: ("outside the area of applicability", "#d7301f"),
    Reason.NOT_FOREST: ("masked out: not forest", "#efe6cf"),
    Reason.WATER: ("masked out: water", "#4a90d9"),
    Reason.CLOUD: ("cloud", "#b9bfc7"),
    Reason.SHADOW: ("cloud shadow", "#5d636b"),
    Reason.SNOW: ("snow", "#9ee8f0"),
    Reason.SATURATED: ("saturated", "#f2c200"),
    Reason.CORRECTION_FAILED: ("too shaded to correct", "#6a3d9a"),
    Reason.MISSING_BAND: ("no value in a band", "#f08fc0"),
    Reason.NO_SCENE: ("outside the imagery", "#222222"),
    Reason.NO_DEM: ("no value in the DEM", "#8c510a"),
    Reason.NO_LAYER: ("no value in a layer", "#ff7f00"),
}
