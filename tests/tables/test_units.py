from pathlib import Path

import pytest

from forestmass.errors import InputError
from forestmass.tables import Table


def one(header, unit, stated=None):
    return Table(Path("t.csv"), {header: ["1"]}, [2]).quantity(header, unit, stated)[0]


@pytest.mark.parametrize(
    ("header", "unit", "expected"),
    [
        ("生物量(t/hm²)", "t/ha", 1),
        ("生物量/（t·hm⁻²）", "kg/ha", 1000),
        ("生物量吨/公顷", "kg/ha", 1000),
        ("AGB [Mg ha-1]", "kg/ha", 1000),
        ("agbKgHa", "t/ha", 0.001),
        ("agb_kg_ha_dry", "t/ha", 0.001),
        ("dbh_mm_2020", "cm", 0.1),
        ("agb_t_ha", "kg/ha", 1000),
        ("biomass_kg_per_ha", "t/ha", 0.001),
        ("ALLBIO02_KGH", "t/ha", 0.001),
        ("生物量(t/亩)", "t/ha", 15),
        ("每亩生物量(kg)", "t/ha", 0.015),
        ("biomass (dry, kg/m²)", "t/ha", 10),
        ("biomass g m-2", "t/ha", 0.01),
        ("biomass (lb/acre)", "kg/ha", 1.120851),
        ("biomass (dry)", "t/ha", 1),
        ("蓄积(m³/亩)", "m3/ha", 15),
        ("volume_ha", "m3/ha", 1),
        ("株数(株/亩)", "stems/ha", 15),
        ("每亩株数", "stems/ha", 15),
        ("trees per acre", "stems/ha", 2.471054),
        ("胸径/mm", "cm", 0.1),
        ("dbh_in", "cm", 2.54),
        ("height in ft", "m", 0.3048),
        ("Dry.total.AGB..kg.", "g", 1000),
        ("面积(亩)", "m2", 666.6667),
        ("area_hm2", "m2", 10_000),
        ("density (g/cm³)", "kg/m3", 1000),
        ("出材率(%)", "fraction", 0.01),
    ],
)
def test_units_in_headers(header, unit, expected):
    assert one(header, unit) == pytest.approx(expected, rel=1e-6)


def test_a_stated_unit_wins_with_a_warning(caplog):
    assert one("dbh_cm", "cm", "mm") == pytest.approx(0.1)
    assert "although its header says otherwise" in caplog.text


@pytest.mark.parametrize(
    ("header", "stated", "message"),
    [
        ("biomass (kg)", None, "is in kg, which cannot be converted to t/ha"),
        ("biomass (t C/ha)", None, "t/ha of carbon, which cannot be converted"),
        ("biomass (kg/plot)", None, "kg/plot, which cannot be converted"),
        ("生物量(万吨)", None, "not a known unit"),
        ("biomass_kg_400m2", None, "not a known unit"),
        ("生物量/(t/0.06ha)", None, "not a known unit"),
        ("biomass kg/plot", None, "kg/plot, which cannot be converted"),
        ("biomass", "sacks", "not a known unit"),
    ],
)
def test_units_that_cannot_be_converted(header, stated, message):
    with pytest.raises(InputError, match=message):
        one(header, "t/ha", stated)


@pytest.mark.parametrize(("header", "stated"), [("cover", None), ("cover", "%"), ("cover (%)", None)])
def test_percent_signs_in_cells(header, stated):
    assert Table(Path("t.csv"), {header: ["35%"]}, [2]).quantity(header, "%", stated) == pytest.approx(35)
