"""What ground the plots were drawn from, on synthetic sites whose totals are known."""

import re

import numpy as np
import pandas as pd
import pytest

import forestmass
import outputs
from benchmarks.coverage import sites
from forestmass import InputError
from report_page import Page, numbers


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def assert_holds(summary, truth, most=0.12):
    estimate = summary["estimate"]
    assert (
        estimate["low"] < truth < estimate["high"] and estimate["high"] - estimate["low"] < 2 * most * truth
    )


def roles(site):
    return outputs.table(site.folder / "out/plots.csv").role


@pytest.mark.parametrize("errors", [{"decimals": 3}, {"decimals": 2}, {"error_m": 12}])
def test_rough_positions_add_nothing(tmp_path, rng, errors):
    site = sites.fragments(tmp_path)
    summary = site.run(site.plots(rng, site.mask, 150, **errors))
    assert_holds(summary, site.totals[0])
    assert (
        "beyond_mask" not in summary and summary["estimate"] == summary["estimate"] | summary["within_mask"]
    )
    assert summary["plot_roles"]["sample_slipped"] == roles(site).str.contains("slipped").sum() > 0


def test_rounded_positions_cannot_count_what_the_mask_misses(tmp_path, rng):
    site = sites.fragments(tmp_path)
    with pytest.raises(InputError, match=r"positions are rounded.*List every treeless plot"):
        site.run(site.plots(rng, site.mask, 60, decimals=3), beyond_mask="count")


@pytest.mark.parametrize("command", ["run", "assess"])
def test_plots_across_the_masks_edge_count_each_tree_once(tmp_path, rng, command):
    site = sites.fragments(tmp_path, pixel_m=10)
    plots = site.plots(rng, site.mask | True, 400, side=5)
    options = {"plots": plots, "plot_size": "50x50", "design": "random"}
    if command == "run":
        summary = site.run(**options)
    else:
        ready = site.raster("agb.tif", rng.normal(site.truth[0] + 60, 15).clip(1).astype("float32"))
        summary = forestmass.assess(ready, mask=tmp_path / "mask.tif", out=tmp_path / "out", **options)
    assert_holds(summary, site.totals[0], most=0.03)
    assert summary["within_mask"]["total"] + summary["beyond_mask"]["total"] == pytest.approx(
        summary["estimate"]["total"]
    )


def test_each_plot_has_its_true_role(tmp_path, rng):
    site = sites.fragments(tmp_path, cover=0.7, missed=0.1)
    plots = site.plots(rng, site.mask | True, 100)
    summary = site.run(plots)
    assert_holds(summary, site.totals[0], most=0.2)
    off = outputs.table(tmp_path / "out/plots.csv").excluded.notna()
    wooded, treeless = off & (plots.agb_t_ha > 0), plots.agb_t_ha == 0
    assert roles(site).str.contains("with trees beyond").equals(wooded.rename("role"))
    assert summary["plot_roles"] == {
        "sample": sum(~off),
        "sample_treeless": sum(treeless),
        "sample_beyond": sum(wooded),
    }
    assert numbers(Page(tmp_path / "out").text["mask"])[0] == summary["beyond_mask"]["plots"] == sum(wooded)


def test_a_table_that_fits_several_frames_gets_each_total_and_its_advice_gives_that(tmp_path, rng):
    site = sites.fragments(tmp_path, cover=0.7, missed=0.12)
    plots = site.plots(rng, site.truth[0] > 0, 100)
    with pytest.raises(InputError, match="what ground the plots were drawn from") as asked:
        site.run(plots)
    offered = dict(re.findall(r"to (\w+) if [^(]*\(([\d,]+)\)", str(asked.value)))
    found = {reading: site.run(plots, beyond_mask=reading) for reading in offered}
    assert list(offered) == ["count", "slipped", "ignore"]
    assert {reading: f"{each['estimate']['total']:,.0f}" for reading, each in found.items()} == offered
    assert_holds(found["count"], site.totals[0])
    assert_holds(found["ignore"], site.truth[0][site.mask].sum() * 0.09)
    with pytest.raises(InputError, match="--design random"):
        site.run(plots, design=None)
    assert not site.run(plots, design="purposive")["beyond_mask"]["counted"]


def test_treeless_plots_did_not_slip_off_a_forest(tmp_path, rng):
    site = sites.fragments(tmp_path)
    with pytest.raises(InputError, match="were not drawn on it"):
        site.run(site.plots(rng, site.mask | True, 60), beyond_mask="slipped")


@pytest.mark.parametrize("on_mask", [0, 0.3])
def test_an_open_stratum_needs_its_treeless_plots(tmp_path, rng, on_mask):
    site = sites.open_east(tmp_path, on_mask)
    plots = pd.concat([site.plots(rng, stratum, 40) for stratum in (sites.WEST, ~sites.WEST)])
    options = {"design": "stratified", "strata": tmp_path / "strata.tif"}
    assert_holds(site.run(plots, **options), site.totals[0], most=0.2)
    for reading in (None, "count"):
        with pytest.raises(InputError, match=r"(?i)list every treeless plot"):
            site.run(plots[plots.agb_t_ha > 0], beyond_mask=reading, **options)


def test_a_few_plots_off_the_mask_by_chance_stop_no_small_survey(tmp_path, rng):
    """Three plots of ten are over a fifth, but not surely so."""
    site = sites.fragments(tmp_path, cover=1, missed=0.1)
    plots = pd.concat([site.plots(rng, site.mask, 10), site.plots(rng, ~site.mask, 3)])
    assert site.run(plots, design="purposive", map_only=True)["map_total"] > 0


def test_plots_in_one_part_are_no_sample_of_the_whole(tmp_path, rng):
    site = sites.fragments(tmp_path)
    plots = site.plots(rng, site.mask & sites.WEST, 40)
    with pytest.raises(InputError, match=r"in one piece, has no measured plot.*--region"):
        site.run(plots)
    assert "plots_elsewhere" in site.run(plots, design=None)["error_sources"]["included"]


@pytest.mark.parametrize("design", ["random", "purposive"])
def test_a_model_of_noise_leaves_the_total_to_the_plots(tmp_path, rng, design):
    site = sites.fragments(tmp_path)
    noise = site.raster("noise.tif", rng.normal(5, 1, (3, *site.mask.shape)).astype("float32"))
    plots = site.plots(rng, site.mask, 45)
    for seed in (0, 1):
        options = {"layer": noise, "mask": tmp_path / "mask.tif", "out": tmp_path / "out"}
        summary = forestmass.run(plots=plots, design=design, seed=seed, **options)
        assert summary["estimate"]["mean"] == pytest.approx(plots.agb_t_ha.mean())


def test_felling_that_no_plot_met_is_in_the_change(tmp_path, rng):
    site = sites.felling(tmp_path, share=0.05)
    felled = site.truth[1] == 0
    summary = site.run(site.plots(rng, ~felled, 40))
    change, truth = summary["change"], np.diff(site.totals)[0]
    assert change["low"] < truth < change["total"] < 0
    np.testing.assert_array_equal(outputs.band(tmp_path / "out/disturbed.tif"), felled)
    assert summary["disturbed"]["area_ha"] == pytest.approx(0.09 * felled.sum(), rel=1e-3)
    assert numbers(Page(tmp_path / "out").text["disturbed"])[0] == round(summary["disturbed"]["area_ha"], 1)


def test_one_blank_on_disturbed_ground_is_asked_about_among_other_blanks(tmp_path, rng):
    site = sites.felling(tmp_path)
    plots = pd.concat([site.plots(rng, site.truth[1] == 0, 1), site.plots(rng, site.truth[1] > 0, 39)])
    plots = plots.assign(
        plot_id=[f"P{n}" for n in range(40)], agb_2020_t_ha=plots.agb_2020_t_ha.mask(np.arange(40) < 6)
    )
    with pytest.raises(InputError, match=r"at 1 of the plots .*: 'P0'\. Enter 0"):
        site.run(plots)
