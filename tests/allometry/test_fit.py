import json

import numpy as np
import pytest
from click.testing import CliRunner
from pytest import approx

from forestmass import InputError, fit_allometry
from forestmass.cli.main import make_app
from forestmass.field.trees.equation import fit_equation, tree_sizes
from forestmass.tables import write_table
from sample_data.generate_trees import weighed_trees


@pytest.fixture
def pines():
    return weighed_trees(np.random.default_rng(1))


@pytest.fixture
def fit(tmp_path):
    def fit(columns, **options):
        write_table(tmp_path / "weighed.csv", columns)
        return fit_allometry(tmp_path / "weighed.csv", out=tmp_path / "fit", **options)

    return fit


def test_chave_2014_equation_4(real_data, tmp_path, read_rows):
    trees = real_data / "harvest-chave2014" / "Allometry-database-2012m_data.csv"
    flags = ["--wood-density", "Wood.specific.gravity", "--min-dbh", "5", "--out", str(tmp_path)]
    assert CliRunner().invoke(make_app("allometry"), ["allometry", "fit", str(trees), *flags]).exit_code == 0
    (row,) = (row for row in read_rows(tmp_path / "equations.csv") if row["form"] == "D2H")
    assert (row["trees"], row["pool"]) == ("4004", "above-ground")
    assert [float(row[name]) for name in "rq"] == approx([0.976, 0.976], abs=5e-4)
    assert float(row["n"]) == approx(2 * float(row["r"]))
    assert float(row["m_lognormal"]) == approx(0.0673, abs=5e-5)
    assert float(row["m"]) == approx(0.0673, rel=0.005)
    assert (tmp_path / "residuals.png").read_bytes().startswith(b"\x89PNG")


def test_vanninen_pines_in_mm_and_cm(real_data, tmp_path, plots):
    trees = real_data / "harvest-baad" / "Vanninen2005" / "data.csv"
    named = {
        "dbh": "D13",
        "height": "tree height CM",
        "mass": "above ground biomass",
        "out": tmp_path / "fit",
    }
    with pytest.raises(InputError, match="--dbh-unit mm"):
        fit_allometry(trees, **named)
    equation = fit_allometry(trees, dbh_unit="mm", **named).chosen("DH")["*"]
    assert (equation.n, equation.r) == approx((1.756, 0.925), abs=5e-4)
    # The file's third tree, of 255 mm and 2010 cm, weighed 225 kg; the scatter is 30%.
    tree = plots("plot,dbh,height A,25.5,20.1", equation=tmp_path / "fit", form="DH", plot_area="0.001")
    assert tree.t_ha[0] == approx(0.0622 * 25.5**1.756 * 20.1**0.925, rel=0.002)
    assert tree.t_ha[0] == approx(225, rel=0.35)


def test_exact_trees_give_back_their_equation(fit, pines):
    pines["above_ground_kg"] = 0.04 * pines["dbh_cm"] ** 2.2 * pines["height_m"] ** 0.6
    best = fit(pines).chosen()["*"]
    assert (best.form, best.m, best.n, best.r) == ("DH", approx(0.04), approx(2.2), approx(0.6))


def test_every_form_predicts_the_weighed_sum(fit, pines):
    sizes = tree_sizes(pines["dbh_cm"], pines["height_m"])
    sums = [equation.mass_kg(sizes).sum() for equation in fit(pines).equations["*"]]
    assert sums == approx([pines["above_ground_kg"].sum()] * 3)


def test_units_in_chinese_headers_change_no_coefficient(fit, pines, tmp_path):
    plain = fit(pines).chosen()["*"]
    chinese = {
        "胸径(mm)": pines["dbh_cm"] * 10,
        "树高/cm": pines["height_m"] * 100,
        "全株生物量（g）": pines["above_ground_kg"] * 1000,
    }
    assert fit(chinese).chosen()["*"].formula == plain.formula
    assert json.loads((tmp_path / "fit" / "model.json").read_bytes())["pool"] == "whole-tree"


@pytest.mark.parametrize(
    ("factors", "flag"),
    [
        ((10, 1, 1), "--dbh-unit mm"),
        ((0.01, 1, 1), r"--dbh-unit m\."),
        ((1, 100, 1), "--height-unit"),
        ((1, 10, 1), "--height-unit"),
        ((1 / 2.54, 1 / 0.3048, 1), "--height-unit"),
        ((1, 1, 1000), "in g, set --mass-unit g"),
        ((1, 1, 0.001), "in t, set --mass-unit t"),
    ],
)
def test_values_in_another_unit_are_refused(fit, pines, factors, flag):
    values = np.multiply(
        [pines[name] for name in ("dbh_cm", "height_m", "above_ground_kg")], np.c_[list(factors)]
    )
    with pytest.raises(InputError, match=flag):
        fit(dict(zip(("dbh", "height", "mass"), values, strict=True)))


@pytest.mark.parametrize("count", [15, 1200])
def test_held_out_values_and_covariance_equal_those_of_refits(count):
    trees = weighed_trees(np.random.default_rng(2), count)
    sizes, mass = tree_sizes(trees["dbh_cm"], trees["height_m"]), trees["above_ground_kg"]
    design, refits = np.c_[np.ones(count), np.log(sizes[:, :2])], []
    for others in ~np.eye(count, dtype=bool):
        _, n, r = np.linalg.lstsq(design[others], np.log(mass[others]))[0]
        refits.append(
            [np.log(mass[others].sum() / (sizes[others, 0] ** n * sizes[others, 1] ** r).sum()), n, r]
        )
    fit = fit_equation("DH", sizes, mass, with_density=False)
    assert fit.held_out_kg == approx(np.exp((design * refits).sum(axis=1)), rel=1e-6)
    assert fit.equation.covariance[:3, :3] == approx(
        (count - 1) * np.cov(np.transpose(refits), ddof=0), rel=1e-4
    )


def test_species_with_enough_trees_get_their_own_equation(fit, pines, tmp_path, plots):
    pines["树种"] = ["思茅松"] * 60 + ["Oak"] * 30 + ["oak"] * 25 + ["birch"] * 5
    pines["above_ground_kg"] = (
        np.where(np.arange(120) < 60, 0.05, 0.1) * pines["dbh_cm"] ** 2 * pines["height_m"] ** 0.5
    )
    assert list(fit(pines, species="树种").equations) == ["*", "思茅松", "Oak"]
    trees = "plot,species,dbh,height A,思茅松,20,16 B,OAK,20,16"
    assert plots(trees, equation=tmp_path / "fit").t_ha == approx([80 / 60, 160 / 60])
    with pytest.raises(InputError, match=r"'birch' have no equation.*--general-equation"):
        plots(trees + " C,birch,20,16", equation=tmp_path / "fit")
    shared = plots(trees + " C,birch,20,16", equation=tmp_path / "fit", general_equation=True)
    assert 80 / 60 < shared.t_ha[2] < 160 / 60


def test_without_heights_only_the_form_in_dbh_is_fitted(fit, pines):
    del pines["height_m"]
    assert [equation.form for equation in fit(pines).equations["*"]] == ["D"]


def test_a_mistyped_mass_is_named(fit, pines, caplog):
    pines["above_ground_kg"][8] *= 10
    fit(pines)
    assert "the mass in row 10 differs" in caplog.text


@pytest.mark.parametrize(
    ("dbh", "message"),
    [([20.0] * 8, "too much alike"), ([18, 20, 22], "needs 6"), ([-20.0] * 8, "row 2.*negative")],
)
def test_trees_that_fix_no_equation_are_refused(fit, dbh, message, tmp_path):
    with pytest.raises(InputError, match=message):
        fit({"dbh": dbh, "mass": np.linspace(90, 130, len(dbh))})
    assert not (tmp_path / "fit").exists()
