import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from rasterio.transform import Affine

from sample_data import landscape

SIZE = 90


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """The options of a run on a small synthetic forest: a stack, DEM, layer and mask in UTM, and 60 plots."""
    folder, rng = tmp_path_factory.mktemp("survey"), np.random.default_rng(1)
    cover, relief, radar = (landscape.field(rng, SIZE + 20, (12, 36)) for _ in range(3))
    closure = 0.6 + 0.1 * cover
    bands = [b + (f - b) * closure for b, f in zip(landscape.BARE, landscape.FOREST, strict=True)]
    inner, wider = np.s_[..., 10:-10, 10:-10], landscape.ORIGIN @ Affine.translation(-10, -10)
    forest = (landscape.field(rng, SIZE + 20, (12,)) > -0.8).astype("uint8")
    truth = np.where(forest, 150 + 30 * cover + 10 * relief + 10 * radar, np.nan)[inner]
    landscape.random_plots(truth, 60, 0).to_csv(folder / "plots.csv", index=False)
    return {
        "imagery": landscape.write(folder / "stack.tif", np.stack(bands)[inner], landscape.ORIGIN),
        "dem": landscape.write(folder / "dem.tif", 1500 + 60 * relief, wider),
        "layer": landscape.write(folder / "radar.tif", radar, wider),
        "mask": landscape.write(folder / "mask.tif", forest, wider),
        "plots": folder / "plots.csv",
    }


@pytest.fixture
def plots(survey):
    return pd.read_csv(survey["plots"])


@pytest.fixture
def changed(survey, tmp_path):
    """A copy of one of the survey's rasters, with a function applied to its values."""

    def changed(key, change=lambda values: values, **options):
        with rasterio.open(survey[key]) as file:
            options = {"transform": file.transform} | options
            return landscape.write(tmp_path / survey[key].name, change(file.read()), **options)

    return changed


@pytest.fixture
def boundary(tmp_path):
    """A file of one polygon, given by its columns and rows on the stack."""

    def boundary(corners=((10, 10), (80, 10), (80, 80), (10, 80)), name="region.gpkg"):
        shape = shapely.Polygon([landscape.ORIGIN @ corner for corner in corners])
        geopandas.GeoSeries([shape], crs=landscape.CRS).to_file(tmp_path / name)
        return tmp_path / name

    return boundary
