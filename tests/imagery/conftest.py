import pytest

from imagery import made


@pytest.fixture
def read(tmp_path_factory):
    """The six bands of reflectance that some imagery gives."""
    out = tmp_path_factory.mktemp("features") / "features.tif"
    return lambda imagery, **options: made.features(out, imagery, **options)[:6]


@pytest.fixture(scope="session")
def model(forest_run):
    """Trained on synthetic Landsat 8 surface reflectance of February, with a DEM."""
    return forest_run[0] / "model.json"
