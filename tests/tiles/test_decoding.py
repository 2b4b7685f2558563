"""TIFFs read without GDAL must give what GDAL gives."""

import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from forestmass_tiles.errors import InputError
from forestmass_tiles.grid.patches import patches_from_centre
from forestmass_tiles.read import tiff_pixels
from forestmass_tiles.read.raster import open_raster
from forestmass_tiles.read.tiff_pixels import TiffPixels
from forestmass_tiles.web.cache import CacheSettings
from forestmass_tiles.web.session import reading_with
from servers import serving

PLACE = {"crs": "EPSG:32647", "transform": rasterio.Affine(30, 0, 600000, 0, -30, 2500000)}
TILED = {"tiled": True, "blockxsize": 64, "blockysize": 64, "compress": "deflate", "predictor": 2}


def write(path, values, colours=None, **profile):
    count, height, width = values.shape
    shape = {"count": count, "height": height, "width": width, "dtype": values.dtype}
    with rasterio.open(path, "w", **{"driver": "GTiff"} | shape | PLACE | profile) as file:
        if colours:
            file.colorinterp = colours
        file.write(values)
    return str(path)


def noise(*shape, dtype="uint16", seed=0):
    return np.random.default_rng(seed).integers(1, 250, shape).astype(dtype)


@st.composite
def tiffs(draw, compressions):
    dtype = draw(
        st.sampled_from(["uint8", "int8", "uint16", "int16", "int32", "int64", "float32", "float64"])
    )
    shape = draw(st.integers(1, 3)), draw(st.integers(1, 150)), draw(st.integers(1, 70))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    values = rng.integers(0, 256, (*shape[:2], shape[2] * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    nodata, compress = draw(st.sampled_from([None, 0, 77])), draw(st.sampled_from(compressions))
    values[:, : draw(st.integers(0, 64))] = nodata or 0
    tiles = {"tiled": True, "blockxsize": 32, "blockysize": 16}
    profile = draw(st.sampled_from([tiles, {"blockysize": 5}, {"blockysize": 70}])) | {
        "compress": compress,
        "nodata": nodata,
        "sparse_ok": draw(st.booleans()),
        "endianness": draw(st.sampled_from(["little", "big"])),
        "interleave": draw(st.sampled_from(["pixel", "band"])),
        "bigtiff": draw(st.sampled_from(["no", "yes"])),
    }
    if compress in ("deflate", "lzw", "zstd"):
        profile["predictor"] = draw(st.integers(1, 3 if dtype[0] == "f" else 2))
    return values, profile


WINDOWS = st.builds(Window, *[st.integers(-20, 60)] * 2, *[st.integers(1, 150)] * 2)


def assert_as_gdal(path, address, window):
    raster = pickle.loads(pickle.dumps(open_raster(address)))
    assert isinstance(raster.pixels, TiffPixels)
    with rasterio.open(path) as file:
        whole = file.read()
        assert (raster.grid.transform, raster.grid.window) == (
            file.transform,
            Window(0, 0, *file.shape[::-1]),
        )
        assert (raster.dtype, raster.nodata, len(raster.names)) == (file.dtypes[0], file.nodata, file.count)
    bands = list(range(len(whole), 0, -1))
    assert raster.read(raster.grid.window, bands).tobytes() == whole[::-1].tobytes()
    rows, cols = (slice(20 + start, 20 + end) for start, end in window.toranges())
    expected = np.pad(whole[-1], (20, 220))[rows, cols]
    for _ in range(2):  # the second time, from decoded blocks
        assert raster.read(window, bands[:1]).tobytes() == expected.tobytes()


@settings(max_examples=150)
@given(tiffs(["deflate"]), WINDOWS)
def test_a_file_on_disk_reads_as_through_gdal(tmp_path_factory, tiff, window):
    path = write(tmp_path_factory.mktemp("tiff") / "a.tif", tiff[0], **tiff[1])
    assert_as_gdal(path, path, window)


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served")) as files:
        yield files


@settings(max_examples=80)
@given(tiffs(["deflate", "lzw", "zstd", "packbits", "none"]), WINDOWS)
def test_a_remote_file_reads_as_through_gdal(web, tmp_path_factory, tiff, window):
    cache = tmp_path_factory.mktemp("cache")
    path = write(web.folder / f"{cache.name}.tif", tiff[0], **tiff[1])
    with reading_with(CacheSettings(cache)):
        assert_as_gdal(path, f"{web.url}/{cache.name}.tif", window)


@pytest.mark.parametrize("layout", [TILED | {"predictor": 1}, {"compress": "lzw", "endianness": "big"}])
@pytest.mark.parametrize("bits", [1, 3, 7, 9, 12, 15, 17, 23, 24, 31])
def test_packed_samples_read_as_through_gdal(web, bits, layout):
    dtype = f"uint{8 if bits < 9 else 16 if bits < 17 else 32}"
    values = np.random.default_rng(bits).integers(0, 1 << bits, (3, 77, 71)).astype(dtype)
    path = write(web.folder / f"packed{bits}{layout['compress']}.tif", values, nbits=bits, **layout)
    for raster in map(open_raster, (path, f"{web.url}/{Path(path).name}")):
        assert (raster.read(raster.grid.window, [1, 2, 3]) == values).all()
        assert isinstance(raster.pixels, TiffPixels) or bits > 23


@pytest.mark.parametrize(
    ("dtype", "bands", "codec"),
    [
        ("float32", 1, {"compress": "lerc_zstd", "max_z_error": 0.3}),
        ("float32", 2, {"compress": "lerc", "interleave": "band"}),
        ("float32", 1, {"compress": "deflate", "nbits": 16}),
        ("int16", 2, {"compress": "lzma", "endianness": "big"}),
        ("uint8", 3, {"compress": "jpeg", "photometric": "ycbcr"}),
        ("uint8", 1, {"compress": "jpeg"}),
        ("uint8", 3, {"compress": "webp"}),
    ],
)
def test_a_remote_tiled_file_of_any_compression_is_read_by_its_blocks(tmp_path, dtype, bands, codec):
    values = noise(bands, 700, 650, dtype=dtype)
    if dtype == "float32":
        values[:, :9] = np.nan
    path = write(tmp_path / "a.tif", values, **TILED | {"predictor": 1} | codec)
    with (
        serving(tmp_path) as files,
        reading_with(CacheSettings(tmp_path / "cache")),
        rasterio.open(path) as file,
    ):
        raster = open_raster(f"{files.url}/a.tif")
        for window in Window(0, 0, 70, 70), Window(600, 650, 50, 50):
            np.testing.assert_array_equal(raster.read(window, file.indexes), file.read(window=window))
    assert files.bytes < 0.15 * Path(path).stat().st_size


@pytest.mark.parametrize(("name", "profile"), [("a.tif", TILED), ("a.img", {"driver": "HFA"})])
def test_a_remote_sidecar_counts(tmp_path, name, profile):
    write(tmp_path / name, values := noise(1, 70, 70), **profile)
    with serving(tmp_path) as files:
        before = open_raster(f"{files.url}/{name}?sig=SECRET")
        (tmp_path / f"{name}.aux.xml").write_text(
            '<PAMDataset><PAMRasterBand band="1"><Scale>0.5</Scale></PAMRasterBand></PAMDataset>', "utf-8"
        )
        after = open_raster(f"{files.url}/{name}?sig=SECRET")
        assert (after.values(after.grid.window) == values / 2).all() and before.stamp != after.stamp


def test_the_tags_mean_what_gdal_says(tmp_path):
    path = write(tmp_path / "a.tif", noise(2, 70, 70), crs="+proj=tmerc +lon_0=99 +ellps=krass", **TILED)
    with rasterio.open(path, "r+") as file:
        file.descriptions, file.scales, file.offsets, file.units = ("红", "nir"), (2, 3), (-1, 0), ("m", "m")
        file.update_tags(AREA_OR_POINT="Point")
    raster = open_raster(path)
    with rasterio.open(path) as file:
        assert (raster.grid.transform, raster.grid.crs) == (
            file.transform,
            file.crs.to_wkt(version="WKT2_2019"),
        )
    assert (raster.names, raster.scales, raster.offsets, raster.units[0]) == (
        ("红", "nir"),
        (2, 3),
        (-1, 0),
        "m",
    )


def test_a_sidecar_counts(tmp_path):
    path = write(tmp_path / "a.tif", noise(1, 70, 70), **TILED)
    before = open_raster(path)
    (tmp_path / "a.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>7</NoDataValue></PAMRasterBand></PAMDataset>',
        "utf-8",
    )
    after = open_raster(path)
    assert (before.nodata, after.nodata) == (None, 7) and before.stamp != after.stamp


@pytest.mark.parametrize("internal", [True, False])
def test_a_mask_counts(tmp_path, internal):
    mask = noise(70, 70) > 100
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal):
        path = write(tmp_path / "a.tif", noise(1, 70, 70), **TILED)
        with rasterio.open(path, "r+") as file:
            file.write_mask(mask)
    with serving(tmp_path) as files:
        for address in (path, f"{files.url}/a.tif"):
            assert (open_raster(address).read_valid(Window(0, 0, 70, 70))[1][0] == mask).all()


def test_a_member_of_a_tar_is_read_in_place(tmp_path):
    values = noise(1, 100, 100)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(write(tmp_path / "a.tif", values, **TILED), "a.tif")
    with tarfile.open(tmp_path / "a.tar") as archive:
        member = archive.getmember("a.tif")
    raster = open_raster(f"/vsisubfile/{member.offset_data}_{member.size},{tmp_path / 'a.tar'}", "stamp")
    assert isinstance(raster.pixels, TiffPixels) and (raster.read(raster.grid.window) == values).all()


@pytest.mark.parametrize("blocks", [{"tiled": True}, {"blockysize": 128}])
@pytest.mark.parametrize("zeros", [20_000, 1])
def test_zeros_in_a_stream_are_damage(tmp_path, blocks, zeros):
    path = write(tmp_path / "a.tif", noise(1, 512, 512), compress="deflate", predictor=2, **blocks)
    with tifffile.TiffFile(path) as tiff, (tmp_path / "a.tif").open("r+b") as file:
        file.seek(tiff.pages.first.dataoffsets[1] + 5000)
        file.write(bytes(zeros))
    with pytest.raises(InputError, match=r"a\.tif.*damaged"):
        open_raster(path).read(Window(0, 0, 512, 512))


def test_a_truncated_file_is_refused_unread(tmp_path):
    path = tmp_path / "a.tif"
    write(path, noise(1, 200, 200), **TILED)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match="truncated"):
        open_raster(str(path)).verify()


@pytest.fixture
def decoded(monkeypatch):
    blocks, inflate = [], TiffPixels._inflate
    monkeypatch.setattr(TiffPixels, "_inflate", lambda *args: blocks.append(args[2]) or inflate(*args))
    return blocks


def test_blocks_with_no_wanted_pixel_are_not_decoded(tmp_path, decoded):
    values, wanted = noise(1, 128, 128), np.zeros((130, 130), bool)
    wanted[80, 30] = True
    found = open_raster(write(tmp_path / "a.tif", values, **TILED)).read(
        Window(-2, -2, 130, 130), wanted=wanted
    )
    assert decoded == [(0, 1, 0)]
    assert (found[:, 66:, 2:66] == values[:, 64:, :64]).all() and np.count_nonzero(found) == 64 * 64


@pytest.mark.parametrize("shift", [0, -10])
def test_a_block_is_decoded_once_for_plots_and_tiles(tmp_path, decoded, shift):
    raster = open_raster(write(tmp_path / "a.tif", noise(1, 256, 256), **TILED))
    raster.read(Window(70, 70, 3, 3))
    for row, col in np.ndindex(3, 3):
        raster.read(Window(128 * col + shift, 128 * row + shift, 128, 128))
    assert len(decoded) == 16


def test_decoded_blocks_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(tiff_pixels, "MOST_KEPT", 3 * 64 * 64 * 2)
    raster = open_raster(write(tmp_path / "a.tif", noise(1, 256, 256), **TILED))
    for patch in patches_from_centre(raster.grid.window, 4, 8):
        raster.read(patch)
    assert len(tiff_pixels._kept.blocks) == 3


@pytest.mark.parametrize("profile", [{}, TILED])
@pytest.mark.parametrize(
    ("dtype", "opaque"), [("uint8", 255), ("int16", 32767), ("float32", 255), ("float32", 1)]
)
@pytest.mark.parametrize("place", [1, 2])
def test_any_alpha_band_hides_pixels(tmp_path, profile, dtype, opaque, place):
    data, alpha = noise(2, 90, 90, dtype=dtype), np.full((90, 90), opaque, dtype)
    alpha[:, :40] = 0
    colours = [ColorInterp.gray, ColorInterp.undefined]
    colours.insert(place, ColorInterp.alpha)
    raster = open_raster(
        write(tmp_path / "a.tif", np.insert(data, place, alpha, 0), colours, nodata=9, **profile)
    )
    assert len(raster.names) == 2
    expected = np.where((alpha > 0) & (data != 9), data, np.nan)
    np.testing.assert_array_equal(raster.values(raster.grid.window, [1, 2]), expected)


@pytest.mark.parametrize("profile", [{}, TILED])
@pytest.mark.parametrize("highest", [255, 60])
def test_nir_tagged_as_alpha_is_a_band(tmp_path, profile, highest):
    values = noise(4, 90, 90, dtype="uint8").clip(0, highest)
    values[3, :5] = 0  # water
    raster = open_raster(write(tmp_path / "a.tif", values, **profile))
    assert (raster.alpha, raster.false_alpha) == (None, 4)
    np.testing.assert_array_equal(raster.values(raster.grid.window, [1, 2, 3, 4]), values)


@pytest.mark.parametrize("profile", [{}, TILED])
@pytest.mark.parametrize(
    ("dtype", "nodata", "stored"),
    [
        ("float32", -3.40282e38, np.finfo("float32").min),
        ("float32", -3.4e38, np.finfo("float32").min),
        ("float32", 3.40282e38, np.finfo("float32").max),
        ("float32", -9999.9, -9999.9),
        ("float32", -9999, -9999.001),
        ("float64", -3.4028234e38, np.finfo("float32").min),
        ("float64", -9999.9, np.float32(-9999.9)),
        ("int32", 530802101, 530802101),
    ],
)
def test_nodata_matches_as_in_gdal(tmp_path, profile, dtype, nodata, stored):
    values = np.array([[[stored, 0, -9998, 530802102]]], dtype)
    path = write(tmp_path / "a.tif", values, nodata=nodata, **profile)
    with rasterio.open(path) as file:
        expected = file.read_masks() > 0
    found, valid = open_raster(path).read_valid(Window(0, 0, 4, 1))
    assert valid.tolist() == expected.tolist() == [[[False, True, True, True]]]
    assert found.dtype == dtype and (found[valid] == values[valid]).all()
