"""What a column of measured values holds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from forestmass.errors import InputError
from forestmass.field import survey
from forestmass.field.plots.target import quantity_of
from forestmass.options.plots import PlotOptions
from forestmass.tables import write_table

T_HA = np.array([60.0, 85, 110, 130, 150, 190, 240])


@pytest.fixture
def read(tmp_path):
    def read(columns, **options):
        write_table(tmp_path / "p.csv", {"lon": 100 + np.arange(7) / 10, "lat": np.full(7, 22.0)} | columns)
        return survey.read_survey(PlotOptions(plots=tmp_path / "p.csv", **options), None).plots

    return read


@pytest.mark.parametrize(
    ("header", "factor", "options", "quantity"),
    [
        ("agc_t_ha", 1, {}, "carbon"),
        ("MgC_ha", 1, {}, "carbon"),
        ("C_t_ha", 1, {}, "carbon"),
        ("ACD", 1, {}, "carbon"),
        ("biomass carbon", 1, {}, "carbon"),
        ("biomass (t C/ha)", 1, {}, "carbon"),
        ("stock [kg C m-2]", 0.1, {}, "carbon"),
        ("stock (Mg ha-1 C)", 1, {}, "carbon"),
        ("碳储量(吨/亩)", 1 / 15, {}, "carbon"),
        ("储量(吨碳/公顷)", 1, {}, "carbon"),
        ("co2e_t_ha", 1, {}, "co2e"),
        ("carbon (tCO₂-eq/ha)", 1, {}, "co2e"),
        ("二氧化碳当量", 1, {}, "co2e"),
        ("agb", 1, {"quantity": "carbon"}, "carbon"),
        ("agb", 1000, {"unit": "kg CO2e/ha"}, "co2e"),
        ("agb_c", 1, {"quantity": "biomass"}, "biomass"),
        ("w (t DM/ha)", 1, {}, "biomass"),
    ],
)
def test_the_quantity_is_found_and_kept(read, header, factor, options, quantity):
    plots = read({header: T_HA * factor}, **options)
    assert (plots.quantity, plots.unit) == (quantity, "t/ha")
    assert_allclose(plots.observed, T_HA)


def test_biomass_comes_before_carbon_unless_carbon_is_asked_for(read):
    columns = {"carbon": T_HA / 2, "biomass": T_HA, "carbon_fraction": T_HA * 0 + 0.5}
    assert (read(columns).target, read(columns, quantity="carbon").target) == ("biomass", "carbon")


@pytest.mark.parametrize(
    ("header", "unit", "quantity"),
    [
        ("agb", "t/ha", "biomass"),
        ("碳密度", "t/ha", "carbon"),
        ("y", "tC/ha", "carbon"),
        ("v", "m3/ha", None),
    ],
)
def test_the_quantity_of_a_stored_model(header, unit, quantity):
    assert quantity_of(header, unit) == quantity


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"biomass": T_HA / 15}, {}, "could be in t/mu.*set --unit t/ha.*set --unit t/mu"),
        ({"biomass": T_HA / 4}, {}, "could be in kg/m2.*set --unit t/ha.*set --unit kg/m2"),
        ({"carbon": T_HA * 0.047}, {}, "kg/m2.*set --unit t/ha.*set --unit kg/m2"),
        ({"biomass": T_HA / 2}, {"plot_size": "50x50"}, "could be in t/plot"),
        ({"biomass": T_HA / 2, "plot_area": T_HA * 0 + 5000}, {}, "could be in t/plot"),
        ({"biomass": T_HA * 10}, {}, "could be in kg/plot"),
        ({"volume": T_HA / 15}, {"target": "volume"}, "could be in m3/mu"),
        ({"biomass (t/plot)": T_HA}, {}, "area is needed. Set --plot-size"),
        ({"biomass_per_plot": T_HA}, {}, "is per plot. Set --unit"),
        ({"agb_c": T_HA}, {}, "Set --quantity"),
        ({"agb": T_HA, "unit": ["t C/ha"] * 7}, {}, "Set --quantity"),
        ({"agb": T_HA, "unit": ["t/plot"] * 7}, {}, "mentions t/plot"),
        ({"agb": T_HA}, {"unit": "t C/ha", "quantity": "co2e"}, "Correct one"),
        ({"v (m3/ha)": T_HA}, {"target": "v", "quantity": "carbon"}, "not a mass of carbon"),
    ],
)
def test_what_could_be_something_else_stops(read, columns, options, message):
    with pytest.raises(InputError, match=message):
        read(columns, **options)


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"biomass (t/ha)": T_HA / 15}, {}, T_HA / 15),
        ({"biomass": T_HA / 15}, {"unit": "t/ha"}, T_HA / 15),
        ({"biomass": T_HA * (T_HA > 140)}, {}, T_HA * (T_HA > 140)),
        ({"biomass": T_HA}, {"plot_size": "100x100"}, T_HA),
        ({"biomass": T_HA * 0.06}, {"unit": "t/plot", "plot_size": "20x30"}, T_HA),
        ({"biomass (kg/plot)": T_HA * 40}, {"plot_area": "400", "plot_area_unit": "m2"}, T_HA),
        ({"生物量(吨/样地)": T_HA**2 / 1500, "样地面积(亩)": T_HA / 100}, {}, T_HA),
    ],
)
def test_what_is_stated_or_plain_is_read(read, columns, options, expected):
    assert_allclose(read(columns, **options).observed, expected)


@pytest.mark.parametrize("header", ["height", "Hdom", "chm", "h_2020", "平均高"])
def test_a_height_with_no_unit_is_in_metres(read, header):
    plots = read({header: T_HA / 10}, target=header)
    assert (plots.unit, plots.quantity) == ("m", None)


def test_plots_are_counted_on_reading(read, monkeypatch):
    monkeypatch.setattr(survey, "MAX_PLOTS", 6)
    with pytest.raises(InputError, match="7 rows: too many plots"):
        read({"biomass": T_HA})
