"""Files that are given as tiles, and hold the same ground. All rasters are synthetic."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from numpy.testing import assert_allclose

import forestmass
from forestmass import InputError
from netcdf_files import write_netcdf
from sample_data.landscape import ORIGIN, field, write

SMOOTH = field(np.random.default_rng(0), 120, (8, 24))
HEIGHT = (20 + 3 * SMOOTH).astype("float32")
NOISE = np.random.default_rng(1).normal(1, 0.1, HEIGHT.shape).astype("float32")
WEST = np.indices(HEIGHT.shape)[1] < 60


def tile(path, values, left=0, right=120):
    return write(path, values[:, left:right], ORIGIN @ Affine.translation(left, 0))


def coarse(path, values):
    return write(path, values.reshape(30, 4, 30, 4).mean((1, 3)), ORIGIN @ Affine.scale(4))


def features(folder, **options):
    with rasterio.open(forestmass.write_features(out=folder / "f.tif", **options)) as file:
        return file.read(masked=True).filled(np.nan)


@pytest.mark.parametrize("flag", ["layer", "dem", "class_layer", "mask", "zones", "strata"])
def test_two_years_are_refused(survey, changed, tmp_path, flag):
    source = flag if flag in ("layer", "dem") else "mask"
    (folder := tmp_path / "years").mkdir()
    changed(source).rename(folder / "2010.tif")
    changed(source, lambda values: values[..., ::-1]).rename(folder / "2020.tif")
    with pytest.raises(InputError, match=r"20.0\.tif: 20.0\.tif covers the same ground"):
        forestmass.check(**survey | {flag: folder}, design="stratified" if flag == "strata" else None)


@pytest.mark.parametrize(
    "other",
    [
        lambda path: tile(path, HEIGHT * np.where(SMOOTH > 2, np.float32(0.5), np.float32(1))),
        lambda path: tile(path, HEIGHT * 0.7, 30, 60),
        lambda path: coarse(path, HEIGHT * 0.7),
    ],
    ids=["a little is felled", "a crop", "coarser"],
)
def test_another_year_in_another_shape_is_refused(tmp_path, other):
    tile(tmp_path / "in/a.tif", HEIGHT)
    other(tmp_path / "in/b.tif")
    with pytest.raises(InputError, match="not tiles"):
        features(tmp_path, layer=tmp_path / "in")


@pytest.mark.parametrize(
    ("first", "other"),
    [
        (HEIGHT[:, :70], lambda path: tile(path, np.where(WEST, HEIGHT * NOISE, HEIGHT), 50)),
        (HEIGHT, lambda path: tile(path, HEIGHT.round(2))),
        (HEIGHT, lambda path: coarse(path, HEIGHT)),
        (np.where(WEST, HEIGHT, np.nan), lambda path: tile(path, np.where(WEST, np.nan, HEIGHT))),
    ],
    ids=["margins that differ", "a rounded copy", "a coarser copy", "two districts in one box"],
)
def test_real_tiles_are_joined(tmp_path, first, other):
    tile(tmp_path / "in/a.tif", first)
    other(tmp_path / "in/b.tif")
    assert_allclose(features(tmp_path, layer=tmp_path / "in", resolution=30)[0], HEIGHT, atol=0.006)


def test_two_years_of_a_mask_whose_nodata_is_open_land_are_refused(tmp_path):
    for year, limit in ((2010, 0), (2020, 0.2)):
        write(tmp_path / f"in/{year}.tif", (limit < SMOOTH).astype("uint8"), ORIGIN, nodata=0)
    with pytest.raises(InputError, match="not tiles"):
        features(tmp_path, layer=tile(tmp_path / "a.tif", HEIGHT), mask=tmp_path / "in")


def test_a_finer_dem_wins_though_it_differs(tmp_path, caplog):
    caplog.set_level("INFO")
    dems = [coarse(tmp_path / "canopy.tif", HEIGHT + 25), tile(tmp_path / "lidar.tif", HEIGHT, 0, 80)]
    assert_allclose(features(tmp_path, dem=dems, resolution=30)[0, :, :80], HEIGHT[:, :80])
    assert "lidar.tif is taken where it overlaps canopy.tif" in caplog.text


def test_the_bands_of_tiles_are_joined_by_name(tmp_path):
    (folder := tmp_path / "in").mkdir()
    write_netcdf(folder / "a.nc", {"p95": (HEIGHT[:, :60], {}), "cover": (NOISE[:, :60], {})})
    east = {"cover": (NOISE[:, 60:], {}), "p95": (HEIGHT[:, 60:], {})}
    write_netcdf(folder / "b.nc", east, ORIGIN @ Affine.translation(60, 0))
    assert_allclose(features(tmp_path, layer=folder), [HEIGHT, NOISE])
    assert_allclose(features(tmp_path, layer=f"{folder}:cover"), [NOISE])
    with pytest.raises(InputError, match=r"in:NAME, from 1 \(p95\), 2 \(cover\)"):
        features(tmp_path, dem=folder)
