"""Hand calculations: 0.05·D²·√H is 80 kg at 20 cm and 16 m, 15 at 10 and 9, and 225 at 30 and 25."""

import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from pytest import approx

from forestmass import InputError, fit_allometry, plot_biomass
from forestmass.cli.main import make_app
from forestmass.field.trees.biomass import sum_plots
from forestmass.field.trees.keys import Roster
from forestmass.options.trees import TreeOptions
from forestmass.tables import read_table, write_table
from sample_data.generate_trees import tree_list, weighed_trees

TREES = "plot,dbh,height A,20,16 A,10,9 B,30,25"
T_HA = [95 / 60, 225 / 60]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    write_table(folder / "weighed.csv", weighed_trees(np.random.default_rng(0)))
    fit_allometry(folder / "weighed.csv", out=folder)
    return folder


def test_the_command_keeps_the_roster_and_gives_an_empty_plot_zero(write, tmp_path, read_rows):
    roster = write("plots.csv", "plot_id,lon,biomass B,101.5,7 C,101.6,8 A,101.7,9")
    flags = [
        "--equation",
        "m=0.05,n=2,r=0.5",
        "--plot-size",
        "20x30",
        "--plots",
        roster,
        "--out",
        tmp_path / "o.csv",
    ]
    assert (
        CliRunner()
        .invoke(make_app("allometry"), ["allometry", "plots", *map(str, [write("trees.csv", TREES), *flags])])
        .exit_code
        == 0
    )
    rows = [
        (r["plot_id"], r["lon"], r["biomass_input"], float(r["biomass"]))
        for r in read_rows(tmp_path / "o.csv")
    ]
    assert rows == [("B", "101.5", "7", 3.75), ("C", "101.6", "8", 0), ("A", "101.7", "9", 1.5833)]


@pytest.mark.parametrize(
    ("lines", "options", "expected"),
    [
        ("样地号,胸径/mm,树高(dm) 甲,200,160 甲,100,90 乙,300,250", {}, T_HA),
        (TREES, {"plot_size": None, "plot_area": "0.06"}, T_HA),
        (TREES, {"plot_area": "0.9", "plot_area_unit": "mu"}, T_HA),
        (TREES, {"plot_size": None, "roster": "plot,plot_area_m2 A,600 B,1000"}, [95 / 60, 2.25]),
        (TREES, {"roster": "plot,area A,12 B,31"}, T_HA),
        (TREES, {"min_dbh": 20}, [80 / 60, 225 / 60]),
        (TREES + " C,,", {}, [*T_HA, 0]),
        (TREES + " B,,12", {"skip_unmeasured": True}, T_HA),
        (TREES + " Z,20,16", {"roster": "plot A B", "skip_other_plots": True}, T_HA),
        ("plot,dbh,height p1,20,16 P001,10,9 7.0,30,25", {"roster": "plot P01 007"}, T_HA),
        ("plot,dbh,height 1,20,16 1,10,9 01,30,25", {"roster": "plot 1 01"}, T_HA),
        # Nested plots, three ways.
        ("plot,dbh,height,expansion A,20,16,10 A,10,9,100", {"plot_size": None}, [2.3]),
        ("plot,dbh,height,plot_area_ha A,20,16,0.1 A,10,9,0.01", {"plot_size": None}, [2.3]),
        ("plot,dbh,height,ef A,20,16,1 A,10,9,10", {"plot_area": "0.1", "stems_per": "plot"}, [2.3]),
        ("plot,dbh,height,count A,20,16,3 A,10,9,4", {}, [5]),
        # Dead trees.
        ("plot,dbh,height,状态 A,20,16,活立木 A,10,9,枯立木 A,,,枯立木", {}, [80 / 60]),
        ("plot,dbh,height,status A,20,16,dead", {}, [0]),
        ("plot,dbh,height,dead A,20,16,0 A,10,9,1", {}, [80 / 60]),
        ("plot,dbh,height,alive A,20,16,TRUE A,10,9,FALSE", {}, [80 / 60]),
        ("plot,dbh,height,status A,20,16,1.0 A,10,9,2.0", {"dead_values": "2,3"}, [80 / 60]),
        ("plot,dbh,height,status A,20,16,live A,10,9,Dead", {"include_dead": True}, [80 / 60]),
        # Stand means: 60 trees of 80 kg on 0.06 ha.
        ("plot,qmd,height,stems_ha A,20,16,1000 B,,,0", {"plot_size": None}, [80, 0]),
        ("样地号,平均胸径,平均树高,株数 1,20,16,60", {"mean_dbh": "quadratic", "stems_per": "plot"}, [80]),
        ("样地号,平方平均胸径,平均高,每亩株数 1,20,16,100", {}, [120]),
        ("plot,mean_dbh,sd_dbh,height,tph A,16,12,16,1000", {"mean_dbh": "arithmetic"}, [80]),
        ("plot,n_trees,qmd,height,stems_ha A,7,20,16,1000", {}, [80]),
        ("plot,species,qmd,height,tph A,pine,20,16,500 A,oak,10,9,1000", {}, [55]),
        # Other equations.
        ("plot,dbh,height A,20,16", {"equation": "m=0.02, n=1, form=D2H"}, [128 / 60]),
        ("plot,dbh A,20", {"equation": "m=0.3,n=2"}, [2]),
        ("plot,dbh,wd A,20,500", {"equation": "m=0.6,n=2,q=1"}, [2]),
        ("plot,dbh A,20", {"equation": "m=0.6,n=2,q=1", "wood_density": "0.5"}, [2]),
    ],
)
def test_hand_calculations(plots, lines, options, expected):
    result = plots(lines, **options)
    assert result.t_ha == approx(expected)
    assert result.relative_se is None


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (TREES, {"plot_size": None}, "area is needed. Set --plot-size"),
        (TREES, {"plot_area": "600"}, "--plot-area-unit m2"),
        (TREES, {"plot_size": None, "roster": "plot,area A,1 B,1"}, "does not say its unit"),
        (TREES, {"roster": "plot,plot_area_ha A,0.06 B,0.1"}, "differs from the plots' size"),
        (TREES, {"plot_size": None, "roster": "plot,area_ha A,0.06 B,"}, "row 3.*is not an area"),
        (TREES, {"roster": "plot A C"}, "'B' .1 in all. are not in roster.csv"),
        (TREES, {"roster": "plot X Y", "skip_other_plots": True}, "are not in roster.csv"),
        (TREES, {"roster": "plot A B A"}, "'A' is a repeated plot id"),
        (TREES + " a,20,16", {}, "'A', 'a' differ only in case"),
        (TREES + " ,20,16", {}, "row 5.*names no plot"),
        (TREES + " B,,12", {}, "row 5.*--skip-unmeasured"),
        (TREES + " B,0,12", {}, "row 5.*is not a DBH"),
        (TREES + " B,20,", {}, "needs heights, missing in row 5"),
        (TREES + " B,20,160", {}, "row 5.*taller than any tree"),
        (TREES, {"height_unit": "ft"}, "--dbh-unit in"),
        ("plot,dbh A,200 A,100", {"equation": "m=0.3,n=2"}, "--dbh-unit mm"),
        ("plot,year,dbh,height A,2010,20,16 A,2015,22,17", {}, "row 3.*second survey"),
        ("plot,dbh,height,status A,20,16,1 A,10,9,2", {}, "--dead-values"),
        ("plot,dbh,height,ef A,20,16,1 A,10,9,10", {}, "--stems-per"),
        ("plot,dbh,height,expansion A,20,16,10 A,10,9,", {}, "row 3.*not a number of trees"),
        ("plot,mean_dbh,height,stems_ha A,20,16,1000", {}, "--mean-dbh quadratic"),
        ("plot,dbh,height,stems_ha A,20,16,1000 B,20,16,900", {}, "--mean-dbh quadratic"),
        ("plot,dbh,height" + "".join(f" {plot},20,16" for plot in "ABCDE"), {}, "every plot has one row"),
        ("plot,qmd,height,tph A,20,16,900 B,,,", {}, "row 3.*0 stems"),
        (TREES, {"plot_size": None, "roster": "plot,area_m2 A,600 B,1.000"}, "row 3.*between 2 m²"),
        ("plot,qmd,height A,20,16", {}, "need a number of stems"),
        ("plot,qmd,height,stems A,20,16,60", {}, "per plot or per hectare"),
        ("plot,qmd,height,stems A,20,16,1000", {"stems_per": "plot"}, "basal area of 524"),
        ("plot,qmd,height,tph A,20,16,1000", {"min_dbh": 5}, "Leave out --min-dbh"),
        (TREES, {"equation": "m=0.00005,n=2,r=0.5"}, "gives 0.08 kg"),
        (TREES, {"equation": "m=0.03,n=0.9"}, "add form=D2H"),
        (TREES, {"equation": "m=0.05,n=2,h=0.5"}, "write it as"),
        (TREES, {"equation": "m=0.05,n=two"}, "not a number"),
        (TREES, {"equation": "m=0.6,n=2,q=1"}, "--wood-density"),
    ],
)
def test_refusals_name_the_cause(plots, tmp_path, lines, options, message):
    with pytest.raises(InputError, match=message):
        plots(lines, **options)
    assert not (tmp_path / "out.csv").exists()


def test_an_arithmetic_mean_is_flagged_in_the_result(plots):
    result = plots("plot,mean_dbh,height,tph A,20,16,1000", mean_dbh="arithmetic")
    assert "too low" in result.description["warnings"][0]


def test_own_coefficients_by_species(plots, write):
    trees = "plot,树种,dbh,height A,思茅松,20,16 B,栎类,20,16"
    pine = "species,m,n,r 思茅松,0.05,2,0.5"
    with pytest.raises(InputError, match="'栎类' have no equation"):
        plots(trees, equation=write("own.csv", pine))
    with pytest.raises(InputError, match="row 3 is a second equation"):
        plots(trees, equation=write("own.csv", pine + " 思茅松,0.06,2,0.5"))
    for others in (" *,0.3,2,", " 其他,0.3,2,", " *,0.3,2, 其他,0.1,2,"):
        assert plots(trees, equation=write("own.csv", pine + others)).t_ha == approx([80 / 60, 2])


def test_every_way_to_name_a_fitted_equation_agrees(plots, fitted):
    results = [
        plots(TREES, equation=fitted / name) for name in ("", "model.json", "equations.csv", "weighed.csv")
    ]
    assert len({(*result.t_ha.round(9), round(result.relative_se, 9)) for result in results}) == 1
    assert results[0].description["pool"] == "above-ground"


def test_an_edited_equations_table_is_obeyed(plots, fitted):
    table = read_table(fitted / "equations.csv")
    write_table(fitted / "edited.csv", table.columns() | {"m": 2 * table.numbers("m")})
    edited = plots(TREES, equation=fitted / "edited.csv")
    assert edited.t_ha == approx(2 * plots(TREES, equation=fitted).t_ha)
    assert edited.relative_se is None


def test_trees_beyond_the_weighed_range_are_counted_and_named(plots, fitted, caplog):
    result = plots(TREES + " B,90,30 B,3,4", equation=fitted)
    assert result.description["beyond_range"] == 2
    assert result.details["beyond_range_rows"] == ["", "5; 6"]
    assert "rows 5, 6" in caplog.text


def test_a_list_without_heights_takes_the_form_in_dbh_alone(plots, fitted):
    assert plots("plot,dbh A,20 A,10", equation=fitted).description["form"] == "D"


def test_synthetic_lists_give_back_their_biomass(tmp_path, write):
    rng, ids = np.random.default_rng(3), [f"P{number}" for number in range(41)]
    truth = np.linspace(0, 240, len(ids))
    write_table(tmp_path / "trees.csv", tree_list(rng, ids, truth))
    roster = read_table(write("plots.csv", "plot " + " ".join(ids)))
    _, result = sum_plots(
        tmp_path / "trees.csv", "m=0.055,n=2.15,r=0.45", Roster(roster, ids), 0.06, TreeOptions()
    )
    assert result.t_ha == approx(truth, rel=0.03)
    assert result.t_ha.sum() == approx(truth.sum(), rel=0.004)
    told = json.loads(json.dumps(result.description, allow_nan=False))
    assert told["modelled_heights"] / told["trees"] == approx(1 / 3, abs=0.05)
    assert told["dead"] > 0
    assert told["empty_plots"] == ["P0"]


def test_nested_inventory_plots_in_inches_and_acres(real_data, tmp_path):
    folder = real_data / "fia-rhode-island"
    units = {"dbh_unit": "in", "height_unit": "ft", "dead_values": "2,3", "min_dbh": 12.69}
    stands = folder / "derived_plot_sawlog_share.csv"
    out = tmp_path / "out.csv"
    result = plot_biomass(folder / "tree.csv", equation="m=0.1,n=2", plots=stands, out=out, **units)
    assert result.details["stems_ha"] == approx(read_table(stands).numbers("stems_ha"), abs=0.1)
    # With n = 2, the quadratic mean tree is exact.
    assert plot_biomass(stands, equation="m=0.1,n=2", out=out).t_ha == approx(result.t_ha, rel=1e-3)


def test_plots_may_have_an_area_each(write):
    roster = read_table(write("plots.csv", "plot A B"))
    _, result = sum_plots(
        write("t.csv", TREES), "m=0.05,n=2,r=0.5", Roster(roster, ["A", "B"]), [0.1, 0.01], TreeOptions()
    )
    assert result.t_ha == approx([0.95, 22.5])


def test_summing_plots_imports_nothing_heavy():
    heavy = {"scipy", "pandas", "matplotlib"}
    code = f"import sys, forestmass.field.trees.biomass; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"set()"
