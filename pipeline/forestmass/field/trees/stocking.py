"""How many trees per hectare each row of a tree list, a tally or a table of stand means stands for."""

from dataclasses import replace

import numpy as np

from forestmass.errors import InputError
from forestmass.field.trees import columns
from forestmass.field.trees.columns import Indices, Rows
from forestmass.field.trees.readings import AmbiguousError, unit_readings
from forestmass.tables import Table, units
from forestmass.tables.numeric import Floats

EXPANSION = columns.role("expansion factor", "--expansion", "expansion expf ef tpa_unadj 扩展因子 扩展系数")
_COUNT = columns.role(
    "stems per plot",
    "--stems",
    "count tally n_trees trees_per_plot stems_plot stem_count tree_count 样地株数",
)
_DENSITY = columns.role("stems per hectare", "--stems", "tph sph n_ha n_per_ha 每公顷株数 公顷株数")
_PER_ACRE = columns.role("trees per acre", "--stems", "tpa tpa_unadj")
STEMS = columns.role(
    "number of stems",
    "--stems",
    "n stems trees n_stems number_of_trees density stand_density stem_density tree_density tpa "
    "株数 林木株数 立木株数 密度 林分密度 株数密度 "
    + " ".join(name.replace(" ", "_") for r in (_COUNT, _DENSITY) for name in (r.name, *r.synonyms)),
    "stems per area",
)
PLOT_AREA = columns.role("plot area", "--plot-area", "subplot_area 样地面积 标准地面积 样方面积", "area")
_SOME_AREA = replace(PLOT_AREA, synonyms=(*PLOT_AREA.synonyms, "area", "面积"))
MIN_PLOT_HA, MAX_PLOT_HA = 0.0002, 20
MAX_STATED_HA = 150  # the largest census plots have 50 to 120 ha


def find_stems(table: Table, chosen: str | None) -> str | None:
    """The column of stems: one in stems per area, which needs no plot area, or else one with a usual name."""
    by_unit = [
        header
        for header in table.headers
        if (unit := table.unit(header)) and unit.kind == STEMS.kind and not EXPANSION.matches(header)
    ]
    role = replace(STEMS, synonyms=tuple(by_unit)) if by_unit else STEMS
    return columns.find_optional(table, role, chosen)


def hectares_in(unit: str) -> float:
    """The size of a unit of area."""
    if (found := units.lookup(unit)) and found.kind == "area":
        return found.size / 1e4
    raise InputError(f"'{unit}' is not a unit of area. Set --plot-area-unit to ha, m2, mu or acre.")


def counted_on(table: Table, header: str, stated: str | None, *, default: str | None) -> str:
    """What a column of stems is counted on: "plot", or a unit of area."""
    unit = table.unit(header)
    by_unit = unit.name.rpartition("/")[2] if unit and unit.kind in ("area", "stems per area") else None
    roles = {"plot": _COUNT, "ha": _DENSITY, "acre": _PER_ACRE}
    by_name = next((basis for basis, role in roles.items() if role.matches(header)), None)
    if basis := stated or by_unit or by_name or default:
        return basis
    raise AmbiguousError(
        f"{table.path}: column '{header}' could hold stems per plot or per hectare.",
        {f"per {basis}": {"stems_per": basis} for basis in ("plot", "ha", "mu", "acre")}
        | {"each row is one tree": {"expansion" if EXPANSION.matches(header) else "stems": "none"}},
    )


def areas_ha(
    table: Table,
    roster: Table,
    places: Indices,
    rows: Rows,
    *,
    of_plots: Floats | None,
    chosen: str | None,
    unit: str | None,
) -> Floats:
    """The area that each row was measured on, which each of `rows` must have.

    It is `chosen` (a number or a column), or else a column of the list or the roster, or else `of_plots`.
    """
    if chosen is not None and (number := columns.number_in(chosen)) is not None:
        return np.full(len(table), _checked_area(number, unit))
    known = np.full(len(table), np.nan) if of_plots is None else of_plots[places]
    source, header = _area_column(table, roster, chosen, needed=bool(np.isnan(known[rows]).any()))
    if header is None:
        if np.isnan(known[rows]).any():
            raise InputError(
                f"{table.path}: the plots' area is needed. Set --plot-size (in metres, as 20x30), "
                "or --plot-area (hectares, or a column)."
            )
        return known
    if source.given_unit(header, unit) is None:
        raise AmbiguousError(
            f"{source.path}: column '{header}' does not say its unit. If it is not the area that the trees were "
            "measured on, set --plot-size.",
            unit_readings("plot_area_unit", "ha m2 mu acre"),
        )
    values = source.quantity(header, "ha", unit)
    used = rows if source is table else np.isin(np.arange(len(roster)), places[rows])
    source.refuse(header, used & ~(values > 0), "is no area. Give every plot one above 0.")
    most = MAX_STATED_HA if unit else MAX_PLOT_HA
    cause = f"is not between 2 m² and {most} ha. Correct it, or --plot-area-unit."
    source.refuse(header, used & ((values < MIN_PLOT_HA) | (values > most)), cause)
    areas = values if source is table else values[places]
    if chosen is None and (np.abs(areas / known - 1)[rows] > 0.02).any():
        drawn = {"plot_area": f"{np.nanmedian(known[rows]):.6g}", "plot_area_unit": "ha"}
        raise AmbiguousError(
            f"{source.path}: column '{header}' differs from the plots' size or outlines.",
            {"the trees were measured on the column's area": {"plot_area": header}}
            | ({"on the plots' size": drawn} if np.ptp(known[rows]) < 0.02 * known[rows].min() else {}),
        )
    return areas


def _checked_area(number: float, unit: str | None) -> float:
    area_ha = number * hectares_in(unit or "ha")
    if not MIN_PLOT_HA <= area_ha < (MAX_STATED_HA if unit else MAX_PLOT_HA):
        raise InputError(
            f"--plot-area {number:g}: this is no plot's area in {unit or 'hectares'}. Correct it, or give its "
            "unit, as in --plot-area-unit m2."
        )
    return area_ha


def _area_column(
    table: Table, roster: Table, chosen: str | None, *, needed: bool
) -> tuple[Table, str | None]:
    # A bare "area" may be the whole stand's, so it is used only where nothing else gives one.
    role = replace(PLOT_AREA, name=chosen, synonyms=()) if chosen else _SOME_AREA if needed else PLOT_AREA
    source = table if table.candidates(role) else roster
    return source, source.find(role, chosen, required=False)
