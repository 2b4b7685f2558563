"""The options of the `heights` commands. Nothing heavy is imported here: `--help` reads this module."""

from dataclasses import field
from typing import Annotated, Literal

from forestmass.options.common import CommandOptions, RecipeName, Seed
from forestmass.options.marks import NEEDED, Also, ColumnOf, File, Mark, Texts, option_group


@option_group
class PointOptions:
    """How a table of points is read. Columns with usual names are found automatically."""

    heading = "Points"

    columns: Annotated[
        str | None, "Names for the columns of a file with no header, such as id,lon,lat,ellipsoidal_height."
    ] = None
    lon: Annotated[str | None, "The column of longitudes.", ColumnOf("points")] = None
    lat: Annotated[str | None, "The column of latitudes.", ColumnOf("points")] = None
    easting: Annotated[str | None, "The column of eastings (Y in Gauss-Krüger).", ColumnOf("points")] = None
    northing: Annotated[str | None, "The column of northings (X in Gauss-Krüger).", ColumnOf("points")] = None
    crs: Annotated[
        str | None,
        "CRS of the coordinates, or local. Plane ones need one for a geoid or grid.",
        Mark.CRS,
        Also("points_crs"),
    ] = None
    degrees: Annotated[
        Literal["decimal", "dms"] | None, "Whether 22.4712 is decimal degrees, or 22 degrees 47 min 12 s."
    ] = None
    ellipsoidal_height: Annotated[str | None, "The column of GNSS heights.", ColumnOf("points")] = None
    sheet: Annotated[str | None, "The sheet of an Excel file."] = None


@option_group
class HeightFitOptions(PointOptions, CommandOptions):
    """Fit the height anomaly to GNSS/levelling points."""

    heading = "The fit"
    command = "heights fit"
    usual = "points check geoid out"
    example = "control.csv --check check.csv --out heights"
    points: Annotated[File, "Control points: lon, lat, ellipsoidal_height, normal_height.", Mark.TABLE] = (
        field(kw_only=False)
    )
    normal_height: Annotated[str | None, "The column of levelled heights.", ColumnOf("points")] = None
    anomaly: Annotated[
        str | None, "The column of ellipsoidal minus normal heights, in place of the two.", ColumnOf("points")
    ] = None
    point_id: Annotated[str | None, "The column of point names.", ColumnOf("points")] = None
    check: Annotated[File, "Separate check points, with the same columns.", Mark.TABLE] = None
    check_sheet: Annotated[str | None, "The sheet of an Excel file of check points."] = None
    geoid: Annotated[File, "A geoid grid to fit on top of: GeoTIFF, GTX, or text (lat lon height)."] = None
    method: Annotated[str | None, "One surface, such as quadratic. Default: the best by held-out error."] = (
        None
    )
    recipe: Annotated[RecipeName, "paper runs the GNSS study's two schemes instead."] = "robust"
    tolerances: Annotated[
        Literal["plain", "mountain", "recheck"], "Which limits of GB/T 12898 decide the levelling order."
    ] = "plain"
    limit: Annotated[Texts, "Your own limit of k√L mm, as ORDER=k, such as fifth=30. Repeats."] = field(
        default_factory=list
    )
    seed: Seed = 0


@option_group
class HeightConvertOptions(PointOptions, CommandOptions):
    """Add normal_height to GNSS points."""

    command = "heights convert"
    usual = "model points out"
    example = "heights new_points.csv --out converted.csv"
    model: Annotated[File, "The model.json of `heights fit`, or its folder."] = field(kw_only=False)
    points: Annotated[File, "GNSS points: lon, lat, ellipsoidal_height.", Mark.TABLE] = field(kw_only=False)
    out: Annotated[File, "The .csv or .xlsx file to write.", Mark.OUTPUT, Mark.REQUIRED] = NEEDED
