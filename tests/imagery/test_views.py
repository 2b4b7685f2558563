"""--views, lost scenes and long lists of Items."""

import json
from datetime import date, timedelta

import numpy as np
import pytest
import rasterio

import forestmass
import outputs
from forestmass import InputError
from imagery import made
from sample_data import landscape, sentinel
from servers import serving

KEYS = ("blue", "green", "red", "nir08", "swir16", "swir22", "qa_pixel")
QA_OF = np.array([landscape.QA_CLEAR, landscape.QA_CLOUD, landscape.QA_WATER, landscape.QA_CLEAR], "uint16")
CLEAR, CLOUD, WATER, FILL = range(4)  # FILL is in one band, and no flag tells of it


def season(folder, states, clouds):
    """Landsat scenes, each a little brighter than the last, as Items. Returns them and their reflectance."""
    items, ground = [], made.reflectance(shape=states[0].shape)
    views = [made.counts(ground * (1 + 0.005 * turn)) * 2.75e-5 - 0.2 for turn in range(len(states))]
    for turn, (state, cloud, values) in enumerate(zip(states, clouds, views, strict=True)):
        day, values = date(2015, 1, 1) + timedelta(turn), values.copy()
        values[turn % 6, state == FILL] = -0.2
        scene = made.scene(folder / "scenes", values, QA_OF[state], name := made.product_id(f"{day:%Y%m%d}"))
        labels = (*made.LEVEL2_NAMES, "QA_PIXEL")
        files = {key: scene / f"{name}_{label}.TIF" for key, label in zip(KEYS, labels, strict=True)}
        items.append(made.item(name, files, folder, day, **{"eo:cloud_cover": float(cloud)}))
    made.write_items(folder / "items.json", items)
    return items, np.array(views)


def by_hand(states, views, clouds, most):
    expected = np.full(views.shape[1:], np.nan)
    for row, col in np.ndindex(states.shape[1:]):
        taken, water = [], 0
        for turn in np.argsort(clouds):
            if len(taken) < most and water - len(taken) < most:
                taken += [turn] * int(states[turn, row, col] == CLEAR)
                water += states[turn, row, col] == WATER
        if taken and water <= len(taken):
            expected[:, row, col] = np.median(views[taken, :, row, col], axis=0)
    return expected


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("mixed"), np.random.default_rng(0)
    states, clouds = rng.choice(4, (12, 40, 50), p=[0.45, 0.35, 0.1, 0.1]), rng.permutation(12)
    states[:, :3] = np.where(clouds == 11, CLEAR, FILL)[:, None, None]  # only the cloudiest scene sees these
    return folder, states, season(folder, states, clouds)[1], clouds


@pytest.mark.parametrize(("views", "most"), [(1, 1), ("2", 2), (None, 7), ("all", 99)])
def test_a_pixel_takes_its_first_clear_views_whatever_the_tiles_and_the_distance(mixed, read, views, most):
    folder, *made_of = mixed
    expected = by_hand(*made_of, most)
    assert np.isfinite(expected[:, :3]).all()
    made.assert_same(read(folder / "items.json", views=views), expected)
    with serving(folder) as web:
        made.assert_same(read(f"{web.url}/items.json", views=views, tile_size=16, workers=3), expected)


def test_scenes_that_state_no_cloud_rank_by_their_quality_bands(tmp_path, read):
    states = np.array([np.arange(2000).reshape(40, 50) % 10 < tenths for tenths in (6, 2, 4)], int)
    views = season(tmp_path, states, [0] * 3)[1]
    made.assert_same(read(tmp_path / "scenes", views=1), by_hand(states, views, [6, 2, 4], 1))


@pytest.mark.parametrize("views", ["0", "seven", "2.5", "-1"])
def test_a_wrong_number_of_views_is_refused(mixed, read, views):
    with pytest.raises(InputError, match="--views"):
        read(mixed[0] / "items.json", views=views)


def test_of_many_items_only_those_that_add_a_view_are_opened(tmp_path, read):
    states = np.zeros((60, 40, 50), int)
    states[:, :5] = CLOUD
    states[55, :2] = CLEAR
    items, views = season(tmp_path, states, range(60))
    (tmp_path / items[1]["assets"]["red"]["href"]).unlink()
    states[1] = CLOUD
    with serving(tmp_path) as web:
        made.assert_same(read(f"{web.url}/items.json", views=2), by_hand(states, views, range(60), 2))
    opened = {path.split("/")[2] for _, path, *_ in web.log if "_SR_B" in path}
    assert opened == {items[turn]["id"] for turn in (0, 1, 2, 3, 4, 5, 55)}


@pytest.mark.parametrize("far", [True, False])
@pytest.mark.parametrize(
    ("key", "kept"), [("red", None), ("qa_pixel", None), ("nir08", 0.9), ("blue", 0.02), ("red", 0)]
)
def test_a_lost_scene_is_left_out_and_named(tmp_path, read, caplog, far, key, kept):
    states = np.zeros((5, 40, 50), int)
    items, views = season(tmp_path, states, range(5))
    path = tmp_path / items[1]["assets"][key]["href"]
    path.unlink() if kept is None else path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with serving(tmp_path) as web:
        found = read(f"{web.url if far else tmp_path}/items.json")
    made.assert_same(found, np.median(views[[0, 2, 3, 4]], axis=0))
    assert f"gone or truncated: {items[1]['id']}" in caplog.text


def test_over_a_fifth_lost_stops_the_run_and_its_advice_works(tmp_path, read):
    items, views = season(tmp_path, np.zeros((5, 40, 50), int), range(5))
    for item in items[:2]:
        (tmp_path / item["assets"]["red"]["href"]).unlink()
    with pytest.raises(InputError, match="2 of the 5 listed scenes") as caught:
        read(tmp_path / "items.json")
    made.assert_same(read(tmp_path / "items.json", skip_scene=str(caught.value).split()[-1]), views[3])
    with pytest.raises(InputError, match="no such scene"):
        read(tmp_path / "items.json", skip_scene="LC08")


def test_a_scene_that_is_damaged_inside_is_named_for_skipping(tmp_path, read):
    items, _ = season(tmp_path, np.zeros((2, 40, 50), int), range(2))
    path = tmp_path / items[1]["assets"]["red"]["href"]
    path.write_bytes(path.read_bytes()[:-900] + bytes(900))
    with serving(tmp_path) as web, pytest.raises(InputError, match=f"--skip-scene {items[1]['id']}"):
        read(f"{web.url}/items.json")


@pytest.mark.parametrize("named", [{"eo:bands": "common_name"}, {"bands": "eo:common_name"}, {}])
def test_strange_assets_are_known_by_their_bands_or_else_listed(tmp_path, read, named):
    (item,), views = season(tmp_path, np.zeros((1, 40, 50), int), [0])
    item["assets"] = {
        "QA_PIXEL.TIF" if key == "qa_pixel" else f"nbart_{key}": asset
        | {field: [{name: key}] for field, name in named.items() if key != "qa_pixel"}
        for key, asset in item["assets"].items()
    }
    listed = made.write_items(tmp_path / "items.json", [item])
    if named:
        made.assert_same(read(listed), views[0])
    else:
        with pytest.raises(InputError, match="nbart_blue, nbart_green"):
            read(listed)


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    return folder, sentinel.build(folder, 256, 9, block=128)


def test_a_model_repeats_its_views_and_one_without_a_record_takes_all(packed, tmp_path):
    given = {"imagery": packed[0] / "items.json", "all_land": True, "map_only": True}
    total = forestmass.run(plots=packed[0] / "plots.csv", views=2, out=tmp_path / "a", **given)["map_total"]
    model = json.loads((path := tmp_path / "a/model.json").read_text("utf-8"))
    assert model["imagery"].pop("views") == 2
    assert forestmass.predict(path, out=tmp_path / "b", **given)["map_total"] == pytest.approx(
        total, rel=1e-6
    )
    assert outputs.band(tmp_path / "b/views.tif").max() == 2
    (tmp_path / "old.json").write_text(json.dumps(model), "utf-8")
    forestmass.predict(tmp_path / "old.json", out=tmp_path / "c", **given)
    assert outputs.band(tmp_path / "c/views.tif").max() > 7


def test_a_batch_takes_the_models_views_without_a_warning(packed, tmp_path, caplog):
    given = {"imagery": packed[0] / "items.json", "all_land": True, "map_only": True}
    forestmass.run(plots=packed[0] / "plots.csv", out=tmp_path / "a", **given)
    forestmass.batch(tmp_path / "a/model.json", out=tmp_path / "b", dates="2024-01-02", **given)
    assert outputs.table(tmp_path / "b/scenes.csv").status.tolist() == ["ok"] and "--views" not in caplog.text


def test_sampled_plots_carry_their_views_to_the_model(packed, tmp_path):
    forestmass.sample(
        imagery=packed[0] / "items.json", plots=packed[0] / "plots.csv", views=3, out=tmp_path / "t.csv"
    )
    forestmass.train(tmp_path / "t.csv", out=tmp_path / "model")
    assert json.loads((tmp_path / "model/model.json").read_text("utf-8"))["imagery"]["views"] == 3


@pytest.mark.parametrize("resolution", [None, 10])
def test_ten_metre_bands_come_from_their_overviews_at_twenty(packed, read, tmp_path, resolution):
    folder, items = packed
    item = min(items, key=lambda each: each["properties"]["eo:cloud_cover"])
    with rasterio.open(path := folder / item["assets"]["B04"]["href"]) as file:
        red = file.read(1) * 1e-4 - 0.1
    with serving(folder) as web:
        found = read(made.write_items(tmp_path / "one.json", [item], f"{web.url}/"), resolution=resolution)[2]
    expected = red if resolution else red.reshape(256, 2, 256, 2).mean(axis=(1, 3))
    assert np.isfinite(found).mean() > 0.9 and np.nanmax(abs(found - expected)) < 0.51e-4
    fetched = sum(size for _, name, _, _, size in web.log if "B04" in name) / path.stat().st_size
    assert fetched > 0.7 if resolution else fetched < 0.3
