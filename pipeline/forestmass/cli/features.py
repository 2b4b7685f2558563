"""`forestmass features`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import forestmass
from forestmass.cli.options import ConfigFlag, with_options
from forestmass.options.groups import (
    EngineOptions,
    MaskOptions,
    SourceOptions,
)


@with_options(SourceOptions, MaskOptions, EngineOptions)
def command(
    out: Annotated[Path, typer.Option(help="The GeoTIFF to write.")],
    config: ConfigFlag = None,
    **options: Any,
) -> None:
    """Write the predictors as the named bands of a GeoTIFF."""
    forestmass.write_features(config, out=out, **options)
