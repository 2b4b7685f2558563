"""Thousands of scenes and tiles: what is done to bear them changes no value. All imagery is synthetic."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import shapely
from affine import Affine
from dask.tokenize import tokenize
from rasterio.transform import from_origin
from rasterio.windows import Window

import forestmass
from forestmass.field.region import Region
from forestmass.imagery import composite, finding
from forestmass.imagery.packed import Packed
from forestmass.imagery.sources.values import patches
from forestmass.imagery.view import Request
from forestmass.options.commands import FeaturesOptions
from forestmass.options.config import load_options
from forestmass.workflow.open import open_inputs
from forestmass_tiles.grid import Grid
from forestmass_tiles.grid.resample import fineness, nearest, smooth
from imagery import made
from sample_data import landscape, sentinel
from servers import serving

ALBERS = "+proj=aea +lat_1=25 +lat_2=47 +lon_0=105 +datum=WGS84"


@pytest.fixture
def long_lists(monkeypatch):
    """Makes three scenes count as a long list, when it is called."""

    def shorten():
        monkeypatch.setattr(finding, "LONG_LIST", 2)
        monkeypatch.setattr(finding, "_BATCH", 2)
        monkeypatch.setattr("forestmass_tiles.web.remote.MAX_FILES", 8)

    return shorten


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    """Six scenes, of which the last has lost a band, and all of which give B08 for B8A."""
    folder = tmp_path_factory.mktemp("season")
    items = sentinel.build(folder, 96, 6, block=128)
    for item in items:
        item["assets"]["B08"] = item["assets"].pop("B8A")
    (folder / items[-1]["assets"]["B04"]["href"]).unlink()
    made.write_items(folder / "items.json", items)
    return folder, items


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    if request.param == "threads":
        yield "threads"
        return
    with pytest.importorskip("distributed").LocalCluster(
        n_workers=1, processes=True, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster.scheduler_address


def test_a_long_list_gives_the_same_map_notices_and_items(season, long_lists, tmp_path, scheduler):
    folder, items = season

    def run(out, **more):
        summary = forestmass.run(**given, out=tmp_path / out, **more)
        files = [(tmp_path / out / name).read_bytes() for name in ("biomass.tif", "items.json")]
        return files, summary["warnings"], sorted(summary["assumptions"])

    with serving(folder) as web:
        given = {"imagery": f"{web.url}/items.json", "plots": folder / "plots.csv", "all_land": True}
        given |= {"map_only": True, "cache": tmp_path / "cache"}
        short = run("short")
        long_lists()
        assert run("long", scheduler=scheduler) == short
    assert len(json.loads(short[0][1])["features"]) == 5 and items[-1]["id"] in str(short[1])
    assert sum("B08 is taken" in line for line in short[2]) == 5


def stack_of(imagery, tmp_path):
    options = load_options(FeaturesOptions, {"imagery": imagery, "out": tmp_path / "f.tif"})
    return open_inputs(options, tmp_path).site.stack


def test_packed_scenes_keep_their_fingerprint_until_a_file_changes(long_lists, tmp_path):
    long_lists()
    folders = [
        made.scene(tmp_path / "s", made.reflectance(), name=made.product_id(f"2015020{n}")) for n in "123"
    ]
    stack = stack_of(tmp_path / "s", tmp_path)
    assert isinstance(stack.scenes[0].bands, Packed)
    assert (
        tokenize(stack)
        == tokenize(pickle.loads(pickle.dumps(stack)))
        == tokenize(stack_of(tmp_path / "s", tmp_path))
    )
    next(folders[1].glob("*B4.TIF")).touch()
    assert tokenize(stack_of(tmp_path / "s", tmp_path)) != tokenize(stack)


def test_a_tile_prepares_only_the_scenes_that_reach_it(tmp_path, monkeypatch):
    monkeypatch.setattr(composite, "MAX_VIEWERS", 4)
    (scene,) = stack_of(made.scene(tmp_path, values := made.reflectance()), tmp_path).scenes
    others = [replace(scene, grid=scene.grid.crop(Window(100 * n, 0, 50, 40))) for n in range(1, 200)]
    compositor = composite.Compositor.of(
        [scene, *others], made.NAMES, scene.grid.crop(Window(0, 0, 20_000, 40))
    )
    before = compositor.viewer.cache_info().misses
    found = compositor.read(Request(scene.grid.window, *np.ones((2, 40, 50), bool)), None)
    assert compositor.viewer.cache_info().misses == before + 1
    np.testing.assert_array_equal(found.values, made.counts(values))


def test_positions_stay_exact_at_the_far_corner_of_a_huge_mosaic():
    source = Grid(ALBERS, from_origin(-2_000_000.7, 6_000_000.3, 10, 10), 450_000, 450_000)
    grid, window = replace(source, transform=from_origin(-2e6, 6e6, 10, 10)), Window(449_000, 449_000, 64, 64)

    def columns(part):  # each pixel holds its column, less that of the window
        return np.tile(np.arange(part.width, dtype="float32") + (part.col_off - 449_000), (1, part.height, 1))

    np.testing.assert_allclose(smooth(columns, source, grid, window)[0, 0], np.arange(64) + 0.07, atol=1e-4)
    barely = replace(source, transform=grid.transform @ Affine.translation(-0.497, 0))
    np.testing.assert_array_equal(nearest(barely, grid, window)(columns)[0, 0], np.arange(64))


def test_a_scene_far_from_the_centre_of_the_grid_is_not_taken_for_finer():
    grid = Grid(ALBERS, from_origin(-2_700_000, 6_000_000, 10, 10), 500_000, 400_000)
    scene = Grid("EPSG:32643", from_origin(500_000, 4_400_000, 10, 10), 10_980, 10_980)  # at 75° east
    assert fineness(scene, grid) == pytest.approx((1, 1), abs=0.02)


def test_a_scene_is_sampled_where_one_of_two_far_parts_lies():
    grid = Grid(landscape.CRS, from_origin(500_000, 2_500_000, 30, 30), 4000, 4000)
    near = shapely.box(503_000, 2_494_000, 506_000, 2_497_000)
    region = Region("r", shapely.MultiPolygon([near, shapely.box(2e6, 2e6, 2.01e6, 2.01e6)]), landscape.CRS)
    windows = patches(grid, region)
    assert windows and all(shapely.box(*grid.crop(window).bounds).intersects(near) for window in windows)
