"""`forestmass heights`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import forestmass
from forestmass.cli.options import with_options
from forestmass.heights.options import HeightFitOptions, PointOptions

app = typer.Typer(help="Normal heights from GNSS, by way of levelled control points.", no_args_is_help=True)


@app.command()
@with_options(HeightFitOptions)
def fit(
    points: Annotated[
        Path, typer.Argument(help="Control points: lon, lat, ellipsoidal_height, normal_height.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the model, its accuracy and its grid.")],
    **options: Any,
) -> None:
    """Fit the height anomaly to GNSS/levelling points."""
    forestmass.fit_heights(points, out=out, **options)


@app.command()
@with_options(PointOptions)
def convert(
    model: Annotated[Path, typer.Argument(help="The model.json of `heights fit`, or its folder.")],
    points: Annotated[Path, typer.Argument(help="GNSS points: lon, lat, ellipsoidal_height.")],
    out: Annotated[Path, typer.Option(help="The .csv or .xlsx file to write.")],
    **options: Any,
) -> None:
    """Add normal_height to GNSS points."""
    forestmass.convert_heights(model, points, out=out, **options)
