"""The options of the `heights` commands. Nothing heavy is imported here: `--help` reads this module."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from forestmass.options.groups import Recipe


@dataclass(frozen=True, kw_only=True)
class PointOptions:
    """How a table of points is read. Columns with usual names are found unasked."""

    columns: Annotated[
        str | None, "Names for the columns of a file with no header, such as id,lon,lat,ellipsoidal_height."
    ] = None
    lon: Annotated[str | None, "The column of longitudes."] = None
    lat: Annotated[str | None, "The column of latitudes."] = None
    easting: Annotated[str | None, "The column of eastings (Y in Gauss-Krüger)."] = None
    northing: Annotated[str | None, "The column of northings (X in Gauss-Krüger)."] = None
    crs: Annotated[
        str | None, "CRS of the coordinates, or local. Plane ones need one for a geoid or grid."
    ] = None
    ellipsoidal_height: Annotated[str | None, "The column of GNSS heights."] = None
    sheet: Annotated[str | None, "The sheet of an Excel file."] = None


@dataclass(frozen=True, kw_only=True)
class HeightFitOptions(PointOptions):
    """How the height anomaly is fitted and judged."""

    normal_height: Annotated[str | None, "The column of levelled heights."] = None
    anomaly: Annotated[str | None, "The column of ellipsoidal minus normal heights, in place of the two."] = (
        None
    )
    point_id: Annotated[str | None, "The column of point names."] = None
    check: Annotated[Path | None, "Separate check points, with the same columns."] = None
    check_sheet: Annotated[str | None, "The sheet of an Excel file of check points."] = None
    geoid: Annotated[
        Path | None, "A geoid grid to fit on top of: GeoTIFF, GTX, or text (lat lon height)."
    ] = None
    method: Annotated[str | None, "One surface, such as quadratic. Default: the best by held-out error."] = (
        None
    )
    recipe: Annotated[Recipe, "paper runs the GNSS study's two schemes instead."] = "robust"
    tolerances: Annotated[
        Literal["plain", "mountain", "recheck"], "Which limits of GB/T 12898 decide the levelling order."
    ] = "plain"
    limit: Annotated[list[str], "Your own limit of k√L mm, as ORDER=k, such as fifth=30. Repeats."] = field(
        default_factory=list
    )
    seed: Annotated[int, "Seed of the folds and of the starting weights."] = 0
