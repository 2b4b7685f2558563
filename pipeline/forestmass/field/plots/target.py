"""The measured value that a model learns: its column, its unit and whether it is believable."""

import logging
import re

import numpy as np
from numpy.typing import NDArray

from forestmass.errors import InputError, Problems
from forestmass.tables import Table, units
from forestmass.tables.table import quoted

log = logging.getLogger(__name__)

Floats = NDArray[np.float64]
_BIOMASS = re.compile(r"biomass|biomasa|agb|allbio|生物量")
_NOT_THE_TARGET = re.compile(
    r"^(log|ln|sqrt|sd|se)|(sd|se|std|err|error|var|cv|low|high|class|source|method)(?<!biomasse)$"
    r"|pred|root|below|bgb|leaf|foliage|branch|bark|stem|地下|根|(?<![针阔落])叶|枝|皮|树干|预测|误差|标准差"
)
_HEIGHT = re.compile(r"height|^(top|mean|dom)?ht?(dom|mean|max|top)?$|高")
_VOLUME = re.compile(r"volume|^vol$|蓄积")
_PER_HECTARE = {
    "mass per area": "t/ha",
    "volume per area": "m3/ha",
    "stems per area": "stems/ha",
    "area per area": "m2/ha",
}
# The heaviest forests known hold a few thousand t/ha, and no region has a median near that.
_MAX_MEDIAN_T_HA = 1500
_MAX_T_HA = 6000


def biomass_columns(table: Table) -> list[str]:
    """The headers that could be a plot's biomass. Those per area win over those per plot."""
    names = {header: units.split_header(header).name for header in table.headers}
    found = [h for h, name in names.items() if _BIOMASS.search(name) and not _NOT_THE_TARGET.search(name)]
    return [h for h in found if (unit := table.unit(h)) is None or unit.kind == "mass per area"] or found


def read_target(table: Table, target: str | None, unit: str | None) -> tuple[str, Floats, str]:
    """The target's header, values (NaN where blank) and unit. Amounts per area come out per hectare.

    `target` names the column and `unit` states its unit; without them, the headers must say.
    """
    header = _find(table) if target is None else table.column(target)
    values, result = _convert(table, header, unit)
    if np.isnan(values).all():
        raise InputError(f"{table.path}: column '{header}' is empty. Fill it, or set another --target.")
    problems = Problems()
    if result.endswith("/ha") or _BIOMASS.search(units.key(header)):
        with problems.gather():
            table.refuse(
                header, values < 0, f"is negative, which {result} cannot be. Correct it or empty it."
            )
    if result == "t/ha":
        with problems.gather():
            _check_size(table, header, values, unit)
    problems.raise_any()
    return header, values, result


def _find(table: Table) -> str:
    found = biomass_columns(table)
    if not found:
        raise InputError(
            f"{table.path}: no column is named as the biomass. "
            f"Set --target to one of {quoted(table.headers)}."
        )
    if len(found) > 1:
        raise InputError(
            f"{table.path}: the columns {quoted(found)} could each be the biomass. Choose one with --target."
        )
    log.info("%s: the biomass is column '%s'", table.path.name, found[0])
    return found[0]


def _convert(table: Table, header: str, stated: str | None) -> tuple[Floats, str]:
    if stated is not None and units.lookup(stated) is None and "/" not in stated.removesuffix("/ha"):
        log.warning("--unit: '%s' is not a known unit, so the values are kept as they are", stated)
        return table.numbers(header), stated
    unit = table.given_unit(header, stated)
    if unit is None or (unit.name == "ha" and stated is None):
        values = table.numbers(header)
        return values, _assume(table, header, values)
    if unit.kind in _PER_HECTARE:
        return table.quantity(header, _PER_HECTARE[unit.kind], stated), _PER_HECTARE[unit.kind]
    if stated is None and unit.kind == "area" and _BIOMASS.search(units.key(header)):
        raise InputError(f"{table.path}: column '{header}' names no unit of mass. Set --unit, such as t/mu.")
    if stated is None and unit.kind in ("mass", "volume"):
        log.warning(
            "%s: column '%s' is in %s, not per hectare, and gives no total. If it is per area, set --unit",
            *(table.path.name, header, unit.name),
        )
    return table.numbers(header), unit.name


def _assume(table: Table, header: str, values: Floats) -> str:
    """The unit of a column that states none."""
    name = units.split_header(header).name
    if _BIOMASS.search(name) and not re.match(r"log|ln|sqrt", name):
        unit, level = "t/ha", logging.INFO
    elif _HEIGHT.search(name):
        unit, level = "m", logging.INFO
    elif _VOLUME.search(name):
        unit, level = "m3/ha", logging.WARNING
    else:
        # A negative here and there is a slip; many show that this is no amount at all.
        unit, level = "unknown" if np.mean(values < 0) > 0.1 else "t/ha", logging.WARNING
    if unit.endswith("/ha"):
        table.check_assumed_unit(header, unit)
    log.log(
        level, "%s: column '%s' states no unit, and is taken as %s (--unit)", table.path.name, header, unit
    )
    return unit


def _check_size(table: Table, header: str, values: Floats, stated: str | None) -> None:
    typical = np.median(values[values > 0]) if (values > 0).any() else np.nan
    if typical > _MAX_MEDIAN_T_HA:
        message = (
            f"{table.path}: column '{header}' has a median of {typical:,.0f} t/ha, more than forests hold."
        )
        if stated is None:
            raise InputError(f"{message} It looks like kg/ha: set --unit kg/ha, or the unit that it is in.")
        log.warning("%s Check --unit.", message)
        return
    table.refuse(
        header,
        values > _MAX_T_HA,
        f"is over {_MAX_T_HA:,} t/ha: a value in kg/ha, or a code for a missing one? Correct it or empty it.",
    )
    if typical < 1:
        log.warning(
            "%s: column '%s' has a median of only %.2g t/ha. Check --unit", table.path.name, header, typical
        )
