from functools import partial

import numpy as np
import pytest
import rasterio
from affine import Affine
from rio_cogeo import cog_validate

from forestmass_tiles.grid import Grid
from forestmass_tiles.run.fill import fill_store
from forestmass_tiles.write import cog
from forestmass_tiles.write.blocks import RasterSpec
from forestmass_tiles.write.store import Tile, TileStore

GRID = Grid("EPSG:32647", Affine(30, 0, 700_005, 0, -30, 2_520_015), 1101, 603)
PAIR = RasterSpec(("低 <low>", "high"), "t/ha")


def cut_out(pixels, window):
    part = pixels[(..., *window.toslices())]
    return Tile(
        {} if (part == -9999).all() else {"x": part}, {"sum": np.array([window.width * window.height])}
    )


def publish(folder, layer, pixels, size):
    store = TileStore(folder / "tiles", "a", GRID, size, {"x": layer}, GRID.tiles(size))
    fill_store(partial(cut_out, pixels), store)
    cog.write_cog(store, "x", folder / "x.tif")
    assert cog_validate(folder / "x.tif", strict=True)[0]
    return rasterio.open(folder / "x.tif")


@pytest.fixture(scope="module")
def pixels():
    values = np.random.default_rng(0).normal(100, 60, (2, 603, 1101)).astype("float32")
    values[:, :301, :550] = -9999
    return values


@pytest.mark.parametrize("size", [48, 256, 512, 1024])
def test_gdal_reads_back_the_pixels_overviews_and_statistics(tmp_path, pixels, size):
    with publish(tmp_path, PAIR, pixels, size) as file:
        np.testing.assert_array_equal(file.read(), pixels)
        assert (file.descriptions, file.units, file.nodata) == (PAIR.bands, ("t/ha",) * 2, -9999)
        assert (file.crs.to_epsg(), file.transform, file.overviews(1)) == (32647, GRID.transform, [4, 8])
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        valid = pixels[1][pixels[1] != -9999]
        stored = [
            float(file.tags(2)[f"STATISTICS_{name}"]) for name in ("MINIMUM", "MAXIMUM", "MEAN", "STDDEV")
        ]
        np.testing.assert_allclose(stored, [valid.min(), valid.max(), valid.mean(), valid.std()], rtol=1e-5)
    for level, factor, rows in ((0, 4, np.s_[:]), (1, 8, np.s_[38:])):
        blocks = np.ma.masked_equal(pixels[0, :600, :1096], -9999).reshape(600 // factor, factor, -1, factor)
        with rasterio.open(tmp_path / "x.tif", overview_level=level) as overview:
            found = overview.read(1)[: 600 // factor, : 1096 // factor]
        np.testing.assert_allclose(found[rows], blocks.mean(axis=(1, 3)).filled(-9999)[rows], atol=1e-3)


def test_classes_keep_their_colours(tmp_path):
    classes = np.random.default_rng(0).choice(np.array([0, 20, 255], "uint8"), (1, 603, 1101))
    layer = RasterSpec(("flags",), dtype="uint8", nodata=255, colours={20: (9, 8, 7, 255)})
    with publish(tmp_path, layer, classes, 512) as file:
        np.testing.assert_array_equal(file.read(), classes)
        assert file.colormap(1)[20] == (9, 8, 7, 255)
        assert set(np.unique(file.read(out_shape=(76, 138)))) == {0, 20, 255}


def test_a_map_past_the_classic_limit_is_a_bigtiff(tmp_path, pixels, monkeypatch):
    monkeypatch.setattr(cog, "_CLASSIC_LIMIT", 1000)
    with publish(tmp_path, PAIR, pixels, 512) as file:
        np.testing.assert_array_equal(file.read(), pixels)
    assert (tmp_path / "x.tif").read_bytes()[:3] == b"II+"


def test_only_missing_and_damaged_tiles_are_computed_again(tmp_path, pixels):
    store = TileStore(tmp_path, "a", GRID, 512, {"x": PAIR}, GRID.tiles(512))
    assert fill_store(partial(cut_out, pixels), store) == 0
    gone, cut, flipped, *_ = sorted(tmp_path.glob("*/*.tile"))
    gone.unlink()
    cut.write_bytes(cut.read_bytes()[:-30])
    flipped.write_bytes(flipped.read_bytes()[:5000] + bytes(50) + flipped.read_bytes()[5050:])
    assert fill_store(partial(cut_out, pixels), store) == 3
    assert sum(record["sum"] for record in store.records()) == 1101 * 603
    assert (
        fill_store(
            partial(cut_out, pixels),
            TileStore(tmp_path, "other inputs", GRID, 512, {"x": PAIR}, GRID.tiles(512)),
        )
        == 0
    )
