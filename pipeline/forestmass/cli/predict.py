"""`forestmass predict`."""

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
    out: Annotated[Path, typer.Option(help="The folder for a map, or the file for a table.")],
    table: Annotated[Path | None, typer.Option(help="A table of features, in place of rasters.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of an Excel table.")] = None,
    config: ConfigFlag = None,
    **options: Any,
) -> None:
    """Map a model and estimate its total, or add its predictions to a table."""
    forestmass.predict(model, out=out, table=table, sheet=sheet, config=config, **options)
