"""Units, and how headers spell them."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cache

from forestmass.errors import InputError


@dataclass(frozen=True)
class Unit:
    """A unit's usual name, what it measures, and its size among the units of that kind.

    `substance` is "biomass", "carbon" or "co2e" where the spelling says what is weighed, as "t C/ha" does.
    """

    name: str
    kind: str
    size: float
    substance: str | None = None


# kind: {usual name: (size, other spellings)}. Case is ignored, so Mg is here as mg.
_SIMPLE: dict[str, dict[str, tuple[float, str]]] = {
    "length": {
        "mm": (0.001, "毫米"),
        "cm": (0.01, "厘米 公分"),
        "dm": (0.1, "分米"),
        "m": (1, "米 metre metres meter meters masl"),
        "km": (1000, "千米 公里"),
        "in": (0.0254, "inch inches 英寸"),
        "ft": (0.3048, "feet foot 英尺"),
    },
    "mass": {
        "g": (0.001, "克"),
        "kg": (1, "千克 公斤"),
        "t": (1000, "mg tonne tonnes ton tons metricton metrictons 吨"),
        "short ton": (907.18474, "shortton shorttons"),
        "lb": (0.45359237, "lbs"),
    },
    "area": {
        "cm2": (1e-4, "平方厘米"),
        "m2": (1, "sqm 平方米 平米"),
        "ha": (1e4, "hm2 hectare hectares 公顷"),
        "km2": (1e6, "平方千米 平方公里"),
        "mu": (1e4 / 15, "亩 667m2"),
        "acre": (4046.8564224, "ac acres"),
        "ft2": (0.3048**2, "sqft"),
    },
    "volume": {
        "cm3": (1e-6, "cc 立方厘米"),
        "dm3": (0.001, "立方分米"),
        "m3": (1, "立方米"),
        "ft3": (0.3048**3, "cuft"),
    },
    "stems": {"stems": (1, "trees n 株 棵")},
    "share": {"%": (0.01, "pct percent"), "fraction": (1, "")},
    "angle": {"degrees": (1, "° deg degree dd 度")},
}
_PLOT = dict.fromkeys(("plot", "subplot", "quadrat", "样地", "样方"), Unit("plot", "plot", 1))
_RATIOS = {
    "mass per area": ("mass", "area"),
    "mass per plot": ("mass", "plot"),
    "volume per area": ("volume", "area"),
    "stems per area": ("stems", "area"),
    "area per area": ("area", "area"),
    "wood density": ("mass", "volume"),
}
_ABBREVIATIONS = {"kgh": "kgha", "tph": "stemsha", "sph": "stemsha", "tpa": "stemsacre"}
_SUBSTANCES = {
    "co2e": r"co2(?:equivalents?|eq|e|当量)?|二氧化碳(?:当量)?",
    "carbon": r"carbon|c|碳",
    "biomass": r"drymatter|dm|dw|干重|干物质",
}
REPEAT_SUFFIX = re.compile(r" #\d+$")  # added to a header that the file has more than once: "dbh #2"
_TOKEN = re.compile(r"[a-z0-9]+|[%°]|[^\W_]")
_BRACKETS = re.compile(r"[(\[【]([^()\[\]【】]*)[)\]】]")
_LOOSE_MASS = re.compile(r"(?<=[\W_])(kg|lb|t(?= ?/))[\W_].*|(千克|公斤|吨).*", re.IGNORECASE)
_PER_AREA_PREFIX = re.compile(r"每(亩|公顷)|(亩|公顷)均?(?=[^\W_])")


def words(text: str) -> list[str]:
    """The words of a header in lower case. Each Chinese character is one."""
    return _TOKEN.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text)).casefold())


def key(text: str) -> str:
    """A spelling without its case, spaces, punctuation and full-width forms.

    >>> key(" Plot_ＩＤ ")
    'plotid'
    """
    return "".join(words(text))


@cache
def _units() -> dict[str, Unit]:
    """Every unit, by the `key` of each of its spellings."""
    simple = {
        spelling: Unit(name, kind, size)
        for kind, units in _SIMPLE.items()
        for name, (size, others) in units.items()
        for spelling in (name, *others.split())
    }
    ratios = {
        spelling: Unit(f"{top.name}/{bottom.name}", kind, top.size / bottom.size)
        for kind, kinds in _RATIOS.items()
        for above, top in simple.items()
        for below, bottom in (simple | _PLOT).items()
        if (top.kind, bottom.kind) == kinds
        # No kg/cm2: its key is also that of "kg C m-2", which is carbon per square metre.
        and (top.kind, bottom.name) != ("mass", "cm2")
        # A ton an acre is short in the United States, and metric elsewhere.
        and not (above in ("ton", "tons") and bottom.name in ("acre", "ft2"))
        for spelling in (above + below, f"{above}{below}1", f"{above}per{below}", f"{above}每{below}")
    }
    return ratios | simple | {short: ratios[spelling] for short, spelling in _ABBREVIATIONS.items()}


def _spelled(spelling: str) -> Unit | None:
    """The unit that a key spells. A substance may follow the mass (tC/ha) or the whole unit (t/ha C)."""
    if unit := _units().get(spelling):
        return unit
    for substance, pattern in _SUBSTANCES.items():
        for word in re.finditer(rf"(?:of)?(?:{pattern})", spelling):
            before, after = spelling[: word.start()], spelling[word.end() :]
            lead, unit = _units().get(before), _units().get(before + after)
            if lead and unit and lead.kind.startswith("mass") and unit.kind.startswith("mass"):
                return replace(unit, substance=substance)
    return None


def lookup(text: str) -> Unit | None:
    """The unit that `text` spells, if any.

    >>> lookup("Mg·hm⁻²").name, lookup("t CO₂e/ha").substance
    ('t/ha', 'co2e')
    """
    return _spelled(key(text))


def parse(text: str) -> Unit:
    """The unit that a user has stated."""
    if unit := lookup(text):
        return unit
    raise InputError(f"'{text}' is not a known unit. Write it as t/ha, kg/ha, t/mu, m3/ha, kg, cm, m or %.")


@dataclass(frozen=True)
class Heading:
    """A header taken apart: the key of its name, its unit, and any bracketed remark that is no unit."""

    name: str
    unit: Unit | None
    remark: str


@cache
def split_header(header: str) -> Heading:
    """Take a header apart.

    >>> heading = split_header("生物量/(t·hm⁻²)")
    >>> heading.name, heading.unit.name
    ('生物量', 't/ha')
    """
    text = unicodedata.normalize("NFKC", header).strip()
    prefix = _PER_AREA_PREFIX.match(text)
    text = text[prefix.end() :] if prefix else text
    name, unit = _split_suffix(_BRACKETS.sub(" ", text))
    remarks = []
    for bracketed in _BRACKETS.findall(text):
        if found := lookup(re.sub(r"^.*[,;:]|^in ", "", bracketed)):
            unit = found
        else:
            remarks.append(bracketed)
    if (unit is None or unit.kind == "area") and (mass := _LOOSE_MASS.search(_BRACKETS.sub(" ", text))):
        unit = None
        remarks.append(mass[0])
    if prefix and (unit or "株" in name):
        per_area = lookup((unit.name if unit else "株") + (prefix[1] or prefix[2]))
        unit = replace(per_area, substance=unit.substance if unit else None) if per_area else unit
    elif prefix:
        unit = lookup(prefix[1] or prefix[2])
    return Heading(name, unit, ", ".join(remarks))


def _split_suffix(text: str) -> tuple[str, Unit | None]:
    """The name and the longest unit that ends a header, or else stands plainly within it (agb_kg_ha_dry)."""
    tokens = words(text)
    for end in range(len(tokens), 0, -1):
        rest = "".join(tokens[end:])
        for start in range(end):
            name, spelling = "".join(tokens[:start]), "".join(tokens[start:end])
            if (unit := _spelled(spelling)) and _is_plainly_unit(unit, name, spelling, rest):
                return name.removesuffix("per") + rest or spelling, unit
    return "".join(tokens), None


def _is_plainly_unit(unit: Unit, name: str, spelling: str, rest: str) -> bool:
    """Whether `spelling`, between `name` and `rest` in a header, is a unit and not a part of the name."""
    if "/" in unit.name:
        return True
    # A lone "t" is a name, and so is a word that happens to end in 度 or 株 (经度, 单株).
    if not name or spelling in ("度", "株", "n", "tc", "gc"):
        return False
    return not rest or spelling in ("mm", "cm", "ft") or bool(re.fullmatch(r"(19|20)\d\d", rest))


def ratios_in(text: str) -> list[Unit]:
    """The units such as t/亩 that a text mentions."""
    found = []
    for above, below in re.findall(
        r"((?:[^\W_]+ )?[^\W_]+) ?[/·] ?(?=([^\W_]+))", unicodedata.normalize("NFKC", text)
    ):
        tops, bottoms = words(above), words(below)
        spellings = ("".join(tops[-i:] + bottoms[:j]) for i in (3, 2, 1) for j in (3, 2, 1))
        found += [unit for spelling in spellings if (unit := _spelled(spelling)) and "/" in unit.name][:1]
    return found


def looks_like_unit(remark: str) -> bool:
    """Whether a header's remark is meant as a unit, as "t/0.06 ha" and "0.1 m" are and "dry" is not."""
    tokens = words(remark)
    return (
        "/" in remark
        or "斤" in remark
        or (
            len(tokens) <= 4
            and any(_units().get(token) for token in tokens if token not in ("in", "n", "度", "株"))
        )
    )
