"""Landsat's metadata (MTL) file, as text, XML or JSON. Keys stay in groups, as Level 2 repeats those of Level 1."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from xml.etree.ElementTree import ParseError, fromstring

from forestmass.errors import InputError

MTL = re.compile(r"(?:^|_)MTL\.(txt|xml|json)$", re.IGNORECASE)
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
    if open_groups:  # it is truncated, perhaps in the middle of a number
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
                groups = {
                    group: {key: str(value) for key, value in keys.items()}
                    for group, keys in dict(*json.loads(content).values()).items()
                }
            else:
                groups = parse_text(content.decode("utf-8-sig", "replace"))
            if not groups:
                raise ValueError("it holds no metadata")
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError, ParseError) as error:
            raise InputError(f"{name}: the MTL is damaged ({error}). Download it again.") from error
        return cls(name, groups)

    def get(self, key: str) -> str | None:
        """The value of a key: the product's own, and not that of its Level-1 source."""
        names = sorted(self.groups, key=lambda name: name.startswith("LEVEL1"))
        return next((self.groups[name][key] for name in names if key in self.groups[name]), None)

    @property
    def is_surface(self) -> bool:
        """Whether the product is Level 2."""
        return (self.get("PROCESSING_LEVEL") or "").startswith("L2")

    @property
    def sun(self) -> tuple[float, float]:
        """Elevation and azimuth, in degrees."""
        elevation, azimuth = (self._number(self.get(key), key) for key in ("SUN_ELEVATION", "SUN_AZIMUTH"))
        return elevation, azimuth

    def factors(self, band: int) -> tuple[float, float]:
        """Scale and offset from counts to reflectance; at Level 1 that is (M·DN + A) / sin(sun elevation)."""
        names = ("LEVEL2_SURFACE_REFLECTANCE_PARAMETERS",) if self.is_surface else _LEVEL1_GROUPS
        group = next((self.groups[name] for name in names if name in self.groups), {})
        scale, offset = (
            self._number(group.get(f"REFLECTANCE_{kind}_BAND_{band}"), "reflectance factors")
            for kind in ("MULT", "ADD")
        )
        if scale <= 0:
            raise InputError(f"{self.name}: band {band} was not calibrated. Use another scene.")
        sine = 1 if self.is_surface else math.sin(math.radians(self.sun[0]))
        if sine <= 0:
            raise InputError(f"{self.name}: the sun was below the horizon. Use a daytime scene.")
        return scale / sine, offset / sine

    def _number(self, text: str | None, what: str) -> float:
        with suppress(ValueError):
            if math.isfinite(number := float(text or "")):
                return number
        raise InputError(
            f"{self.name}: the MTL has no {what}. Fetch this scene's Collection 2 version from USGS."
        )
