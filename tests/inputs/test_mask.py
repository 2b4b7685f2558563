"""Every form of one forest mask leaves the same ground."""

from dataclasses import replace

import geopandas
import numpy as np
import pytest
import rasterio
import rasterio.features
import shapely
from numpy.testing import assert_array_equal

import forestmass
from forestmass.errors import InputError, Problems
from forestmass.options.commands import SiteOptions
from forestmass.site.ground import Ground
from forestmass.site.preflight import check_site
from forestmass.workflow.open import open_inputs
from outputs import band

COVER = np.random.default_rng(0).uniform(0.3, 1.1, (110, 110)).clip(max=1).astype("float32")


@pytest.fixture
def assert_same_forest(survey, tmp_path):
    def assert_same_forest(**options):
        path = forestmass.write_features(out=tmp_path / "f.tif", **survey | options)
        assert_array_equal(np.isfinite(band(path)), band(survey["mask"])[10:-10, 10:-10] == 1)

    return assert_same_forest


@pytest.fixture
def polygons(survey, tmp_path):
    with rasterio.open(survey["mask"]) as file:
        found = list(rasterio.features.shapes(file.read(1), transform=file.transform))
        geometry = geopandas.GeoSeries([shapely.geometry.shape(shape) for shape, _ in found], crs=file.crs)
    kinds = ["松林" if value else "耕地" for _, value in found]
    geopandas.GeoDataFrame({"地类": kinds}, geometry=geometry).to_crs(4490).to_file(tmp_path / "m.gpkg")
    return tmp_path / "m.gpkg"


@pytest.mark.parametrize(
    ("change", "nodata", "values"),
    [
        (lambda forest: np.where(forest, 7, 255).astype("uint8"), 255, None),
        (lambda forest: 1 - forest, None, "0"),
        (lambda forest: np.where(forest, 2 + (COVER > 0.6), 1).astype("uint8"), None, "2-3"),
        (lambda forest: (forest * COVER * 100).astype("uint8"), None, "30-100"),
        (lambda forest: forest * COVER * 100, None, "30-100"),
        (lambda forest: forest * COVER, None, "0.3-1"),
    ],
    ids=["nodata", "zero", "types", "whole percent", "percent", "fraction"],
)
def test_rasters(assert_same_forest, changed, change, nodata, values):
    assert_same_forest(mask=changed("mask", change, nodata=nodata), mask_values=values)


def test_polygons(assert_same_forest, polygons):
    assert_same_forest(mask=polygons, mask_field="地类", mask_values="松林")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask_field": "地类"}, "several classes .松林,耕地"),
        ({"mask_values": "松林"}, "needs --mask-field"),
        ({"mask_field": "地类", "mask_values": "松"}, "no polygon has the class 松. Set --mask-values from"),
    ],
)
def test_polygons_whose_forest_is_not_named(survey, polygons, options, message):
    with pytest.raises(InputError, match=message):
        forestmass.check(**survey | {"mask": polygons} | options)


@pytest.mark.parametrize(
    ("values", "message"), [("pine", "not a number"), ("9-3", "range"), ("5", "leaves nothing")]
)
def test_bad_values(survey, values, message):
    with pytest.raises(InputError, match=message):
        forestmass.check(mask_values=values, **survey)


def test_a_site_with_no_predictors_passes_the_checks(survey, tmp_path):
    options, problems = SiteOptions(layer=[str(survey["layer"])], mask=str(survey["mask"])), Problems()
    site = open_inputs(options, tmp_path).site
    bare = replace(site, stack=replace(site.stack, layers=(), bounded=True), sources=[site.grid])
    check_site(bare, problems)
    assert not problems.messages

    wider = replace(site.grid, width=2 * site.grid.width)
    ground = Ground.on(wider, site.boundaries)
    check_site(replace(bare, stack=replace(bare.stack, grid=wider), ground=ground, sources=[wider]), problems)
    assert "does not reach over about 50%" in problems.messages[0]
