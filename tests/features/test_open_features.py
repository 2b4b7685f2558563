"""The predictors as a lazy Dataset."""

import gc
import shutil
import sys
from pathlib import Path

import dask.blockwise
import numpy as np
import odc.geo.xr  # noqa: F401 (it gives the objects `.odc`)
import pytest
import rasterio
import rioxarray
from distributed import Client
from rasterio.windows import Window

import forestmass
from forestmass.predictors.stack import Stack
from forestmass_tiles.grid import Grid
from forestmass_tiles.run.lazy import lazy_planes
from imagery import made
from sample_data import landscape
from servers import serving

SAMPLE = Path(__file__).parents[2] / "sample_data"
SITE = {"imagery": SAMPLE / "scenes", "dem": SAMPLE / "dem.tif", "mask": SAMPLE / "mask.tif"}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """What `features` writes, as rioxarray reads it."""
    path = forestmass.write_features(**SITE, out=tmp_path_factory.mktemp("features") / "features.tif")
    bands = rioxarray.open_rasterio(path, masked=True).load()
    return bands.assign_coords(band=list(bands.long_name)).to_dataset("band")


def reads_from_now(monkeypatch):
    windows, read = [], Stack.read
    monkeypatch.setattr(Stack, "read", lambda *given: windows.append(given[1]) or read(*given))
    return windows


def assert_same(found, expected):
    assert list(found) == list(expected)
    np.testing.assert_array_equal(found.to_dataarray(), expected.to_dataarray())


def test_one_chunk_is_read_alone_and_equals_what_features_writes(written, monkeypatch):
    features, chunk = (
        forestmass.open_features(**SITE, tile_size=64),
        {"y": slice(64, 128), "x": slice(128, 192)},
    )
    windows = reads_from_now(monkeypatch)
    found = features.isel(chunk).compute()
    assert windows == [Window(128, 64, 64, 64)]
    assert_same(found, written.isel(chunk))
    assert 0 < found.ndvi.isnull().mean() < 1


@pytest.mark.parametrize(
    "use", [lambda x: x, lambda x: x.nir, lambda x: x.to_dataarray(), lambda x: (x.nir - x.slope).mean()]
)
def test_no_chunk_is_read_twice(use, monkeypatch):
    features = forestmass.open_features(**SITE, tile_size=100)
    windows = reads_from_now(monkeypatch)
    use(features).compute()
    assert len(windows) == len(set(windows)) == features.nir.data.npartitions > 1


def test_rioxarray_and_odc_geo_read_its_grid(written):
    features = forestmass.open_features(**SITE, tile_size=70)
    assert_same(features, written)
    for each in (features, features.slope):
        assert each.rio.crs == written.rio.crs and each.odc.crs.epsg == written.rio.crs.to_epsg()
        assert each.rio.transform() == each.odc.geobox.transform == written.rio.transform()
    assert np.isnan(features.slope.rio.nodata)
    assert "metres" in features.assumptions


def test_it_outlives_its_bundles_objects_and_session_on_threads_and_on_workers(written, tmp_path):
    for scene in SITE["imagery"].iterdir():
        made.bundle(scene, tmp_path / f"{scene.name}.tar.gz")
    shutil.copy(SITE["mask"], tmp_path)
    with serving(tmp_path) as server:
        features = forestmass.open_features(
            imagery=list(tmp_path.glob("*.gz")),
            dem=rioxarray.open_rasterio(SITE["dem"]),
            mask=f"{server.url}/mask.tif?signature=secret",
            cache=tmp_path / "cache",
            tile_size=128,
        )
        shutil.rmtree(tmp_path / "cache")
        server.reset()
        assert_same(features.compute(), written)
        assert server.requests and any((tmp_path / "cache").rglob("*"))
        with Client(n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1"):
            features = features.persist()
            gc.collect()
            assert_same(features.compute(), written)


def corner_and_option(window):
    option = rasterio.env.get_gdal_config("AWS_REGION") == "here"
    return [np.full((window.height, window.width), value, "float32") for value in (window.row_off, option)]


def test_a_grid_of_200_billion_pixels_makes_a_small_graph_that_keeps_gdals_options(monkeypatch):
    grid = Grid(landscape.CRS, landscape.ORIGIN, 500_000, 400_000)
    with rasterio.Env(AWS_REGION="here"):
        planes = lazy_planes(corner_and_option, ["row", "option"], grid, 512)
    made_tasks, make = [], dask.blockwise._make_blockwise_graph
    monkeypatch.setattr(
        dask.blockwise,
        "_make_blockwise_graph",
        lambda *a, **k: made_tasks.extend(tasks := make(*a, **k)) or tasks,
    )
    assert planes["row"][399_999, 250_000].compute() == 399_999 // 512 * 512
    assert planes["option"][:600, :600].mean().compute() == 1
    assert 0 < len(made_tasks) < 100 and planes["row"].npartitions > 700_000


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "rioxarray", None)
    with pytest.raises(forestmass.InputError, match="pip install xarray rioxarray"):
        forestmass.open_features(**SITE)
