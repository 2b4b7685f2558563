"""What a run makes of the way that its plots lie: against the mask, the region and a plan."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import stats

import forestmass
import outputs
from forestmass import InputError
from forestmass.field.planned import plan_note
from sample_data import landscape
from sample_data.landscape import CRS, ORIGIN

COLUMN = np.indices((200, 200))[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    landscape.build(folder, 200, 5)
    return folder


@pytest.fixture
def plots(site):
    return pd.read_csv(site / "plots300.csv").head(60)


@pytest.fixture
def run(site, plots, tmp_path):
    def call(table=plots, classes=None, command=forestmass.run, **options):
        table.to_csv(tmp_path / "p.csv", index=False)
        ground = {"all_land": True}
        if classes is not None:
            ground = {"mask": landscape.write(tmp_path / "m.tif", classes.astype("uint8"), ORIGIN)}
        return command(
            imagery=site / "scenes", plots=tmp_path / "p.csv", out=tmp_path / "out", **ground | options
        )

    return call


def strip(folder, left, right):
    path, (west, north), (east, south) = folder / f"{left}.gpkg", ORIGIN @ (left, 20), ORIGIN @ (right, 180)
    gpd.GeoDataFrame(geometry=[shapely.box(west, south, east, north)], crs=CRS).to_file(path)
    return path


def warned(summary, words):
    return any(words in warning for warning in summary["warnings"])


@pytest.mark.parametrize("options", [{"map_only": True}, {"design": "random"}, {"command": forestmass.check}])
def test_a_mask_that_misses_much_of_the_biomass_stops_any_run(run, options):
    with pytest.raises(InputError, match="--beyond-mask ignore"):
        run(classes=COLUMN > 90, **options)


def test_a_mask_cut_to_the_region_misses_nothing(run, tmp_path):
    assert run(classes=COLUMN > 90, region=strip(tmp_path, 95, 180), map_only=True)["map_total"] > 0


def test_counting_beyond_a_gap_mends_the_total_and_ignoring_it_keeps_the_masks(run):
    whole = run(design="random")["estimate"]
    counted, ignored = (
        run(classes=COLUMN > 90, design="random", beyond_mask=how) for how in ("count", "ignore")
    )
    assert counted["estimate"]["low"] < whole["total"] < counted["estimate"]["high"]
    assert ignored["estimate"]["total"] == counted["within_mask"]["total"] < 0.8 * whole["total"]


def test_types_and_raster_zones_have_intervals_at_the_stated_level(run, tmp_path):
    zones = landscape.write(
        tmp_path / "z.tif", np.where(COLUMN < 100, 530802101, 530802102).astype("int32"), ORIGIN
    )
    summary = run(classes=1 + (COLUMN >= 100), mask_values="1,2", zones=zones, design="random", level=90)
    types, zones = (outputs.table(tmp_path / "out" / f"{name}.csv") for name in ("types", "zones"))
    assert types.plots.sum() == 60 and set(types.method) == {"design-based"}
    pd.testing.assert_frame_equal(types.iloc[:, 1:], zones.iloc[:, 1:])
    estimate = summary["estimate"]
    half = (estimate["high"] - estimate["low"]) / 2
    assert (estimate["level"], half) == pytest.approx((0.9, stats.t.ppf(0.95, 59) * estimate["se"]), rel=0.04)


@pytest.mark.parametrize(
    ("options", "flag"), [({"level": 5}, "--level"), ({"root_shoot": 0.2, "unit": "m3/ha"}, "--root-shoot")]
)
def test_options_that_cannot_apply_are_refused_before_mapping(run, plots, options, flag):
    with pytest.raises(InputError, match=flag):
        run(
            plots.rename(columns={"biomass": "value"}),
            target="value",
            command=forestmass.check,
            **{"unit": "t/ha"} | options,
        )


def test_plots_with_no_position_are_non_response(run, plots):
    plots.loc[:5, ["lon", "lat"]] = np.nan
    assert warned(run(plots, design="random", map_only=True), "6 plots (10% of the sample) have no position")


def test_a_plans_table_is_known_until_too_many_plots_are_lost(run, plots, tmp_path):
    def random_se(summary):
        table = outputs.table(tmp_path / "out" / "plots.csv")
        return (table.observed - table.predicted).sem() * summary["estimate"]["area_ha"]

    unplanned = run(design="balanced")
    assert warned(unplanned, "lacks the notes") and unplanned["estimate"]["se"] == pytest.approx(
        random_se(unplanned)
    )
    ground_ha = unplanned["estimate"]["area_ha"]
    plots["note"] = [
        plan_note(k + 1, 60, *at, ground_ha, reserve=False, by_position=False)
        for k, at in enumerate(zip(plots.lon, plots.lat, strict=True))
    ]
    intact = run(plots)
    assert intact["design"] == "balanced" and intact["estimate"]["se"] != pytest.approx(random_se(intact))
    plots.loc[:11, "biomass"] = np.nan
    holed = run(plots)
    assert warned(holed, "12 of the plan's 60") and holed["estimate"]["se"] == pytest.approx(random_se(holed))


def test_a_model_remembers_its_design_and_its_region(run, site, tmp_path):
    home, away = strip(tmp_path, 20, 130), strip(tmp_path, 150, 180)
    run(design="random", region=home, map_only=True)

    def sources(region):
        options = {"imagery": site / "scenes", "all_land": True, "out": tmp_path / region.stem}
        summary = forestmass.predict(tmp_path / "out", region=region, **options)
        assert summary["design"] == "random"
        return set(summary["error_sources"]["included"]) & {"plot_selection", "plots_elsewhere"}

    assert (sources(home), sources(away)) == (set(), {"plots_elsewhere"})
    assert {"plot_selection", "plots_elsewhere"} <= set(run(region=away)["error_sources"]["included"])
