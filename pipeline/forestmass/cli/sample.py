"""`forestmass sample`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import forestmass
from forestmass.cli.options import ConfigFlag, with_options
from forestmass.options.groups import (
    EngineOptions,
    MaskOptions,
    PlotOptions,
    SourceOptions,
)


@with_options(SourceOptions, MaskOptions, PlotOptions, EngineOptions)
def command(
    out: Annotated[Path, typer.Option(help="The .csv or .xlsx file to write.")],
    config: ConfigFlag = None,
    **options: Any,
) -> None:
    """Write the predictors at the plots."""
    forestmass.sample(config, out=out, **options)
