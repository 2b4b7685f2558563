"""The sensor families that can be read. A new one is a module that makes a `SensorFamily`, listed in FAMILIES."""

from collections.abc import Iterable

from forestmass.imagery.sources.hls import HLS
from forestmass.imagery.sources.landsat import LANDSAT
from forestmass.imagery.sources.sentinel2 import SENTINEL2
from forestmass.imagery.sources.source import SensorFamily, key_of
from forestmass.imagery.sources.stack import STACK

FAMILIES = (HLS, SENTINEL2, LANDSAT, STACK)  # the first that claims a product reads it
FLAG_LABELS = tuple(label for family in FAMILIES for label in family.flags)
FLAG_KEYS = frozenset(map(key_of, FLAG_LABELS))


def family_of(name: str, labels: Iterable[str] = ()) -> SensorFamily:
    """The family that claims a product by its name alone, or else by its bands' labels."""
    keys = set(map(key_of, labels))
    return next((each for known in (set(), keys) for each in FAMILIES if each.claims(name, known)), STACK)


def families_of(sensors: Iterable[str | None]) -> list[str]:
    """The names of the families that these sensors belong to."""
    names = set(sensors)
    return [family.name for family in FAMILIES if names & set(family.sensors)]
