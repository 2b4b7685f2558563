"""The figures are measured as a reader would, with a ruler, on synthetic rasters."""

from io import BytesIO

import numpy as np
import pytest
import rasterio
from affine import Affine
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from pyproj import CRS, Geod

from forestmass.notices import wording
from forestmass.report.map_figures import map_figure
from forestmass.report.map_sheet import PAD, MapFrame
from forestmass.report.model_figures import error_by_class, model_figures
from forestmass.report.plot_list import PlotList
from forestmass.report.sketch import can_draw
from forestmass.report.styles import DIVERGING, GREENS, LARGE, MapFigure, NamedClasses, Ramp
from forestmass.report.words import Words
from forestmass_tiles.grid import LONLAT, Grid
from report_page import HOSTILE

UTM = Grid(CRS(32647).to_wkt(), Affine(30, 0, 500_000, 0, -30, 2_500_000), 300, 200)
DEGREES = Grid(CRS(4326).to_wkt(), Affine(0.001, 0, 20, 0, -0.001, 60.1), 200, 200)


def write(path, grid, pixels):
    profile = {"width": grid.width, "height": grid.height, "crs": grid.crs, "transform": grid.transform}
    with rasterio.open(path, "w", count=1, dtype=pixels.dtype, **profile) as file:
        file.write(pixels, 1)


def draw(folder, grid, values, flags=0, plots=None, style=None):
    write(folder / "biomass.tif", grid, np.full((grid.height, grid.width), values, np.float32))
    write(folder / "flags.tif", grid, np.full((grid.height, grid.width), flags, np.uint8))
    figure = MapFigure("biomass", style or Ramp("biomass", "t/ha"), plots)
    return imread(
        BytesIO(
            map_figure(
                {path.stem: path for path in folder.glob("*.tif")}, figure, grid, [grid.window], Words("en")
            )
        )
    )[..., :3]


@pytest.mark.parametrize(
    "grid",
    [
        UTM,
        Grid(CRS(32760).to_wkt(), Affine(30, 0, 815_000, 0, -30, 8_140_000), 300, 200),
        Grid(DEGREES.crs, Affine(0.001, 0, 179.9, 0, -0.001 / 0.99331, 0.1), 300, 200),
    ],
    ids=["plain", "metres across the antimeridian", "degrees across the antimeridian"],
)
def test_values_and_plots_are_drawn_where_they_lie_and_far_plots_move_nothing(tmp_path, grid):
    values = np.zeros((200, 300))
    values[:100, :100] = 100
    lon, lat = grid.world([240, 9000], [50, -4000], LONLAT)
    plots = PlotList(["near", "far"], (lon + 180) % 360 - 180, lat, np.zeros(2), ["", ""], ["sample"] * 2)
    image = draw(tmp_path, grid, values, plots=plots)
    inside, dots = image[PAD + 2 : PAD + LARGE * 2 // 3 - 2, PAD + 2 : PAD + LARGE - 2], LARGE / 300
    assert inside[20, 20] == pytest.approx(to_rgb(GREENS[-1]))
    assert inside[-20, 20] == pytest.approx(to_rgb(GREENS[0]))
    white = np.argwhere(inside.min(axis=2) == 1).mean(axis=0) + 2.5
    assert white == pytest.approx([50 * dots, 240 * dots], abs=1)


def test_a_diverging_ramp_is_centred_on_zero_and_classes_have_their_colours(tmp_path):
    values, dots = np.repeat([-60, 0, 30], 100), PAD + LARGE // 6 * np.array([1, 3, 5])
    image = draw(tmp_path, UTM, values, style=Ramp("change", "t/ha", DIVERGING))
    np.testing.assert_allclose(image[50, dots], [to_rgb(DIVERGING[k]) for k in (0, 2, 3)], atol=0.02)
    style = NamedClasses("", {0: ("none", "#ff0000"), 30: ("gain", "#0000ff")})
    image = draw(tmp_path, UTM, values.clip(0), flags=np.repeat([20, 0, 0], 100), style=style)
    np.testing.assert_allclose(image[50, dots], [to_rgb("#7f93b5"), (1, 0, 0), (0, 0, 1)], atol=0.01)


def test_a_grid_in_degrees_keeps_its_shape_and_the_scale_bar_is_true(tmp_path):
    geod = Geod(ellps="WGS84")
    across, down = geod.inv(20, 60, 20.2, 60)[2], geod.inv(20, 59.9, 20, 60.1)[2]
    frame = MapFrame.fit(DEGREES, DEGREES.window, LARGE)
    assert frame.width / frame.height == pytest.approx(across / down, rel=0.005)
    bar = draw(tmp_path, DEGREES, 80)[PAD + LARGE + 28, PAD + 55 :]
    black_dots = (bar[:100].max(axis=1) < 0.6).sum()
    assert black_dots * down / LARGE == pytest.approx(2500, rel=0.03)  # half of a bar of 5 km


def test_the_arrow_points_to_true_north(tmp_path):
    polar = Grid(
        CRS(3995).to_wkt(), Affine(30, 0, 2_000_000, 0, -30, 3000), 300, 200
    )  # the pole is to the left
    image = draw(tmp_path, polar, 80)
    arrow = image[PAD + LARGE * 2 // 3 + 5 :, : PAD + 24].max(axis=2) < 0.5
    heights = arrow.sum(axis=0)[arrow.any(axis=0)]
    assert len(heights) > heights.max() > 3 * heights[0]


def test_a_large_map_is_read_from_an_overview(tmp_path):
    grid = Grid(UTM.crs, UTM.transform, 1600, 1600)
    write(tmp_path / "map.tif", grid, np.full((1600, 1600), 7, np.uint8))
    with rasterio.open(tmp_path / "map.tif", "r+") as file:
        file.build_overviews([4, 8, 16])
        file.write(np.zeros((1, 1600, 1600), np.uint8))
    np.testing.assert_array_equal(
        MapFrame.fit(grid, grid.window, 500).read(tmp_path / "map.tif"), np.full((1, 500, 500), 7)
    )


@pytest.mark.parametrize("size", [(1, 1), (3000, 1), (1, 3000)])
def test_slivers_and_maps_with_nothing_to_show_are_drawn(tmp_path, size):
    image = draw(tmp_path, Grid(UTM.crs, UTM.transform, *size), -9999, flags=20)
    assert (image.max(axis=2) == 0).any()


def test_classes_by_hand():
    found = error_by_class([0, 10, 60, 300], [3, 14, 60, 250])
    assert [[row[key] for key in ("low", "high", "n", "bias", "rmse")] for row in found] == [
        [0, 50, 2, 3.5, 12.5**0.5],
        [50, 100, 1, 0, 0],
        [250, 300, 1, -50, 50],
    ]


def test_points_and_bars_stand_at_their_ticks():
    training = {
        "observed": [0, 100, 300],
        "predicted": [0, 200, 300],
        "diagnostics": {"importance": {"a": 2, "b": 6}},
    }
    figures = {name: imread(BytesIO(png)) for name, png in model_figures(training, "m", Words("en")).items()}

    def ticks(image):
        """The columns and rows of the black marks just outside the axes."""
        black = image.max(axis=2) == 0
        foot, left = black.sum(axis=1).argmax(), black.sum(axis=0).argmax()
        return np.flatnonzero(black[foot + 3]), np.flatnonzero(black[:, left - 3])[::-1]

    def blue(image):
        return image[..., 2] - image[..., 0] > 0.3

    (cols, rows), dots = ticks(figures["accuracy"]), blue(figures["accuracy"])
    assert len(cols) == len(rows) == 4  # 0, 100, 200 and 300
    assert np.argwhere(dots)[:, 0].mean() == pytest.approx(rows[[0, 1, 3]].mean(), abs=1.5)
    assert dots[rows[1], cols[2]] and not dots[rows[2], cols[1]]
    cols, bars = ticks(figures["importance"])[0], blue(figures["importance"])
    assert len(cols) == 4  # 0, 2, 4 and 6
    assert [np.flatnonzero(row)[-1] for row in bars[bars.any(axis=1)][[0, -1]]] == [cols[3], cols[1]]


def test_the_fonts_have_every_letter_of_the_figures_own_words():
    texts = [
        text
        for file in ("figure", "reasons", "label", "qgis")
        for both in wording(file).values()
        for text in both
    ]
    assert [text for text in [*texts, "≤ ≥ − … ° ² ₂"] if not can_draw(text)] == []


def test_5000_plots_and_500_predictors_with_awkward_names_fit_the_figures():
    observed = np.random.default_rng(0).gamma(4, 30, 5000)
    importance = {f"{HOSTILE}雷达{k}": k for k in range(500)}
    training = {"observed": observed, "predicted": observed / 2, "diagnostics": {"importance": importance}}
    figures = [imread(BytesIO(png)) for png in model_figures(training, HOSTILE, Words("zh")).values()]
    assert len(figures) == 3
    assert all(len(image) < 500 and image[:, [0, -1]].min() == 1 for image in figures)
