"""A tree list, a tally or a table of stand means, read into the rows that count."""

import logging
from dataclasses import dataclass

import numpy as np

from forestmass.errors import InputError
from forestmass.field.trees import stocking, tree_plots
from forestmass.field.trees import tree_columns as columns
from forestmass.field.trees.tree_columns import Indices, Labels, Rows
from forestmass.field.trees.tree_equation import Floats
from forestmass.field.trees.tree_status import find_dead
from forestmass.options.trees import TreeOptions
from forestmass.tables import Table, units
from forestmass.tables.table import quoted

log = logging.getLogger(__name__)

DBH_SD = columns.role("DBH standard deviation", "--dbh-sd", "sd_dbh dbh_sd dbh_std 胸径标准差", "length")
MAX_BASAL_AREA_M2_HA = 150


@dataclass(frozen=True)
class TreeList:
    """Every row of the table. Only those marked `counted` have sound values."""

    table: Table
    counted: Rows
    dead: Rows
    place: Indices
    species: Labels
    dbh_cm: Floats
    height_m: Floats
    stems_ha: Floats
    mean_dbh: str | None  # None where the rows are trees
    left_out: dict[str, int]

    def by_plot(self, values: Floats | Rows, plots: int) -> Floats:
        """Sums of a value that each counted row has."""
        return np.bincount(self.place[self.counted], values, minlength=plots).astype(float)

    @property
    def basal_area_m2_ha(self) -> Floats:
        """π/4·D² of the trees that each counted row stands for."""
        return (np.pi / 4 * (self.dbh_cm / 100) ** 2 * self.stems_ha)[self.counted]


def read_tree_list(
    table: Table, plots: Labels, roster: Table, ids: list[str], area_ha: Floats | None, options: TreeOptions
) -> TreeList:
    """Read the rows, and put each on its plot of the roster."""
    place = tree_plots.place_on_roster(table, plots, roster, ids, skip=options.skip_other_plots)
    dbh = table.find(columns.DBH_OR_MEAN, options.dbh)
    height = columns.find_optional(table, columns.HEIGHT, options.height)
    dbh_cm, height_m = columns.read_sizes(
        table, dbh, height, dbh_unit=options.dbh_unit, height_unit=options.height_unit
    )
    species = columns.read_labels(table, _species_column(table, options), units.key)
    stems, is_expansion = _stems_column(table, options)
    counts = table.numbers(stems) if stems else np.ones(len(table))
    single = len(np.unique(plots.of_row * len(species.names) + species.of_row)) == len(table)
    mean_dbh = _which_mean(table, dbh, options, looks_like_means=bool(stems) and not is_expansion and single)
    if mean_dbh:
        _check_stand_table(table, stems, options)
        dbh_cm, mean_dbh = _quadratic_mean(table, dbh, dbh_cm, mean_dbh, options)
    elif len(plots.names) == len(table) >= 5 and not stems and not options.stems:
        raise InputError(
            f"{table.path}: every plot has one row. For stand means, set --stems and --mean-dbh; "
            "if each plot has a single tree, set --stems none."
        )
    dead = find_dead(table, options.status, options.dead_values)
    alone = np.bincount(plots.of_row)[plots.of_row] == 1
    no_size = np.isnan(dbh_cm) & np.isnan(height_m) & species.rows_where([not name for name in species.names])
    # A plot with no trees has a count of 0 or, in a tree list, only its id. Blank means may be unsurveyed.
    empty = (counts == 0) | (alone & no_size & (np.isnan(counts) if stems else True) & (not mean_dbh))
    reasons = {
        "on_other_plots": place < 0,
        "dead": dead & (not options.include_dead),
        "under_min_dbh": dbh_cm < (options.min_dbh or 0),
        "without_dbh": np.isnan(dbh_cm) & options.skip_unmeasured,
    }
    counted, left_out = _leave_out(~empty, reasons)
    fix = "give a plot with no trees 0 stems" if mean_dbh else "set --skip-unmeasured"
    table.refuse(dbh, counted & np.isnan(dbh_cm), f"is no DBH. Fill it in, or {fix}.")
    if stems:
        table.refuse(
            stems, counted & ~(counts > 0), "is no number of trees. Give every row one, of 0 or more."
        )
    basis = _basis(table, stems, counts[counted], options, is_expansion=is_expansion)
    if basis == "plot":
        on_ha: Floats | float = stocking.areas_ha(
            table,
            roster,
            place,
            counted,
            of_plots=area_ha,
            chosen=options.plot_area,
            unit=options.plot_area_unit,
        )
    else:
        on_ha = stocking.hectares_in(basis)
    stems_ha = np.divide(counts, on_ha, out=np.zeros(len(table)), where=counted)
    trees = TreeList(table, counted, dead, place, species, dbh_cm, height_m, stems_ha, mean_dbh, left_out)
    _check_basal_area(trees, ids)
    return trees


def _leave_out(rows: Rows, reasons: dict[str, Rows]) -> tuple[Rows, dict[str, int]]:
    """The rows that remain, and how many each reason takes of those that the earlier ones left."""
    counts = {}
    for reason, applies in reasons.items():
        counts[reason] = int(np.sum(rows & applies))
        rows = rows & ~applies
    return rows, counts


def _species_column(table: Table, options: TreeOptions) -> str | None:
    """Two columns that could be the species matter only to equations by species, which then ask."""
    if options.species is None and len(table.candidates(columns.SPECIES)) > 1:
        return None
    return columns.find_optional(table, columns.SPECIES, options.species)


def _stems_column(table: Table, options: TreeOptions) -> tuple[str | None, bool]:
    """The column of trees that each row stands for, and whether it is an expansion factor."""
    stems, expansion = (name not in (None, "none") for name in (options.stems, options.expansion))
    if stems and expansion:
        raise InputError(
            "--stems and --expansion both say how many trees a row stands for. Give one of them."
        )
    counts = None if expansion else stocking.find_stems(table, options.stems)
    factors = None if stems else columns.find_optional(table, stocking.EXPANSION, options.expansion)
    if counts and factors:
        raise InputError(
            f"{table.path}: the columns '{counts}' and '{factors}' could each say how many trees a row "
            "stands for. Choose one with --stems or --expansion."
        )
    return counts or factors, factors is not None


def _basis(
    table: Table, stems: str | None, counts: Floats, options: TreeOptions, *, is_expansion: bool
) -> str:
    if stems is None:
        if options.stems_per not in (None, "plot"):
            raise InputError(f"{table.path}: --stems-per needs a column of stems. Name it with --stems.")
        return "plot"
    # Factors of 1 mark the trees of the main plot more often than those of a whole hectare.
    per_hectare = is_expansion and not (counts == 1).any()
    return stocking.counted_on(table, stems, options.stems_per, default="ha" if per_hectare else None)


def _which_mean(table: Table, dbh: str, options: TreeOptions, *, looks_like_means: bool) -> str | None:
    named = {"quadratic": columns.QUADRATIC_MEAN, "arithmetic": columns.ARITHMETIC_MEAN}
    by_header = next((mean for mean, role in named.items() if role.matches(dbh)), None)
    if options.mean_dbh or by_header:
        return options.mean_dbh or by_header
    if looks_like_means or columns.SOME_MEAN.matches(dbh):
        raise InputError(
            f"{table.path}: these are stand means, and column '{dbh}' does not say which. Set --mean-dbh "
            "quadratic (the tree of mean basal area) or --mean-dbh arithmetic, which gives too little "
            "biomass."
        )
    return None


def _check_stand_table(table: Table, stems: str | None, options: TreeOptions) -> None:
    if stems is None:
        raise InputError(f"{table.path}: stand means need a number of stems. Name its column with --stems.")
    if options.skip_unmeasured:
        raise InputError(
            f"{table.path}: a stand with no DBH would count as 0 t/ha. Leave out --skip-unmeasured."
        )
    if options.min_dbh:
        raise InputError(
            f"{table.path}: small trees cannot be taken out of stand means. Leave out --min-dbh."
        )


def _quadratic_mean(
    table: Table, dbh: str, dbh_cm: Floats, mean: str, options: TreeOptions
) -> tuple[Floats, str]:
    """√(mean² + sd²), where an arithmetic mean comes with its standard deviation."""
    if mean == "quadratic":
        return dbh_cm, mean
    header = columns.find_optional(table, DBH_SD, options.dbh_sd)
    if header is None:
        return dbh_cm, mean
    unit = table.unit(header) or table.given_unit(dbh, options.dbh_unit)
    spread = table.quantity(header, "cm", unit.name if unit else None)
    table.refuse(header, (dbh_cm > 0) & ~(spread >= 0), "is no standard deviation. Give every stand one.")
    return np.hypot(dbh_cm, spread), "quadratic"


def _check_basal_area(trees: TreeList, ids: list[str]) -> None:
    """Closed forests have 15 to 60 m²/ha, so a wrong area or count shows here."""
    basal_area = trees.by_plot(trees.basal_area_m2_ha, len(ids))
    typical = columns.median(basal_area[basal_area > 0])
    advice = "Check --stems-per, --dbh-unit and the plots' area."
    if typical > MAX_BASAL_AREA_M2_HA:
        raise InputError(
            f"{trees.table.path}: the plots have a median basal area of {typical:,.0f} m²/ha, more than "
            "any forest. " + advice
        )
    if typical < 2:
        log.warning(
            "%s: the median basal area is only %.2g m²/ha. %s", trees.table.path.name, typical, advice
        )
    if dense := [ids[place] for place in np.flatnonzero(basal_area > MAX_BASAL_AREA_M2_HA)]:
        log.warning(
            "The plots %s have over %d m²/ha of basal area: check their trees",
            quoted(dense),
            MAX_BASAL_AREA_M2_HA,
        )
