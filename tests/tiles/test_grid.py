import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.windows import Window

from forestmass_tiles.grid import Grid
from forestmass_tiles.grid.ground import area_ha
from forestmass_tiles.write.blocks import legal_tile_size

UTM = Grid("EPSG:32647", Affine(30, 0, 499_985, 0, -30, 2_520_015), 300, 300)


@given(st.integers(1, 1500), st.integers(1, 1500), st.integers(1, 2000))
def test_tiles_hold_every_pixel_once(width, height, size):
    seen = np.zeros((height, width), int)
    for window in Grid(UTM.crs, UTM.transform, width, height).tiles(legal_tile_size(size)):
        assert window.col_off + window.width <= width and window.row_off + window.height <= height
        seen[window.toslices()] += 1
    assert (seen == 1).all()


def test_a_pixel_on_the_central_meridian_is_larger_by_the_scale_factor():
    assert area_ha(UTM, Window(0, 0, 1, 1)).item() == pytest.approx(0.09 / 0.9996**2, rel=1e-6)


def test_a_degree_square_has_its_ellipsoidal_area():
    def from_equator(latitude):  # per radian of longitude, on WGS 84
        e, b, s = 0.0818191908426, 6_356_752.314245, np.sin(np.radians(latitude))
        return b**2 / 2 * (s / (1 - (e * s) ** 2) + np.arctanh(e * s) / e)

    grid = Grid("EPSG:4326", Affine(0.001, 0, 100, 0, -0.001, 23), 1000, 1000)
    expected = (from_equator(23) - from_equator(22)) * np.radians(1) / 1e4
    assert area_ha(grid, grid.window).sum(dtype=float) == pytest.approx(expected, rel=1e-6)


def test_an_equal_area_projection_keeps_its_nominal_area_despite_shear():
    grid = Grid("ESRI:54008", Affine(30, 0, 10_300_000, 0, -30, 2_520_000), 100, 100)
    np.testing.assert_allclose(area_ha(grid, grid.window), 0.09, rtol=1e-5)


def test_a_south_up_grid_is_turned_over_the_same_ground():
    flipped = Grid(UTM.crs, Affine(30, 0, 499_985, 0, 30, 2_511_015), 300, 300)
    assert flipped.north_up() == UTM
