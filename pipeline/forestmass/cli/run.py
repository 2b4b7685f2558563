"""`forestmass run`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import forestmass
from forestmass.cli.options import Config, with_options
from forestmass.options.groups import (
    DesignOptions,
    EngineOptions,
    FitOptions,
    MaskOptions,
    OutputOptions,
    PlotOptions,
    SourceOptions,
)


@with_options(
    SourceOptions, MaskOptions, PlotOptions, FitOptions, DesignOptions, OutputOptions, EngineOptions
)
def command(
    config: Config = None,
    out: Annotated[Path | None, typer.Option(help="The folder to write.")] = None,
    **options: Any,
) -> None:
    """Train on the plots, map the region and estimate its total."""
    forestmass.run(config, out=out, **options)
