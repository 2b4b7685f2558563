"""`forestmass train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import forestmass
from forestmass.cli.options import with_options
from forestmass.options.groups import (
    FitOptions,
    TargetOptions,
)


@with_options(TargetOptions, FitOptions)
def command(
    table: Annotated[Path, typer.Argument(help="A table with the target and the features.")],
    out: Annotated[Path, typer.Option(help="The folder for model.json.")],
    **options: Any,
) -> None:
    """Fit a model to any table."""
    forestmass.train(table, out=out, **options)
