"""The options of the `timber` commands. Nothing heavy is imported here: `--help` reads this module."""

from dataclasses import field
from typing import Annotated, Literal

from forestmass.options.common import CommandOptions, Seed
from forestmass.options.marks import NEEDED, ColumnOf, File, Mark, option_group

TimberModelFile = Annotated[File, "The model.json of `timber fit`, or its folder."]
StandsFile = Annotated[File, "A table of stands: dbh, height, density, volume.", Mark.TABLE]


@option_group
class StandOptions:
    """How a table of stands is read. Columns with usual names are found automatically."""

    heading = "Stands"

    dbh: Annotated[
        str | None, "The column of mean DBH, in cm unless its header says otherwise.", ColumnOf("stands")
    ] = None
    height: Annotated[str | None, "The column of mean heights, in m.", ColumnOf("stands")] = None
    density: Annotated[str | None, "The column of stems per hectare.", ColumnOf("stands")] = None
    volume: Annotated[
        str | None, "The column of standing volumes, in m³/ha, or in m³ with --area.", ColumnOf("stands")
    ] = None
    volume_unit: Annotated[str | None, "Such as m3/ha or m3/mu, where the header does not say."] = None
    area: Annotated[
        str | None, "The column of stand areas (ha), if the volumes are stand totals.", ColumnOf("stands")
    ] = None
    sheet: Annotated[str | None, "The sheet of an Excel file."] = None


@option_group
class TimberFitOptions(StandOptions, CommandOptions):
    """Fit the outturn rates of felled stands."""

    heading = "The fit"
    command = "timber fit"
    usual = "stands assortments out"
    example = "stands.csv --assortments large,medium,small --out timber"
    stands: StandsFile = field(kw_only=False)
    assortments: Annotated[
        str | None, "The columns of outturn, such as large,medium,small.", ColumnOf("stands"), Mark.REQUIRED
    ] = NEEDED
    outturn: Annotated[
        Literal["rate", "percent", "volume"] | None,
        "What the assortments' columns hold, where that is unclear.",
    ] = None
    skip_comparisons: Annotated[bool, "Leave out the timber study's four comparisons."] = False
    seed: Seed = 0


@option_group
class TimberTableOptions(CommandOptions):
    """Write an outturn table by DBH and height class."""

    heading = "Classes"
    command = "timber table"
    usual = "model out"
    example = "timber --out table.xlsx"
    model: TimberModelFile = field(kw_only=False)
    out: Annotated[
        File, "The .csv or .xlsx file to write, or a folder for both.", Mark.OUTPUT, Mark.REQUIRED
    ] = NEEDED
    dbh_step: Annotated[float, "Width of a DBH class, in cm."] = 2.0
    height_step: Annotated[float, "Width of a height class, in m."] = 2.0
    density: Annotated[float | None, "Stems/ha in every class. Default: what is usual at its size."] = None
    volume: Annotated[float | None, "m³/ha in every class. Default: what is usual at its size."] = None


@option_group
class TimberPredictOptions(StandOptions, CommandOptions):
    """Add each assortment's rate and volume to new stands."""

    command = "timber predict"
    usual = "model stands out"
    example = "timber new_stands.csv --out outturn.csv"
    model: TimberModelFile = field(kw_only=False)
    stands: StandsFile = field(kw_only=False)
    out: Annotated[File, "The .csv or .xlsx file to write.", Mark.OUTPUT, Mark.REQUIRED] = NEEDED
