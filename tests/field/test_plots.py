import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyproj import CRS, Transformer

from forestmass.errors import InputError
from forestmass.field.plots import read_plots
from forestmass.field.plots.dates import parse_year
from forestmass.field.plots.reading import misplaced
from forestmass.notices import collecting

# 22.78°N 100.97°E, and a scene around it in UTM 47N.
UTM = (702242.40, 2520512.74)
SCENE = (690_000, 2_510_000, 720_000, 2_540_000), CRS(32647)


@pytest.fixture
def read(tmp_path):
    def read(text, name="plots.csv", **options):
        (tmp_path / name).write_text(text, "utf-8")
        return read_plots(tmp_path / name, **options)

    return read


def in_utm(plots):
    return np.transpose(
        Transformer.from_crs(plots.crs, 32647, always_xy=True).transform(plots.easting, plots.northing)
    )


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("lon,lat", "100.97,22.78", {}),
        ("纬度,经度", "22°46′48″N,100°58′12″E", {}),
        ("Longitude (°E),Latitude (°N)", "100.97,22.78", {}),
        ("x,y", "100.97,22.78", {}),
        ("x,y,lon,lat", "5,5,100.97,22.78", {}),
        ("x,y,lon,lat", "702242.40,2520512.74,5,5", {"crs": "EPSG:32647"}),
        ("a,b", "702242.40,2520512.74", {"crs": "32647", "easting": "A", "northing": "b"}),
        ("X,Y", "2520512.74,702242.40", {"crs": "32647", "northing": "X"}),
        ("X,Y", "2520542.38,34394227.41", {"crs": "4522"}),
        ("X,Y", "2520542.38,394227.41", {"crs": "4522"}),
        ("X,Y", "2520542.38,34394227.41", {"crs": "4543"}),
        ("X坐标,Y坐标", "2520542.38,394227.41", {"crs": "4543"}),
        ("X,Y", "34394227.41,2520542.38", {"crs": "4522"}),
        ("纵坐标,横坐标", "2521521.35,17702323.33", {"crs": "4495"}),
    ],
)
def test_coordinate_forms(read, header, cells, options):
    assert_allclose(in_utm(read(f"{header},biomass\n{cells},120\n", **options)), [UTM], atol=0.05, rtol=0)


def test_plots_in_two_gauss_krueger_zones(read):
    easting, northing = Transformer.from_crs(4490, 4521, always_xy=True).transform(100.97, 22.78)
    plots = read(f"X,Y,biomass\n2520542.38,34394227.41,1\n{northing},{easting},2\n", crs="4522")
    assert_allclose(in_utm(plots), [UTM, UTM], atol=0.05, rtol=0)


@pytest.mark.parametrize(("header", "cell"), [("lon", "288.7"), ("lon", "71°18′W"), ("lon (°W)", "71.3")])
def test_western_longitudes(read, header, cell):
    assert_allclose(read(f"{header},lat,agb\n{cell},44,1\n").easting, [-71.3])


def test_blanks_stay_blank(read):
    plots = read("样地号,经度,纬度,生物量\n001,100,22,0\n002,,22,5\n003,0,0,NA\n")
    assert plots.ids == ["001", "002", "003"]
    assert_allclose([plots.northing, plots.observed], [[22, np.nan, np.nan], [0, 5, np.nan]])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "lon,lat\n22.78,100.97",
            {},
            "swapped: is column lon the northing. Set --easting lat --northing lon",
        ),
        ("lon,lat\n22°47′N,80°58′E", {}, "the two coordinates are swapped"),
        ("lon,lat\n100,22\n100,22\n22,100", {}, "row 4, column 'lat': '100' is not a latitude"),
        ("lon,lat\n100°75′,22", {}, "row 2, column 'lon'.*is not a coordinate"),
        ("x,y\n702242,2520512", {}, "their CRS is not given. Set --plots-crs"),
        ("x,y\n2520542,34394227", {}, "Gauss-Krüger zone 34: set --plots-crs EPSG:4522 .* EPSG:2358"),
        ("x,y\n2521521,17702323", {"crs": "4522"}, "zone 17: set --plots-crs EPSG:4495 .* EPSG:2331"),
        ("x,y\n2520512,702242", {"crs": "32647"}, "swapped"),
        ("x,y\n702242,2520512", {"crs": "4326"}, "cannot be in WGS 84"),
        ("lon,lat\n100.97,22.78", {"crs": "32647"}, "look like degrees"),
        ("x,y\n2520542,34394227", {"crs": "4522", "easting": "x", "northing": "y"}, "swapped"),
        ("x,y\n2520542,34394227", {"crs": "2358"}, "Xian 1980.*--datum-shift"),
        ("a,b\n1,2", {}, "Set --easting and --northing"),
        ("lon,longitude,lat\n1,1,2", {}, "could each be the longitude"),
    ],
)
def test_bad_coordinates(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, need_target=False, **options)


def test_degrees_that_may_be_packed_stop_until_a_flag_settles_it(read):
    text = "lon,lat,agb\n" + "".join(f"100.58{i:02},22.47{59 - i},90\n" for i in range(10))
    with pytest.raises(InputError, match=r"22°47′12″. Set --degrees dms"):
        read(text)
    assert read(text, degrees="decimal").northing[0] == 22.4759
    assert read(text, degrees="dms").northing[0] == pytest.approx(22 + 47 / 60 + 59 / 3600)
    with pytest.raises(InputError, match=r"row 12, column 'lat'.*60 or more"):
        read(text + "100.58,22.4761,90\n", degrees="dms")


@pytest.mark.parametrize(
    ("header", "cell", "options", "value", "unit"),
    [
        ("生物量(t/hm²)", 120, {}, 120, "t/ha"),
        ("AGB (Mg/ha)", 120, {}, 120, "t/ha"),
        ("biomass_kg_ha", 120_000, {}, 120, "t/ha"),
        ("地上生物量（t/亩）", 8, {}, 120, "t/ha"),
        ("biomass", 120_000, {"unit": "kg/ha"}, 120, "t/ha"),
        ("biomass_ha", 120, {}, 120, "t/ha"),
        ("volume_m3_ha", 80, {"target": "volume"}, 80, "m3/ha"),
        ("height", 19, {"target": "height"}, 19, "m"),
        ("cover", 70, {"target": "cover", "unit": "%"}, 70, "%"),
        ("carbon", 60, {"target": "carbon", "unit": "tC/ha"}, 60, "t/ha"),
        ("biomass (ton/ha)", 120, {}, 120, "t/ha"),
        ("agb_tons_per_hectare", 120, {}, 120, "t/ha"),
        ("agb", 100, {"unit": "short tons/acre"}, 224.1702, "t/ha"),
    ],
)
def test_target_units(read, header, cell, options, value, unit):
    plots = read(f"lon,lat,{header}\n100,22,{cell}\n", **options)
    assert (plots.target, plots.observed[0], plots.unit) == (header, pytest.approx(value), unit)


def test_an_assumed_unit_is_said(read):
    with collecting() as notices:
        assert read("lon,lat,w\n100,22,50\n", target="w").unit == "t/ha"
    assert "is taken as t/ha" in notices[-1].text() and notices[-1].kind == "assumption"


def test_other_biomass_columns_are_no_rivals(read):
    plots = read("lon,lat,agb_kg,agb_se,root_biomass,agb_t_ha\n100,22,1,2,3,4\n")
    assert plots.target == "agb_t_ha"


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("biomass,agb", ["1,2"], "'biomass', 'agb' could each be the biomass. Choose one with --target"),
        ("biomass,biomass_2020", ["1,2"], "could each be the biomass"),
        ("biomass,biomass", ["1,2"], "could each be the biomass"),
        ("height", ["1"], "Set --target"),
        ("biomass", ["5", "dead"], "row 3, column 'biomass': 'dead' is not a number"),
        ("biomass", ["5", "-3"], "row 3, column 'biomass': '-3' is negative"),
        ("biomass", ["5", "-9999"], "row 3.*code for a missing value"),
        ("biomass", ["5", "6", "9999"], "row 4.*over 6,000 t/ha"),
        ("biomass", ["120000", "95000"], "set --unit kg/ha"),
        ("agb_tons_acre", ["50"], "Set --unit.*short ton/acre"),
        ("每亩生物量", ["8"], "Set --unit"),
        ("biomass", [""], "is empty"),
        ("plot,biomass", ["A,1", "B,2", "A,3"], "row 2, column 'plot': 'A' is a repeated plot id.*row 4"),
    ],
)
def test_bad_values(read, header, rows, message):
    with pytest.raises(InputError, match=message):
        read(f"lon,lat,{header}\n" + "".join(f"100,22,{row}\n" for row in rows))


def test_all_problems_come_at_once(read):
    with pytest.raises(InputError) as error:
        read("plot,lon,lat,biomass\nA,22,100,-1\nA,22,100,5\n")
    causes = ["swapped", "negative", "repeated"]
    assert all(cause in line for cause, line in zip(causes, str(error.value).splitlines(), strict=True))


def test_a_roster_needs_no_target(read):
    plots = read("lon,lat\n100,22\n", need_target=False)
    assert (plots.ids, np.isnan(plots.observed[0])) == (["2"], True)


def test_clusters_and_dates(read):
    plots = read("cluster,plot,lon,lat,agb,调查日期\nA,1,100,22,1,2020-01-01\nB,1,100,22,1,2018\n")
    assert (plots.ids, plots.clusters, plots.years.tolist()) == (["A-1", "B-1"], ["A", "B"], [2020, 2018.5])


@pytest.mark.parametrize(
    ("header", "options"), [("Site", {}), ("林场", {}), ("COUNTYCD", {}), ("farm", {"plot_id": "farm,plot"})]
)
def test_a_plot_is_its_whole_key(read, header, options):
    plots = read(f"plot,{header},lon,lat,agb\n1,N,100,22,1\n2,N,100,22,1\n1,S,100,22,1\n", **options)
    assert (plots.ids, plots.key, plots.clusters) == (["N-1", "N-2", "S-1"], (header, "plot"), None)


def test_a_second_visit_is_no_second_plot(read):
    with pytest.raises(InputError, match="is a repeated plot id"):
        read("site,plot,year,lon,lat,agb\nN,1,2010,100,22,1\nN,1,2015,100,22,1\nS,1,2010,101,22,1\n")


def test_unreadable_dates_stop_a_run_only_when_asked_for(read):
    text = "lon,lat,agb,date\n100,22,1,spring\n"
    assert read(text).years is None
    with pytest.raises(InputError, match="is not a date"):
        read(text, date="date")


@pytest.mark.parametrize(
    "text",
    [
        "2020-07-02",
        "2020/7/2 10:30",
        "20200702",
        "2020年7月2日",
        "2020.7.2",
        "44014",
        "2 July 2020",
        "2020.0",
    ],
)
def test_dates(text):
    assert parse_year(text) == pytest.approx(2020.5, abs=0.002)


def features(*geometries):
    rows = [{"type": "Feature", "properties": {"agb": 7}, "geometry": shape} for shape in geometries]
    return json.dumps({"type": "FeatureCollection", "features": rows})


def test_points_and_polygons(read):
    point = {"type": "Point", "coordinates": [100, 22, 1300]}
    square = {"type": "Polygon", "coordinates": [[[100, 22], [102, 22], [102, 24], [100, 24], [100, 22]]]}
    points = read(features(point, None), "p.geojson")
    assert_allclose([points.easting, points.observed], [[100, np.nan], [7, 7]])
    assert points.polygons is None
    squares = read(features(square), "p.geojson")
    assert (squares.easting[0], squares.northing[0], squares.polygons[0].area) == (101, 23, 4)
    with pytest.raises(InputError, match="feature 2 is a Point"):
        read(features(square, point), "p.geojson")


@pytest.mark.parametrize(
    ("cells", "crs", "scene", "advice"),
    [
        ("702242,2520512", "32648", SCENE, "EPSG:32647 .* or EPSG:4495 .*--plots-crs"),
        ("2520542,394227", "4521", SCENE, "They fit as EPSG:4522"),
        ("44.5,-71.5", "4326", ((-72, 44, -71, 45), CRS(4326)), "swapped: is column x the northing"),
        ("71.5,44.5", "4326", ((-72, 44, -71, 45), CRS(4326)), "sign of longitude reversed"),
        ("10,50", "4326", SCENE, "around longitude 100.99"),
    ],
)
def test_misplaced(read, cells, crs, scene, advice):
    with pytest.raises(InputError, match=f"plots.csv: 1 of 1 plots fall outside the imagery. .*{advice}"):
        raise InputError(misplaced(read(f"x,y,agb\n{cells},1\n", crs=crs), *scene))


def test_bartlett(real_data):
    """The same plots by degrees in t/ha, and by Albers metres in kg/ha."""
    plots = read_plots(real_data / "bartlett" / "derived_plots_2002.csv")
    raw = read_plots(
        real_data / "bartlett" / "BEF_dat.csv",
        target="ALLBIO02_KGH",
        easting="XUTM",
        northing="YUTM",
        crs="5070",
    )
    measured = raw.observed > 0
    assert_allclose(raw.observed[measured], plots.observed)
    x, _ = Transformer.from_crs(plots.crs, raw.crs, always_xy=True).transform(plots.easting, plots.northing)
    assert_allclose(x, raw.easting[measured], atol=2, rtol=0)


@pytest.mark.parametrize(
    "text",
    [
        "调查表\n单位：t/亩\n经度,纬度,生物量\n100,22,8\n",
        "经度,纬度,生物量\n100,22,8\n注：生物量单位为吨/亩。\n",
        "lon,lat,biomass,unit\n100,22,8,t/mu\n",
    ],
)
def test_a_unit_outside_the_header_is_not_overlooked(read, text):
    with pytest.raises(InputError, match="states no unit, and the table mentions t/mu"):
        read(text)
    assert read(text, unit="t/mu").observed[0] == pytest.approx(120)
    assert read(text.replace("亩", "公顷").replace("mu", "ha")).observed[0] == 8


def test_xian_1980_with_a_shift(read):
    """A shift of 100 m along the Earth's axis is 100 m x cos(22.78°) northward."""
    plain, shifted = (
        in_utm(read("X,Y,agb\n2520542,394227,1\n", crs="2358", datum_shift=shift))
        for shift in ("none", "0,0,100")
    )
    assert (shifted - plain)[0, 1] == pytest.approx(92.2, abs=2)


@pytest.mark.parametrize(
    ("header", "displaced"),
    [("LAT,LON", False), ("LAT_PUBLIC,LON_PUBLIC", True), ("ACTUAL_LAT,ACTUAL_LON", False)],
)
def test_degrees_may_have_any_word_beside_their_name(read, header, displaced):
    with collecting() as notices:
        plots = read(f"{header},lat_error,lon_error,biomass\n41.7,-71.5,0.1,0.1,100\n")
    assert (plots.easting[0], plots.northing[0]) == (-71.5, 41.7)
    assert ("plots.displaced" in [notice.code for notice in notices]) == displaced


def test_two_pairs_of_degrees_are_asked_about(read):
    text = "LAT_PUBLIC,LON_PUBLIC,LAT_ACTUAL,LON_ACTUAL,biomass\n41.7,-71.5,41.71,-71.51,100\n"
    with pytest.raises(
        InputError, match=r"--easting LON_ACTUAL --northing LAT_ACTUAL or --easting LON_PUBLIC"
    ):
        read(text)
    assert read(text, easting="LON_ACTUAL").northing[0] == 41.71


def test_values_that_no_forest_has_get_each_unit_with_its_result(read):
    text = "lon,lat,biomass,plot_area_ha\n100,22,9000,0.06\n"
    for options in ({}, {"unit": "t/ha"}):
        with pytest.raises(InputError, match=r"kg/ha \(median 9.0 t/ha\).*kg/plot \(median 150.0 t/ha\)"):
            read(text, **options)


def test_a_unit_that_is_stated_against_a_headers_own_area_is_warned_of(read, caplog):
    read("lon,lat,biomass (t/0.06 ha)\n100,22,9\n", unit="t/ha")
    assert "although its header says otherwise" in caplog.text
