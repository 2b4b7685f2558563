"""Guards that test the harm itself, on synthetic lists. On 0.01 ha with kg = 0.1·D², a tree of 10 cm gives 1 t/ha."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from forestmass import InputError, fit_allometry, plot_biomass
from forestmass.field.survey import read_survey
from forestmass.field.trees.change import sum_censuses
from forestmass.field.trees.keys import Roster
from forestmass.options.plots import PlotOptions
from forestmass.options.trees import TreeOptions
from forestmass.tables import read_table, write_table
from sample_data.generate_trees import weighed_trees

SQUARE = {"equation": "m=0.1,n=2", "plot_area": "0.01"}
# Four plots of ten trees, of 10, 20, 30 and 40 cm.
TREES = pd.DataFrame(
    {
        "plot": np.repeat([1, 2, 3, 4], 10),
        "tag": np.tile(range(1, 11), 4),
        "dbh_cm": np.repeat([10, 20, 30, 40], 10),
    }
)
T_HA = [10, 40, 90, 160]
ROWS = np.arange(40)
UNTAGGED = TREES.drop(columns="tag")


@pytest.fixture
def sums(tmp_path):
    def sums(trees, roster=None, **options):
        trees.to_csv(tmp_path / "t.csv", index=False)
        if roster is not None:
            roster.to_csv(tmp_path / "p.csv", index=False)
            options["plots"] = tmp_path / "p.csv"
        return plot_biomass(tmp_path / "t.csv", out=tmp_path / "out.csv", **SQUARE | options)

    return sums


def dated(late, trees=TREES, first="2008-08-12", second="2009-09-15"):
    return trees.assign(date=np.where(late, second, first))


def twice(trees=TREES, years=(2010, 2015)):
    """The trees, after an earlier census with half their diameter and so a quarter of their mass."""
    return pd.concat([trees.assign(year=years[0], dbh_cm=trees.dbh_cm / 2), trees.assign(year=years[1])])


def refusal(sums, *arguments, **options):
    with pytest.raises(InputError) as error:
        sums(*arguments, **options)
    return str(error.value)


@pytest.mark.parametrize("census", [None, "last", "2008"])
@pytest.mark.parametrize(
    "trees",
    [
        dated(TREES.tag > 8),
        dated(TREES.tag > 2),
        dated(TREES.tag > 8, UNTAGGED),
        dated((TREES.tag > 5) & (TREES["plot"] < 3)),
        dated(TREES.tag > 5).assign(census=1),
        dated(TREES.tag > 6, first="2008", second="2010"),
        dated(TREES.tag > 8).assign(census_day=17700 + ROWS),
    ],
    ids=[
        "a few late",
        "a few early",
        "no tags",
        "two plots halved",
        "one census named",
        "years",
        "day counts",
    ],
)
def test_one_census_may_take_several_seasons(sums, trees, census):
    assert sums(trees, census="1" if census == "2008" and "census" in trees else census).t_ha == approx(T_HA)


@pytest.mark.parametrize(
    "trees",
    [
        twice(),
        twice(years=(2019, 2020)),
        twice(UNTAGGED, years=(2019, 2020)),
        twice().assign(tag=range(80)),
        twice(years=(2019, 2020)).assign(tag=range(80)),
        twice().assign(tag=range(80), campaign="north"),
    ],
    ids=["tags", "yearly", "no tags", "new tags", "new tags yearly", "new tags of one campaign"],
)
def test_a_second_census_is_asked_about_and_what_is_left_out_is_counted(sums, trees, caplog):
    assert "set --census last (mean 75.0 t/ha; plots: 4; rows counted: 40)" in refusal(sums, trees)
    caplog.set_level("INFO")
    result = sums(trees, census="last")
    assert result.t_ha == approx(T_HA)
    assert result.description["at_other_censuses"] == 40 and "40 of 80 rows" in caplog.text


@pytest.mark.parametrize(("census", "factor"), [("2008", 0.25), ("2013", 1), ("last", 1)])
def test_late_stems_stay_with_their_own_census(sums, census, factor):
    trees = twice(years=(2008, 2013))
    trees["year"] += trees.tag > 8
    assert sums(trees, census=census).t_ha == approx(np.multiply(T_HA, factor))


def test_two_censuses_are_never_summed_unasked(sums):
    assert "two surveys" in refusal(sums, twice(UNTAGGED), census="2010,2015")


def test_a_last_visit_to_a_few_trees_is_named(sums, caplog):
    assert sums(twice()[:42], census="last").t_ha == approx([2, 10, 22.5, 40])
    assert "1 plots have under half as many rows" in caplog.text


def test_change_keeps_late_stems_and_refuses_censuses_in_the_wrong_order(tmp_path, write):
    trees = twice(years=(2008, 2013))
    trees.assign(year=trees.year + (trees.tag > 8)).to_csv(tmp_path / "t.csv", index=False)

    def change(**options):
        roster = read_table(write("p.csv", "plot 1 2 3 4"))
        found = sum_censuses(
            tmp_path / "t.csv", "m=0.1,n=2", Roster(roster, [*"1234"]), 0.01, TreeOptions(**options)
        )
        return found.after.t_ha - found.before.t_ha

    assert change() == approx(np.multiply(T_HA, 0.75)) == change(census="2008,2013")
    with pytest.raises(InputError, match="earlier first"):
        change(census="2013,2008")


def by_kind(trees, kinds):
    return trees.assign(X=kinds).sort_values(["X", "plot"], kind="stable")


HALVES = np.where(TREES.tag > 5, "beta", "alpha")


@pytest.mark.parametrize(
    "trees",
    [
        by_kind(TREES, HALVES),
        by_kind(TREES.rename(columns={"tag": "Lfd"}), HALVES),
        by_kind(UNTAGGED.assign(Lfd=[f"T{row}" for row in ROWS]), HALVES),
        by_kind(UNTAGGED, np.where(TREES.tag > 5, "Fagus sylvatica", "Picea abies")),
        by_kind(UNTAGGED, np.tile([*"aaaaaabbbc"], 4)),
    ],
    ids=["tags", "tags by another name", "tags that run on", "Latin names", "a rare kind"],
)
def test_a_list_sorted_by_a_trait_of_its_trees_has_no_sites(sums, trees):
    assert sums(trees).t_ha == approx(T_HA)


@pytest.mark.parametrize(
    "trees",
    [
        by_kind(UNTAGGED, np.where(TREES.tag > 5, "Zona alta", "Zona baja")),
        by_kind(UNTAGGED, HALVES).assign(tag=ROWS),
        by_kind(TREES.assign(tag=TREES.tag % 5), HALVES),
        TREES.assign(tag=TREES.tag % 5, X=HALVES).sample(frac=1, random_state=0),
    ],
    ids=["no tags", "row numbers", "tags start again", "shuffled"],
)
def test_sites_that_share_plot_numbers_are_asked_about(sums, trees):
    message = refusal(sums, trees)
    assert "--tree-plot-id X,plot (mean 37.5 t/ha; plots: 8" in message
    assert re.search(r"--unique-plot-ids[^(]*\(mean 75.0 t/ha; plots: 4", message)


def test_a_stand_is_not_taken_for_its_plots(sums):
    trees = UNTAGGED.assign(stand=TREES["plot"] // 3)
    assert sums(trees).t_ha == approx(T_HA)
    assert "several values in column 'plot'" in refusal(sums, trees, tree_plot_id="stand")


def remarked(*remarks, vouchers=12):
    cells = [*remarks, *(f"voucher {number}" for number in range(vouchers))]
    return TREES.assign(Notes=cells + [""] * (40 - len(cells)))


@pytest.mark.parametrize(
    ("trees", "dead", "mentions"),
    [
        (remarked("one fork dead", "broken", "fallen"), 0, 1),
        (remarked("dead branch", "half dead", "leans on a dead oak", "2 stems (1 dead)", vouchers=0), 0, 4),
        (remarked("rama muerta", "muerto en pie"), 1, 1),
        (remarked("有枯枝", "已枯死", "枯立木"), 2, 1),
        (remarked("no bark; found dead", "Died in 2019", "not dead"), 2, 1),
    ],
)
def test_a_remark_marks_a_tree_as_dead_only_if_it_says_so(sums, trees, dead, mentions, caplog):
    assert sums(trees).t_ha == approx([10 - dead, 40, 90, 160])
    assert f"{mentions} trees count as live" in caplog.text


@pytest.mark.parametrize(
    "trees",
    [
        TREES.assign(k=np.where(ROWS < 1, "dead on ground", "ok")),
        TREES.assign(k=np.where(ROWS < 1, "muerto", "vivo")),
        remarked(*["looks dead"] * 3),
    ],
)
def test_a_status_under_any_header_is_asked_about(sums, trees):
    assert "--dead-values" in refusal(sums, trees)


CHAVE = pd.DataFrame({"plot": "A", "dbh_cm": [30, 40], "height_m": [20, 25], "wd": 0.5})


@pytest.mark.parametrize("given", [None, "wd", "0.5"])
def test_an_equation_that_has_lost_its_density_is_refused(sums, given):
    without, right = (0.0673 * ((rho * 18000) ** 0.976 + (rho * 40000) ** 0.976) / 10 for rho in (1, 0.5))
    message = refusal(sums, CHAVE, equation="m=0.0673,n=0.976,form=D2H", wood_density=given)
    assert f"q=0.976 to --equation (mean {right:.1f}" in message
    assert f"--wood-density none (mean {without:.1f}" in message
    assert sums(CHAVE, equation="m=0.0673,n=0.976,form=D2H,q=0.976", wood_density=given).t_ha == approx(
        [right]
    )


def test_a_sound_equation_needs_no_density_unless_one_is_named(sums, tmp_path):
    assert sums(CHAVE).t_ha == approx([25]) == sums(CHAVE, wood_density="none").t_ha
    write_table(tmp_path / "w.csv", weighed_trees(np.random.default_rng(0)))
    assert "allometry fit" in refusal(sums, CHAVE, equation=tmp_path / "w.csv", wood_density="wd")


STANDS = pd.DataFrame({"plot": [1, 2], "qmd": 20, "stems": [15, 25]})


@pytest.mark.parametrize(
    ("trees", "options"),
    [
        (twice(UNTAGGED), {}),
        (by_kind(UNTAGGED, HALVES), {}),
        (TREES.assign(status=np.tile([1] * 8 + [2, 3], 4)), {}),
        (TREES, {"roster": pd.DataFrame({"plot": range(1, 8)})}),
        (TREES.assign(area=0.02), {"plot_area": None}),
        (TREES.assign(plot_area_m2=200), {"plot_area": None, "plot_size": "10x10"}),
        (STANDS, {}),
        (TREES[["plot", "tag"]].assign(dbh=10), {"plot_area": "0.02"}),
        (TREES.assign(count=2, expansion=50), {}),
        (TREES.drop(columns="dbh_cm").assign(biomass=100), {"equation": None}),
    ],
)
def test_each_reading_gives_the_result_that_the_question_states(sums, trees, options):
    readings = re.findall(r"set (--(?:(?! If )[^(])*) \(mean ([\d,.]+) t/ha", refusal(sums, trees, **options))
    assert len({mean for _, mean in readings}) > 1
    for typed, mean in readings:
        flags = (shlex.split(flag) for flag in typed.split("--")[1:])
        stated = {name.replace("-", "_"): value[0] if value else True for name, *value in flags}
        assert f"{np.nanmean(sums(trees, **options | stated).t_ha):,.1f}" == mean


MISSPELT = TREES.replace({"plot": {4: "4x"}}), pd.DataFrame({"plot": [1, 2, 3, 4]})


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        (MISSPELT, {"skip_other_plots": True}, "no row: '4'"),
        ([TREES.assign(h=60)], {"dbh_unit": "in"}, "column 'h' states no unit"),
        ([TREES.assign(area=600)], {"plot_area": "area", "plot_area_unit": "ha"}, "not between"),
        ([TREES], {"plot_area": "0.06", "plot_area_unit": "m2"}, "no plot has this area in m2"),
        ([TREES.assign(status=np.tile([*"AAAAD"], 8))], {"dead_values": "2,3"}, "none of --dead-values"),
        (
            [TREES.assign(agb=200)],
            {"equation": None, "tree_mass_unit": "t", "dbh_unit": "cm"},
            "does not fit",
        ),
        ([TREES[["plot"]].assign(agb=ROWS + 90)], {"equation": None, "tree_mass_unit": "t"}, "any forest"),
        ([TREES], {"equation": "m=0.05,n=2.1,r=0.5,form=D"}, "leave out the form"),
    ],
)
def test_advice_that_does_not_fit_the_list_is_refused(sums, tables, options, message):
    assert message in refusal(sums, *tables, **options)


@pytest.mark.parametrize(
    ("trees", "options", "words"),
    [
        (pd.concat([TREES, TREES[:3]]), {"tree_id": "none"}, "6 rows repeat in column 'tag'"),
        (TREES.assign(site=HALVES), {"unique_plot_ids": True}, "although their 'site' differs"),
        (TREES.assign(status=np.where(ROWS < 3, "dead", "ok")), {"status": "none"}, "3 trees count as live"),
        (TREES.assign(count=2, expansion=50), {"expansion": "expansion"}, "'count' is not used"),
        (TREES.assign(h=100), {"height_unit": "m"}, "do not fit that"),
        (CHAVE.drop(columns="wd"), {"equation": "m=0.0673,n=0.976,form=D2H"}, "term for wood density"),
    ],
)
def test_a_flag_that_overrides_the_data_is_warned_of(sums, trees, options, words, caplog):
    sums(trees, **options)
    assert words in caplog.text


def test_weighed_grams_that_are_stated_as_kg_are_warned_of(tmp_path, caplog):
    trees = weighed_trees(np.random.default_rng(0))
    write_table(tmp_path / "w.csv", {"dbh_cm": trees["dbh_cm"], "agb": 1000 * trees["above_ground_kg"]})
    fit_allometry(tmp_path / "w.csv", mass_unit="kg", out=tmp_path / "out")
    assert "column 'agb' is read in kg, as stated" in caplog.text


FIA_PLOTS = pd.DataFrame(
    {
        "CN": [9004, 9003, 9002, 9001],
        "PREV_PLT_CN": [8004, 8003, 8002, 8001],
        "COUNTYCD": [3, 3, 1, 1],
        "PLOT": [2, 1, 2, 1],
        "LAT_PUBLIC": 41.7,
        "LON_PUBLIC": [-71.4, -71.3, -71.2, -71.1],
    }
)
FIA_TREES = UNTAGGED.assign(PLT_CN=9000 + TREES["plot"], CN=500 + ROWS).drop(columns="plot")
WITH_PLOT = FIA_TREES.assign(COUNTYCD=np.repeat([1, 3], 20), PLOT=np.repeat([1, 2, 1, 2], 10))


@pytest.mark.parametrize("trees", [FIA_TREES, WITH_PLOT])
@pytest.mark.parametrize(
    "roster",
    [
        FIA_PLOTS,
        FIA_PLOTS.drop(columns="COUNTYCD"),
        FIA_PLOTS.drop(columns=["COUNTYCD", "PLOT"]),
        FIA_PLOTS.rename(columns={"CN": "PLT_CN"}),
    ],
)
def test_the_plot_key_is_the_column_that_matches_the_trees(sums, tmp_path, trees, roster):
    assert sums(trees, roster).t_ha == approx(T_HA[::-1])
    survey = read_survey(PlotOptions(plots=tmp_path / "p.csv", trees=tmp_path / "t.csv", **SQUARE), None)
    assert dict(zip(survey.lon.round(1), survey.plots.observed, strict=True)) == approx(
        dict(zip(FIA_PLOTS.LON_PUBLIC, T_HA[::-1], strict=True))
    )


def test_a_key_is_not_matched_by_row_numbers_nor_to_visits_of_one_plot(sums):
    assert "are not in p.csv" in refusal(sums, TREES, pd.DataFrame({"plot": [*"DCBA"], "n": [1, 2, 3, 4]}))
    visits = pd.concat([FIA_PLOTS, FIA_PLOTS.assign(CN=FIA_PLOTS.PREV_PLT_CN)])
    assert "repeated plot id" in refusal(sums, FIA_TREES, visits)


def test_scbi_with_synthetic_late_dates(real_data, sums):
    stems = pd.read_csv(real_data / "change-scbi" / "stems_10cm.csv.gz")
    stems["plot"] = (stems.gx // 20).clip(0, 19) * 100 + (stems.gy // 20).clip(0, 31)
    right = (0.1 * stems.dbh_cm**2.4).groupby(stems.year).sum() / 25.6 / 1000
    late = np.random.default_rng(0).random(len(stems)) < 0.02
    options = {"equation": "m=0.1,n=2.4", "plot_area": "0.04"}
    first = stems.year == 2008
    stems["year"] += 2 * late
    assert sums(stems[first], **options).t_ha.mean() == approx(right[2008])
    assert sums(stems, census="last", **options).t_ha.mean() == approx(right[2018])
    by_species = stems[first][["plot", "sp", "dbh_cm"]].rename(columns={"sp": "X"}).sort_values(["X", "plot"])
    assert sums(by_species, **options).t_ha.mean() == approx(right[2008])


def test_nouragues_with_and_without_its_densities(real_data, sums):
    trees = pd.read_csv(real_data / "tree-reference-outputs" / "nouragues_biomass.csv")
    options = {"plot_area": "1", "wood_density": "meanWD"}
    assert "mean 424.9 t/ha" in refusal(sums, trees, equation="m=0.0673,n=0.976,form=D2H", **options)
    result = sums(trees, equation="m=0.0673,n=0.976,form=D2H,q=0.976", **options)
    assert result.t_ha == approx([475.856, 533.568, 388.463, 301.659], abs=1e-3)  # as BIOMASS 2.2.7 gives
