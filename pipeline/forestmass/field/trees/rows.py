"""A tree list, a tally or a table of stand means, read into the rows that count."""

from dataclasses import dataclass

import numpy as np

from forestmass.errors import InputError
from forestmass.field.trees import columns, masses, stocking, tags
from forestmass.field.trees.columns import Indices, Labels, Rows
from forestmass.field.trees.inventory import Inventory
from forestmass.field.trees.readings import AmbiguousError, unit_readings
from forestmass.field.trees.status import find_dead
from forestmass.notices import Phrase, warn
from forestmass.options.trees import TreeOptions
from forestmass.tables import Table, units
from forestmass.tables.numeric import Floats
from forestmass.tables.table import quoted

DBH_SD = columns.role("DBH standard deviation", "--dbh-sd", "sd_dbh dbh_sd dbh_std 胸径标准差", "length")
MAX_BASAL_AREA_M2_HA = 150
_CM_IN_INCH = 2.54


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
    mass: masses.TreeMasses | None  # where the list gives them, and no equation does
    mean_dbh: str | None  # None where the rows are trees
    left_out: dict[str, int]

    def by_plot(self, values: Floats | Rows, plots: int) -> Floats:
        """Sums of a value that each counted row has."""
        return np.bincount(self.place[self.counted], values, minlength=plots).astype(float)

    def in_table(self, of_counted: Rows) -> Rows:
        """Marks on the counted rows, as marks on all."""
        rows = np.zeros_like(self.counted)
        rows[self.counted] = of_counted
        return rows

    def name(self, of_counted: Rows) -> Phrase:
        """Some of the counted rows, for a message."""
        return columns.name_rows(self.table, self.in_table(of_counted))

    @property
    def basal_area_m2_ha(self) -> Floats:
        """π/4·D² of the trees that each counted row stands for."""
        return (np.pi / 4 * (self.dbh_cm / 100) ** 2 * self.stems_ha)[self.counted]


def read_tree_list(
    inventory: Inventory, area_ha: Floats | None, options: TreeOptions, *, with_masses: bool
) -> TreeList:
    """Read the rows of one census."""
    table, plots, place = inventory.table, inventory.plots.labels, inventory.place
    mass_header = masses.find_mass(table, options) if with_masses else None
    dbh, dbh_cm, height_m = _sizes(table, options, mass_header)
    mass = masses.read_masses(table, mass_header, dbh, dbh_cm, options) if mass_header else None
    needed = mass.kg if mass else dbh_cm
    species = _species(table, options)
    stems, is_expansion = _stems_column(table, options)
    counts = table.numbers(stems) if stems else np.ones(len(table))
    single = len(np.unique(plots.pairs(species))) == len(table)
    looks_like_means = bool(stems) and not is_expansion and single
    mean_dbh = (
        _which_mean(table, dbh, options, looks_like_means=looks_like_means) if dbh and not mass else None
    )
    if dbh and mean_dbh:
        _check_stand_table(table, stems, options)
        dbh_cm, mean_dbh = _quadratic_mean(table, dbh, dbh_cm, mean_dbh, options)
    elif len(np.unique(plots.of_row)) == len(table) >= 5 and not stems and not options.stems:
        raise InputError(
            f"{table.path}: every plot has one row. For stand means, set --stems and --mean-dbh; "
            "if each plot has a single tree, set --stems none."
        )
    dead = find_dead(table, inventory.codes, options.status, options.dead_values)
    alone = np.bincount(plots.of_row)[plots.of_row] == 1
    no_size = np.isnan(needed) & np.isnan(height_m) & ~species.filled
    # A plot with no trees has a count of 0 or, in a tree list, only its id. Blank means may be unsurveyed.
    empty = (counts == 0) | (alone & no_size & (np.isnan(counts) if stems else True) & (not mean_dbh))
    reasons = {
        "on_other_plots": place < 0,
        "dead": dead & (not options.include_dead),
        "under_min_dbh": dbh_cm < (options.min_dbh or 0),
        "without_mass" if mass else "without_dbh": np.isnan(needed) & options.skip_unmeasured,
    }
    counted, left_out = _leave_out(~empty, reasons)
    fix = (
        "give a plot with no trees 0 stems" if mean_dbh else "set --skip-unmeasured to count it as no biomass"
    )
    cause = f"is no {'mass' if mass else 'DBH'}. Fill it in, or {fix}."
    table.refuse(mass_header or dbh or "", counted & np.isnan(needed), cause)
    tags.check_each_stem_once(table, plots, inventory.plots.key, counted, options.tree_id)
    if stems:
        table.refuse(
            stems, counted & ~(counts > 0), "is no number of trees. Give every row one, of 0 or more."
        )
    basis = _basis(table, stems, counts[counted], options, is_expansion=is_expansion)
    if basis == "plot":
        on_ha: Floats | float = stocking.areas_ha(
            table,
            inventory.roster.table,
            place,
            counted,
            of_plots=area_ha,
            chosen=options.plot_area,
            unit=options.plot_area_unit,
        )
    else:
        on_ha = stocking.hectares_in(basis)
    stems_ha = np.divide(counts, on_ha, out=np.zeros(len(table)), where=counted)
    trees = TreeList(
        table, counted, dead, place, species, dbh_cm, height_m, stems_ha, mass, mean_dbh, left_out
    )
    if dbh and not mass:
        _check_basal_area(
            trees, inventory.roster.ids, None if columns.is_stated(table, dbh, options.dbh_unit) else dbh
        )
    return trees


def _sizes(table: Table, options: TreeOptions, mass: str | None) -> tuple[str | None, Floats, Floats]:
    """The column of DBH, its values and the heights. Beside masses, heights are not read and DBH is optional."""
    if mass is None:
        dbh = table.find(columns.DBH_OR_MEAN, options.dbh)
        height = columns.find_optional(table, columns.HEIGHT, options.height)
        return dbh, *columns.read_sizes(
            table, dbh, height, dbh_unit=options.dbh_unit, height_unit=options.height_unit
        )
    found = (
        table.find(columns.DBH, options.dbh)
        if options.min_dbh
        else columns.find_optional(table, columns.DBH, options.dbh)
    )
    if found is None:
        return None, np.full(len(table), np.nan), np.full(len(table), np.nan)
    unit = options.dbh_unit or masses.fia_unit(table, found, mass)
    return found, *columns.read_sizes(table, found, None, dbh_unit=unit, height_unit=None)


def _leave_out(rows: Rows, reasons: dict[str, Rows]) -> tuple[Rows, dict[str, int]]:
    """The rows that remain, and how many each reason takes of those that the earlier ones left."""
    counts = {}
    for reason, applies in reasons.items():
        counts[reason] = int(np.sum(rows & applies))
        rows = rows & ~applies
    return rows, counts


def _species(table: Table, options: TreeOptions) -> Labels:
    """Two columns that could be the species matter only to equations by species, which then ask."""
    unclear = options.species is None and len(table.candidates(columns.SPECIES)) > 1
    header = None if unclear else columns.find_optional(table, columns.SPECIES, options.species)
    return columns.read_labels(table, header, units.key)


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
        raise AmbiguousError(
            f"{table.path}: the columns '{counts}' and '{factors}' could each say how many trees a row stands "
            "for. If each counted tree stands for so many, give their product as --expansion.",
            {f"only '{counts}' does": {"stems": counts}, f"only '{factors}' does": {"expansion": factors}},
        )
    unused = (
        table.candidates(stocking.STEMS)
        if expansion
        else table.candidates(stocking.EXPANSION)
        if stems
        else []
    )
    if unused and unused[0] not in (counts, factors) and "none" not in (options.stems, options.expansion):
        warn("trees.set_aside", file=table.path.name, column=unused[0])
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
        raise AmbiguousError(
            f"{table.path}: these are stand means, and column '{dbh}' does not say which.",
            {
                "it is the tree of mean basal area": {"mean_dbh": "quadratic"},
                "it is the plain mean, which gives too little biomass": {"mean_dbh": "arithmetic"},
            },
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


def _check_basal_area(trees: TreeList, ids: list[str], unitless_dbh: str | None) -> None:
    """Closed forests have 15 to 60 m²/ha, so a wrong area, count or unit shows here."""
    basal_area = trees.by_plot(trees.basal_area_m2_ha, len(ids))
    typical = columns.median(basal_area[basal_area > 0])
    if typical > MAX_BASAL_AREA_M2_HA:
        raise InputError(
            f"{trees.table.path}: the plots have a median basal area of {typical:,.0f} m²/ha, more than "
            "any forest. Check --stems-per, --dbh-unit and the plots' area."
        )
    if unitless_dbh and _fits_inches(trees, typical):
        raise AmbiguousError(
            f"{trees.table.path}: column '{unitless_dbh}' states no unit. In cm the plots have a median basal area "
            f"of {typical:.1f} m²/ha, and in inches {typical * _CM_IN_INCH**2:.0f}.",
            unit_readings("dbh_unit", "in cm"),
        )
    if typical < 2:
        warn("trees.low_basal_area", file=trees.table.path.name, basal_area=typical)
    if dense := sorted(ids[place] for place in np.flatnonzero(basal_area > MAX_BASAL_AREA_M2_HA)):
        warn("trees.high_basal_area", plots=quoted(dense), most=MAX_BASAL_AREA_M2_HA)


def _fits_inches(trees: TreeList, basal_area_m2_ha: float) -> bool:
    """Whether diameters in inches would give a usual forest, with usual trees and, if known, usual shapes."""
    dbh_cm = _CM_IN_INCH * trees.dbh_cm[trees.counted]
    too_stout = columns.median(trees.height_m[trees.counted] / dbh_cm) < 0.5
    least = 0 if len(dbh_cm) >= 20 else 5  # open woodland has any basal area, but a few trees show nothing
    return least < basal_area_m2_ha * _CM_IN_INCH**2 < 75 and columns.median(dbh_cm) < 48 and not too_stout
