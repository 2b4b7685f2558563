import pytest
import rasterio

import forestmass


@pytest.fixture
def features(tmp_path):
    """The bands that `forestmass features` writes, by name, with NaN for nodata."""

    def features(**options):
        with rasterio.open(forestmass.write_features(out=tmp_path / "features.tif", **options)) as file:
            values = file.read(masked=True).astype(float).filled(float("nan"))
            return dict(zip(file.descriptions, values, strict=True))

    return features
