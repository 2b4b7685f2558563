"""The options of the `timber` commands. Nothing heavy is imported here: `--help` reads this module."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from forestmass.options.common import CommandOptions, Seed
from forestmass.options.marks import NEEDED, File, Mark

TimberModelFile = Annotated[File, "The model.json of `timber fit`, or its folder."]
StandsFile = Annotated[File, "A table of stands: dbh, height, density, volume.", Mark.IN_MEMORY]


@dataclass(frozen=True, kw_only=True)
class StandOptions:
    """How a table of stands is read. Columns with usual names are found automatically."""

    dbh: Annotated[str | None, "The column of mean DBH, in cm unless its header says otherwise."] = None
    height: Annotated[str | None, "The column of mean heights, in m."] = None
    density: Annotated[str | None, "The column of stems per hectare."] = None
    volume: Annotated[str | None, "The column of standing volumes, in m³/ha, or in m³ with --area."] = None
    volume_unit: Annotated[str | None, "Such as m3/ha or m3/mu, where the header does not say."] = None
    area: Annotated[str | None, "The column of stand areas (ha), if the volumes are stand totals."] = None
    sheet: Annotated[str | None, "The sheet of an Excel file."] = None


@dataclass(frozen=True, kw_only=True)
class TimberFitOptions(StandOptions, CommandOptions):
    """Fit the outturn rates of felled stands."""

    command = "timber fit"
    stands: StandsFile = field(kw_only=False)
    assortments: Annotated[
        str | None, "The columns of outturn, such as large,medium,small.", Mark.REQUIRED
    ] = NEEDED
    outturn: Annotated[
        Literal["rate", "percent", "volume"] | None,
        "What the assortments' columns hold, where that is unclear.",
    ] = None
    skip_comparisons: Annotated[bool, "Leave out the timber study's four comparisons."] = False
    seed: Seed = 0


@dataclass(frozen=True, kw_only=True)
class TimberTableOptions(CommandOptions):
    """Write an outturn table by DBH and height class."""

    command = "timber table"
    model: TimberModelFile = field(kw_only=False)
    out: Annotated[
        File, "The .csv or .xlsx file to write, or a folder for both.", Mark.OUTPUT, Mark.REQUIRED
    ] = NEEDED
    dbh_step: Annotated[float, "Width of a DBH class, in cm."] = 2.0
    height_step: Annotated[float, "Width of a height class, in m."] = 2.0
    density: Annotated[float | None, "Stems/ha in every class. Default: what is usual at its size."] = None
    volume: Annotated[float | None, "m³/ha in every class. Default: what is usual at its size."] = None


@dataclass(frozen=True, kw_only=True)
class TimberPredictOptions(StandOptions, CommandOptions):
    """Add each assortment's rate and volume to new stands."""

    command = "timber predict"
    model: TimberModelFile = field(kw_only=False)
    stands: StandsFile = field(kw_only=False)
    out: Annotated[File, "The .csv or .xlsx file to write.", Mark.OUTPUT, Mark.REQUIRED] = NEEDED
