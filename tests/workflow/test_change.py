"""`change` on the synthetic sample, whose true change is known."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from rasterio.windows import from_bounds

import forestmass
from outputs import band, ground_ha, table

SAMPLE = Path(__file__).parents[2] / "sample_data"
CONFIG = SAMPLE / "change.toml"
TRUTH = json.loads((SAMPLE / "later/truth.json").read_bytes())
PLOTS = pd.read_csv(SAMPLE / "later/plots.csv")
QUICK = {
    "imagery": [SAMPLE / "scenes", SAMPLE / "later/scenes"],
    "before": 2015,
    "after": 2020,
    "mask": SAMPLE / "mask.tif",
    "region": SAMPLE / "region.geojson",
    "design": "random",
}


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    out = tmp_path_factory.mktemp("change")
    return out, forestmass.change(CONFIG, out=out)


def heading(out):
    return re.search("<h1>(.*)</h1>", (out / "report.html").read_text("utf-8"))[1]


def test_the_interval_holds_the_true_change(changed):
    out, summary = changed
    change = summary["change"]
    assert change["low"] < TRUTH["change_t"] < change["high"] < 0
    assert summary["after"]["low"] < TRUTH["total_t"] < summary["after"]["high"]
    assert change["total"] == pytest.approx(summary["after"]["total"] - summary["before"]["total"])
    assert change["per_year"]["total"] == pytest.approx(change["total"] / 5, rel=0.01)
    assert change["carbon"]["co2e_t"]["total"] == pytest.approx(change["total"] * 0.47 * 44 / 12)
    assert heading(out) == "Biomass fell: the change can be told from zero"


def test_felled_ground_stays_in_the_total(changed):
    """The later mask lacks it."""
    assert changed[1]["change"]["area_ha"] == pytest.approx(TRUTH["forest_ha"], rel=1e-4)


def test_the_maps_add_up(changed):
    out, summary = changed
    before, after, change = (band(out / f"{name}.tif") for name in ("before", "after", "change"))
    np.testing.assert_array_equal(change, after - before)
    tonnes, own = change * ground_ha(out / "change.tif"), summary["mapped"]
    expected = [np.nansum(tonnes), tonnes[tonnes > 0].sum(), tonnes[tonnes < 0].sum()]
    assert [summary["map_total"], own["gain"], own["loss"]] == pytest.approx(expected, rel=1e-5)
    assert table(out / "zones.csv")["map_total"].sum() == pytest.approx(summary["map_total"], rel=1e-4)
    assert table(out / "tiles.csv")["total"].sum() == pytest.approx(summary["map_total"])


def test_felling_is_significant_and_growth_seldom_is(changed):

    with (
        rasterio.open(changed[0] / "significant.tif") as ours,
        rasterio.open(SAMPLE / "later/mask.tif") as later,
    ):
        classes = ours.read(1)
        standing = later.read(1, window=from_bounds(*ours.bounds, later.transform), boundless=True) == 1
    assert np.mean(classes[~standing & (classes != 255)] == 2) > 0.85
    assert np.mean(classes[standing & (classes != 255)] != 0) < 0.1


def test_a_plots_visits_are_held_out_together(changed):
    """Were a plot's other visit in the fit, the plots would be predicted almost exactly."""
    plots = table(changed[0] / "plots.csv")
    assert plots["plot_id"].tolist() == PLOTS["plot_id"].tolist()
    assert changed[1]["accuracy"]["held_out_by"] == "whole clusters"
    assert changed[1]["visits"] == {"paired": 45, "once": 0}


def test_its_model_maps_one_date(changed, tmp_path):
    summary = forestmass.predict(changed[0], config=SAMPLE / "forestmass.toml", map_only=True, out=tmp_path)
    ours, theirs = band(tmp_path / "biomass.tif"), band(changed[0] / "before.tif")
    assert summary["map_total"] and np.nanmax(np.abs(ours - theirs)) < 0.05


def test_two_rows_a_plot_give_what_two_columns_give(tmp_path):
    rows = pd.concat(
        PLOTS[["plot_id", "lon", "lat"]].assign(year=year, biomass=PLOTS[f"biomass_{year}"])
        for year in (2020, 2015)
    )
    wide, long = (forestmass.change(**QUICK, plots=p, out=tmp_path / f"{len(p)}") for p in (PLOTS, rows))
    for key in ("total", "se"):
        assert long["change"][key] == pytest.approx(wide["change"][key], rel=1e-6)


def test_felled_plots_left_blank_are_refused_and_plots_missed_by_chance_are_not(tmp_path):
    felled = PLOTS.biomass_2020 < 0.3 * PLOTS.biomass_2015
    plots = PLOTS.assign(biomass_2020=PLOTS.biomass_2020.mask(felled))
    with pytest.raises(forestmass.InputError, match=r"no value at the later date.*P0000.*Enter 0"):
        forestmass.change(CONFIG, plots=plots, out=tmp_path)
    assert forestmass.change(CONFIG, plots=plots, skip_unvisited=True, out=tmp_path)["visits"]["once"] == 8
    plots = PLOTS.assign(biomass_2020=PLOTS.biomass_2020.mask((PLOTS.index % 5 == 1) & ~felled))
    change = forestmass.change(CONFIG, plots=plots, out=tmp_path)["change"]
    assert change["low"] < TRUTH["change_t"] < change["high"]


def test_plots_of_one_date_give_maps_and_no_total(tmp_path):
    summary = forestmass.change(**QUICK, plots=SAMPLE / "plots.csv", out=tmp_path, language="zh")
    assert (summary["change"], summary["after"]) == (None, None)
    assert summary["before"]["total"] > 0 and (tmp_path / "change.tif").exists()
    assert "缺少两期样地" in heading(tmp_path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"before": 2020, "after": 2015}, "must end before"),
        ({"after": 2021}, "2021"),
        ({"mask": None}, "--mask"),
        ({"mask": None, "mask_before": SAMPLE / "mask.tif"}, "--mask-before needs --mask-after"),
        ({"dem": SAMPLE / "dem.tif", "features": "elevation,slope"}, "none of them comes from the imagery"),
    ],
)
def test_refusals(given, message, tmp_path):
    with pytest.raises(forestmass.InputError, match=message):
        forestmass.change(**QUICK | given, plots=PLOTS, out=tmp_path)


def test_two_seasons_are_composited_at_each_date(tmp_path):
    """The sample has a scene in January and one in February at each date."""
    summary = forestmass.change(**QUICK, plots=PLOTS, season=["a=2015-01", "b=2015-02"], out=tmp_path)
    assert summary["change"]["low"] < TRUTH["change_t"] < summary["change"]["high"]
    columns = table(tmp_path / "plots.csv")[
        [f"{date}_{season}_nir" for date in ("before", "after") for season in "ab"]
    ]
    assert columns.mean().nunique() == 4


def test_plots_unlike_the_region_are_warned_of_as_in_a_run(tmp_path):
    rich = PLOTS.nlargest(18, "biomass_2020")
    summary = forestmass.change(**QUICK | {"design": "purposive"}, plots=rich, out=tmp_path)
    assert summary["change"]["plots_unlike_region"]["after_red"] < 0
