"""Sentinel-2 and HLS, seasons, and what may be blended."""

import json
import shutil
import zipfile

import numpy as np
import pytest
import rasterio
from rasterio.transform import from_origin

import forestmass
import outputs
from forestmass import InputError
from imagery import made
from sample_data import landscape
from servers import serving

VALUES = made.reflectance()
SAFE = "s2-l2a-safe-n0400/S2A_MSIL2A_20221005T115411_N0400_R023_T29UNU_20221005T164454.SAFE"
NUMBERS = ("B02", "B03", "B04", "B8A", "B11", "B12")


def sentinel(folder, pattern="{band}.tif", offset=1000, values=VALUES, classes=None):
    """Its files by their bands: the visible ones at 10 m, and the others at 20 m."""
    layers = dict(zip(NUMBERS, values, strict=True)) | {"B05": values[2] * 3, "B08": values[3] * 0.9}
    layers = {band: np.uint16(np.round(array * 1e4) + offset) for band, array in layers.items()}
    layers["SCL"] = np.full(values.shape[1:], 4, "uint8") if classes is None else classes
    files = {}
    for band, array in layers.items():
        size = 10 if band in ("B02", "B03", "B04", "B08") else 20
        fine = array.repeat(20 // size, 0).repeat(20 // size, 1)
        path = folder / pattern.format(band=band, size=size)
        files[band] = made.stack(path, fine, transform=from_origin(561000, 2675100, size, size))
    return files


def hls(folder, product, day, values, fmask=64):
    wrong = dict.fromkeys(("B05", "B06", "B07", "B11"), values[0] * 9)
    numbers = NUMBERS if product == "S30" else ("B02", "B03", "B04", "B05", "B06", "B07")
    name = f"HLS.{product}.T47QNG.2015{day:03d}T034102.v2.0"
    for band, array in (wrong | dict(zip(numbers, values, strict=True))).items():
        made.stack(folder / f"{name}.{band}.tif", np.int16(np.round(array * 1e4)), nodata=-9999)
    made.stack(folder / f"{name}.Fmask.tif", np.uint8(fmask * np.ones(values.shape[1:])), nodata=255)
    return folder


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize(
    "pattern",
    [
        "{band}.tif",
        "T47QNG_20150216T034102_{band}_{size}m.tif",
        "R{size}m/T47QNG_20150216T034102_{band}_{size}m.tif",
    ],
)
def test_loose_bands_are_read_at_20_m_with_the_offset_that_they_show(tmp_path, pattern, offset):
    sentinel(tmp_path / "bands", pattern, offset)
    found = made.named_features(tmp_path / "f.tif", tmp_path / "bands", extra="rededge1")
    made.assert_same([found[name] for name in (*made.NAMES, "rededge1")], [*VALUES, VALUES[2] * 3], 1e-4)


@pytest.mark.parametrize(
    ("offset", "properties"),
    [
        (1000, {"s2:processing_baseline": "05.00"}),
        (0, {"s2:processing_baseline": "02.12"}),
        (0, {"s2:processing_baseline": "04.00", "earthsearch:boa_offset_applied": True}),
        (0, {"s2:processing_baseline": "04.00", "earthsearch:boa_offset_applied": False}),
        (1000, {"s2:processing_baseline": "04.00", "earthsearch:boa_offset_applied": True}),
    ],
)
def test_an_items_offset_is_checked_against_its_pixels(tmp_path, read, offset, properties):
    item = made.item(
        "a", sentinel(tmp_path, offset=offset), tmp_path, "2019-02-16", "sentinel-2-l2a", **properties
    )
    made.assert_same(read(made.write_items(tmp_path / "items.json", [item])), VALUES, 1e-4)


def test_bright_ground_with_no_baseline_needs_its_offset_stated(tmp_path, read):
    sand = np.ones_like(VALUES) * np.reshape([0.14, 0.23, 0.34, 0.41, 0.55, 0.5], (6, 1, 1))
    sentinel(tmp_path, values=sand)
    with pytest.raises(InputError, match=r"--offset -0\.1"):
        read(tmp_path)
    made.assert_same(read(tmp_path, scale=1e-4, offset=-0.1), sand)


def test_scl_masks_with_a_margin_around_cloud(tmp_path, read):
    classes = np.full((40, 50), 4, "uint8")
    classes[20, 20], classes[0, :5] = 9, [2, 7, 6, 11, 1]
    sentinel(tmp_path, classes=classes)
    seen = np.isfinite(read(tmp_path)[0])
    assert seen[0, :6].tolist() == [True, True, False, False, False, True]
    assert seen[20, 15:26].tolist() == [True] * 2 + [False] * 7 + [True] * 2


def test_level_1c_is_refused(tmp_path, read):
    sentinel(
        tmp_path / "S2A_MSIL1C_20150216T034102_N0500_R061_T47QNG_20230101T000000.SAFE",
        "GRANULE/a/IMG_DATA/T47QNG_20150216T034102_{band}.tif",
    )
    with pytest.raises(InputError, match="Level-2A"):
        read(tmp_path)


def test_an_earth_engine_stack_has_sentinels_bands(tmp_path, read):
    stack = np.float32([*VALUES[:3], VALUES[2] * 3, *VALUES[3:]]) * 1e4
    path = made.stack(tmp_path / "export.tif", stack, ["B2", "B3", "B4", "B5", "B8A", "B11", "B12"])
    made.assert_same(read(path), VALUES)


@pytest.mark.parametrize("zipped", [None, zipfile.ZIP_STORED])
def test_the_real_safe_has_a_median_ndvi_of_0_844(real_data, tmp_path, zipped):
    path = safe = real_data / SAFE
    if zipped is not None:
        with zipfile.ZipFile(path := tmp_path / f"{safe.name}.zip", "w", zipped) as archive:
            for file in safe.rglob("*"):
                archive.write(file, file.relative_to(safe.parent))
    ndvi = made.named_features(tmp_path / "f.tif", path)["ndvi"]
    assert np.nanmedian(ndvi[outputs.band(next(safe.rglob("*SCL*"))) == 4]) == pytest.approx(0.844, abs=0.005)


def test_a_compressed_zip_in_a_folder_is_unpacked_and_other_zips_are_not(tmp_path, read):
    name = "S2A_MSIL2A_20150216T034102_N0500_R061_T47QNG_20230101T000000.SAFE"
    sentinel(tmp_path / name, "GRANULE/a/IMG_DATA/R{size}m/T47QNG_20150216T034102_{band}_{size}m.tif")
    shutil.make_archive(tmp_path / "all" / "download", "zip", tmp_path, name)
    with zipfile.ZipFile(tmp_path / "all" / "county.zip", "w") as archive:
        archive.writestr("county.shp", "")
    made.assert_same(read(tmp_path / "all"), VALUES, 1e-4)


@pytest.mark.parametrize("as_item", [False, True])
def test_earth_search_has_taken_off_the_offset_that_it_declares(real_data, tmp_path, as_item):
    folder = real_data / "s2-l2a-cog-earthsearch/S2B_33TWM_20230813_0_L2A"
    item = json.loads(next(folder.glob("*.json")).read_text())
    for asset in item["assets"].values():  # those that the crop lacks are at the provider's addresses
        asset["href"] = str(folder / asset["href"].rpartition("/")[2])
    listed = made.write_items(tmp_path / "item.json", [item])
    found = made.named_features(tmp_path / "f.tif", listed if as_item else folder)
    assert np.nanmedian(found["red"][outputs.band(folder / "SCL.tif") == 4]) == pytest.approx(
        0.0284, abs=1e-4
    )
    assert "swir1" not in found


def test_the_real_desert_crop_takes_its_baseline_from_its_item(real_data, tmp_path):
    found = made.named_features(
        tmp_path / "f.tif", real_data / "s2-l2a-cog-earthsearch/S2A_29RKH_20200219_0_L2A"
    )
    assert np.nanmedian(found["red"]) == pytest.approx(0.3381, abs=0.005)


def test_the_real_fmask_has_2811623_pixels_of_clear_land(real_data):
    from forestmass.imagery.sources.hls import FMASK

    with rasterio.open(next((real_data / "hls-fmask").glob("*Fmask.tif"))) as file:
        assert (FMASK.reasons(file.read(1)) == 0).sum() == 2_811_623


def test_l30_and_s30_make_one_composite_in_which_a_hazy_view_comes_last(tmp_path, read):
    fmask = np.full((40, 50), 64)
    fmask[:10], fmask[10:20] = 64 + 2, 192
    hls(tmp_path, "L30", 47, VALUES, fmask)
    hls(tmp_path, "S30", 47, VALUES * 1.2)
    made.assert_same(read(tmp_path), VALUES * np.where(fmask == 64, 1.1, 1.2), 1e-4)


def test_sensors_are_blended_only_when_asked(tmp_path, read):
    hls(tmp_path, "L30", 40, VALUES)
    made.scene(tmp_path, VALUES)
    with pytest.raises(InputError, match="--blend-sensors"):
        read(tmp_path)
    made.assert_same(read(tmp_path, blend_sensors=True), VALUES, 1e-4)


def test_a_model_refuses_another_sensor(tmp_path, forest, model):
    sentinel(tmp_path / "bands")
    with pytest.raises(InputError, match=r"sensor Landsat.*sensor Sentinel-2"):
        forestmass.predict(
            model, imagery=tmp_path / "bands", dem=forest / "dem.tif", all_land=True, out=tmp_path / "out"
        )


SEASONS = ["wet=2015-06/2015-09", "dry=2015-01-01/2015-04-30"]


def test_each_season_has_its_own_features(tmp_path):
    wet = made.reflectance(1)
    made.scene(tmp_path / "scenes", VALUES)
    made.scene(tmp_path / "scenes", wet, name=made.product_id("20150810"))
    found = made.named_features(tmp_path / "f.tif", tmp_path / "scenes", season=SEASONS)
    made.assert_same([found["dry_nir"], found["wet_nir"]], [VALUES[3], wet[3]])
    with pytest.raises(InputError, match=r"--season late=.*no scene"):
        made.features(tmp_path / "f.tif", tmp_path / "scenes", season=[*SEASONS, "late=2015-11"])
    made.stack(tmp_path / "scenes" / "composite_2015.tif", np.float32(VALUES), made.LEVEL2_NAMES)
    with pytest.raises(InputError, match="both dry and wet"):
        made.features(tmp_path / "f.tif", tmp_path / "scenes", season=SEASONS)


def test_a_model_of_seasons_is_stored_and_used_again(tmp_path, forest):
    later = tmp_path / made.product_id("20150810")
    later.mkdir()
    for file in (forest / "scenes" / landscape.SCENE).iterdir():
        shutil.copy(file, later / file.name.replace(landscape.SCENE, later.name))
    site = {"imagery": [forest / "scenes", later], "all_land": True, "map_only": True}
    features = "dry_nir,wet_swir1,dry_ndvi"
    first = forestmass.run(
        plots=forest / "plots300.csv", season=SEASONS, features=features, out=tmp_path / "a", **site
    )
    again = forestmass.predict(tmp_path / "a", season=SEASONS[::-1], out=tmp_path / "b", **site)
    assert again["map_total"] == pytest.approx(first["map_total"], rel=1e-6)
    assert '"seasons"' in json.dumps(json.loads((tmp_path / "a" / "model.json").read_text()))
    with pytest.raises(InputError, match="dry_nir"):
        forestmass.predict(tmp_path / "a", out=tmp_path / "c", **site)


def test_an_hls_stack_is_told_by_its_fmask(tmp_path, read):
    fmask = np.where(np.indices((40, 50))[0] < 5, 66, 64)
    path = made.stack(
        tmp_path / "export.tif", np.float32([*VALUES, fmask]), ["B2", "B3", "B4", "B5", "B6", "B7", "Fmask"]
    )
    made.assert_same(read(path), np.where(fmask == 64, VALUES, np.nan))


def test_sentinel_items_and_zips_are_read_over_http(tmp_path, read, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    keys = {
        "B02": "blue",
        "B03": "green",
        "B04": "red",
        "B08": "nir",
        "B8A": "nir08",
        "B11": "swir16",
        "B12": "swir22",
        "SCL": "scl",
    }
    files = {keys[band]: path for band, path in sentinel(tmp_path / "bands").items() if band in keys}
    made.write_items(
        tmp_path / "items.json", [made.item("a", files, tmp_path, "2023-02-16", "sentinel-2-l2a")]
    )
    shutil.make_archive(tmp_path / "product", "zip", tmp_path, "bands")
    with serving(tmp_path) as web:
        for name in ("items.json", "product.zip"):
            made.assert_same(read(f"{web.url}/{name}"), VALUES, 1e-4)


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_hls_subsets_are_named_by_words(tmp_path, read, scale, as_list):
    name, fmask = "HLS.S30.T47QNG.2015047T034102.v2.0", np.full(VALUES.shape[1:], 64, "uint8")
    fmask[0] = 2
    bands = dict(zip(("BLUE", "GREEN", "RED", "NIR1", "SWIR1", "SWIR2"), VALUES, strict=True))
    others = dict.fromkeys(("RED-EDGE1", "NIR-Broad", "CIRRUS", "COASTAL-AEROSOL"), VALUES[0] * 9)
    for word, values in (bands | others).items():
        stored = np.float32(values) if scale == 1 else np.int16(np.round(values * scale))
        made.stack(tmp_path / f"{name}.{word}.subset.tif", stored, nodata=-9999)
    made.stack(tmp_path / f"{name}.FMASK.subset.tif", fmask, nodata=255)
    found = read(sorted(tmp_path.iterdir()) if as_list else tmp_path)
    assert np.isnan(found[:, 0]).all()
    made.assert_same(found[:, 1:], VALUES[:, 1:], 1e-4)
