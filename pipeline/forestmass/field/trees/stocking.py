"""How many trees per hectare each row of a tree list, a tally or a table of stand means stands for."""

from dataclasses import replace

from forestmass.decision import AmbiguousError, decide
from forestmass.errors import InputError
from forestmass.notices import warn
from forestmass.options.trees import TreeOptions
from forestmass.tables import Role, Table
from forestmass.tables.numeric import Floats

# An expansion factor is the number of trees per hectare (or acre) that one measured tree stands for.
EXPANSION = Role.of("expansion factor", "--expansion", "expansion expf ef tpa_unadj 扩展因子 扩展系数")
_COUNT = Role.of(
    "stems per plot",
    "--stems",
    "count tally n_trees trees_per_plot stems_plot stem_count tree_count 样地株数",
)
_DENSITY = Role.of("stems per hectare", "--stems", "tph sph n_ha n_per_ha 每公顷株数 公顷株数")
_PER_ACRE = Role.of("trees per acre", "--stems", "tpa tpa_unadj")
STEMS = Role.of(
    "number of stems",
    "--stems",
    "n stems trees n_stems number_of_trees density stand_density stem_density tree_density tpa "
    "株数 林木株数 立木株数 密度 林分密度 株数密度 "
    + " ".join(name.replace(" ", "_") for r in (_COUNT, _DENSITY) for name in (r.name, *r.synonyms)),
    "stems per area",
)


def stems_column(table: Table, options: TreeOptions) -> tuple[str | None, bool]:
    """The column of trees that each row stands for, and whether it is an expansion factor."""
    stems, expansion = (name not in (None, "none") for name in (options.stems, options.expansion))
    if stems and expansion:
        raise InputError(
            "--stems and --expansion both say how many trees a row stands for. Give one of them."
        )
    counts = None if expansion else _find_stems(table, options.stems)
    factors = None if stems else table.find_optional(EXPANSION, options.expansion)
    if counts and factors:
        raise AmbiguousError(
            f"{table.path}: the columns '{counts}' and '{factors}' could each say how many trees a row stands "
            "for. If both apply, add a column of their product, and name it with --expansion.",
            {f"only '{counts}' does": {"stems": counts}, f"only '{factors}' does": {"expansion": factors}},
        )
    if (stems or expansion) and "none" not in (options.stems, options.expansion):
        unused = table.candidates(STEMS if expansion else EXPANSION)
        if unused and unused[0] not in (counts, factors):
            warn("trees.set_aside", file=table.path.name, column=unused[0])
    return counts or factors, factors is not None


def _find_stems(table: Table, chosen: str | None) -> str | None:
    """The column of stems: one in stems per area, which needs no plot area, or else one with a usual name."""
    by_unit = [
        header
        for header in table.headers
        if (unit := table.unit(header)) and unit.kind == STEMS.kind and not EXPANSION.matches(header)
    ]
    return table.find_optional(replace(STEMS, synonyms=tuple(by_unit)) if by_unit else STEMS, chosen)


def counted_per(
    table: Table, header: str | None, counts: Floats, stated: str | None, *, is_expansion: bool
) -> str:
    """What the `counts` of stems in a column are per: "plot", or a unit of area. With no column, a row is a tree."""
    if header is None:
        if stated not in (None, "plot"):
            raise InputError(f"{table.path}: --stems-per needs a column of stems. Name it with --stems.")
        return "plot"
    unit = table.unit(header)
    by_unit = unit.name.rpartition("/")[2] if unit and unit.kind in ("area", "stems per area") else None
    roles = {"plot": _COUNT, "ha": _DENSITY, "acre": _PER_ACRE}
    by_name = next((per for per, role in roles.items() if role.matches(header)), None)
    question = AmbiguousError(
        f"{table.path}: column '{header}' could hold stems per plot or per hectare.",
        {f"per {per}": {"stems_per": per} for per in ("plot", "ha", "mu", "acre")}
        | {"each row is one tree": {"expansion" if EXPANSION.matches(header) else "stems": "none"}},
    )
    # A factor of 1 is more often relative to the main plot than a sign of a plot of one hectare.
    per_hectare = is_expansion and not (counts == 1).any()
    return decide(stated, by_unit or by_name, "ha" if per_hectare else question).value
