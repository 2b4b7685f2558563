import numpy as np
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import geometry_mask
from rasterio.windows import Window

from forestmass_tiles.grid.shapes import Shapes

WINDOW = Window(4, 8, 16, 12)


def polygons(seed, whole=False):
    """Ragged, holed and multi-part, some far larger than the window and some smaller than a pixel."""
    rng = np.random.default_rng(seed)
    shapes = []
    for size in (0.3, 3, 10, 40):
        points = rng.uniform(6, 18, 2) + size * rng.uniform(-1, 1, (7, 2))
        shape = shapely.make_valid(
            shapely.Polygon(points.round() if whole else points), method="structure", keep_collapsed=False
        )
        shapes.append(shape - shapely.Point(12, 14).buffer(1.7))
    return np.array([*shapes, shapely.box(0, 10, 12, 15), shapely.box(-5, -5, 50, 50)])


def shares(shape, stride=1):
    cols, rows = np.meshgrid(np.arange(4, 20, stride), np.arange(8, 20, stride))
    return (
        shapely.area(shapely.intersection(shape, shapely.box(cols, rows, cols + stride, rows + stride)))
        / stride**2
    )


@given(st.integers(0, 10_000), st.booleans(), st.sampled_from([1, 4]))
def test_sums_weight_each_pixel_by_its_share_in_the_polygon(seed, whole, stride):
    shapes = polygons(seed, whole)
    field = np.random.default_rng(seed).uniform(size=(12 // stride, 16 // stride))
    cut = Shapes.of(shapes).cut(WINDOW, np.arange(len(shapes)), stride)
    expected = [shares(shape, stride) for shape in shapes]
    np.testing.assert_allclose(cut.sums([field])[0], [(share * field).sum() for share in expected], atol=1e-8)
    np.testing.assert_allclose(cut.cover(), sum(expected), atol=1e-8)


@given(st.integers(0, 10_000))
def test_centres_inside_are_those_that_gdal_burns(seed):
    shapes = polygons(seed)[:4]
    expected = geometry_mask(
        [s for s in shapes if not s.is_empty], (12, 16), Affine.translation(4, 8), invert=True
    )
    np.testing.assert_array_equal(Shapes.of(shapes).inside(WINDOW), expected)


def test_a_window_with_no_polygon_is_empty():
    shapes = Shapes.of(np.array([shapely.box(100, 100, 101, 101), shapely.Polygon()]))
    assert not shapes.inside(WINDOW).any()
    assert not shapes.cut(WINDOW).cover().any()


def test_what_clipping_leaves_of_a_polygon_counts_by_its_area_alone():
    line, square = shapely.LineString([(6, 9), (9, 15)]), shapely.box(5, 9, 7, 12, ccw=False)
    shapes = Shapes.of(np.array([line, None, square, shapely.GeometryCollection([square, line])]))
    sums = shapes.cut(WINDOW, np.arange(4)).sums([np.ones((12, 16))])
    np.testing.assert_allclose(sums, [[0, 0, 6, 6]], atol=1e-9)
