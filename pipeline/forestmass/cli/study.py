"""`forestmass study`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import forestmass
from forestmass.cli.options import with_options
from forestmass.options.groups import FitOptions, TargetOptions


@with_options(TargetOptions, FitOptions)
def command(
    table: Annotated[Path, typer.Argument(help="A table with the target and the features.")],
    out: Annotated[Path, typer.Option(help="The folder for the tables, the figures and model.json.")],
    epochs: Annotated[int, typer.Option(help="The epoch limit of the compared networks.")] = 15_000,
    workers: Annotated[int | None, typer.Option(help="Processes. Default: all cores.")] = None,
    **options: Any,
) -> None:
    """Run the Pu'er study's comparisons on your plots."""
    forestmass.study(table, out=out, epochs=epochs, workers=workers, **options)
