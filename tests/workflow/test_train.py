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
            "a": rng.normal(size=40),
            "b": rng.normal(size=40),
        }
    )
    table["biomass"] = 100 + 20 * table.a + rng.normal(size=40)

    def call(change=lambda table: table, **options):
        change(table).to_csv(tmp_path / "t.csv", index=False)
        accuracy = forestmass.train(tmp_path / "t.csv", out=tmp_path / "m", **options)
        return accuracy, json.loads((tmp_path / "m" / "model.json").read_bytes())

    return call


def test_ids_and_coordinates_are_no_features(train):
    accuracy, model = train()
    assert (model["features"], model["unit"]) == (["a", "b"], "t/ha")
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
        return pd.concat([table.assign(a=np.sin(1000 * table.a)).rename(columns={"plot_id": "cluster"})] * 4)

    accuracy, _ = train(copies)
    assert accuracy["held_out_by"] == "whole clusters" and accuracy["r2"] < 0.15


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.head(6), "6 plots can be used: too few"),
        (lambda table: table.assign(b=3), "feature b is constant"),
        (lambda table: table.assign(carbon=table.biomass / 2), "'carbon' is the target in another form"),
        (
            lambda table: table.assign(b=table.b.astype(object).mask(table.index == 4, "n.m.?")),
            "row 6, column 'b'",
        ),
    ],
)
def test_tables_that_cannot_train_are_refused(train, change, message):
    with pytest.raises(InputError, match=message):
        train(change)
