"""The measured value that a model learns: its column, its unit and whether it is believable."""

import logging
import re
from dataclasses import dataclass

import numpy as np

from forestmass.errors import InputError, Problems
from forestmass.field.plots.sizes import Extent
from forestmass.notices import assume, phrase, warn
from forestmass.tables import Table, units
from forestmass.tables.cells import is_blank
from forestmass.tables.numeric import Floats
from forestmass.tables.table import quoted

log = logging.getLogger(__name__)

# Of a header's words, joined by spaces. The first that matches counts: "biomass carbon" is carbon.
_QUANTITIES = {
    "co2e": re.compile(r"co ?2|二 氧 化 碳|carbon dioxide"),
    "carbon": re.compile(
        r"carbon|kohlenstoff|碳|\b(ag|bg|agb|agl|tag)c(d|s|\d+)?\b|\bacd\b|\bc ?(stock|dens|above|tot|live|tree)"
    ),
    "biomass": re.compile(r"biomass|biomasa|agb|allbio|生 物 量"),
}
_NOT_THE_TARGET = re.compile(
    r"^(log|ln|sqrt|sd|se)|(sd|se|std|err|error|var|cv|low|high|class|source|method)(?<!biomasse)$"
    r"|pred|root|below|bg[bc]|leaf|foliage|branch|bark|stem|soil|fraction|content"
    r"|地下|根|(?<![针阔落])叶|枝|皮|树干|预测|误差|标准差|土壤|率|系数"
)
_PER_PLOT = re.compile(r"(per|(?<=mass)|(?<=agb))(sub)?(plot|quadrat)|每个?样[地方]")
_HEIGHT = re.compile(r"height|^(top|mean|dom)?ht?(dom|mean|max|top)?$|高")
_VOLUME = re.compile(r"volume|^vol$|蓄积")
_PER_HECTARE = {
    "mass per area": "t/ha",
    "mass per plot": "t/ha",
    "volume per area": "m3/ha",
    "stems per area": "stems/ha",
    "area per area": "m2/ha",
}
_PER_BIOMASS = {"carbon": 0.47, "co2e": 0.47 * 44 / 12}  # only to judge sizes
# In t/ha of biomass. The heaviest forests known hold a few thousand, and no region has a median near that.
_MAX_MEDIAN, _MAX_VALUE = 1500, 6000
# Values with no unit could be in any that gives them a median and a 95th percentile under these.
_USUAL_MEDIAN, _USUAL_HIGH = 400, 1000
_FEWEST_TO_JUDGE = 4


@dataclass(frozen=True)
class Target:
    """A column's values, NaN where blank. Biomass, carbon and CO2e (`quantity`) are in t/ha of themselves."""

    header: str
    values: Floats
    unit: str
    quantity: str | None


def quantity_of(header: str, unit: str) -> str | None:
    """Whether values in t/ha are "biomass", "carbon" or "co2e". None for any other unit.

    >>> quantity_of("agc", "t/ha"), quantity_of("w", "tCO2e/ha"), quantity_of("carbon", "%")
    ('carbon', 'co2e', None)
    """
    found = units.lookup(unit)
    if found is None or found.name != "t/ha":
        return None
    return found.substance or named_quantity(header) or "biomass"


def named_quantity(header: str) -> str | None:
    """What a header says is weighed, in its unit or else in its name."""
    unit, words = units.split_header(header).unit, " ".join(units.words(header))
    if unit and unit.substance:
        return unit.substance
    named = next((name for name, pattern in _QUANTITIES.items() if pattern.search(words)), None)
    weighed = unit is not None and unit.kind.startswith("mass")
    return named or ("carbon" if weighed and _has_lone_c(header) else None)


def _has_lone_c(header: str) -> bool:
    return "c" in units.words(header)


def target_columns(table: Table, quantity: str | None = None) -> list[str]:
    """The headers that could hold `quantity` for a plot, or else biomass, carbon or CO2e, in that order.

    Those per area win over those per plot, and filled ones over empty ones.
    """
    headers = [h for h in table.headers if not _NOT_THE_TARGET.search(units.split_header(h).name)]
    for wanted in filter(None, (quantity, "biomass", "carbon", "co2e")):
        found = [header for header in headers if named_quantity(header) == wanted]
        found = [header for header in found if not all(map(is_blank, table.text(header)))] or found
        per_area = [h for h in found if (unit := table.unit(h)) is None or unit.kind == "mass per area"]
        if found:
            return per_area or found
    return []


def read_target(
    table: Table,
    target: str | None,
    unit: str | None,
    quantity: str | None = None,
    extent: Extent | None = None,
) -> Target:
    """The column `target`, in the `unit` and of the `quantity` stated. Without them, the headers must say.

    Amounts per area or per plot come out per hectare.
    """
    header, extent = find_target(table, target, quantity), extent or Extent()
    values, result, assumed = _convert(table, header, unit, quantity, extent)
    if np.isnan(values).all():
        raise InputError(f"{table.path}: column '{header}' is empty. Fill it, or set another --target.")
    found = Target(header, values, result, _quantity(table, header, result, unit, quantity))
    problems = Problems()
    if result.endswith("/ha") or named_quantity(header) == "biomass":
        with problems.gather():
            table.refuse(
                header, values < 0, f"is negative, which {result} cannot be. Correct it or empty it."
            )
    if found.quantity:
        with problems.gather():
            _check_size(table, found, unit, extent)
    problems.raise_any()
    if assumed:
        _check_alternatives(table, found, extent)
        assume("plots.unit", file=table.path.name, column=header, unit=result)
    return found


def find_target(table: Table, target: str | None, quantity: str | None) -> str:
    """The header of the column `target`, or else of the only one that is named as a target."""
    if target is not None:
        return table.column(target)
    found = target_columns(table, quantity)
    if not found:
        raise InputError(
            f"{table.path}: no column is named as the biomass. "
            f"Set --target to one of {quoted(table.headers)}."
        )
    if len(found) > 1:
        raise InputError(
            f"{table.path}: the columns {quoted(found)} could each be the biomass. Choose one with --target."
        )
    log.info("%s: the %s is column '%s'", table.path.name, named_quantity(found[0]), found[0])
    return found[0]


def _convert(
    table: Table, header: str, stated: str | None, quantity: str | None, extent: Extent
) -> tuple[Floats, str, bool]:
    """The values, their unit, and whether it is only assumed."""
    file, values = table.path.name, table.numbers(header)
    if stated is not None and units.lookup(stated) is None and "/" not in stated.removesuffix("/ha"):
        warn("plots.unknown_unit", unit=stated)
        return values, stated, False
    unit = table.given_unit(header, stated)
    if unit is None and _PER_PLOT.search(units.key(header)):
        raise InputError(
            f"{table.path}: column '{header}' is per plot. Set --unit, such as t/plot or kg/plot."
        )
    if unit is None or (unit.name == "ha" and stated is None):
        assumed = "t/ha" if quantity else _likely_unit(header, values)
        if assumed.endswith("/ha"):
            table.check_assumed_unit(header, assumed)
        return values, assumed, True
    if result := _PER_HECTARE.get(unit.kind):
        if unit.name != result:
            log.info("%s: column '%s' is converted from %s to %s", file, header, unit.name, result)
        if unit.kind == "mass per plot":
            return values * (unit.size / 1000) / extent.areas_ha(table, ~np.isnan(values)), result, False
        return values * (unit.size / units.parse(result).size), result, False
    if stated is None and unit.kind == "area" and named_quantity(header):
        raise InputError(
            f"{table.path}: column '{header}' names no known unit of mass. "
            "Set --unit, such as t/mu, t/acre or 'short ton/acre'."
        )
    if stated is None and unit.kind in ("mass", "volume"):
        warn("plots.not_per_hectare", file=file, column=header, unit=unit.name)
    return values, unit.name, False


def _likely_unit(header: str, values: Floats) -> str:
    name = units.split_header(header).name
    if named_quantity(header) and not re.match(r"log|ln|sqrt", name):
        return "t/ha"
    if _HEIGHT.search(name):
        return "m"
    if _VOLUME.search(name):
        return "m3/ha"
    # A negative here and there is a slip; many show that this is no amount at all.
    return "unknown" if np.mean(values < 0) > 0.1 else "t/ha"


def _quantity(table: Table, header: str, result: str, unit: str | None, stated: str | None) -> str | None:
    file, given = table.path.name, units.lookup(unit or "")
    if result != "t/ha":
        if stated:
            raise InputError(
                f"{table.path}: column '{header}' is in {result}, which is no mass of {stated} per area. "
                "Set --unit, or leave out --quantity."
            )
        return None
    by_unit, named = given.substance if given else None, named_quantity(header)
    if stated and by_unit not in (None, stated):
        raise InputError(f"--unit {unit} is {by_unit}, and --quantity is {stated}. Correct one of them.")
    if stated := stated or by_unit:
        if named not in (None, stated):
            warn("tables.against_header", file=file, column=header, stated=phrase(f"plots.{stated}"))
        return stated
    if named in (None, "biomass") and not ((own := table.unit(header)) and own.substance):
        noted = own is None and any(u.substance in _PER_BIOMASS for u in table.mentioned_units())
        if noted or _has_lone_c(header):
            raise InputError(
                f"{table.path}: column '{header}' could hold biomass, carbon or CO2e. Set --quantity."
            )
    if named is None:
        assume("plots.quantity", file=file, column=header)
    return named or "biomass"


def _as_biomass(target: Target) -> Floats:
    """The values above zero, on the scale of biomass."""
    return target.values[target.values > 0] / _PER_BIOMASS.get(target.quantity or "", 1)


def _check_size(table: Table, target: Target, stated: str | None, extent: Extent) -> None:
    if not (target.values > 0).any():
        return
    median, scale = np.median(target.values[target.values > 0]), _PER_BIOMASS.get(target.quantity or "", 1)
    about = {"file": table.path.name, "column": target.header, "median": float(median)}
    if median > _MAX_MEDIAN * scale:
        if stated is None or median > _MAX_VALUE * max(scale, 1):
            raise InputError(
                f"{table.path}: column '{target.header}' has a median of {median:,.0f} t/ha, more than forests "
                f"hold. {_readings(table, target, ['kg/ha', 'kg/plot', 'kg/mu', 'g/m2'], extent)}"
            )
        warn("plots.too_heavy", **about)
    table.refuse(
        target.header,
        target.values > _MAX_VALUE * max(scale, 1),
        f"is over {_MAX_VALUE:,} t/ha: a value in kg/ha, or a code for a missing one? Correct it or empty it.",
    )
    if median < 1 and (stated or table.unit(target.header)):
        warn("plots.too_light", **about)


def _check_alternatives(table: Table, target: Target, extent: Extent) -> None:
    """Stop if values that state no unit would be a usual forest in another one."""
    values, top = _as_biomass(target), target.unit.removesuffix("/ha")
    noted = table.unit(target.header) or any(unit.name == target.unit for unit in table.mentioned_units())
    if target.unit not in ("t/ha", "m3/ha") or len(values) < _FEWEST_TO_JUDGE or noted:
        return
    factors = {f"{top}/mu": 15.0}
    if target.quantity:
        area_ha = extent.typical_ha(table) or 0.1
        factors |= {"kg/m2": 10} | ({"t/plot": 1 / area_ha} if area_ha <= 0.5 else {})
    median, high = np.percentile(values, [50, 95])
    fitting = [name for name, x in factors.items() if median * x <= _USUAL_MEDIAN and high * x <= _USUAL_HIGH]
    if target.quantity and median > 2 * _USUAL_MEDIAN:
        fitting = ["kg/plot", "kg/mu", "g/m2"]
    if fitting:
        raise InputError(
            f"{table.path}: column '{target.header}' states no unit, and with a median of "
            f"{np.median(target.values[target.values > 0]):.4g} it could be in {' or '.join(fitting)} as "
            f"well as {target.unit}. {_readings(table, target, [target.unit, *fitting], extent)}"
        )


def _readings(table: Table, target: Target, names: list[str], extent: Extent) -> str:
    """Advice on the unit, with the median per hectare that each of these would give."""
    median, area_ha = np.median(table.numbers(target.header)[target.values > 0]), extent.typical_ha(table)
    advice = []
    for unit in map(units.parse, names):
        whole = 1000 * (area_ha or np.nan) if unit.kind == "mass per plot" else units.parse(target.unit).size
        result = (
            "with --plot-size"
            if np.isnan(whole)
            else f"(median {median * unit.size / whole:,.1f} {target.unit})"
        )
        advice.append(f"If in {unit.name}, set --unit {unit.name} {result}.")
    return " ".join(advice)
