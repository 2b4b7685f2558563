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
    WATER_AT_TIMES = 29  # in only some of the seasons
    OUTSIDE_REGION = 255


# Plain integers: NumPy widens a uint8 array that meets an IntEnum.
MAPPED = Reason.MAPPED.value
MASKED_OUT = tuple(reason for reason in Reason if Reason.NOT_FOREST <= reason < Reason.CLOUD)
NO_DATA = tuple(reason for reason in Reason if Reason.CLOUD <= reason < Reason.OUTSIDE_REGION)

# The colours of flags.tif. The names are in wording/reasons.toml.
COLOURS = {
    Reason.MAPPED: "#b8dcae",
    Reason.OUTSIDE_APPLICABILITY: "#d7301f",
    Reason.NOT_FOREST: "#efe6cf",
    Reason.WATER: "#4a90d9",
    Reason.CLOUD: "#b9bfc7",
    Reason.SHADOW: "#5d636b",
    Reason.SNOW: "#9ee8f0",
    Reason.SATURATED: "#f2c200",
    Reason.CORRECTION_FAILED: "#6a3d9a",
    Reason.MISSING_BAND: "#f08fc0",
    Reason.NO_SCENE: "#222222",
    Reason.NO_DEM: "#8c510a",
    Reason.NO_LAYER: "#ff7f00",
    Reason.WATER_AT_TIMES: "#1b9e9e",
}
