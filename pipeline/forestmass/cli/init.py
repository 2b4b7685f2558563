"""`forestmass init`."""

from pathlib import Path
from typing import Annotated

import typer

import forestmass


def command(
    folder: Annotated[Path, typer.Argument(help="The folder to write it in.")],
    sample: Annotated[bool, typer.Option("--sample", help="Add the synthetic sample data.")] = False,
) -> None:
    """Write a commented config."""
    forestmass.init(folder, sample=sample)
