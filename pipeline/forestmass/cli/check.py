"""`forestmass check`."""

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
    out: Annotated[Path | None, typer.Option(help="As for run; nothing is written.")] = None,
    **options: Any,
) -> None:
    """Check all inputs of a run, in seconds."""
    forestmass.check(config, out=out, **options)
