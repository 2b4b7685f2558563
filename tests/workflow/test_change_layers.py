"""`change` from layers of two dates, and from seasons, on a synthetic forest whose true change is known."""

from datetime import date

import numpy as np
import pytest
import rasterio
from pytest import approx

import forestmass
from benchmarks.coverage import sites
from forestmass.imagery.periods import When, periods_of
from forestmass.options.commands import ChangeOptions
from outputs import band
from report_page import Page


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Two height rasters, with 5% of the forest felled between them. Its stacks are in its folder too."""
    return sites.lidar(tmp_path_factory.mktemp("lidar"), share=0.05, noise_m=0.3)


@pytest.fixture(scope="module")
def felled(site):
    return site.truth[1] == 0


@pytest.fixture(scope="module")
def plots(site, felled):
    """They all miss the felling."""
    return site.plots(np.random.default_rng(0), ~felled, 40)


@pytest.fixture(scope="module")
def heights(site):
    return np.array([band(site.folder / f"chm_{year}.tif") for year in (2015, 2020)], "float32")


@pytest.fixture
def change(site, plots, tmp_path):
    return lambda **options: site.run(options.pop("plots", plots), out=tmp_path, **options)


def assert_holds(summary, truth):
    assert summary["change"]["low"] < truth < summary["change"]["high"]


def test_two_lidar_dates_see_the_felling_that_the_plots_missed(site, felled, change, tmp_path):
    summary = change()
    assert_holds(summary, np.diff(site.totals))
    assert summary["change"]["total"] < 0 and summary["model"]["features"] == ["chm"]
    assert (band(tmp_path / "disturbed.tif") == felled).mean() > 0.999
    assert "Map of change" in Page(tmp_path).text["all"]
    later = {"layer": f"chm={site.folder / 'chm_2020.tif'}", "all_land": True, "map_only": True}
    forestmass.predict(tmp_path, **later, out=tmp_path / "again")
    assert band(tmp_path / "again/biomass.tif") == approx(band(tmp_path / "after.tif"))


def test_layers_go_with_imagery_and_seasons(site, change):
    imagery = {"imagery": sorted(site.folder.glob("stack_*.tif")), **sites.STACK}
    summary = change(**imagery, before=2015, after=2020, season="dry=2015-01/2015-03")
    assert {"dry_nir", "chm"} <= set(summary["model"]["features"])
    assert_holds(summary, np.diff(site.totals))


def test_a_target_may_be_a_height(site, plots, change):
    tall = plots[["lon", "lat"]].assign(
        **{f"height_{year}_m": plots[f"agb_{year}_t_ha"] ** 0.58 for year in (2015, 2020)}
    )
    summary = change(plots=tall, target_before="height_2015_m", target_after="height_2020_m")
    assert (summary["unit"], summary["change"]["total"]) == ("m", None)
    assert_holds(summary, np.diff((site.truth**0.58).mean(axis=(1, 2))))


def test_two_ready_made_maps_whose_later_one_leaves_felled_ground_blank(site, felled, change):
    maps = (0.8 * site.truth * np.random.default_rng(1).normal(1, 0.02, site.truth.shape)).astype("float32")
    maps[1, felled] = np.nan
    summary = change(
        layer_before=site.raster("old.tif", maps[0]), layer_after=site.raster("new.tif", maps[1])
    )
    assert summary["area_ha"]["no_data"] == approx(felled.sum() * 0.09, rel=1e-3)
    assert_holds(summary, np.diff(site.totals))


def test_layers_and_their_bands_pair_by_name_whatever_their_order(site, heights, change):
    def write(name, **bands):
        path = site.raster(name, np.array(list(bands.values())))
        with rasterio.open(path, "r+") as file:
            file.descriptions = list(bands)
        return path

    cover = np.sqrt(heights)
    before, after = (
        write("a.tif", p95=heights[0], cover=cover[0]),
        write("b.tif", cover=cover[1], p95=heights[1]),
    )
    files = {
        name: [site.raster(f"{name}_{at}.tif", x[at]) for at in (0, 1)]
        for name, x in (("p95", heights), ("cover", cover))
    }
    named = change(
        layer_before=[f"{name}={files[name][0]}" for name in ("p95", "cover")],
        layer_after=[f"{name}={files[name][1]}" for name in ("cover", "p95")],
    )
    in_order = change(
        layer_before=[each[0] for each in files.values()], layer_after=[each[1] for each in files.values()]
    )
    for summary in (change(layer_before=before, layer_after=after), in_order):
        assert summary["change"]["total"] == approx(named["change"]["total"], rel=1e-6)


def test_slips_with_the_two_files_are_refused(site, heights, change):
    before, after = site.folder / "chm_2015.tif", site.folder / "chm_2020.tif"
    everywhere = site.plots(np.random.default_rng(3), site.mask, 80)
    for given, message in [
        ({"layer_after": before}, "the same at both dates"),
        ({"layer_after": site.raster("feet.tif", heights[1] / 0.3048)}, "one unit and scale"),
        (
            {"layer_before": after, "layer_after": before, "plots": everywhere, "layer_nodata": "none"},
            "Swap the two",
        ),
        ({"layer_after": []}, "Give each at both dates"),
        ({"layer_before": f"a={before}", "layer_after": f"b={after}"}, "Give a pair one name"),
        (
            {"layer_before": [], "layer_after": [], "layer": [before, after]},
            "--layer-before and --layer-after",
        ),
        ({"imagery": site.folder / "stack_2015.tif"}, "--before and --after are needed"),
        ({"imagery": [before, after], "before": 2015, "after": 2020}, "--layer-before"),
    ]:
        with pytest.raises(forestmass.InputError, match=message):
            change(**given)


@pytest.mark.parametrize(
    ("seasons", "earlier", "later"),
    [
        (["s=2015-01/2015-03"], "2015-01-01/2015-03-31", "2020-01-01/2020-03-31"),
        (["s=2020-02"], "2015-02-01/2015-02-28", "2020-02-01/2020-02-29"),
        (["s=2014-11/2015-02"], "2014-11-01/2015-02-28", "2019-11-01/2020-02-28"),
        (["s=2001-06"], "2015-06-01/2015-06-30", "2020-06-01/2020-06-30"),
        (["s=2020-04", "s=2015-03"], "2015-03-01/2015-03-31", "2020-04-01/2020-04-30"),
    ],
)
def test_a_season_is_moved_to_each_date_by_whole_years(seasons, earlier, later):
    assert periods_of(ChangeOptions(before="2015", after="2020", season=seasons)) == {
        When(name, "s"): tuple(map(date.fromisoformat, text.split("/")))
        for name, text in (("before", earlier), ("after", later))
    }


def test_a_season_outside_a_dates_period_is_refused():
    with pytest.raises(forestmass.InputError, match="must lie once in 2015-01-01/2015-03-31"):
        periods_of(ChangeOptions(before="2015-01/2015-03", after="2020-01/2020-03", season=["wet=2015-07"]))
