"""The stack on small synthetic scenes, against plain NumPy."""

import warnings
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from affine import Affine
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from forestmass import InputError
from forestmass.imagery import composite
from forestmass.imagery.median import sorting_network
from forestmass.imagery.periods import When
from forestmass.imagery.scene import BANDS, Asset, QualityRule, Scene
from forestmass.predictors.layers import ExtraLayer
from forestmass.predictors.stack import Stack
from forestmass.reasons import Reason
from forestmass_tiles.grid import within
from forestmass_tiles.read.mosaic import Mosaic
from forestmass_tiles.read.raster import open_raster
from sample_data.landscape import ORIGIN, write

FILL, CLOUD, SHADOW, WATER, HAZE = 1, 2, 3, 4, 5
CODES = {Reason.NO_SCENE: FILL, Reason.CLOUD: CLOUD, Reason.SHADOW: SHADOW, Reason.WATER: WATER}
RULE = QualityRule("classes", tuple((why, 0xFFFF, code) for why, code in CODES.items()), hazy=(0xFFFF, HAZE))
SHAPE = 24, 36


@pytest.fixture
def raster(tmp_path):
    numbers = count()

    def raster(array, finer=1):
        path = tmp_path / f"{next(numbers)}.tif"
        write(path, array, ORIGIN @ Affine.scale(1 / finer))
        return open_raster(str(path))

    return raster


@pytest.fixture
def scene(raster):
    def scene(values, qa=None, rule=RULE, scale=1e-4, finer=1):
        bands, qa = raster(values, finer), np.zeros(values.shape[1:]) if qa is None else qa
        assets = {name: Asset(bands, number, scale) for number, name in enumerate(BANDS, 1)}
        return Scene(bands.name, bands.grid, assets, ((Asset(raster(qa.astype("uint8"), finer)), rule),))

    return scene


def counts(seed, shape=SHAPE):
    return np.random.default_rng(seed).integers(100, 4000, (6, *shape), "uint16")


def stack_of(*scenes, grid=None, **seasons):
    seasons = seasons or {"": scenes}
    return Stack(
        grid or next(iter(seasons.values()))[0].grid,
        {When(season=name): scenes for name, scenes in seasons.items()},
        None,
        (),
        (),
        bounded=True,
    )


def read(stack, names, tile=512, start=None):
    """The features with NaN for none, and the reasons."""
    grid = stack.grid
    start = np.zeros((grid.height, grid.width), "uint8") if start is None else start
    values, reason = np.empty((len(names), *start.shape)), np.empty_like(start)
    for window in grid.tiles(tile):
        at = within(window, grid.window)
        pixels = stack.read(window, names, start[at].copy())
        values[at], reason[at] = pixels.selected.spread(pixels.rows, np.nan), pixels.reason
    return values, reason


def quietly(function, *args, **kwargs):
    with warnings.catch_warnings(action="ignore"):
        return function(*args, **kwargs)


@pytest.mark.parametrize("size", [1, 2, 3, 5, 8, 13, 20, 33, 100])
def test_the_network_sorts(size):
    values = np.random.default_rng(size).random((size, 500))
    expected = np.sort(values, axis=0)
    for low, high in sorting_network(size):
        values[[low, high]] = np.sort(values[[low, high]], axis=0)
    assert_array_equal(values, expected)


@pytest.mark.parametrize(("dates", "alike"), [(2, True), (7, True), (6, False)])
def test_the_median_is_numpys_even_when_read_in_parts(scene, monkeypatch, dates, alike):
    values = np.array([counts(date) for date in range(dates)])
    cloudy = np.random.default_rng(0).random((dates, *SHAPE)) < 0.5
    scales = 1e-4 * (1 + np.arange(dates) * (not alike) / 10)
    stack = stack_of(*(scene(values[at], cloudy[at] * CLOUD, scale=scales[at]) for at in range(dates)))
    clear = np.where(cloudy[:, None], np.nan, values * scales[:, None, None, None])
    found = read(stack, BANDS)[0]
    assert_allclose(found, quietly(np.nanmedian, clear, axis=0), rtol=1e-6)
    monkeypatch.setattr(composite, "MAX_BYTES", 0)
    monkeypatch.setattr(composite, "MIN_PART", 100)
    assert_array_equal(read(stack, BANDS)[0], found)


def test_a_hazy_view_counts_only_where_none_is_clear(scene):
    qa = np.zeros(SHAPE)
    qa[:, :5] = CLOUD
    hazy = [scene(counts(seed), np.full(SHAPE, HAZE)) for seed in (1, 2)]
    (nir,), reason = read(stack_of(scene(counts(0), qa), *hazy), ["nir"])
    assert_allclose(nir, np.where(qa, (counts(1)[3] + counts(2)[3]) / 2, counts(0)[3]) / 1e4, rtol=1e-6)
    assert not reason.any()


@pytest.mark.parametrize("tile", [512, 5])
def test_the_margin_is_a_disc_over_clear_pixels_with_no_seams(scene, tile):
    qa = np.zeros(SHAPE)
    qa[10, 9], qa[0, 35], qa[10, 10] = CLOUD, SHADOW, WATER
    rows, cols = np.indices(SHAPE)
    expected = (np.hypot(rows - 10, cols - 9) <= 3) * Reason.CLOUD + (
        np.hypot(rows, cols - 35) <= 3
    ) * Reason.SHADOW
    expected[10, 10] = Reason.WATER
    stack = stack_of(scene(counts(0), qa, replace(RULE, margin_m=90)))
    assert_array_equal(read(stack, ["nir"], tile)[1], expected)


@pytest.mark.parametrize(("finer", "tile"), [(2, 512), (3, 5), (1.5, 7)])
def test_finer_imagery_is_averaged_over_its_clear_pixels(scene, finer, tile):
    shape = tuple(int(size * finer) for size in SHAPE)
    values, cloudy = counts(0, shape), np.random.default_rng(1).random(shape) < 0.4
    stack = stack_of(scene(values, cloudy * CLOUD, finer=finer), grid=scene(counts(0)).grid)
    (nir,), reason = read(stack, ["nir"], tile)
    parts = int(2 * finer)
    cells = np.kron(np.where(cloudy, np.nan, values[3] / 1e4), np.ones((2, 2))).reshape(24, parts, 36, parts)
    seen = np.isfinite(cells).mean(axis=(1, 3)) >= 0.5
    assert_allclose(nir, np.where(seen, quietly(np.nanmean, cells, axis=(1, 3)), np.nan), rtol=1e-6)
    assert_array_equal(reason, ~seen * Reason.CLOUD)


def test_a_band_may_have_its_own_grid_and_one_more_is_an_extra(scene, raster):
    plain, fine = scene(counts(0)), counts(1, (48, 72))[0]
    more = {"red": Asset(raster(fine, 2), 1, 1e-4), "rededge1": Asset(raster(counts(2)[0]), 1, 1e-4)}
    stack = stack_of(replace(plain, bands={**plain.bands, **more}))
    assert "rededge1" not in stack.usual() and replace(stack, extra=("rededge1",)).usual()[-1] == "rededge1"
    expected = fine.reshape(24, 2, 36, 2).mean(axis=(1, 3)), counts(0)[3], counts(2)[0]
    assert_allclose(read(stack, ["red", "nir", "rededge1"])[0], np.array(expected) / 1e4, rtol=1e-6)
    with pytest.raises(InputError, match="rededge1"):
        replace(stack_of(*stack.scenes, plain), extra=("rededge1",)).usual()


def test_a_scene_without_swir_gives_what_it_can(scene):
    whole = scene(counts(0))
    stack = stack_of(replace(whole, bands={name: whole.bands[name] for name in BANDS[:4]}))
    assert stack.usual() == [*BANDS[:4], "dvi", "rvi", "savi", "ndvi", "arvi"]
    assert_array_equal(read(stack, stack.usual())[0], read(stack_of(whole), stack.usual())[0])


def test_a_pixel_needs_every_season_that_is_asked_for(scene):
    dry, wet = np.zeros((2, *SHAPE))
    dry[0, :4], wet[0, :4] = (0, WATER, CLOUD, 0), (WATER, WATER, 0, 0)
    stack = stack_of(dry=(scene(counts(0), dry),), wet=(scene(counts(1), wet),))
    assert stack.usual()[:2] == ["dry_blue", "wet_blue"]
    values, reason = read(stack, ["dry_nir", "wet_red", "dry_nir"])
    assert reason[0, :4].tolist() == [Reason.WATER_AT_TIMES, Reason.WATER, Reason.CLOUD, Reason.MAPPED]
    assert values[:, 0, 3] * 1e4 == pytest.approx(
        [counts(0)[3, 0, 3], counts(1)[2, 0, 3], counts(0)[3, 0, 3]]
    )
    assert read(stack, ["wet_ndvi"])[1][0, :4].tolist() == [Reason.WATER, Reason.WATER, 0, 0]
    with pytest.raises(InputError, match="--season spring=FROM/TO"):
        stack.require(["spring_ndvi"], "The model")


def textures(plane):
    around = [sliding_window_view(np.pad(plane, n // 2, constant_values=np.nan), (n, n)) for n in (3, 7)]
    found = [quietly(function, each, axis=(2, 3)) for each in around for function in (np.nanmean, np.nanstd)]
    return np.where(np.isnan(plane), np.nan, found)


@pytest.mark.parametrize("tile", [512, 5])
def test_texture_is_over_clear_neighbours_on_or_off_the_mask(scene, tile):
    rng = np.random.default_rng(0)
    cloudy, masked = rng.random(SHAPE) < 0.3, rng.random(SHAPE) < 0.9
    stack = replace(stack_of(scene(counts(0), cloudy * CLOUD)), extra=("texture",))
    names = ["nir_mean3", "nir_sd3", "nir_mean7", "nir_sd7"]
    assert set(names) < set(stack.usual())
    found = read(stack, names, tile, masked * np.uint8(Reason.NOT_FOREST))[0]
    expected = textures(np.where(cloudy, np.nan, counts(0)[3] / 1e4))
    assert_allclose(found, np.where(masked, np.nan, expected), atol=1e-7)


def test_without_imagery_texture_is_of_the_layers(raster):
    radar = np.random.default_rng(0).uniform(-20, -5, SHAPE).astype("float32")
    radar[4:9, 4:6] = np.nan
    file = raster(radar)
    stack = Stack(file.grid, {}, None, (ExtraLayer(Mosaic((file,)), ("hv",), "hv"),), ("texture",), True)
    assert stack.usual() == ["hv", "hv_mean3", "hv_sd3", "hv_mean7", "hv_sd7"]
    assert_allclose(read(stack, stack.usual()[1:], 7)[0], textures(radar.astype(float)), rtol=1e-6)


def test_a_layers_own_name_is_not_taken_for_a_texture(raster):
    files = {name: raster(np.full(SHAPE, value, "float32")) for name, value in (("chm_mean3", 7), ("chm", 2))}
    layers = tuple(ExtraLayer(Mosaic((file,)), (name,), name) for name, file in files.items())
    stack = Stack(files["chm"].grid, {}, None, layers, (), True)
    assert read(stack, ["chm_mean3", "chm_mean7"])[0][:, 0, 0].tolist() == [7, 2]
