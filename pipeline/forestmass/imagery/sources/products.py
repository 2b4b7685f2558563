"""Landsat sensors and products, as tables, and what a file's name says."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from forestmass.imagery.scene import QualityRule
from forestmass.reasons import Reason

LEVEL2_SCALE, LEVEL2_OFFSET = 2.75e-5, -0.2


@dataclass(frozen=True)
class Sensor:
    """`radsat` holds the QA_RADSAT bits of the six bands, and that of hidden terrain or dropped pixels."""

    name: str
    numbers: tuple[int, ...]
    radsat: int


OLI = Sensor("OLI", (2, 3, 4, 5, 6, 7), 0b1000_0111_1110)
ETM = Sensor("ETM+", (1, 2, 3, 4, 5, 7), 0b0010_0101_1111)
TM = Sensor("TM", ETM.numbers, ETM.radsat)
SENSORS = {4: TM, 5: TM, 7: ETM, 8: OLI, 9: OLI}

# Quality bands: (reason, bits that must all be set). The first rule that matches stands.
# QA_PIXEL's own "clear" bit is set on shadows too, so it is not used.
Rules = tuple[tuple[Reason, int], ...]
OLD_BQA = "BQA before Collection 1"  # the same file name, with other bits
QUALITY: dict[str, Rules] = {
    "QA_PIXEL": (
        (Reason.NO_SCENE, 1 << 0),
        (Reason.CLOUD, 1 << 1),  # dilated
        (Reason.CLOUD, 1 << 2),  # cirrus
        (Reason.CLOUD, 1 << 3),
        (Reason.SHADOW, 1 << 4),
        (Reason.SNOW, 1 << 5),
        (Reason.WATER, 1 << 7),
    ),
    "BQA": (
        (Reason.NO_SCENE, 1 << 0),
        (Reason.CLOUD, 1 << 4),
        (Reason.CLOUD, 3 << 11),  # cirrus, shadow and snow count at high confidence
        (Reason.SHADOW, 3 << 7),
        (Reason.SNOW, 3 << 9),
        (Reason.SATURATED, 1 << 2),
        (Reason.SATURATED, 1 << 3),
        (Reason.MISSING_BAND, 1 << 1),
    ),
    OLD_BQA: (
        (Reason.NO_SCENE, 1 << 0),
        (Reason.CLOUD, 3 << 14),
        (Reason.CLOUD, 3 << 12),  # cirrus
        (Reason.SNOW, 3 << 10),
        (Reason.WATER, 3 << 4),
        (Reason.MISSING_BAND, 1 << 1),
        (Reason.MISSING_BAND, 1 << 2),
    ),
}
RADSAT = "QA_RADSAT"
QUALITY_LABELS = ("QA_PIXEL", "BQA", RADSAT)


def quality_rule(label: str, sensor: Sensor | None) -> QualityRule:
    """The rule of a Landsat quality band. No product's flags are zero, which exports write as fill."""
    if label == RADSAT:
        bits = [1 << bit for bit in range(16) if (sensor.radsat if sensor else 0xFFFF) >> bit & 1]
        return QualityRule(label, tuple((Reason.SATURATED, bit, bit) for bit in bits))
    return QualityRule(
        label, ((Reason.NO_SCENE, 0xFFFF, 0), *((why, bits, bits) for why, bits in QUALITY[label]))
    )


_PRODUCT_ID = re.compile(
    r"L[COTEM]0(?P<satellite>\d)_(?P<level>L[12][A-Z]{2})_\d{6}_(?P<date>\d{8})_\d{8}_(?P<collection>\d\d)_\w\w",
    re.IGNORECASE,
)
_SCENE_ID = re.compile(
    r"L[COTEM](?P<satellite>\d)\d{6}(?P<year>(?:19|20)\d\d)(?P<day>\d{3})[A-Z]{3}\d\d", re.IGNORECASE
)
_EARTH_ENGINE_ID = re.compile(r"L[COTE]0(?P<satellite>\d)_\d{6}_\d{8}(?!\d)", re.IGNORECASE)
_DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?!\d)")
_YEAR = re.compile(r"(?<![a-zA-Z\d])(19[89]\d|20[0-4]\d)(?![a-zA-Z\d])")


@dataclass(frozen=True)
class Product:
    """What a USGS product id says. Ids from before the collections give no level."""

    id: str
    satellite: int
    level: str = ""
    collection: int = 0

    @property
    def sensor(self) -> Sensor | None:
        """None for MSS, which Landsat 4 and 5 carried too."""
        return None if self.id[1] in "Mm" else SENSORS.get(self.satellite)


def product_of(name: str) -> Product | None:
    """The product whose id is in a file's name.

    >>> product_of("LC09_L2SP_010065_20220129_20220131_02_T1_SR_B4.TIF").satellite
    9
    """
    if found := _PRODUCT_ID.search(name):
        return Product(found[0], int(found["satellite"]), found["level"].upper(), int(found["collection"]))
    return Product(found[0], int(found["satellite"])) if (found := _SCENE_ID.search(name)) else None


def satellite_of(name: str) -> int | None:
    """The satellite that a USGS id, or the shorter one of Earth Engine, names."""
    found = _PRODUCT_ID.search(name) or _SCENE_ID.search(name) or _EARTH_ENGINE_ID.search(name)
    return int(found["satellite"]) if found else None


def dates_of(name: str) -> tuple[date, date] | None:
    """The first and last day that a name allows: one day, or a whole year.

    >>> dates_of("composite_2008.tif")
    (datetime.date(2008, 1, 1), datetime.date(2008, 12, 31))
    """
    if found := _SCENE_ID.search(name):
        day = date(int(found["year"]), 1, 1) + timedelta(int(found["day"]) - 1)
        return day, day
    if found := _DAY.search(name):
        with suppress(ValueError):
            day = date(*map(int, found.groups()))
            return day, day
    years = [int(year) for year in _YEAR.findall(name)]
    return (date(min(years), 1, 1), date(max(years), 12, 31)) if years else None
