import shutil

import geopandas
import numpy as np
import pytest
import shapely
from rasterio.transform import Affine, array_bounds

import forestmass
import outputs
from forestmass import InputError
from imagery import made
from sample_data import landscape

PLACE = landscape.ORIGIN @ Affine.translation(200, 200)
GOOD, BROKEN, CLOUDED, PACKED = (made.product_id(f"2015020{day}") for day in range(1, 5))


@pytest.fixture
def scenes(tmp_path):
    folder = tmp_path / "scenes"
    for seed, name in enumerate((GOOD, BROKEN, PACKED)):
        made.scene(folder, made.reflectance(seed), name=name, transform=PLACE)
    made.scene(folder, made.reflectance(), np.full((40, 50), landscape.QA_CLOUD, "uint16"), CLOUDED, PLACE)
    made.bundle(folder / PACKED, folder / f"{PACKED}.tar.gz")
    shutil.rmtree(folder / PACKED)
    (folder / BROKEN / f"{BROKEN}_SR_B4.TIF").write_bytes(b"II*")
    return folder


@pytest.fixture
def options(forest, tmp_path):
    return {"dem": forest / "dem.tif", "all_land": True, "map_only": True, "out": tmp_path / "out"}


def box(path, *parts):
    """Polygons over whole pixels of the scenes, each as (left, top, width, height)."""
    shapes = [shapely.box(*array_bounds(h, w, PLACE @ Affine.translation(x, y))) for x, y, w, h in parts]
    geopandas.GeoDataFrame({"name": list("ab"[: len(parts)])}, geometry=shapes, crs=landscape.CRS).to_file(
        path
    )
    return path


def test_a_bad_scene_fails_alone_and_a_rerun_does_only_what_is_missing(
    forest, model, scenes, options, tmp_path, cli
):
    out = scenes / "maps"  # its own maps then lie among the imagery
    arguments = "batch", model, "--imagery", scenes, "--dem", forest / "dem.tif", "--all-land", "--out", out
    done = cli(*arguments)
    assert done.returncode == 1 and "must not be added" in done.stderr and "Traceback" not in done.stderr
    rows = outputs.table(out / "scenes.csv").set_index("scene")
    assert rows.status.to_dict() == {GOOD: "ok", BROKEN: "failed", CLOUDED: "empty", PACKED: "ok"}
    assert "SR_B4.TIF" in rows.note[BROKEN]
    assert (rows.mapped_ha[CLOUDED], rows.no_data_ha[CLOUDED]) == pytest.approx((0, 180), rel=1e-3)
    assert np.isnan(rows.total[CLOUDED]) and np.isnan(outputs.band(out / CLOUDED / "biomass.tif")).all()
    alone = forestmass.predict(model, imagery=scenes / GOOD, **options)
    assert rows.map_total[GOOD] == pytest.approx(alone["map_total"], rel=1e-9)
    assert rows.low[GOOD] < rows.total[GOOD] < rows.high[GOOD]

    shutil.rmtree(scenes / BROKEN)
    made.scene(scenes, made.reflectance(), name=BROKEN, transform=PLACE)
    (out / CLOUDED / "biomass.tif").unlink()
    before = {path: path.stat().st_mtime_ns for path in out.glob("*/biomass.tif")}
    assert cli(*arguments, "--workers", 1).returncode == 0
    assert len(before) == 2 and before == {path: path.stat().st_mtime_ns for path in before}
    again = outputs.table(out / "scenes.csv").set_index("scene")
    assert again.status.tolist() == ["ok", "ok", "empty", "ok"] and (out / CLOUDED / "biomass.tif").exists()
    assert again.map_total[PACKED] == rows.map_total[PACKED]


def test_a_changed_scene_or_setting_is_mapped_again(model, scenes, options):
    def total(**more):
        return forestmass.batch(model, imagery=scenes / GOOD, **options, **more)[0]["map_total"]

    first = total()
    made.scene(scenes, made.reflectance() * 1.2, name=GOOD, transform=PLACE)
    assert len({first, total(), total(resolution=60)}) == 3


def test_it_takes_region_mask_and_zones(model, scenes, options, tmp_path):
    far = made.scene(scenes, made.reflectance(), name=made.product_id("20150301"))
    rows = forestmass.batch(
        model,
        imagery=[scenes / GOOD, scenes / CLOUDED, far],
        region=box(tmp_path / "region.gpkg", (10, 0, 100, 40)),  # 40 of its columns lie on the scenes
        mask=box(tmp_path / "mask.gpkg", (0, 0, 200, 30)),
        zones=box(tmp_path / "zones.gpkg", (0, 0, 20, 40), (20, 0, 100, 40)),
        zone_field="name",
        **options | {"all_land": None, "map_only": False},
    )
    assert [row["status"] for row in rows] == ["ok", "empty", "skipped"]
    assert (rows[0]["mapped_ha"], rows[0]["masked_out_ha"]) == pytest.approx((108, 36), rel=1e-3)
    zones = outputs.table(options["out"] / GOOD / "zones.csv")
    assert zones.mapped_ha.tolist() == pytest.approx([27, 81], rel=1e-3)
    assert zones.map_total.sum() == pytest.approx(rows[0]["map_total"])


def test_a_region_in_a_scenes_blank_corner_is_empty(model, options, tmp_path):
    qa = made.clear()
    qa[:20] = landscape.QA_FILL
    folder = made.scene(tmp_path, made.reflectance(), qa, transform=PLACE)
    (row,) = forestmass.batch(model, imagery=folder, region=box(tmp_path / "r.gpkg", (0, 0, 9, 9)), **options)
    assert (row["status"], row["mapped_ha"]) == ("empty", 0)


def test_a_region_that_no_scene_reaches_is_an_error(model, scenes, options, tmp_path):
    with pytest.raises(InputError, match="No scene reaches"):
        forestmass.batch(
            model, imagery=scenes / GOOD, region=box(tmp_path / "r.gpkg", (90, 0, 9, 9)), **options
        )


def test_a_split_export_is_one_scene_and_namesakes_get_their_own_folders(model, options, tmp_path):
    values, folder = made.reflectance(), tmp_path / "exports"
    for col in (0, 25):
        path, place = folder / "a" / f"puer-0000000000-{col:010d}.tif", PLACE @ Affine.translation(col, 0)
        made.stack(path, values[..., col : col + 25], made.LEVEL2_NAMES, place)
    made.stack(folder / "b" / "puer.tif", values, made.LEVEL2_NAMES, PLACE)
    made.stack(folder / "dem.tif", values[0])
    split, whole = forestmass.batch(model, imagery=folder, **options)
    assert (split["folder"], whole["folder"]) == ("puer", "puer-2")
    assert split["map_total"] == pytest.approx(whole["map_total"], rel=1e-6)
