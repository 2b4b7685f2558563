import json

import numpy as np
import pandas as pd
import pytest

import forestmass
from forestmass import InputError


@pytest.fixture
def train(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "plot_id": range(40),
            "lon": rng.uniform(100, 101, 40),
            "nir": rng.normal(size=40),
            "red": rng.normal(size=40),
        }
    )
    table["biomass"] = 100 + 20 * table.nir + rng.normal(size=40)

    def call(change=lambda table: table, **options):
        change(table).to_csv(tmp_path / "t.csv", index=False)
        accuracy = forestmass.train(tmp_path / "t.csv", out=tmp_path / "m", **options)
        return accuracy, json.loads((tmp_path / "m" / "model.json").read_bytes())

    return call


def test_ids_and_coordinates_are_no_features(train):
    accuracy, model = train()
    assert (model["features"], model["unit"]) == (["red", "nir"], "t/ha")
    assert accuracy["n"] == 40 and accuracy["r2"] > 0.9


def test_the_order_of_the_columns_changes_nothing(train):
    assert train(lambda table: table.iloc[:, ::-1]) == train()


def test_rows_pass_on_their_imagery_however_they_were_saved(train):
    record = '{"kind":\xa0"toa", "topographic_correction": false, "sensors": ["TM"], "months": [%d]}'
    _, model = train(lambda table: table.assign(sampled_from=[record % 3, record % 1, "NA", ""] * 10))
    assert (model["imagery"]["kind"], model["imagery"]["months"]) == ("toa", [1, 3])


def test_clusters_are_held_out_whole(train):
    # Four copies of each plot: held out singly, the copies would give the answer away.
    def copies(table):
        return pd.concat(
            [table.assign(nir=np.sin(1000 * table.nir)).rename(columns={"plot_id": "cluster"})] * 4
        )

    accuracy, _ = train(copies)
    assert accuracy["held_out_by"] == "whole clusters" and accuracy["r2"] < 0.15


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.head(6), "6 plots can be used: too few"),
        (lambda table: table.assign(red=3), "feature red is constant"),
        (lambda table: table.assign(b7=table.biomass / 2), "'b7' is the target in another form"),
        (
            lambda table: table.assign(basal_area=table.biomass**0.5),
            "'basal_area' could be.*--features red,nir",
        ),
        (lambda table: table.assign(mun_id=table.index), "'mun_id' could be.*--features"),
        (
            lambda table: table.assign(red=table.red.astype(object).mask(table.index == 4, "n.m.?")),
            "row 6, column 'red'",
        ),
    ],
)
def test_tables_that_cannot_train_are_refused(train, change, message):
    with pytest.raises(InputError, match=message):
        train(change)


def test_other_forms_of_the_target_are_no_features(train):
    _, model = train(lambda table: table.assign(agb_sd=table.biomass**0.5, carbon=table.biomass.round() / 2))
    assert model["features"] == ["red", "nir"]


def test_a_table_that_does_not_list_its_features_trains_on_those_before_the_target(train):
    def as_released(table):
        table = table.assign(
            lat=22.5, chm=table.red**2, observed=table.biomass, excluded="", dbh=table.biomass // 3
        )
        return table[["plot_id", "lon", "lat", "nir", "chm", "biomass", "observed", "excluded", "dbh"]]

    assert train(as_released)[1]["features"] == ["nir", "chm"]


def test_copies_at_one_place_are_held_out_together(train):
    def copies(table):
        return pd.concat([table.assign(nir=np.sin(1000 * table.nir), lat=22 + table.red.abs())] * 4)

    assert train(copies)[0]["held_out_by"] == "whole clusters"
    assert train(copies, cluster="none")[0]["held_out_by"] == "random folds"


@pytest.mark.parametrize(("classes", "feature"), [(["Pine", "oak", "栎类"], "type"), ([7, 3, 5], "type=")])
def test_a_column_of_classes(train, tmp_path, classes, feature):
    def typed(table):
        return table.assign(type=np.resize(classes, 40), biomass=table.biomass + np.resize([150, 0, 60], 40))

    accuracy, model = train(typed, features=f"nir,{feature}")
    assert sorted(model["features"]) == sorted(["nir", *(f"type={each}".lower() for each in classes)])
    assert accuracy["r2"] > 0.95
    new = pd.DataFrame({"nir": 0.0, "type": [f" {classes[0]} ".upper(), classes[1], "9", ""]})
    predicted = forestmass.predict(tmp_path / "m", table=new, out=tmp_path / "p.csv")["predicted"]
    np.testing.assert_allclose(predicted, [250, 100, np.nan, np.nan], atol=12)


def test_a_column_of_names_is_no_class(train):
    with pytest.raises(InputError, match="80 classes, past the limit"):
        train(lambda t: pd.concat([t, t]).assign(name=[f"n{i}" for i in range(80)]), features="nir,name")
