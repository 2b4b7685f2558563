import numpy as np
import pytest
from affine import Affine
from pyproj import CRS, Transformer
from rasterio import warp

from forestmass.errors import InputError
from forestmass.field.datum import resolve_crs


@pytest.mark.parametrize(
    "text", ["EPSG:4522", "4522", "epsg 4522", "ＥＰＳＧ：４５２２", CRS(4522).to_wkt(), CRS(4522)]
)
def test_spellings(text):
    assert resolve_crs(text, "f", None).to_epsg() == 4522


@pytest.mark.parametrize("text", ["EPSG:999999", "UTM", "", "EPSG:4978"])
def test_unusable(text):
    with pytest.raises(InputError, match=r"^--crs: .*such as EPSG:4326"):
        resolve_crs(text, "--crs", None)


@pytest.mark.parametrize(
    "crs", ["4490", "5070", "4258", "4267", "27700", "+proj=longlat +ellps=GRS80", "+proj=sinu +R=6371007"]
)
def test_datums_that_need_no_shift(crs):
    assert not resolve_crs(crs, "f", None).is_bound


@pytest.mark.parametrize(
    "crs", ["2358", "4610", "21417", "4214", CRS(2379).to_wkt("WKT1_ESRI"), "+proj=longlat +ellps=krass"]
)
def test_datums_that_need_one(crs):
    with pytest.raises(InputError, match=r"plots.csv: .*--datum-shift dx,dy,dz.*--datum-shift none"):
        resolve_crs(crs, "plots.csv", None)
    assert not resolve_crs(crs, "plots.csv", "none").is_bound


@pytest.mark.parametrize("target", ["4326", "4490"])
@pytest.mark.parametrize("shift", ["0,0,100", "0, 0, 100, 0, 0, 0, 0"])
def test_the_shift_is_applied(target, shift):
    """100 m along the Earth's axis is 100 m northward at the equator, where a degree is 110,574 m."""
    source, target = resolve_crs("4610", "f", shift), resolve_crs(target, "g", shift)
    moved = Transformer.from_crs(source, target, always_xy=True).transform(100, 0)
    np.testing.assert_allclose(moved, (100, 100 / 110_574), atol=1e-7)


@pytest.mark.parametrize("target", ["4326", "4490"])
def test_gdal_applies_the_shift_to_rasters(target):
    source, target = (resolve_crs(crs, "f", "0,0,100").to_wkt() for crs in ("4610", target))
    rows = np.zeros((1, 1), np.float32)
    warp.reproject(
        np.arange(40, dtype=np.float32)[:, None],
        rows,
        src_transform=Affine(1e-4, 0, 100, 0, -1e-4, 20e-4),
        src_crs=source,
        dst_transform=Affine(1e-4, 0, 100, 0, -1e-4, 0),
        dst_crs=target,
    )
    assert rows[0, 0] == 20 + 9  # 100 m is nine rows


@pytest.mark.parametrize("crs", ["EPSG:32647", "EPSG:5070", "+proj=sinu +R=6371007"])
def test_a_shift_moves_no_other_datum(crs):
    assert resolve_crs(crs, "f", "1,2,3") == CRS(crs)


def test_a_files_own_shift_is_kept():
    assert resolve_crs("+proj=longlat +ellps=krass +towgs84=15,-150,-80", "f", None).is_bound


@pytest.mark.parametrize("shift", ["1,2", "yes", "1,2,nan", "1e6,0,0"])
def test_bad_shifts(shift):
    with pytest.raises(InputError, match="is not a shift"):
        resolve_crs("2358", "f", shift)
