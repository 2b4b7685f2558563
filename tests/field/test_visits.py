"""Plots at two dates, in each of the forms that they are kept in."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from forestmass.errors import InputError
from forestmass.field.visits import read_visits
from forestmass.options.plots import VisitOptions

NAN = np.nan
PLACES = pd.DataFrame({"plot": list("ABCD"), "lon": [100.1, 100.2, 100.3, 100.4], "lat": 22.0})
BEFORE, AFTER = [100, 120, 90, NAN], [110, 0, NAN, 150]


def year(number):
    return number, number + 365 / 366


@pytest.fixture
def read(tmp_path):
    def read(table, **options):
        table.iloc[::-1].to_csv(tmp_path / "p.csv", index=False)
        return read_visits(VisitOptions(plots=tmp_path / "p.csv", **options), None, [year(2010), year(2020)])

    return read


def rows(**later):
    visits = PLACES.assign(agb=BEFORE, year=2011), PLACES.assign(agb=AFTER, year=2019).assign(**later)
    return pd.concat(visits, ignore_index=True).dropna(subset="agb")


def assert_read(visits, years=None):
    assert_allclose(visits.observed.T, [BEFORE, AFTER])
    assert_allclose(visits.plots.observed, [110, 0, 90, 150])
    assert_allclose(visits.lon, PLACES.lon, atol=1e-3)
    assert visits.plots.clusters is None
    first, second = years or (NAN, NAN)
    assert_allclose(visits.years.T, [[first] * 3 + [NAN], [second, second, NAN, second]])


@pytest.mark.parametrize(
    ("first", "second", "more", "options", "years"),
    [
        ("agb_2011", "agb_2019", {"agb_2015": 70, "agb_change": 1}, {}, (2011.5, 2019.5)),
        ("biomass before", "biomass after", {}, {}, None),
        ("前期生物量", "后期生物量", {"前期调查日期": 2011, "后期调查日期": 2019}, {}, (2011.5, 2019.5)),
        ("agb_t_ha_1", "agb_t_ha_2", {"MEASYEAR_2": 2019, "MEASYEAR_1": 2011}, {}, (2011.5, 2019.5)),
        ("agb_t0 (t/ha)", "agb_t1 (t/ha)", {}, {}, None),
        (
            "a",
            "b",
            {"c": 2011, "d": 2019},
            {"target_before": "a", "target_after": "b", "date_before": "c", "date_after": "d"},
            (2011.5, 2019.5),
        ),
    ],
)
def test_two_columns(read, first, second, more, options, years):
    assert_read(read(PLACES.assign(**{second: AFTER, first: BEFORE}, **more), **options), years)


@pytest.mark.parametrize(
    "table",
    [
        rows(),
        rows().drop(columns="plot"),
        rows(lon=PLACES.lon + 5e-5).drop(columns="plot"),
        rows(plot=list("WXYZ")),
        rows(lon=PLACES.lon + 5e-4),
        rows(lon=[NAN, 100.2, 100.3, 100.4]),
        rows().assign(site=lambda table: table["plot"], plot=1),
        pd.concat([rows(), PLACES[:2].assign(agb=55, year=2004)]),
    ],
    ids=["ids", "no ids", "new fixes", "new ids", "moved", "one fix", "sites", "third visit"],
)
def test_two_rows(read, table):
    assert_read(read(table), (2011.5, 2019.5))


def test_rows_that_name_their_visit(read):
    assert_read(read(rows().assign(census=lambda table: 1 + (table.year > 2015)).drop(columns="year")))


@pytest.mark.parametrize("ids", ["ABCD", "WXYZ"])
def test_two_independent_samples(read, ids):
    visits = read(rows(plot=list(ids), lon=PLACES.lon + 1))
    assert_allclose(visits.observed.T, [[100, 120, 90, NAN, NAN, NAN], [NAN, NAN, NAN, 110, 0, 150]])
    assert len(set(visits.plots.ids)) == 6


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"agb": AFTER, "year": 2019}, {}),
        ({"agb_2019": AFTER}, {}),
        ({"agb": AFTER}, {"target_after": "agb"}),
    ],
)
def test_one_date_only(read, columns, options):
    visits = read(PLACES.assign(**columns), **options)
    assert_allclose(visits.observed.T, [[NAN] * 4, AFTER])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (PLACES.assign(agb=BEFORE), {}, "nothing says when.*--survey-date"),
        (PLACES.assign(agb=BEFORE, biomass=AFTER), {}, "Set --target-before and --target-after"),
        (
            PLACES.assign(agb_2011=BEFORE, agb_2019=AFTER),
            {"target_before": "agb_2019", "target_after": "agb_2011"},
            "was measured before",
        ),
        (
            PLACES.assign(agb=BEFORE, carbon=AFTER),
            {"target_before": "agb", "target_after": "carbon"},
            "hold biomass in t/ha and carbon",
        ),
        (PLACES.assign(agb_1=BEFORE, agb_2=AFTER, plot="A"), {}, "repeated plot id"),
        (rows(year=2011), {}, "two visits of one plot in one period"),
        (rows(year=[NAN, 2019, 2019, 2019]), {}, "has no date"),
        (rows(lon=[100.19, 100.2, 100.3, 100.4]), {}, "both plot A, and lie 9,2.. m apart"),
    ],
)
def test_what_is_unclear_stops(read, table, options, message):
    with pytest.raises(InputError, match=message):
        read(table, **options)


@pytest.mark.parametrize("listed", [1, 2])
def test_a_tree_list_with_two_censuses(read, tmp_path, listed):
    """With kg = 2.5 D² on 0.01 ha, a tree of D cm gives D² / 4 t/ha."""
    trees = rows().assign(
        dbh_cm=lambda table: 2 * table.agb.clip(1) ** 0.5,
        status=lambda table: np.where(table.agb > 0, "live", "dead"),
    )
    trees[["plot", "year", "dbh_cm", "status"]].to_csv(tmp_path / "t.csv", index=False)
    visits = read(
        pd.concat([PLACES] * listed),
        trees=tmp_path / "t.csv",
        equation="m=2.5,n=2",
        plot_size="10x10",
        skip_unvisited=True,
    )
    assert_read(visits, (2011.5, 2019.5))


def test_rhode_island(real_data):
    options = VisitOptions(plots=real_data / "change-fia-ri" / "derived_pairs.csv")
    visits = read_visits(options, None, [year(2010), year(2016)])
    change = np.diff(visits.observed)
    assert (change.mean(), change.std(ddof=1) / 219**0.5) == pytest.approx((3.779, 1.365), abs=1e-3)
    assert visits.plots.clusters is None and (np.diff(visits.years) > 0).all()


def test_scbi(real_data, tmp_path):
    table = pd.read_csv(real_data / "change-scbi" / "derived_quadrats.csv")
    table.assign(x=table.gx + 747385.5, y=table.gy + 4308506.4).to_csv(tmp_path / "q.csv", index=False)
    visits = read_visits(
        VisitOptions(plots=tmp_path / "q.csv", plots_crs="26917"), None, [year(2008), year(2018)]
    )
    assert np.mean(np.diff(visits.observed)) == pytest.approx(24.874, abs=1e-3)
    assert visits.plots.clusters is None
