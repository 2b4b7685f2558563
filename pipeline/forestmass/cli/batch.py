"""`forestmass batch`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import forestmass
from forestmass.cli.options import ConfigFlag, ModelFile, with_options
from forestmass.options.groups import (
    EngineOptions,
    MaskOptions,
    OutputOptions,
    SourceOptions,
)


@with_options(SourceOptions, MaskOptions, OutputOptions, EngineOptions)
def command(
    model: ModelFile,
    out: Annotated[Path, typer.Option(help="The folder for scenes.csv and a folder a scene.")],
    config: ConfigFlag = None,
    **options: Any,
) -> None:
    """Map each scene on its own, and list them in scenes.csv. Exits with 1 if any failed."""
    rows = forestmass.batch(model, out=out, config=config, **options)
    if any(row["status"] == "failed" for row in rows):
        raise typer.Exit(1)
