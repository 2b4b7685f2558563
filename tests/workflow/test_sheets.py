"""Maps in sheets. The limits are lowered, so that the small forest is four sheets, and compared with one COG."""

import errno
import shutil

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from rio_cogeo import cog_validate

import forestmass
import outputs
from forestmass.workflow import stages
from forestmass_tiles.write import sheets
from sample_data import landscape


@pytest.fixture
def in_sheets(monkeypatch):
    def switch(on=True):
        monkeypatch.setattr(sheets, "MAX_COG_PIXELS", 0 if on else 10**9)
        monkeypatch.setattr(sheets, "SHEET", 512)

    return switch


@pytest.fixture(scope="module")
def options(forest, tmp_path_factory):
    """A run with two forest types, strata and two zones, all of which lie across the sheets."""
    folder = tmp_path_factory.mktemp("classes")
    rows, cols = np.indices((600, 600))
    types = landscape.write(
        folder / "types.tif", (1 + (rows + cols) // 90 % 2).astype("uint8"), landscape.ORIGIN
    )
    zones = [
        shapely.box(*landscape.ORIGIN @ (0, top + 300), *landscape.ORIGIN @ (600, top)) for top in (0, 300)
    ]
    gpd.GeoDataFrame({"name": ["north", "south"]}, geometry=zones, crs=landscape.CRS).to_file(
        folder / "z.gpkg"
    )
    given = {"imagery": forest / "scenes", "dem": forest / "dem.tif", "plots": forest / "plots.csv"}
    return given | {"mask": types, "mask_values": "1,2", "zones": folder / "z.gpkg", "zone_field": "name"}


@pytest.fixture(scope="module")
def whole(options, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    return out, forestmass.run(**options, out=out)


@pytest.mark.parametrize("tile_size", [112, 512])
def test_sheets_give_the_pixels_and_totals_of_one_cog(options, whole, tmp_path, in_sheets, tile_size):
    in_sheets()
    summary = forestmass.run(**options, out=tmp_path, tile_size=tile_size)
    assert summary["tiles"] == {"count": 4, "reused": 0}
    for key in ("total", "low", "high"):
        assert summary["estimate"][key] == pytest.approx(whole[1]["estimate"][key], rel=1e-6)
    for name in ("zones.csv", "types.csv"):
        found, expected = (outputs.table(out / name).select_dtypes("number") for out in (tmp_path, whole[0]))
        np.testing.assert_allclose(found, expected, rtol=1e-5)
    assert outputs.table(tmp_path / "tiles.csv")["total"].sum() == pytest.approx(summary["map_total"])
    assert not list(tmp_path.glob("*.tif")) and not (tmp_path / ".forestmass/tiles").exists()
    for name in ("biomass", "uncertainty", "flags"):
        assert all(cog_validate(path, strict=True)[0] for path in (tmp_path / name).iterdir())
        with rasterio.open(tmp_path / f"{name}.vrt") as found, rasterio.open(whole[0] / f"{name}.tif") as cog:
            np.testing.assert_allclose(found.read(), cog.read(), atol=0.05)
            for key in ("crs", "transform", "nodata", "descriptions", "units"):
                assert getattr(found, key) == getattr(cog, key)
            for key in ("MINIMUM", "MAXIMUM", "MEAN"):
                key = f"STATISTICS_{key}"
                assert float(found.tags(1)[key]) == pytest.approx(float(cog.tags(1)[key]), abs=0.05)


def test_the_whole_map_is_drawn_without_opening_a_sheet(options, whole, tmp_path, in_sheets):
    in_sheets()
    forestmass.run(**options, out=tmp_path / "out", map_only=True)
    moved = shutil.move(tmp_path / "out", tmp_path / "新 folder")
    for path in moved.glob("biomass/sheet-*"):
        path.unlink()
    pixels = np.ma.masked_invalid(outputs.band(whole[0] / "biomass.tif"))
    with rasterio.open(moved / "biomass.vrt") as file:
        expected = pixels.reshape(150, 4, 150, 4).mean(axis=(1, 3)).filled(-9999)
        np.testing.assert_allclose(file.read(1, out_shape=(150, 150)), expected, atol=0.05)


def test_sheets_outside_the_region_are_not_made(options, tmp_path, in_sheets):
    corners = [shapely.Point(landscape.ORIGIN @ at).buffer(900) for at in ((30, 30), (570, 570), (300, 300))]
    region = gpd.GeoSeries([shapely.union_all(corners)], crs=landscape.CRS)
    given = options | {"region": region, "map_only": True}
    expected = forestmass.run(**given, out=tmp_path / "whole")
    in_sheets()
    found = forestmass.run(**given, out=tmp_path / "sheets")
    assert found["tiles"]["count"] == 2
    assert found["area_ha"] == pytest.approx(expected["area_ha"])
    assert found["map_total"] == pytest.approx(expected["map_total"])


def test_a_failure_in_publishing_loses_no_sheet(options, whole, tmp_path, in_sheets, monkeypatch):
    in_sheets()
    publish = stages.publish

    def until_full(*arguments):
        publish(*arguments)
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(stages, "publish", until_full)
        forestmass.run(**options, out=tmp_path, map_only=True)
    assert not list(tmp_path.glob("*.vrt"))
    cut, gone, *_ = sorted(tmp_path.glob(".forestmass/tiles/*/biomass-*.tif"))
    cut.write_bytes(cut.read_bytes()[:-1])
    gone.unlink()
    assert forestmass.run(**options, out=tmp_path, map_only=True)["tiles"] == {"count": 4, "reused": 2}
    found, expected = outputs.band(tmp_path / "biomass.vrt"), outputs.band(whole[0] / "biomass.tif")
    np.testing.assert_allclose(found, expected, atol=0.05)


def test_sheets_and_a_cog_replace_each_other_but_no_edited_sheet(options, tmp_path, in_sheets):
    given = options | {"out": tmp_path, "map_only": True}
    for on, kept, removed in ((False, ".tif", ".vrt"), (True, ".vrt", ".tif"), (False, ".tif", "")):
        in_sheets(on)
        forestmass.run(**given)
        assert (tmp_path / f"biomass{kept}").exists() and not (tmp_path / f"biomass{removed}").exists()
    in_sheets()
    forestmass.run(**given)
    with rasterio.open(tmp_path / "biomass/sheet-000-000.tif", "r+", IGNORE_COG_LAYOUT_BREAK="YES") as sheet:
        sheet.write(np.ones((200, 200), "float32"), 1, window=((200, 400), (200, 400)))
    with pytest.raises(forestmass.InputError, match=r"sheet-000-000\.tif: this file has changed"):
        forestmass.run(**given)


def test_features_are_sheets_too_and_a_smaller_region_leaves_no_old_one(forest, tmp_path, in_sheets):
    expected = outputs.band(forestmass.write_features(dem=forest / "dem.tif", out=tmp_path / "one.tif"), 2)
    in_sheets()
    path = forestmass.write_features(dem=forest / "dem.tif", out=tmp_path / "f.tif")
    assert path == tmp_path / "f.vrt" and len(list(tmp_path.glob("f/sheet-*"))) == 4
    np.testing.assert_array_equal(outputs.band(path, 2), expected)
    region = gpd.GeoSeries([shapely.Point(landscape.ORIGIN @ (300, 300)).buffer(900)], crs=landscape.CRS)
    forestmass.write_features(dem=forest / "dem.tif", region=region, out=tmp_path / "f.tif")
    assert sorted(path.name for path in tmp_path.glob("f/*")) == ["overview.tif", "sheet-000-000.tif"]


def test_a_vrt_that_gdal_has_rewritten_is_still_ours_but_its_overviews_are_not_kept(
    options, tmp_path, in_sheets
):
    in_sheets()
    forestmass.run(**options, out=tmp_path)
    for path in tmp_path.glob("*.vrt"):
        before = path.read_bytes()
        with rasterio.open(path, "r+") as file:
            file.update_tags(1, STATISTICS_MEAN=1)
        assert path.read_bytes() != before
    (stale := tmp_path / "interval_width.vrt.ovr").write_bytes(b"of the last map")
    assert forestmass.run(**options, out=tmp_path, seed=1)["map_total"] > 0
    assert not stale.exists()
