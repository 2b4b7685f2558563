"""The sources of imagery."""

from collections.abc import Iterable


def families_of(sensors: Iterable[str | None]) -> list[str]:
    """The sources that these sensors belong to."""
    return ["Landsat"] if any(sensors) else []
