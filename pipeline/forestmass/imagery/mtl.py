"""USGS metadata in its three forms. Keys stay in their groups: a Level-2 file repeats them for Level 1."""

import json
import math
from dataclasses import dataclass
from xml.etree.ElementTree import ParseError, fromstring

from forestmass.errors import InputError

Groups = dict[str, dict[str, str]]
_LEVEL1_GROUPS = ("LEVEL1_RADIOMETRIC_RESCALING", "RADIOMETRIC_RESCALING")


def parse_text(text: str) -> Groups:
    """Groups of the `KEY = value` form.

    >>> parse_text('GROUP = A\\n  SENSOR_ID = "TM"\\nEND_GROUP = A')
    {'A': {'SENSOR_ID': 'TM'}}
    """
    groups: Groups = {}
    open_groups: list[str] = []
    for line in text.splitlines():
        key, equals, value = (part.strip() for part in line.partition("="))
        if key == "GROUP":
            open_groups.append(value)
        elif key == "END_GROUP":
            del open_groups[-1:]
        elif equals and open_groups:
            groups.setdefault(open_groups[-1], {})[key] = value.strip('"')
    if open_groups:  # a cut could have fallen inside a number
        raise ValueError(f"it ends inside the group {open_groups[-1]}")
    return groups


@dataclass(frozen=True)
class Mtl:
    """One scene's metadata."""

    name: str
    groups: Groups

    @classmethod
    def parse(cls, name: str, content: bytes) -> "Mtl":
        """From the bytes of an MTL.txt, MTL.xml or MTL.json."""
        try:
            if name.lower().endswith(".xml"):
                groups = {
                    group.tag: {key.tag: key.text or "" for key in group} for group in fromstring(content)
                }
            elif name.lower().endswith(".json"):
                groups = dict(*json.loads(content).values())
            else:
                groups = parse_text(content.decode("utf-8-sig", "replace"))
        except (ValueError, TypeError, AttributeError, ParseError) as error:
            raise InputError(f"{name}: the MTL is damaged ({error}). Download it again.") from error
        return cls(name, groups)

    def get(self, key: str) -> str | None:
        """The first value of a key: the product's own groups come before those of its Level-1 source."""
        return next((group[key] for group in self.groups.values() if key in group), None)

    @property
    def is_surface(self) -> bool:
        """Whether the product is Level 2."""
        return (self.get("PROCESSING_LEVEL") or "").startswith("L2")

    @property
    def sun(self) -> tuple[float, float]:
        """Elevation and azimuth, in degrees."""
        return self._number(self.get("SUN_ELEVATION"), "sun"), self._number(self.get("SUN_AZIMUTH"), "sun")

    def factors(self, band: int) -> tuple[float, float]:
        """Scale and offset from counts to reflectance; at Level 1 that is (M·DN + A) / sin(sun elevation)."""
        names = ("LEVEL2_SURFACE_REFLECTANCE_PARAMETERS",) if self.is_surface else _LEVEL1_GROUPS
        group = next((self.groups[name] for name in names if name in self.groups), {})
        scale, offset = (
            self._number(group.get(f"REFLECTANCE_{kind}_BAND_{band}"), "reflectance factors")
            for kind in ("MULT", "ADD")
        )
        sine = 1 if self.is_surface else math.sin(math.radians(self.sun[0]))
        if sine <= 0:
            raise InputError(f"{self.name}: the sun was below the horizon. Use a daytime scene.")
        return scale / sine, offset / sine

    def _number(self, text: str | None, what: str) -> float:
        try:
            return float(text or "")
        except ValueError as error:
            raise InputError(
                f"{self.name}: the MTL has no {what}. Fetch this scene's Collection 2 version from USGS."
            ) from error
