"""Imagery that other software has changed: its scale, its flags and its holes."""

import re

import numpy as np
import pytest

import forestmass
from forestmass import InputError
from imagery import made
from sample_data import landscape

VALUES = made.reflectance()
COUNTS = made.counts(VALUES)
INLAND = landscape.ORIGIN @ landscape.ORIGIN.translation(100, 100)


@pytest.mark.parametrize(
    ("stored", "given", "right"),
    [
        (np.float32(COUNTS * 2.75e-5), {}, "--scale 1 --offset -0.2"),
        (np.float32(VALUES + 0.1), {}, "--scale 1 --offset -0.1"),
        (np.float32(VALUES - 0.1), {}, "--scale 1 --offset 0.1"),
        (np.float32(COUNTS / 1e4), {}, "--scale 0.275 --offset -0.2"),
        (np.uint16(VALUES * 1e4 + 1000), {"scale": 1e-4}, "--scale 0.0001 --offset -0.1"),
        (np.uint16(VALUES * 1e4 + 2000), {"scale": 1e-4}, "--scale 0.0001 --offset -0.2"),
        (np.uint16(VALUES * 1e4), {"scale": 1e-4, "offset": -0.1}, "--scale 0.0001"),
        (np.uint16(VALUES * 1e4), {"scale": 2.75e-5, "offset": -0.2}, "--scale 0.0001"),
        (np.uint16(VALUES * 1e4), {"scale": 2.75e-5}, "--scale 0.0001"),
        (COUNTS, {"scale": 1 / 65535}, "--scale 2.75e-05 --offset -0.2"),
    ],
)
def test_impossible_reflectance_is_refused_with_the_factors_that_mend_it(
    tmp_path, read, stored, given, right
):
    path = made.stack(tmp_path / "s.tif", stored, made.NAMES)
    with pytest.raises(InputError, match=rf"Likely: {re.escape(right)} \("):
        read(path, **given)
    factors = dict(zip(("scale", "offset"), map(float, right.split()[1::2]), strict=False))
    made.assert_same(read(path, **factors), VALUES, 2e-4)


def test_desert_is_bright_and_right(tmp_path, read):
    sand = np.float32(
        VALUES / VALUES.mean((1, 2), keepdims=True) * np.reshape([14, 23, 34, 41, 55, 50], (6, 1, 1)) / 100
    )
    made.assert_same(read(made.stack(tmp_path / "s.tif", sand, made.NAMES)), sand)


def test_without_a_quality_band_cloud_is_unseen(tmp_path, read):
    values, expected = np.float32(VALUES), VALUES.copy()
    values[:, :10], expected[:, :10] = 0.5, np.nan
    made.assert_same(read(made.stack(tmp_path / "s.tif", values, made.NAMES)), expected)


@pytest.mark.parametrize(
    "names", ["B2 B3 B4 B5 B6 B7 B8 B11", "B1 B2 B3 B4 B5 B6 B7 B8 B9 B11", "B2 B3 B4 B5 B6 B7"]
)
def test_sentinel_numbers_are_not_landsats(tmp_path, read, names):
    blue, green, red, nir, swir1, _ = np.float32(VALUES)
    spectrum = blue, blue, green, red, red * 3, nir * 0.75, nir * 0.95, nir, nir, nir, swir1
    own = {f"B{number}": band for number, band in enumerate(spectrum, 1)}
    with pytest.raises(InputError, match="--bands"):
        read(made.stack(tmp_path / "s.tif", [own[name] for name in names.split()], names.split()))


def test_bands_flag_wins_over_the_files_names(tmp_path, read):
    path = made.stack(tmp_path / "s.tif", np.float32(VALUES[::-1]), made.NAMES)
    made.assert_same(read(path, bands=",".join(made.NAMES[::-1])), VALUES)


def test_bands_flag_names_numbered_files(tmp_path, read):
    for number, band in enumerate(np.float32(VALUES), 1):
        made.stack(tmp_path / f"clip_B{number}.tif", band)
    made.assert_same(read(tmp_path, bands=",".join(made.NAMES)), VALUES)


@pytest.mark.parametrize(
    ("label", "average"),
    [("QA_PIXEL", 21952), ("QA_PIXEL", 22052), ("QA_PIXEL", 21909.3), ("QA_PIXEL_median", 21952)],
)
def test_a_composites_average_of_flags_masks_nothing(tmp_path, read, caplog, label, average):
    qa = np.float32(made.clear())
    qa[:10], qa[-1, -1] = average, 22280
    path = made.stack(tmp_path / "median_2015.tif", np.float32([*COUNTS, qa]), [*made.LEVEL2_NAMES, label])
    made.assert_same(read(path), VALUES)
    assert "average of flags" in caplog.text


def test_a_quality_band_that_was_interpolated_is_refused(tmp_path, read):
    qa = np.uint16(np.linspace(21824, 22280, 50) * np.ones((40, 1)))
    with pytest.raises(InputError, match="nearest neighbour"):
        read(
            made.scene(
                tmp_path, VALUES, qa, transform=landscape.ORIGIN @ landscape.ORIGIN.translation(0.3, 0)
            )
        )


def test_rescaled_bands_do_not_take_their_mtls_factors(tmp_path, read):
    folder = made.scene(tmp_path, VALUES)
    for label, band in zip(made.LEVEL2_NAMES, VALUES, strict=True):
        (path := folder / f"{folder.name}_{label}.TIF").unlink()  # or GDAL would remove the MTL with it
        made.stack(path, np.uint16(np.round(band * 1e4)))
    with pytest.raises(InputError, match=r"--scale 0\.0001"):
        read(folder)
    made.assert_same(read(folder, scale=1e-4), VALUES, 1e-4)


def areas(tmp_path, forest, model, seen):
    values = np.float32(made.reflectance(shape=seen.shape) * seen)
    path = made.stack(tmp_path / "cut.tif", values, made.NAMES, INLAND)
    return forestmass.predict(
        model, imagery=path, dem=forest / "dem.tif", all_land=True, out=tmp_path / "out"
    )["area_ha"]


ROWS, COLS = np.indices((100, 100))
DISC = np.hypot(ROWS - 50, COLS - 50) < 48
HOLE = (abs(ROWS - 50) < 10) & (abs(COLS - 40) < 10)
BITE = (abs(ROWS - 50) < 8) & (COLS > 70)


@pytest.mark.parametrize(("seen", "unseen"), [(~HOLE, HOLE), (DISC & ~HOLE, HOLE), (DISC & ~BITE, ROWS < 0)])
def test_holes_are_unseen_ground_and_a_boundary_is_not(tmp_path, forest, model, seen, unseen):
    found = areas(tmp_path, forest, model, seen)
    assert (found["mapped"], found["no_data"]) == pytest.approx(
        (seen.sum() * 0.09, unseen.sum() * 0.09), rel=2e-3
    )


@pytest.mark.parametrize("seen", [~BITE, DISC & ~HOLE & ~BITE, ~HOLE & (ROWS + COLS > 40)])
def test_gaps_at_the_edge_that_may_be_cloud_need_a_region(tmp_path, forest, model, seen):
    with pytest.raises(InputError, match="--region"):
        areas(tmp_path, forest, model, seen)


def test_the_gaps_between_landsat_7s_scan_lines_are_unseen_ground(tmp_path, forest, model):
    name, qa = "LE07_L2SP_130044_20150216_20200909_02_T1", np.where(ROWS % 10 == 5, 1, 5440).astype("uint16")
    folder = made.scene(tmp_path, made.reflectance(shape=qa.shape), qa, name, INLAND)
    for old, new in zip("23456", "12345", strict=True):
        (folder / f"{name}_SR_B{old}.TIF").rename(folder / f"{name}_SR_B{new}.TIF")
    found = forestmass.predict(
        model, imagery=folder, dem=forest / "dem.tif", all_land=True, out=tmp_path / "out"
    )
    assert found["area_ha"]["no_data"] == pytest.approx(1000 * 0.09, rel=2e-3)
