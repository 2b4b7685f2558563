"""The sources of imagery. A new sensor is a module that makes a `Source`, and an entry of SOURCES."""

from collections.abc import Iterable

from forestmass.imagery.sources.hls import HLS
from forestmass.imagery.sources.landsat import LANDSAT
from forestmass.imagery.sources.sentinel2 import SENTINEL2
from forestmass.imagery.sources.source import Source, key_of
from forestmass.imagery.sources.stack import STACK

SOURCES = (HLS, SENTINEL2, LANDSAT, STACK)  # the first that claims a product reads it
FLAG_LABELS = tuple(label for source in SOURCES for label in source.flags)
FLAG_KEYS = frozenset(map(key_of, FLAG_LABELS))


def source_of(name: str, labels: Iterable[str] = ()) -> Source:
    """The source that a product's name tells, or else its bands' labels."""
    keys = set(map(key_of, labels))
    return next((s for told in (set(), keys) for s in SOURCES if s.claims(name, told)), STACK)


def families_of(sensors: Iterable[str | None]) -> list[str]:
    """The families that these sensors belong to."""
    names = set(sensors)
    return [source.family for source in SOURCES if names & set(source.sensors)]
