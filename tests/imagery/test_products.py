"""USGS products as delivered, against a calculation that shares no code with the readers."""

import math
import re
import shutil
import tarfile

import numpy as np
import pytest
import rasterio

import forestmass
import outputs
from forestmass import InputError
from forestmass.predictors.indices import INDICES
from forestmass.reasons import Reason
from imagery import made
from sample_data import landscape

PRODUCTS = [
    "landsat-c2-l2/LC08_L2SP_008059_20191201_20200825_02_T1",
    "landsat-c2-l2/LC08_L2SP_017036_20130419_20200913_02_T2",
    "landsat-c2-l2/LC08_L2SP_098084_20210503_20210508_02_T1",
    "landsat-c2-l2/LC08_L2SR_099120_20191129_20201016_02_T2",
    "landsat-c2-l2/LE07_L2SP_090084_20210331_20210426_02_T1",
    "landsat-l1-and-legacy/LC08_L1TP_016037_20170813_20170814_01_RT",
    "landsat-l1-and-legacy/LC08_L1TP_090084_20160121_20170405_01_T1",
    "landsat-l1-and-legacy/LC08_L1TP_090084_20160121_20200907_02_T1",
    "landsat-l1-and-legacy/LC09_L1TP_112081_20220209_20220209_02_T1.tar",
    "landsat-l1-and-legacy/LE07_L1TP_107068_20220310_20220405_02_T1.tar",
    "landsat-l1-and-legacy/LT05_L1TP_090085_19970406_20161231_01_T1.tar.gz",
]


def unpacked(path, folder):
    if path.is_dir():
        return shutil.copytree(path, folder, copy_function=shutil.copyfile)
    with tarfile.open(path) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.rglob("*_MTL.txt")).parent


def by_hand(folder):
    """Reflectance wherever all bands have a count, and where the QA bits say clear land."""
    path = next(folder.glob("*_MTL.txt"))
    name, text = path.name[:40], path.read_text("ascii")
    level2, numbers = "_L2" in name, (2, 3, 4, 5, 6, 7) if name[3] in "89" else (1, 2, 3, 4, 5, 7)

    def layer(label):
        with rasterio.open(folder / f"{name}_{label}.TIF") as file:
            return file.read(1).astype(int)

    def value(key):  # in the text form, Level 2 comes first
        return float(re.search(rf"\b{key} = (\S+)", text)[1])

    counts = np.array([layer(f"{'SR_' * level2}B{n}") for n in numbers])
    scale, offset = ([[[value(f"REFLECTANCE_{kind}_BAND_{n}")]] for n in numbers] for kind in ("MULT", "ADD"))
    values = (counts * scale + offset) / (1 if level2 else math.sin(math.radians(value("SUN_ELEVATION"))))
    if "_01_" in name:
        qa = layer("BQA")
        clear = (qa % 32 == 0) & (qa >> 7 & 3 < 3) & (qa >> 9 & 3 < 3) & (qa >> 11 & 3 < 3)
    else:
        qa = layer("QA_PIXEL")
        clear = (qa % 64 == 0) & (qa >> 7 & 1 == 0)
        if (folder / f"{name}_QA_RADSAT.TIF").exists():
            for bit in (*(n - 1 for n in numbers), 11 if name[3] in "89" else 9):
                clear &= layer("QA_RADSAT") >> bit & 1 == 0
    return np.where((counts > 0).all(axis=0), values, np.nan), clear


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_real_product_equals_a_hand_calculation(real_data, name, tmp_path, read):
    folder = unpacked(real_data / name, tmp_path / "copy")
    values, clear = by_hand(folder)
    made.assert_same(read(real_data / name), np.where(clear, values, np.nan))
    # Some have no clear land, so their scaling shows only without the QA bands.
    folder.chmod(0o755)
    for path in folder.glob("*QA*"):
        path.unlink()
    found = read(folder)
    dark = values[0] < 0.25  # what is brighter may be taken for cloud
    assert np.isfinite(found[0][dark]).sum() >= 0.8 * dark.sum()
    assert np.isfinite(found[0][clear]).sum() >= 0.95 * clear.sum()
    made.assert_same(found, np.where(np.isfinite(found), values, np.nan))


def test_an_mtl_without_factors_is_refused_with_advice(real_data, read):
    with pytest.raises(InputError, match=r"no reflectance factors.*Collection 2"):
        read(real_data / "landsat5-amazon-srtm")


def test_the_alberta_crop_has_no_mtl_and_a_median_ndvi_of_0_817(real_data, tmp_path, caplog):
    found = made.features(tmp_path / "f.tif", real_data / "landsat8-c2-l2-fullres-alberta")
    assert np.nanmedian(found[9]) == pytest.approx(0.817, abs=5e-4)
    assert np.nanmax(np.abs(found[[6, 8, 9, 10]])) <= 2 and np.nanmax(found[7]) <= 100
    assert "no QA band for cloud" in caplog.text


def test_indices_have_their_published_values():
    bands = {"blue": 0.02, "red": 0.04, "nir": 0.30, "swir2": 0.06}
    found = {
        name: formula(*(np.float32(bands[b]) for b in needs)) for name, (formula, needs) in INDICES.items()
    }
    expected = {"dvi": 0.26, "rvi": 7.5, "savi": 0.46429, "ndvi": 0.76471, "arvi": 0.66667, "slavi": 3}
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", INDICES)
def test_no_index_is_wild_near_a_zero_denominator(name):
    formula, needs = INDICES[name]
    steps = np.float32([-0.45, -0.2, -0.05, -0.01, -1e-7, 0, 1e-7, 0.005, 0.01, 0.05, 0.2, 1.2])
    assert np.abs(formula(*np.meshgrid(*[steps] * len(needs)))).max() <= (
        100 if name in ("rvi", "slavi") else 2
    )


def test_each_qa_value_gives_its_reason(forest, model, tmp_path):
    reasons = {
        21824: Reason.MAPPED,
        21952: Reason.WATER,
        21762: Reason.CLOUD,
        22280: Reason.CLOUD,
        54596: Reason.CLOUD,  # cirrus alone
        23888: Reason.SHADOW,  # with the clear bit set
        30048: Reason.SNOW,
        1: Reason.OUTSIDE_REGION,
    }
    qa, saturation = made.clear(), np.zeros((40, 50), "uint16")
    qa[20, 10:18], saturation[21, 10:14] = list(reasons), [1 << 0, 1 << 3, 1 << 8, 1 << 11]
    folder = made.scene(tmp_path, made.reflectance(), qa)
    landscape.write(next(folder.glob("*RADSAT.TIF")), saturation, landscape.ORIGIN)
    forestmass.predict(model, imagery=folder, dem=forest / "dem.tif", all_land=True, out=tmp_path / "out")
    flags = np.nan_to_num(outputs.band(tmp_path / "out" / "flags.tif"), nan=255)
    flags[flags == Reason.OUTSIDE_APPLICABILITY] = Reason.MAPPED
    assert flags[20, 10:18].tolist() == list(reasons.values())
    assert flags[21, 10:14].tolist() == [0, Reason.SATURATED, 0, Reason.SATURATED]  # bands 1 and 9 are unused


def level1(folder, name, qa, more=""):
    """Counts of 10,000 under a sun at 30°: (0.2 - 0.1) / 0.5 is a reflectance of 0.2."""
    for label in ("B2", "B3", "B4", "B5", "B6", "B7", "BQA"):
        array = np.uint16([qa]) if label == "BQA" else np.full((1, len(qa)), 10_000, "uint16")
        landscape.write(folder / f"{name}_{label}.TIF", array, landscape.ORIGIN)
    keys = "".join(
        f"REFLECTANCE_MULT_BAND_{n} = 2E-05\nREFLECTANCE_ADD_BAND_{n} = -0.1\n" for n in range(2, 8)
    )
    text = (
        f"GROUP = RADIOMETRIC_RESCALING\n{keys}{more}\nSUN_ELEVATION = 30\nSUN_AZIMUTH = 140\nEND_GROUP = X\n"
    )
    (folder / f"{name}_MTL.txt").write_text(text, "ascii")
    return folder


def test_bqa_from_before_the_collections_has_its_own_bits(tmp_path, read):
    clear, cloud, cirrus, snow, water, fill = 20480, 53248, 28672, 23552, 20512, 1
    folder = level1(tmp_path, "LC81300442015047LGN00", [clear, cloud, cirrus, snow, water, fill])
    made.assert_same(read(folder, dates="2015-02-16/2015-02-16")[3], [[0.2, *[np.nan] * 5]])
    with pytest.raises(InputError, match="no scene lies there"):
        read(folder, dates="2015-02-17/2015-12-31")


def test_collection_1_under_its_old_name_is_told_by_its_mtl(tmp_path, read):
    product = 'LANDSAT_PRODUCT_ID = "LC08_L1TP_130044_20150216_20170412_01_T1"'
    folder = level1(tmp_path, "LC81300442015047LGN01", [2720, 2800, 2976], product)
    made.assert_same(read(folder)[3], [[0.2, np.nan, np.nan]])


def test_level_1_counts_without_their_mtl_are_refused(tmp_path, read):
    folder = level1(tmp_path, "LC08_L1TP_130044_20150216_20170412_01_T1", [2720] * 3)
    next(folder.glob("*MTL.txt")).unlink()
    with pytest.raises(InputError, match="need the scene's MTL"):
        read(folder)


def test_mss_on_landsat_5_is_not_taken_for_tm(tmp_path, read):
    with pytest.raises(InputError, match="MSS has no blue"):
        read(level1(tmp_path, "LM05_L1TP_130044_19900216_20200412_02_T2", [1]))


@pytest.mark.parametrize("pattern", ["clip_{}.tif", "{}_clip2.tif", "{}.TIFF"])
def test_renamed_band_files_keep_their_mtl_and_qa(tmp_path, read, pattern):
    values, qa = made.reflectance(), made.clear()
    qa[:5] = landscape.QA_CLOUD
    folder = made.scene(tmp_path, values, qa)
    for path in list(folder.glob("*.TIF")):
        path.rename(folder / pattern.format(path.stem))
    made.assert_same(read(folder), np.where(qa == landscape.QA_CLEAR, values, np.nan))


def test_other_rasters_in_a_scene_folder_are_passed_over(tmp_path, read):
    folder = made.scene(tmp_path, values := made.reflectance())
    for name in ("dem.tif", f"{landscape.SCENE}_NDVI.tif", f"{landscape.SCENE}_SR_B4_stretched.tif"):
        made.stack(folder / name, values[0])
    made.stack(folder / f"{landscape.SCENE}_rgb.tif", values[:3])
    made.assert_same(read(folder), values)
    made.assert_same(read(folder / f"{landscape.SCENE}_MTL.txt"), values)


def test_level_1_counts_saved_as_int16_keep_their_mtl(tmp_path, read):
    name = "LC08_L1TP_130044_20150216_20170412_01_T1"
    folder = level1(tmp_path, name, [2720] * 3)
    for number in range(2, 8):
        (path := folder / f"{name}_B{number}.TIF").unlink()  # or GDAL would remove the MTL with it
        landscape.write(path, np.int16([[10_000] * 3]), landscape.ORIGIN)
    made.assert_same(read(folder), np.full((6, 1, 3), 0.2))


def test_an_espa_order_is_surface_reflectance_whatever_its_mtl_says(tmp_path, read):
    name, values = "LC08_L1TP_130044_20150216_20170412_01_T1", made.reflectance(shape=(1, 4))
    folder = level1(tmp_path / "order", name, [2720] * 4)
    layers = {f"sr_band{n}": np.int16(np.round(band * 1e4)) for n, band in enumerate(values, 2)}
    flags = {"pixel_qa": np.uint16([[322, 480, 328, 324]]), "radsat_qa": np.uint16([[2, 0, 0, 0]])}
    for label, array in (layers | flags | {"sr_ndvi": layers["sr_band2"]}).items():
        landscape.write(folder / f"{name}_{label}.tif", array, landscape.ORIGIN)
    values[:, :, 1:] = np.nan  # cloud, shadow and water
    made.assert_same(read(folder), values, 1e-4)
    made.assert_same(
        read(made.bundle(folder, tmp_path / "LC081300442015021601T1-SC2019.tar.gz")), values, 1e-4
    )


def test_a_product_with_tenfold_band_numbers_gets_the_advice_to_fetch_it_anew(tmp_path, read):
    for number in range(10, 80, 10):
        made.stack(tmp_path / f"L5130044_04419950216_B{number}.TIF", np.uint8([[50]]))
    with pytest.raises(InputError, match="Collection 2"):
        read(tmp_path)


def test_a_copernicus_package_gives_just_its_elevations(tmp_path):
    stem, heights = "Copernicus_DSM_10_N24_00_E099_00", np.float32(1000 + np.indices((9, 9))[0])
    made.stack(tmp_path / "dem" / "DEM" / f"{stem}_DEM.tif", heights)
    made.stack(tmp_path / "dem" / "AUXFILES" / f"{stem}_WBM.tif", heights * 0)
    for ending in ("DEM_QL", "DEM_ABS_QL", "SRC"):
        made.stack(tmp_path / "dem" / "PREVIEW" / f"{stem}_{ending}.tif", np.uint8([heights % 9] * 3))
    assert (
        np.nanmedian(made.named_features(tmp_path / "f.tif", None, dem=tmp_path / "dem")["elevation"]) == 1004
    )
