"""`forestmass timber`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import forestmass
from forestmass.cli.options import with_options
from forestmass.timber.options import ClassOptions, StandOptions, TimberFitOptions

app = typer.Typer(help="Timber outturn: what share of a stand becomes each assortment.", no_args_is_help=True)

Model = Annotated[Path, typer.Argument(help="The model.json of `timber fit`, or its folder.")]
Stands = Annotated[Path, typer.Argument(help="A table of stands: dbh, height, density, volume.")]


@app.command()
@with_options(TimberFitOptions)
def fit(
    stands: Stands,
    assortments: Annotated[str, typer.Option(help="The columns of outturn, such as large,medium,small.")],
    out: Annotated[Path, typer.Option(help="The folder for the model, its accuracy and the comparisons.")],
    **options: Any,
) -> None:
    """Fit the outturn rates of felled stands."""
    forestmass.fit_timber(stands, assortments=assortments, out=out, **options)


@app.command()
@with_options(StandOptions)
def predict(
    model: Model,
    stands: Stands,
    out: Annotated[Path, typer.Option(help="The .csv or .xlsx file to write.")],
    **options: Any,
) -> None:
    """Add each assortment's rate and volume to new stands."""
    forestmass.predict_timber(model, stands, out=out, **options)


@app.command()
@with_options(ClassOptions)
def table(
    model: Model,
    out: Annotated[Path, typer.Option(help="The .csv or .xlsx file to write, or a folder for both.")],
    **options: Any,
) -> None:
    """Write an outturn table by DBH and height class."""
    forestmass.timber_table(model, out=out, **options)
