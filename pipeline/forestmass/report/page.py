"""report.html: one offline file that a forester can hand on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from forestmass.tables.writing import Column


def write_report(
    folder: Path,
    summary: Mapping[str, Any],
    training: Mapping[str, Any],
    plots: Mapping[str, Column] | None,
    zones: Mapping[str, Column] | None,
    language: str,
) -> None:
    """Write the page and its figures into `folder`, which already holds the rasters."""
