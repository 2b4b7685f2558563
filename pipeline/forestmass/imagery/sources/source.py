"""What a source of imagery provides, and what it is given."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from forestmass.errors import InputError
from forestmass.field.region import Region
from forestmass.imagery.periods import Period, dates_in
from forestmass.imagery.scene import BANDS, Asset, QualityRule, Scene
from forestmass.imagery.sources.files import File
from forestmass.imagery.sources.stac import Item
from forestmass.notices import warn
from forestmass_tiles.read.raster import Raster, open_raster
from forestmass_tiles.web.access import Access

EXTRA_BANDS = ("rededge1", "rededge2", "rededge3", "nir_broad")
WORDS = {name.replace("_", ""): name for name in (*BANDS, *EXTRA_BANDS)}
_ALIASES = {
    **dict.fromkeys(("nir08", "nir1", "nirnarrow", "nearinfrared"), "nir"),
    "swir16": "swir1",
    "swir22": "swir2",
    "qaaerosol": "srqaaerosol",
}
_REDUCER = re.compile(r"_(median|mean|min|max|mode|first|last|p\d+)$")  # Earth Engine adds these to names
_NUMBERED = re.compile(r"(?:(?:sr)?b|(?:sr|toa)band)0?(\d+a?)")


@lru_cache(maxsize=1024)
def key_of(label: str) -> str:
    """A band's label without the ways that it is spelled.

    >>> [key_of(label) for label in ("SR_B5_median", "B05", "sr_band5", "B8A_20m", "swir16", "QA_PIXEL")]
    ['b5', 'b5', 'b5', 'b8a', 'swir1', 'qapixel']
    """
    plain = re.sub(r"_[126]0m$|[\s_-]", "", _REDUCER.sub("", label.strip().lower()))
    return f"b{found[1]}" if (found := _NUMBERED.fullmatch(plain)) else _ALIASES.get(plain, plain)


@dataclass(frozen=True)
class Hints:
    """What the user says of imagery that does not describe itself, and how and where it is read."""

    bands: Sequence[str] = ()
    scale: float | None = None
    offset: float | None = None
    kind: str | None = None
    sun: tuple[float, float] | None = None
    open: Callable[[str, str | None, Access | None], Raster] = open_raster
    region: Region | None = None
    resolution: float | None = None
    extra: Sequence[str] = ()  # the bands beyond the six that are asked for
    may_lack_swir: bool = False  # no model is fitted or used
    headers_only: bool = False  # no pixel of remote imagery is read


@dataclass(frozen=True)
class Layers:
    """One product's bands by their labels. `asset` opens one, with the scale that its file or Item states."""

    name: str
    labels: Sequence[str]
    asset: Callable[[int], Asset]
    metadata: Sequence[File] = ()
    item: Item | None = None
    is_stack: bool = False

    @property
    def keys(self) -> list[str]:
        """The labels as `key_of` gives them."""
        return [key_of(label) for label in self.labels]

    def find(self, key: str) -> Asset | None:
        """The band with this key, if there is one."""
        found = [at for at, own in enumerate(self.keys) if own == key]
        if len(found) > 1:
            both = " and ".join(self.labels[at] for at in found)
            fix = "Say which to use with --bands" if self.is_stack else "Put them in two folders"
            raise InputError(f"{self.name}: it has a band twice ({both}). {fix}.")
        return self.asset(found[0]) if found else None

    def flags(self, key: str) -> Asset | None:
        """The quality band with this key. One that is named as a mean or a median holds no flags."""
        named = [label for label in self.labels if key_of(label) == key]
        if named and all(re.search(r"_(median|mean|p\d+)$", label, re.IGNORECASE) for label in named):
            warn("imagery.averaged_flags", scene=self.name, band=named[0])
            return None
        found = self.find(key)
        return found and Asset(found.raster, found.band)

    def bands(self, numbers: Mapping[str, str], *, may_lack_swir: bool = False) -> dict[str, Asset]:
        """The bands by our names: labelled with those words, or else with a sensor's `numbers` for them."""
        found = {
            name: asset
            for word, name in WORDS.items()
            if (asset := self.find(word) or (name in numbers and self.find(key_of(numbers[name]))))
        }
        lacking = [name for name in BANDS if name not in found]
        if lacking and may_lack_swir and set(lacking) <= {"swir1", "swir2"}:
            warn("imagery.no_swir", scene=self.name, bands=lacking)
        elif lacking:
            which = ", ".join(f"{name} ({numbers[name]})" if name in numbers else name for name in lacking)
            raise MissingBand(f"{self.name}: missing band {which}. All of {', '.join(BANDS)} are needed.")
        return found


class MissingBand(InputError):
    """A product lacks one of the six bands."""


class Place(NamedTuple):
    """Where a file belongs. Those with one name and folder are one product; `stem` finds its metadata."""

    name: str
    folder: str
    stem: str
    label: str = ""  # its band; empty for a stack, or METADATA


METADATA = "metadata"
UNUSED = Place("", "", "")  # a part of a product that is not read


@dataclass(frozen=True)
class Source:
    """A family of sensors whose scenes may share a composite and a model."""

    family: str
    sensors: tuple[str, ...]
    claims: Callable[[str, set[str]], bool]  # whether a product's name, or its bands' keys, are this family's
    scene: Callable[[Layers, Hints], Scene]
    place: Callable[[File], Place | None] = lambda _: None  # for files that are named in its own way
    uses: Callable[[str, str], bool] = lambda *_: True  # whether a product, by name, needs the band of a key
    dates: Callable[[str], Period | None] = dates_in
    flags: tuple[str, ...] = ()  # the labels of its quality bands
    cloud_rule: QualityRule | None = None  # for the asset of its Items that has the rule's name
    mixed_grids: bool = False  # whether its bands differ in their pixel size
