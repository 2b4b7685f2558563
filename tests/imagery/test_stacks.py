"""Multi-band rasters and Earth Engine exports."""

import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine, from_origin

from forestmass import InputError
from imagery import made
from netcdf_files import write_netcdf
from sample_data import landscape

VALUES = made.reflectance()
TEN_THOUSANDTHS = np.round(VALUES * 1e4)


@pytest.mark.parametrize(
    "names",
    [
        "swir2 swir1 nir red green blue",
        "SWIR_2 Swir-1 NIR Red Green Blue",
        "swir22 swir16 nir08 red green blue",
        "swir2_median swir1_median nir_median red_median green_median blue_median",
        "SR_B7 SR_B6 SR_B5 SR_B4 SR_B3 SR_B2 SR_B1 ST_B10",
        "SR_B7_p50 SR_B5_p50 SR_B4_p50 SR_B3_p50 SR_B2_p50 SR_B1_p50",
        "B7 B6 B5 B4 B3 B2 B1 B8 B9 B10 B11",
        "B7 B5 B4 B3 B2 B1 B6_VCID_1 B6_VCID_2 B8",
    ],
)
def test_bands_are_found_by_name(tmp_path, read, names):
    array = np.float32([*VALUES[::-1], *np.ones((len(names.split()) - 6, 40, 50))])
    made.assert_same(read(made.stack(tmp_path / "s.tif", array, names.split())), VALUES)


def test_b1_to_b7_could_be_either_sensor_until_a_name_or_flag_tells(tmp_path, read):
    names, tm = [f"B{n}" for n in range(1, 8)], np.float32([*VALUES[:5], VALUES[0], VALUES[5]])
    with pytest.raises(InputError, match="--bands"):
        read(made.stack(tmp_path / "s.tif", tm, names))
    made.assert_same(read(tmp_path / "s.tif", bands="blue,green,red,nir,swir1,thermal,swir2"), VALUES)
    made.assert_same(read(made.stack(tmp_path / "LT05_130044_20100216.tif", tm, names)), VALUES)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("B2 B3 B4 B5 B6 B7 B8", "--bands"),  # Sentinel-2's, perhaps
        ("SR_B1 SR_B2 SR_B3 SR_B4 SR_B5 SR_B7 SR_QA_AEROSOL", r"missing band swir1 \(B6\)"),
        ("SR_B2 SR_B3 SR_B4 SR_B5 SR_B6 SR_B7_median SR_B7_max", "SR_B7_median and SR_B7_max"),
        ("blue green red nir swir1 ndvi thermal", "missing band swir2"),
    ],
)
def test_doubtful_names_are_refused(tmp_path, read, names, message):
    with pytest.raises(InputError, match=message):
        read(made.stack(tmp_path / "s.tif", np.float32([*VALUES, VALUES[0]]), names.split()))


def test_six_unnamed_bands_must_look_like_land(tmp_path, read):
    made.assert_same(read(made.stack(tmp_path / "a.tif", VALUES)), VALUES)
    with pytest.raises(InputError, match="--bands"):
        read(made.stack(tmp_path / "b.tif", VALUES[::-1]))
    made.assert_same(read(tmp_path / "b.tif", bands="swir2,swir1,nir,red,green,blue"), VALUES)
    with pytest.raises(InputError, match="6 bands, and --bands names 2"):
        read(tmp_path / "b.tif", bands="red,nir")


@pytest.mark.parametrize(
    ("array", "advice", "options"),
    [
        (TEN_THOUSANDTHS.astype("int16"), "--scale 0.0001", {"scale": 1e-4}),
        (
            made.counts(VALUES).astype("float32"),
            "--scale 2.75e-05 --offset -0.2",
            {"scale": 2.75e-5, "offset": -0.2},
        ),
    ],
)
def test_an_unstated_scale_is_refused_with_the_likely_one(tmp_path, read, array, advice, options):
    path = made.stack(tmp_path / "s.tif", array, made.NAMES)
    with pytest.raises(InputError, match=advice):
        read(path)
    made.assert_same(read(path, **options), VALUES, 1e-4)


@pytest.mark.parametrize(
    "options", [{"scale": 1e-4}, {"scale": 2.75e-5}, {"scale": 2.75e-5, "offset": 0.2}, {"scale": 1}]
)
def test_a_wrong_scale_for_level_2_counts_is_refused(tmp_path, read, options):
    with pytest.raises(InputError, match=r"--offset -0\.2"):
        read(made.stack(tmp_path / "s.tif", made.counts(VALUES), made.NAMES), **options)


def test_a_scale_in_the_file_is_used(tmp_path, read):
    with rasterio.open(made.stack(tmp_path / "s.tif", made.counts(VALUES)), "r+") as file:
        file.scales, file.offsets = [2.75e-5] * 6, [-0.2] * 6
    made.assert_same(read(tmp_path / "s.tif"), VALUES)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        *(("int16", fill) for fill in (0, -1, -9999, -32768, 9999, 32767)),
        *(("float32", fill) for fill in (np.nan, -np.inf, -3.4e38, 3.4e38)),
        ("uint16", 65535),
    ],
)
def test_undeclared_fill_is_never_reflectance(tmp_path, read, dtype, fill):
    array, expected = TEN_THOUSANDTHS.astype(dtype), TEN_THOUSANDTHS / 1e4
    array[:, :30], expected[:, :30] = fill, np.nan
    made.assert_same(read(made.stack(tmp_path / "s.tif", array), scale=1e-4), expected)


def test_fill_in_one_band_takes_the_pixel_out(tmp_path, read):
    array, expected = TEN_THOUSANDTHS.astype("int16"), TEN_THOUSANDTHS / 1e4
    array[2, 0, :3], expected[:, 0, :3] = [-9999, 20000, 32767], np.nan
    made.assert_same(read(made.stack(tmp_path / "s.tif", array), scale=1e-4), expected)


def test_a_split_export_in_degrees_with_qa_and_an_empty_piece(tmp_path, read):
    qa, step = made.clear(), 0.000269494585235856
    qa[10:20] = landscape.QA_CLOUD
    array = np.float32([*made.counts(VALUES), qa])
    array[:, 25:, 25:] = 0
    for row, col in [(0, 0), (0, 25), (25, 0), (25, 25)]:
        made.stack(
            tmp_path / f"puer-{row:010d}-{col:010d}.tif",
            array[:, row : row + 25, col : col + 25],
            [*made.LEVEL2_NAMES, "QA_PIXEL"],
            from_origin(100.9, 22.8, step, step) @ Affine.translation(col, row),
            "EPSG:4326",
        )
    made.assert_same(read(tmp_path), np.where(array[6] == landscape.QA_CLEAR, VALUES, np.nan))


def test_clouds_do_not_count_against_a_stated_scale(tmp_path, read):
    qa, array = made.clear(), TEN_THOUSANDTHS.copy()
    qa[:], array[:] = landscape.QA_CLOUD, 7000
    path = made.stack(tmp_path / "s.tif", np.uint16([*array, qa]), [*made.NAMES, "QA_PIXEL"])
    assert np.isnan(read(path, scale=1e-4)).all()


def test_band_files_with_plain_names(tmp_path, read):
    for year, values in ((2015, VALUES), (2019, made.reflectance(1))):
        for name, band in zip(made.NAMES, values, strict=True):
            made.stack(tmp_path / f"{name}_{year}.tif", band)
    made.assert_same(read(tmp_path, dates="2015/2015"), VALUES)


@pytest.mark.parametrize(
    "order", [[5, 4, 3, 2, 1, 0], [3, 2, 1, 0, 4, 5], [0, 1, 2, 3, 5, 4], [0, 1, 3, 2, 4, 5]]
)
def test_the_order_of_bands_that_is_stated_is_checked_too(tmp_path, read, order):
    right = ",".join(made.NAMES[at] for at in order)
    with pytest.raises(InputError, match=f"were {right}"):
        read(made.stack(tmp_path / "s.tif", VALUES[order]), bands=",".join(made.NAMES))
    made.assert_same(read(tmp_path / "s.tif", bands=right), VALUES)


def test_a_stack_that_is_mostly_sea_runs_with_its_bands_named(tmp_path, read):
    values = VALUES.copy()
    values[:, :35] = np.reshape([0.05, 0.06, 0.03, 0.015, 0.008, 0.005], (6, 1, 1))
    made.assert_same(read(made.stack(tmp_path / "s.tif", values), bands=",".join(made.NAMES)), values)


def test_qa60_masks_cloud_and_cirrus_and_brightness_backs_it(tmp_path, read):
    flags, values = np.zeros((40, 50)), TEN_THOUSANDTHS.copy()
    flags[0], flags[1], flags[2], values[:, 3] = 1024, 2048, 65535, 4000
    names = ["B2", "B3", "B4", "B8", "B11", "B12", "QA60"]
    found = read(made.stack(tmp_path / "s.tif", np.uint16([*values, flags]), names))
    assert np.isnan(found[0]).all(axis=1).nonzero()[0].tolist() == [0, 1, 3]
    made.assert_same(found[:, 4:], VALUES[:, 4:], 1e-4)


def test_a_netcdf_cube_has_a_scene_for_each_day(tmp_path, read):
    steps = np.stack([TEN_THOUSANDTHS, TEN_THOUSANDTHS * 1.2], axis=1).round().astype("int16")
    variables = {
        name: (x, {"scale_factor": 1e-4}) for name, x in zip(made.NAMES[::-1], steps[::-1], strict=True)
    }
    cube = write_netcdf(tmp_path / "cube.nc", variables, days=(10, 40))
    made.assert_same(read(cube), VALUES * 1.1, 1e-4)
    made.assert_same(read(tmp_path, dates="2015-02"), VALUES * 1.2, 2e-4)
