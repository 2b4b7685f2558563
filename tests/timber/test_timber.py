import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks import survey
from forestmass import InputError, fit_timber, predict_timber, timber_table
from forestmass.apps.timber.model import as_shares
from forestmass.apps.timber.options import StandOptions
from forestmass.apps.timber.outturn import read_shares
from forestmass.apps.timber.stands import read_stands
from forestmass.cli.main import make_app
from forestmass.tables import read_table
from survey_tables import numbers, saved

SAMPLE = Path(__file__).parents[2] / "sample_data" / "timber"
NAMES = ["large", "medium", "small"]


def shares_of(folder, columns, headers, kind=None):
    stands = read_stands(saved(folder, columns), StandOptions(), {})
    return read_shares(stands, headers, kind)


def fit_and_predict(folder, columns, assortments, **options):
    path = saved(folder, columns)
    fit_timber(path, assortments=assortments, out=folder / "model", skip_comparisons=True, **options)
    predict_timber(folder / "model", path, out=folder / "out.csv")
    return numbers(folder / "out.csv")


@pytest.fixture
def stands():
    return numbers(SAMPLE / "stands.csv")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    out = tmp_path_factory.mktemp("timber")
    arguments = ["fit", str(SAMPLE / "stands.csv"), "--assortments", ",".join(NAMES), "--out", str(out)]
    assert (
        CliRunner().invoke(make_app("timber"), ["timber", *arguments], catch_exceptions=False).exit_code == 0
    )
    return out


def test_sawlog_share_of_rhode_island(real_data, tmp_path):
    assert survey.rhode_island(real_data, tmp_path, volume="net")[0] <= 0.172


def test_accuracy_is_that_of_the_held_out_rates_and_beats_the_baselines(model, stands):
    held_out = numbers(model / "held_out.csv")
    for row in json.loads((model / "summary.json").read_bytes())["accuracy"]:
        name = row["assortment"]
        assert row["rmse"] == pytest.approx(
            survey.rmse(held_out[f"{name}_held_out_rate"] - stands[name]), abs=1e-4
        )
        assert row["rmse"] < row["linear_rmse"] < row["mean_rmse"]
        assert row["mean_rmse"] == pytest.approx(stands[name].std(), rel=0.03)


def test_noise_is_not_reported_as_skill(tmp_path, stands):
    path = saved(tmp_path, stands | {"noise": np.random.default_rng(0).uniform(0, 1, 150)})
    (row,) = fit_timber(path, assortments="noise", out=tmp_path / "model", skip_comparisons=True)
    assert row["r2"] < 0.05


@pytest.mark.parametrize("setting", ["hidden_units", "epochs", "samples"])
def test_the_least_of_each_setting_is_the_worst(model, setting):
    assert numbers(model / f"compare_{setting}.csv")["held_out_rmse"].argmax() == 0


def test_linear_units_cannot_follow_curved_rates(model):
    table = read_table(model / "compare_activation.csv")
    assert table.text("activation")[table.numbers("held_out_rmse").argmax()] == "linear"
    assert (model / "comparisons.png").read_bytes().startswith(b"\x89PNG")


@given(arrays(float, (5, 4), elements=st.floats(-1e6, 1e6)))
def test_any_outputs_close_to_shares(outputs):
    shares = as_shares(outputs)
    assert ((shares >= 0) & (shares <= 1)).all()
    np.testing.assert_allclose(shares.sum(axis=1), 1)


def test_far_stands_are_flagged_and_still_sum_to_one(model, tmp_path):
    new = {
        "dbh": [22, 290, 0, 22],
        "height": [18, 1, 100, 18],
        "density": [500, 1e7, 0, 500],
        "volume": [160, 0, 1e8, None],
    }
    predict_timber(model, saved(tmp_path, new), out=tmp_path / "out.csv")
    out = numbers(tmp_path / "out.csv")
    rates = np.array([out[f"{name}_rate"] for name in [*NAMES, "remainder"]])
    assert (rates[:, :3] >= 0).all()
    np.testing.assert_allclose(rates.sum(axis=0), [1, 1, 1, np.nan], atol=1e-12)
    np.testing.assert_array_equal(out["outside_range"], [0, 1, 1, np.nan])
    np.testing.assert_allclose(out["small_volume"], out["small_rate"] * out["volume"], atol=1e-6)


def test_one_assortment_of_exactly_zero_or_one(tmp_path, stands):
    out = fit_and_predict(tmp_path, stands | {"saw": (stands["dbh"] > 24) * 1.0}, "saw")
    assert out["saw_rate"][stands["dbh"] < 15].max() < 0.15
    assert out["saw_rate"][stands["dbh"] > 33].min() > 0.85


def test_assortments_that_take_all_or_nothing(tmp_path, stands):
    columns = stands | {"rest": 1 - stands["large"], "none": 0 * stands["large"]}
    out = fit_and_predict(tmp_path, columns, "large,rest,none")
    assert max(out["remainder_rate"].max(), out["none_rate"].max()) < 0.01


@pytest.mark.parametrize(
    ("header", "scale", "kind"),
    [("A", 1, None), ("A (%)", 100, None), ("出材率", 100, None), ("A", 100, "percent"), ("A", "volume", None),
     ("A_m3_ha", "volume", None), ("A", "volume", "volume")],
)  # fmt: skip
def test_rates_percentages_and_volumes_read_alike(tmp_path, stands, header, scale, kind):
    shares = shares_of(
        tmp_path, stands | {header: stands["large"] * stands.get(scale, scale)}, [header], kind
    )
    np.testing.assert_allclose(shares, np.column_stack([stands["large"], 1 - stands["large"]]), atol=1e-12)


@pytest.mark.parametrize(("header", "scale"), [("A", 100), ("A (%)", 1), ("A_volume", 1)])
def test_an_unclear_kind_is_refused(tmp_path, stands, header, scale):
    with pytest.raises(InputError, match="Say which: --outturn"):
        shares_of(tmp_path, stands | {header: stands["large"] * scale}, [header])


@pytest.mark.parametrize("kind", ["percent", "volume"])
def test_a_steady_total_tells_percentages_from_small_volumes(tmp_path, stands, kind, caplog):
    rates = np.column_stack([stands[name] for name in NAMES])
    stands["volume"] /= 1 if kind == "percent" else 10
    columns = {name: stands[name] * (100 if kind == "percent" else stands["volume"]) for name in NAMES}
    np.testing.assert_allclose(shares_of(tmp_path, stands | columns, NAMES)[:, :3], rates, atol=1e-12)
    assert f"only as --outturn {kind}" in caplog.text


@pytest.mark.parametrize("options", [{"seed": -1}, {"outturn": "share"}])
def test_wrong_options_name_their_flag(tmp_path, options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        fit_timber(SAMPLE / "stands.csv", assortments=NAMES, out=tmp_path, **options)


def test_a_folder_gets_the_table_in_both_formats(model, tmp_path):
    timber_table(model, out=tmp_path / "tables")
    np.testing.assert_equal(*(numbers(tmp_path / f"tables/table.{suffix}") for suffix in ("csv", "xlsx")))


@pytest.mark.parametrize(
    ("value", "cause"),
    [(0.9, "% of the stand"), (45, "% of the stand"), (-0.1, "negative"), (np.nan, "blank")],
)
def test_one_wrong_rate_names_its_row(tmp_path, stands, value, cause):
    stands["large"][0] = value
    with pytest.raises(InputError, match=f"row 2, .*{cause}"):
        shares_of(tmp_path, stands, NAMES)


def test_rounding_past_one_is_scaled_back(tmp_path, stands):
    shares = shares_of(tmp_path, stands | {"a": [0.51] * 150, "b": [0.5] * 150}, ["a", "b"])
    np.testing.assert_allclose(shares[0], [51 / 101, 50 / 101, 0])


def test_stand_totals_give_the_rates_of_volumes_per_hectare(tmp_path, stands):
    per_ha = fit_and_predict(tmp_path, stands, "large")
    area = np.linspace(2, 30, 150)
    total = stands.pop("volume") * area
    columns = stands | {"蓄积(m³)": total, "面积(亩)": area * 15, "large": stands["large"] * total}
    with pytest.raises(InputError, match="--area"):
        fit_and_predict(tmp_path, columns, "large")
    totals = fit_and_predict(tmp_path, columns, "large", area="面积")
    fitted = np.array(json.loads((tmp_path / "model/model.json").read_bytes())["stands"])
    np.testing.assert_allclose(np.sort(fitted[:, 3]), np.sort(per_ha["volume"]))
    np.testing.assert_allclose(totals["large_rate"], per_ha["large_rate"], atol=0.03)
    np.testing.assert_allclose(totals["large_volume"], totals["large_rate"] * total, atol=1e-5)
    with pytest.raises(InputError, match="fitted from stand totals"):
        predict_timber(tmp_path / "model", SAMPLE / "new_stands.csv", out=tmp_path / "out.csv")


def test_a_stated_volume_unit_is_asked_for_again(tmp_path, stands):
    with pytest.raises(InputError, match="fitted with --volume-unit m3/mu"):
        fit_and_predict(
            tmp_path, stands | {"volume": stands["volume"] / 15}, "large", volume_unit="m3/mu", outturn="rate"
        )


def test_unmarked_totals_are_doubted(model, tmp_path, stands, caplog):
    predict_timber(
        model, saved(tmp_path, stands | {"volume": stands["volume"] * 12}), out=tmp_path / "out.csv"
    )
    assert "totals of whole stands" in caplog.text


@pytest.mark.parametrize("assortments", ["", "large,large", "volume", "larch"])
def test_wrong_assortments_are_refused(tmp_path, assortments):
    with pytest.raises(InputError, match=r"column|--assortments"):
        fit_timber(SAMPLE / "stands.csv", assortments=assortments, out=tmp_path)


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
def test_the_table_holds_only_classes_among_the_stands(model, tmp_path, name):
    timber_table(model, out=tmp_path / name)
    table = numbers(tmp_path / name)
    classes = set(zip(table["dbh"], table["height"], strict=True))
    assert (24, 20) in classes
    assert classes.isdisjoint({(36, 12), (12, 26), (44, 26)})
    predict_timber(model, tmp_path / name, out=tmp_path / "again.csv")
    again = numbers(tmp_path / "again.csv")
    np.testing.assert_allclose(again["large_rate"], again["large_rate_input"], atol=2e-6)
    assert not again["outside_range"].any()


@pytest.mark.parametrize(
    "options", [{"density": 1e5}, {"dbh_step": 0}, {"height_step": 1e-6}, {"dbh_step": 100}]
)
def test_a_table_beyond_the_stands_is_refused(model, tmp_path, options):
    with pytest.raises(InputError, match="--d"):
        timber_table(model, out=tmp_path / "table.csv", **options)


def test_the_order_of_the_stands_changes_no_rate(tmp_path, stands):
    rates = []
    for rows in (np.arange(30), np.random.default_rng(0).permutation(30)):
        path = saved(tmp_path, {header: values[rows] for header, values in stands.items()})
        fit_timber(path, assortments="large,medium", skip_comparisons=True, out=tmp_path / "out")
        rates.append(numbers(tmp_path / "out/held_out.csv")["large_held_out_rate"][np.argsort(rows)].tolist())
    assert rates[0] == rates[1]


@pytest.mark.parametrize("kind", ["percent", "volume"])
def test_rates_that_are_stated_as_another_kind_are_refused(tmp_path, stands, kind):
    with pytest.raises(InputError, match=f"as rates {stands['large'].mean():.0%}"):
        shares_of(tmp_path, stands, ["large"], kind)


def test_a_header_may_vouch_for_a_tiny_percentage(tmp_path, stands):
    shares = shares_of(tmp_path, stands | {"veneer (%)": stands["large"]}, ["veneer (%)"], "percent")
    np.testing.assert_allclose(shares[:, 0], stands["large"] / 100)
