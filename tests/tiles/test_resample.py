import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer
from rasterio.windows import Window

from forestmass_tiles.grid import Grid, resample

GRID = Grid("EPSG:32647", Affine(30, 0, 700_005, 0, -30, 2_520_015), 200, 150)


def degrees(seconds):
    size = round(360 / seconds)
    return Grid("EPSG:4326", Affine(seconds / 3600, 0, 100.93, 0, -seconds / 3600, 22.8), size, size)


def reader(source, function):
    def read(window):
        rows, cols = np.mgrid[
            window.row_off : window.row_off + window.height, window.col_off : window.col_off + window.width
        ]
        return np.where(source.holds(cols, rows), function(cols + 0.5, rows + 0.5), np.nan).astype("float32")[
            None
        ]

    return read


def exact_positions(source):
    rows, cols = np.mgrid[:150, :200] + 0.5
    return ~source.transform @ Transformer.from_crs(GRID.crs, 4326, always_xy=True).transform(
        *(GRID.transform @ (cols, rows))
    )


@pytest.mark.parametrize("seconds", [0.3, 1, 3])
def test_a_plane_is_reproduced_from_any_resolution(seconds):
    source = degrees(seconds)

    def plane(cols, rows):
        return seconds * (3 * cols - 2 * rows)

    result = resample.smooth(reader(source, plane), source, GRID, GRID.window)[0]
    np.testing.assert_allclose(result, plane(*exact_positions(source)), atol=0.02)


def test_a_finer_source_is_averaged_and_not_sampled():
    source = Grid(GRID.crs, GRID.transform @ Affine.scale(1 / 3), 600, 450)
    stripes = reader(source, lambda cols, rows: 9.0 * (cols // 1 % 3 == 1))
    np.testing.assert_allclose(resample.smooth(stripes, source, GRID, GRID.window), 3)


def test_nearest_takes_the_pixel_that_proj_names():
    source = degrees(1)
    found = resample.nearest(source, GRID, GRID.window)(
        reader(source, lambda cols, rows: cols // 1 + rows // 1 * 1000)
    )[0]
    cols, rows = exact_positions(source)
    clear_cut = (abs(cols - cols.round()) > 0.01) & (abs(rows - rows.round()) > 0.01)
    np.testing.assert_array_equal(found[clear_cut], (cols // 1 + rows // 1 * 1000)[clear_cut])


@given(st.integers(-70, 190), st.integers(-70, 140), st.integers(1, 90), st.integers(1, 90))
def test_a_pixel_has_the_same_bits_in_any_window(col, row, width, height):
    source = degrees(1)
    read = reader(source, lambda cols, rows: 1500 + 300 * np.sin(cols / 3) * np.cos(rows / 5))
    whole = resample.smooth(read, source, GRID, Window(-70, -70, 360, 310))
    part = resample.smooth(read, source, GRID, Window(col, row, width, height))
    np.testing.assert_array_equal(part, whole[:, row + 70 : row + 70 + height, col + 70 : col + 70 + width])


def test_values_end_where_the_source_does():
    source = Grid("EPSG:4326", degrees(3).transform, 50, 50)
    result = resample.smooth(reader(source, lambda cols, rows: 7.0), source, GRID, GRID.window)[0]
    cols, rows = exact_positions(source)
    assert (result[(cols < 49.99) & (rows < 49.99)] == 7).all()
    assert np.isnan(result[(cols > 50.01) | (rows > 50.01)]).all()


def test_reading_in_parts_changes_nothing(monkeypatch):
    source = degrees(0.4)
    read = reader(source, lambda cols, rows: np.sin(cols) + rows)

    def both():
        return resample.smooth(read, source, GRID, GRID.window), resample.nearest(source, GRID, GRID.window)(
            read
        )

    expected = both()
    monkeypatch.setattr(resample, "MAX_SOURCE_PIXELS", 9000)
    np.testing.assert_array_equal(both(), expected)
