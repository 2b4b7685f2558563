"""Rasters that are given as xarray objects give what their files give, or are refused."""

from pathlib import Path

import numpy as np
import odc.stac
import pystac
import pytest
import rasterio
import xarray as xr
from rioxarray import open_rasterio

import forestmass
from imagery import made
from sample_data import landscape

SAMPLE = Path(__file__).parents[2] / "sample_data"
DEM, SCENES = SAMPLE / "dem.tif", sorted((SAMPLE / "scenes").iterdir())
NAMES = ["blue", "green", "red", "nir08", "swir16", "swir22", "qa_pixel", "qa_radsat"]
LABELS = [*made.LEVEL2_NAMES, "QA_PIXEL", "QA_RADSAT"]
LEVEL2 = {"scale": 2.75e-5, "offset": -0.2}


def features(**inputs):
    return forestmass.open_features(**inputs).compute()


def assert_same(found, expected, rtol=1e-6):
    assert list(found) == list(expected)
    xr.testing.assert_allclose(found.reset_coords(drop=True), expected.reset_coords(drop=True), rtol, 1e-6)


@pytest.fixture(scope="module")
def of_scenes():
    return features(imagery=SCENES)


@pytest.fixture(scope="module")
def of_dem():
    return features(dem=DEM)


@pytest.fixture(scope="module")
def odc_cube():
    """The sample's scenes as odc-stac loads them: counts, with a variable for each band."""
    items = []
    for scene in SCENES:
        files = {name: scene / f"{scene.name}_{label}.TIF" for name, label in zip(NAMES, LABELS, strict=True)}
        day = str(np.datetime64(f"{scene.name[17:21]}-{scene.name[21:23]}-{scene.name[23:25]}"))
        item = made.item(scene.name, files, scene, day) | {"assets": {}}
        for name, file in files.items():
            item["assets"][name] = {"href": str(file), "type": "image/tiff", "roles": ["data"]}
        items.append(pystac.Item.from_dict(item))
    assets = {"*": {"data_type": "uint16", "nodata": 0}, "qa_pixel": {"data_type": "uint16", "nodata": 1}}
    like = open_rasterio(files["red"]).odc.geobox
    return odc.stac.load(items, geobox=like, chunks={"x": 100, "y": 100}, stac_cfg={"*": {"assets": assets}})


def as_stackstac(cube):
    """The same as stackstac 0.5 stacks it: one array of reflectance, whose x and y are the pixels' corners."""
    scaled = {name: cube[name].where(cube[name] > 0) * 2.75e-5 - 0.2 for name in NAMES[:6]}
    array = cube.assign(scaled).to_dataarray("band", "stackstac-1a2b").transpose("time", ...)
    array.attrs = {"crs": landscape.CRS, "transform": cube.rio.transform(), "resolution": 30}
    coords = {"x": cube.x.values - 15, "y": cube.y.values + 15, "epsg": cube.rio.crs.to_epsg()}
    return array.drop_vars("spatial_ref").assign_coords(**coords, id=("time", [x.name for x in SCENES]))


def test_odc_stac_counts_need_their_scale_and_then_equal_the_scenes(odc_cube, of_scenes):
    with pytest.raises(forestmass.InputError, match=r"--scale 2.75e-05 --offset -0.2"):
        features(imagery=odc_cube)
    assert_same(features(imagery=odc_cube, **LEVEL2), of_scenes)
    assert_same(features(imagery=odc_cube, dates="2015-02", **LEVEL2), features(imagery=SCENES[1]))


def test_stackstac_corners_stay_in_place_when_sliced(odc_cube, of_scenes):
    part = {"x": slice(7, None), "y": slice(3, 150)}
    assert_same(features(imagery=as_stackstac(odc_cube).isel(part)), of_scenes.isel(part), 1e-4)


def test_corners_that_nothing_confirms_are_refused(odc_cube):
    with pytest.raises(forestmass.InputError, match="corners"):
        features(imagery=as_stackstac(odc_cube).drop_attrs())


def test_imagery_with_no_quality_band_says_what_it_cannot_mask(odc_cube):
    assert "shadow" in features(imagery=odc_cube[NAMES[:6]], **LEVEL2).warnings


@pytest.mark.parametrize(
    "opened",
    [
        lambda path: open_rasterio(path),
        lambda path: open_rasterio(path, masked=True, chunks=16),
        lambda path: open_rasterio(path, mask_and_scale=True),
        lambda path: open_rasterio(path, band_as_variable=True),
        lambda path: xr.open_dataset(path, engine="rasterio"),
        lambda path: open_rasterio(path).sel(band=[2, 1]).sortby("y").transpose("x", "band", "y"),
        lambda path: open_rasterio(path).rename(x="easting", y="northing"),
    ],
)
def test_a_layer_keeps_its_names_scale_and_nodata(opened, tmp_path):
    counts = np.random.default_rng(0).integers(100, 3000, (2, 40, 50)).astype("int16")
    counts[0, 5:9] = -1
    path = made.stack(tmp_path / "lidar.tif", counts, ["height", "cover"], nodata=-1)
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets = (0.01, 0.01), (2, 2)
    found = features(layer=opened(path))
    assert_same(found[["height", "cover"]], features(layer=path))
    np.testing.assert_allclose(found.height, np.where(counts[0] < 0, np.nan, counts[0] * 0.01 + 2), 1e-6)


def test_a_scale_that_may_have_been_applied_is_refused():
    metres = open_rasterio(DEM).astype("float32") + 0.25
    with pytest.raises(forestmass.InputError, match="may be scaled already"):
        features(dem=metres.assign_attrs(scale_factor=0.1))


def test_a_dem_keeps_its_unit(of_dem):
    feet = (open_rasterio(DEM, masked=True).squeeze().astype(float) / 0.3048).assign_attrs(units="ft")
    assert_same(features(dem=feet)[["elevation"]], of_dem[["elevation"]])


def test_layers_take_the_names_of_a_dict_and_of_their_days(of_dem):
    height = of_dem.elevation / 50
    years = xr.concat([height, height + 1], xr.Variable("time", np.array(["2019", "2020"], "M8[ns]")))
    found = features(layer=[{"chm": height, "ground": DEM}, years.rename("agb")])
    assert set(found) == {"chm", "ground", "agb_2019-01-01", "agb_2020-01-01"}
    np.testing.assert_array_equal(found["agb_2020-01-01"], height + 1)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x: x.drop_vars("spatial_ref"), "no CRS"),
        (lambda x: x.drop_vars("x"), "coordinates x and y"),
        (lambda x: x.astype(str), "no numbers"),
        (lambda x: x.drop_isel(x=[5, 6]), "not evenly spaced"),
        (lambda x: x.sel(y=slice(0, 1e7)), "empty"),
        (lambda x: xr.concat([x, x], "time"), "2 bands or steps"),
        (lambda x: {"ours": x}, "Only layers have names"),
    ],
)
def test_what_is_no_plain_grid_is_refused(spoil, cause):
    with pytest.raises(forestmass.InputError, match=cause):
        features(dem=spoil(open_rasterio(DEM)))


def test_a_run_gives_the_total_of_the_files(odc_cube, tmp_path):
    files = {"imagery": SCENES, "dem": DEM, "mask": SAMPLE / "mask.tif"}
    objects = {"imagery": as_stackstac(odc_cube), "dem": open_rasterio(DEM)}
    objects["mask"] = open_rasterio(files["mask"]) == 1
    rest = {"plots": SAMPLE / "plots.csv", "region": SAMPLE / "region.geojson", "map_only": True}
    expected = forestmass.run(**files, **rest, out=tmp_path / "files")
    found = forestmass.run(**objects, **rest, out=tmp_path / "objects")
    assert found["map_total"] == pytest.approx(expected["map_total"], rel=1e-5)
    assert found["ledger"] == expected["ledger"]


def test_earth_searchs_names_and_each_days_offset_are_read_for_sentinel_2():
    values = np.round(made.reflectance() * 1e4)
    classes = np.full((1, 40, 50), 4)
    days = [np.vstack([values + offset, values[3:4] + offset - 300, classes]) for offset in (0, 1000)]
    days[0][-1, :20], days[1][-1, 30:] = 9, 9  # cloud
    coords = {
        "time": np.array(["2022-01-20", "2022-01-30"], "M8[ns]"),
        "band": [*NAMES[:6], "nir", "scl"],
        "y": 2.5e6 - 20 * np.arange(40),
        "x": 7e5 + 20 * np.arange(50),
    }
    cube = xr.DataArray(np.array(days, "uint16"), coords).rio.write_crs(landscape.CRS).to_dataset("band")
    np.testing.assert_allclose(features(imagery=cube).nir, values[3] / 1e4, atol=1e-6)


def test_each_dask_chunk_is_computed_once(monkeypatch, of_dem):
    monkeypatch.setattr("forestmass.options.cubes._MIN_WINDOW", 100)
    computed, dem = [], open_rasterio(DEM, chunks=70)
    dem.data = dem.data.map_blocks(lambda block: computed.append(1) or block, meta=dem.data._meta)
    assert_same(features(dem=dem), of_dem)
    assert len(computed) == dem.data.npartitions


def test_a_band_that_has_lost_its_number_takes_no_other_bands_name_or_scale(of_dem):
    band = of_dem.elevation.round().rename(None).assign_attrs(long_name=("height", "cover"))
    assert list(features(layer=band)) == ["layer"]
    with pytest.raises(forestmass.InputError, match="lost their numbers"):
        features(layer=band.assign_attrs(scales=(0.1, 0.01)))
