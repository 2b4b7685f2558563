import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import forestmass
import outputs
from forestmass import InputError
from sample_data import landscape
from sample_data.landscape import CRS, ORIGIN


@pytest.fixture
def sample(tmp_path):
    """Samples a layer whose value is 100 x row + column, with a hole at row 5, column 5."""
    values = (100 * np.arange(20)[:, None] + np.arange(20)).astype("float32")
    values[5, 5] = np.nan
    layer = landscape.write(tmp_path / "v.tif", values, ORIGIN)

    def call(places=None, **options):
        if places:
            easting, northing = ORIGIN @ np.array(places, float).T
            pd.DataFrame({"easting": easting, "northing": northing, "biomass": 1}).to_csv(
                tmp_path / "p.csv", index=False
            )
            options |= {"plots": tmp_path / "p.csv", "plots_crs": CRS}
        forestmass.sample(layer=layer, out=tmp_path / "s.csv", **options)
        return outputs.table(tmp_path / "s.csv")

    return call


def test_a_point_takes_its_pixel_and_zero_is_a_value(sample):
    assert sample([(0.01, 0.99), (3.99, 2.01)]).v.tolist() == [0, 203]


def test_a_plot_is_weighted_by_area(sample):
    # 20 m across, centred 5 m into column 3: a quarter lies in column 2. 30 m down: 0.8 lies in row 2.
    assert sample([(3 + 5 / 30, 2.7)], plot_size="20x30").v.item() == pytest.approx(202.75 + 20, abs=0.02)


def test_a_polygon_is_weighted_by_area(sample, tmp_path):
    triangle = shapely.Polygon([ORIGIN @ corner for corner in [(2, 2), (4, 2), (2, 4)]])
    gpd.GeoDataFrame({"biomass": [1]}, geometry=[triangle], crs=CRS).to_crs(4326).to_file(tmp_path / "p.gpkg")
    assert sample(plots=tmp_path / "p.gpkg").v.item() == pytest.approx(
        (202 + 203 / 2 + 302 / 2) / 2, abs=0.01
    )


def test_a_plot_counts_while_half_of_it_is_seen(sample):
    table = sample([(4.9, 5.5), (5.1, 5.5)], plot_size="20x20")
    assert table.v[0] == 504 and np.isnan(table.v[1])


def test_excluded_plots_are_listed_with_their_reason_and_no_value(forest, tmp_path):
    qa = outputs.band(next(forest.glob("scenes/*/*QA_PIXEL.TIF")))
    clear, cloud = (np.argwhere(qa == value) for value in (landscape.QA_CLEAR, landscape.QA_CLOUD))
    mask = np.ones(qa.shape, "uint8")
    mask[tuple(clear[-1])] = 0
    rows, cols = (
        np.array(
            [clear[0], clear[9], clear[20], cloud[0], clear[-1], (0, 0), (300, 5000), (np.nan, np.nan)]
        ).T
        + 0.5
    )
    easting, northing = ORIGIN @ (cols, rows)
    pd.DataFrame(
        {"easting": easting, "northing": northing, "biomass_t_ha": [0, 5, None, 5, 5, 5, 5, 5]}
    ).to_csv(tmp_path / "p.csv", index=False)
    forestmass.sample(
        imagery=forest / "scenes",
        plots=tmp_path / "p.csv",
        plots_crs=CRS,
        out=tmp_path / "s.csv",
        mask=landscape.write(tmp_path / "m.tif", mask, ORIGIN),
    )
    table = outputs.table(tmp_path / "s.csv")
    assert table.excluded.fillna("").tolist() == [
        *("", "", "no measured value", "cloud", "masked out: not forest"),
        *("outside the imagery", "outside the imagery", "no coordinates"),
    ]
    assert table.nir.notna().tolist() == [True] * 3 + [False] * 5


def test_aspect_is_averaged_as_a_direction(tmp_path):
    rows, cols = np.indices((20, 20)) + 0.5
    dem = landscape.write(
        tmp_path / "dem.tif", (1000 + 9 * rows - 3 * abs(cols - 10)).astype("float32"), ORIGIN
    )
    pd.DataFrame([ORIGIN @ (10, 10.5)], columns=["easting", "northing"]).to_csv(
        tmp_path / "p.csv", index=False
    )
    found = forestmass.sample(
        dem=dem, plots=tmp_path / "p.csv", plots_crs=CRS, plot_size="60x30", out=tmp_path / "s.csv"
    )
    assert np.cos(np.radians(found["aspect"][0])) == pytest.approx(
        1
    )  # either side of north, not their mean of 180°


def test_swapped_coordinates_are_named(forest, forest_rasters, tmp_path):
    truth = outputs.band(forest / "truth.tif")
    rows, cols = np.argwhere(np.isfinite(truth))[::5000].T + 0.5
    pd.DataFrame(dict(zip("YX", ORIGIN @ (cols, rows), strict=True), biomass=rows)).to_csv(
        tmp_path / "p.csv", index=False
    )
    with pytest.raises(InputError, match="swapped"):
        forestmass.check(plots=tmp_path / "p.csv", plots_crs=CRS, **forest_rasters)
