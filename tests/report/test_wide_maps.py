"""Maps of synthetic forests that are specks of a grid of 20 billion pixels."""

import shutil
from io import BytesIO

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from matplotlib.image import imread
from rasterio.enums import Resampling
from rasterio.windows import Window

import forestmass
from far_forests import EAST, WEST, build
from forestmass.report import map_zones
from forestmass.report.map_parts import panels
from forestmass.report.map_sheet import PAD, Legend, MapFrame, Panel
from forestmass.report.sketch import Sketch
from forestmass_tiles.grid import Grid
from report_page import Page

HUGE = Grid("EPSG:6933", Affine(10, 0, 0, 0, -10, 0), 400_000, 400_000)


def spied(patch, owner, method):
    """The arguments of each call from now on."""
    calls, original = [], getattr(owner, method)
    patch.setattr(owner, method, lambda *given, **more: calls.append(given) or original(*given, **more))
    return calls


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    """The run's folder, and the labels and captions of its maps."""
    folder = tmp_path_factory.mktemp("far")
    options = build(folder)
    with pytest.MonkeyPatch.context() as patch:
        labels, texts = spied(patch, Panel, "label"), spied(patch, Sketch, "text")
        forestmass.run(**options, zones=options["region"], out=folder / "out")
    return folder / "out", labels, {given[3] for given in texts}


def test_each_forest_fills_a_panel_with_its_name_place_and_scale(far):
    out, labels, texts = far
    for forest, (panel, place, name, _) in zip((WEST, EAST), labels, strict=True):
        centre = forest.outline().centroid
        assert name == forest.name
        assert forest.outline().contains(shapely.Point(panel.frame.dots.world(*place, "EPSG:4326")))
        assert {f"{centre.y:.1f}°N {centre.x:.1f}°E", "1 km"} <= texts
        image = imread(BytesIO((out / "figures" / "map.png").read_bytes()))
        _, green, blue = image[5 * PAD :][: panel.frame.height, panel.left :][:, : panel.frame.width].T
        assert (green > blue + 0.05).mean() > 0.45


def test_the_page_names_the_vrts_and_the_projection(far):
    text = Page(far[0]).text
    assert "biomass.vrt: WGS 84 / Lambert azimuthal equal-area" in text["map"]
    assert "uncertainty.vrt" in text["uncertainty"] and "flags.vrt" in text["applicability"]


@pytest.mark.parametrize("name", ["biomass.vrt", "interval_width.vrt"])
def test_the_whole_grid_is_drawn_without_its_sheets(far, tmp_path, name):
    out = shutil.copytree(far[0], tmp_path / "out", ignore=shutil.ignore_patterns("sheet-*"))
    with rasterio.open(out / name) as file:
        grid = Grid(file.crs.to_wkt(), file.transform, file.width, file.height)
    values = MapFrame.fit(grid, grid.window, 1200).read(out / name).filled(np.nan)
    assert 0 < np.isfinite(values).sum() < 20


@pytest.mark.parametrize(
    ("corners", "side", "count"),
    [
        ([(0, 0)], 400_000, 1),
        ([(0, 0), (250_000, 250_000)], 150_000, 1),  # near enough for one map
        ([(0, 0), (399_000, 0)], 1000, 2),
        ([(0, 0), (1100, 0), (399_000, 0), (399_000, 1100)], 1000, 2),  # neighbours stay together
        ([(x, y) for x in (0, 200_000, 399_000) for y in (0, 200_000, 399_000)], 1000, 9),
        ([(x, y) for x in range(0, 400_000, 40_000) for y in range(0, 400_000, 40_000)], 1000, 1),
        ([(0, 0), (399_000, 0), (900_000, 0), (np.inf, np.inf)], 1000, 2),  # two lie off the grid
    ],
)
def test_panels_hold_every_part_on_the_grid(corners, side, count):
    boxes = np.hstack([corners, np.add(corners, side)])
    found = panels(HUGE, boxes)
    assert len(found) == count
    for left, top, right, bottom in boxes[boxes[:, 0] < HUGE.width]:
        assert any(
            col <= left and row <= top and right <= col + width and bottom <= row + height
            for col, row, width, height in map(Window.flatten, found)
        )


@pytest.mark.parametrize("has_overviews", [True, False])
def test_a_huge_raster_of_zones_is_outlined_from_its_overviews_or_not_at_all(
    tmp_path, monkeypatch, has_overviews
):
    profile = {"width": 2600, "height": 2600, "count": 1, "crs": WEST.crs, "transform": WEST.origin}
    for name, values in ("zones", np.repeat([1, 2], 1300)), ("map", np.arange(2600) // 20):
        with rasterio.open(
            tmp_path / f"{name}.tif",
            "w",
            "COG",
            dtype="uint8",
            **profile,
            overviews="AUTO" if has_overviews else "NONE",
            resampling=Resampling.nearest.name,
        ) as file:
            file.write(np.broadcast_to(values, (1, 2600, 2600)).astype("uint8"))
    cols = np.arange(50, 2600, 100)
    points = geopandas.points_from_xy(*(WEST.origin @ (cols, cols)), crs=WEST.crs)
    plots = geopandas.GeoDataFrame({"biomass_t_ha": cols // 20 + cols % 7}, geometry=points)
    monkeypatch.setattr(map_zones, "MAX_READ", 2600**2 // 2)
    labels, entries = spied(monkeypatch, Panel, "label"), spied(monkeypatch, Legend, "entry")
    forestmass.assess(
        tmp_path / "map.tif", map_unit="t/ha", plots=plots, zones=tmp_path / "zones.tif", out=tmp_path / "out"
    )
    assert [name for _, _, name, _ in labels] == ["1", "2"] * has_overviews
    assert ("Zones too fine to draw" in [text for _, text in entries]) != has_overviews
