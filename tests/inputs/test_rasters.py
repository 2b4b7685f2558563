"""One landscape on other grids gives the total and the slopes that it gives in UTM."""

import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine
from rasterio.warp import Resampling, reproject, transform_bounds

import forestmass
from sample_data.landscape import write

RASTERS = ("imagery", "dem", "layer", "mask")
GRIDS = {
    "degrees": ("EPSG:4326", 0.00025, -0.00025),
    "web mercator": ("EPSG:3857", 30, -30),
    "feet": ("+proj=utm +zone=47 +datum=WGS84 +units=us-ft", 90, -90),
    "oblong": ("EPSG:32647", 14, -33),
    "south-up": ("EPSG:32647", 30, 30),
}


def regridded(path, folder, crs, width, height):
    """The raster as GDAL warps it."""
    with rasterio.open(path) as file:
        west, south, east, north = transform_bounds(file.crs, crs, *file.bounds)
        transform = Affine(width, 0, west, 0, height, north if height < 0 else south)
        shape = file.count, round((north - south) / abs(height)), round((east - west) / width)
        values = np.empty(shape, "float32")
        reproject(
            file.read().astype("float32"),
            values,
            src_transform=file.transform,
            src_crs=file.crs,
            dst_transform=transform,
            dst_crs=crs,
            dst_nodata=-9999,
            resampling=Resampling.nearest if path.stem == "mask" else Resampling.cubic,
        )
    return write(folder / path.name, values, transform, crs, -9999)


def mapped(folder, options):
    summary = forestmass.run(out=folder / "out", map_only=True, **options)
    return summary, forestmass.sample(out=folder / "plots.csv", plot_size="90x90", **options)["slope"]


@pytest.fixture(scope="module")
def in_utm(survey, tmp_path_factory):
    return mapped(tmp_path_factory.mktemp("utm"), survey)


@pytest.mark.parametrize("keys", [RASTERS, RASTERS[1:]], ids=["all", "all but the imagery"])
@pytest.mark.parametrize("form", GRIDS)
def test_the_total_and_slopes_are_those_of_utm(survey, in_utm, tmp_path, form, keys):
    moved = {key: regridded(survey[key], tmp_path, *GRIDS[form]) for key in keys}
    summary, slopes = mapped(tmp_path, survey | moved | {"dem_unit": "m"})
    # Regridding moves the edge of so small a scene by up to 1% of its area.
    assert summary["area_ha"]["region"] == pytest.approx(90 * 90 * 0.09, rel=0.01)
    assert summary["map_mean"] == pytest.approx(in_utm[0]["map_mean"], rel=0.003)
    assert summary["map_total"] == pytest.approx(in_utm[0]["map_total"], rel=0.012)
    errors = np.abs(slopes - in_utm[1])  # the surface has creases, which resampling rounds off
    assert np.isfinite(errors).sum() > 55 and np.nanmean(errors) < 0.3 and np.nanmax(errors) < 1.5


def test_crs_and_resolution_set_the_grid_and_keep_the_total(survey, in_utm, tmp_path):
    summary = forestmass.run(out=tmp_path, map_only=True, crs="EPSG:4542", resolution=20, **survey)
    with rasterio.open(tmp_path / "biomass.tif") as file:
        assert (file.crs.to_epsg(), file.res) == (4542, (20, 20))
    assert summary["map_total"] == pytest.approx(in_utm[0]["map_total"], rel=0.01)


def test_a_declared_void_in_the_dem_is_counted_as_no_data(survey, changed, tmp_path):
    def void(values):
        values[:, 40:50, 40:50] = -32768
        return values

    options = survey | {"dem": changed("dem", void, nodata=-32768), "mask": None, "all_land": True}
    summary = forestmass.run(out=tmp_path / "out", map_only=True, **options)
    assert summary["area_ha"]["no_data"] == pytest.approx(9, rel=0.001)
