"""What the module of each sensor family implements, and the types that it is given."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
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
BANDS_BY_KEY = {name.replace("_", ""): name for name in (*BANDS, *EXTRA_BANDS)}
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
    """A band's label in one canonical spelling.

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
    may_lack_swir: bool = False  # true where no model is fitted or used
    headers_only: bool = False  # no pixel of remote imagery is read


@dataclass(frozen=True)
class Product:
    """One product's bands by their labels. `asset` opens the n-th, with the scale that its file or Item states."""

    name: str
    labels: Sequence[str]
    asset: Callable[[int], Asset]
    metadata: File | None = None
    item: Item | None = None
    is_stack: bool = False  # all its bands are in one file

    @property
    def keys(self) -> list[str]:
        """The labels as `key_of` gives them."""
        return [key_of(label) for label in self.labels]

    def keeping(self, kept: Iterable[bool]) -> "Product":
        """The product with only some of its bands. The others lose their labels, so that nothing finds them."""
        return replace(
            self, labels=[label if keep else "" for label, keep in zip(self.labels, kept, strict=True)]
        )

    def find(self, key: str) -> Asset | None:
        """The band with this key, if there is one."""
        found = [at for at, own in enumerate(self.keys) if own == key]
        if len(found) > 1:
            both = " and ".join(self.labels[at] for at in found)
            fix = "Say which to use with --bands" if self.is_stack else "Put them in two folders"
            raise InputError(f"{self.name}: it has a band twice ({both}). {fix}.")
        return self.asset(found[0]) if found else None

    def flags(self, key: str) -> Asset | None:
        """The quality band with this key. None if its name says that it is a mean or a median of flags."""
        named = [label for label in self.labels if key_of(label) == key]
        if named and all(re.search(r"_(median|mean|p\d+)$", label, re.IGNORECASE) for label in named):
            warn("imagery.averaged_flags", scene=self.name, band=named[0])
            return None
        return self.find(key)

    def bands(self, numbers: Mapping[str, str], *, may_lack_swir: bool = False) -> dict[str, Asset]:
        """The bands by common name, such as nir. Each is found by that name, or else by its label in `numbers`."""
        found = {
            name: asset
            for key, name in BANDS_BY_KEY.items()
            if (asset := self.find(key) or (name in numbers and self.find(key_of(numbers[name]))))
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


class FileRole(NamedTuple):
    """Which product a file belongs to, and as what. Files with the same name and folder are one product."""

    name: str
    folder: str
    stem: str  # shared with the product's metadata file
    label: str = ""  # its band; empty for a stack, or METADATA


METADATA = "metadata"
UNUSED = FileRole("", "", "")  # a part of a product that is not read


@dataclass(frozen=True)
class SensorFamily:
    """Sensors whose scenes may share a composite and a model, and how their products are read."""

    name: str
    sensors: tuple[str, ...]
    claims: Callable[[str, set[str]], bool]  # whether a product's name, or its bands' keys, are this family's
    scene: Callable[[Product, Hints], Scene]
    role_of: Callable[[File], FileRole | None] = lambda _: None  # for files that are named in its own way
    uses: Callable[[str, str], bool] = lambda *_: True  # given a product's name and a band's key
    dates: Callable[[str], Period | None] = dates_in  # from a product's name
    flags: tuple[str, ...] = ()  # the labels of its quality bands
    cloud_rule: QualityRule | None = None  # of its main cloud band, which is a STAC asset of the rule's name
    mixed_grids: bool = False  # whether its bands differ in their pixel size


def dates_by_day_of_year(pattern: re.Pattern[str], name: str) -> Period | None:
    """The day in a name, from a pattern's groups `year` and `day`. Without a match, any dates that it holds."""
    if found := pattern.search(name):
        day = date(int(found["year"]), 1, 1) + timedelta(int(found["day"]) - 1)
        return day, day
    return dates_in(name)


def overpass_of(satellite: str | int | None, dates: Period | None) -> str | None:
    """A name for one satellite's scenes of one day. None if either is unknown."""
    return f"{satellite} {dates[0]}" if satellite and dates and dates[0] == dates[1] else None
