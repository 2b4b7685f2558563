"""The grid of wide ground, and the terrain on it. All rasters are synthetic."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
from pyproj import CRS, Proj
from rasterio.transform import from_origin

import forestmass
from forestmass.field.region import Region
from forestmass.imagery.illumination import cosines
from forestmass.options.ground import GridOptions
from forestmass.predictors.terrain import Terrain
from forestmass.site.equal_area import NAME
from forestmass.site.grid import choose_grid, grid_over
from forestmass_tiles.grid import LONLAT, Grid, around, padded
from forestmass_tiles.grid.ground import ELLIPSOID
from outputs import band
from sample_data.landscape import write


def region(*boxes):
    return Region(Path("region"), shapely.union_all([shapely.box(*box) for box in boxes]), LONLAT)


def source(epsg, box, size=30):
    """A raster's grid around a box in degrees."""
    base = Grid(CRS(epsg).to_wkt(), from_origin(0, 0, size, size), 1, 1)
    return base.crop(around(*base.pixels(*shapely.get_coordinates(shapely.box(*box)).T, LONLAT)))


@pytest.mark.parametrize(
    ("epsg", "box", "name"),
    [
        (32647, (97, 22, 107.9, 25), "WGS 84 / UTM zone 47N"),
        (32647, (97, 22, 109, 26), f"{NAME} 24N 103E"),
        (32760, (170, -20, 188, -14), f"{NAME} 17S 179E"),
        (32633, (11, 78, 19, 79), "WGS 84 / UTM zone 33N"),  # three zones, and 185 km
        (5070, (-120, 30, -80, 45), "NAD83 / Conus Albers"),
        (3347, (-120, 50, -70, 60), "NAD83 / Statistics Canada Lambert"),
        (3857, (10, 50, 30, 60), f"{NAME} 55N 20E"),
    ],
)
def test_the_default_crs(epsg, box, name):
    grid = choose_grid(region(box), GridOptions(), [source(epsg, box)])
    assert CRS(grid.crs).name == name


def test_the_flags_win():
    ground, sources = region(box := (97, 22, 109, 26)), [source(4326, box, 0.00027)]
    assert choose_grid(ground, GridOptions(), sources).transform.a == 29
    assert CRS(choose_grid(ground, GridOptions(crs="EPSG:32648"), sources).crs).to_epsg() == 32648
    assert CRS(choose_grid(ground, GridOptions(resolution=0.01), sources).crs).is_geographic


def test_a_source_of_the_whole_world():
    world = Grid(CRS(LONLAT).to_wkt(), from_origin(-180, 90, 0.01, 0.01), 36000, 18000)
    assert CRS(choose_grid(region((80, 40, 100, 50)), GridOptions(), [world]).crs).name == f"{NAME} 45N 90E"
    assert choose_grid(None, GridOptions(), [world]) == world


def test_the_source_of_the_larger_forest_gives_the_pixel():
    small, large = (99, 24, 99.01, 24.01), (115, 37, 115.03, 37.03)
    sources = [source(32647, small, 30), source(32650, large, 10)]
    assert choose_grid(region(small, large), GridOptions(), sources).transform.a == 10


def test_a_country_from_plots_alone_has_few_pixels():
    grid = grid_over(region((80, 25, 120, 45)))
    assert CRS(grid.crs).name.startswith(NAME) and grid.width * grid.height < 150_000_000


def test_gdal_reads_the_crs_of_an_output(tmp_path):
    layer = write(tmp_path / "a.tif", np.ones((40, 200), "float32"), from_origin(90, 32, 0.1, 0.1), LONLAT)
    path = forestmass.write_features(layer=layer, out=tmp_path / "f.tif")
    with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.open(path) as file:
        assert file.crs.to_proj4().startswith("+proj=laea +lat_0=30 +lon_0=100 +x_0=0 +y_0=0 +datum=WGS84")
        assert CRS(file.crs.to_wkt()).name == f"{NAME} 30N 100E"
        hectares = np.isfinite(band(path)).sum() * np.prod(file.res) / 1e4
    true_m2 = ELLIPSOID.geometry_area_perimeter(shapely.box(90, 28, 110, 32).segmentize(0.1))[0]
    assert hectares == pytest.approx(true_m2 / 1e4, rel=0.005)


@pytest.mark.parametrize("lon", [22, 50, 78])
def test_a_slope_faces_the_same_way_all_over_a_country(lon):
    """A plane of 20° that faces a sun in the south-east. At either end, grid north is over 20° from true north."""
    box = (20, 55, 80, 65)
    grid = choose_grid(region(box), GridOptions(), [source(4326, box, 0.0003)])
    window = padded(around(*grid.pixels([lon], [60], LONLAT)), 3)
    rows, cols = np.mgrid[padded(window, 1).toslices()] + 0.5
    east, north = Proj(proj="aeqd", lon_0=lon, lat_0=60, datum="WGS84")(*grid.world(cols, rows, LONLAT))
    terrain = Terrain.of(np.tan(np.radians(20)) * (north - east) / 2**0.5, grid, window)
    assert np.degrees(np.arctan(np.hypot(terrain.east, terrain.north))) == pytest.approx(20, abs=0.01)
    assert np.degrees(np.arctan2(-terrain.east, -terrain.north)) == pytest.approx(135, abs=0.02)
    lit, _ = cosines((30, 135), grid, (terrain.east, terrain.north))
    assert lit == pytest.approx(np.cos(np.radians(60 - 20)), abs=1e-4)
