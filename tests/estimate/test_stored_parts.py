import json
from dataclasses import asdict

import numpy as np
import pytest
from pydantic import TypeAdapter
from rasterio.transform import from_origin

from benchmarks.coverage.ground import fit_ridge
from forestmass.estimate.region_box import lies_elsewhere, region_box
from forestmass.model.calibration import Calibration
from forestmass_tiles.grid import Grid


@pytest.fixture
def stored(square):
    x, y, groups = square.x[::90], square.y[::90], np.arange(40)
    calibration = Calibration.of(fit_ridge(x, y, seed=0, groups=groups), x, y, groups)
    return json.loads(json.dumps(asdict(calibration), default=np.ndarray.tolist))


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("errors", "centre", [1, 2]),
        ("errors", "covariance", [[1, 0], [0, -1]]),
        ("errors", "residual_variance", float("nan")),
        ("errors", "df", 0),
        ("errors", "df", "many"),
        ("applicability", "plots", []),
        ("applicability", "radius", None),
        ("pixels", "base", -1),
    ],
)
def test_a_damaged_calibration_is_refused(stored, part, key, value):
    assert len(TypeAdapter(Calibration).validate_python(stored).errors.centre) == 1
    stored[part][key] = value
    with pytest.raises(ValueError, match="Calibration"):
        TypeAdapter(Calibration).validate_python(stored)


@pytest.mark.parametrize(("crs", "east_m"), [("EPSG:32647", 500_000), ("EPSG:32660", 800_000)])
def test_a_map_knows_how_far_it_lies_from_the_models_region_even_across_the_antimeridian(crs, east_m):
    def grid(shift_km=0, side_km=60):
        return Grid(crs, from_origin(east_m + 1000 * shift_km, 1_000_000, 1000, 1000), side_km, side_km)

    box = region_box(grid())
    assert 0.5 < box[2] - box[0] < 0.6 and box == tuple(np.round(box, 2))
    found = [
        lies_elsewhere(each, box) for each in (grid(), grid(1), grid(30), grid(100), grid(0, 50), grid(0, 30))
    ]
    assert found == pytest.approx([0, 0, 0.5, 1, 0, 0.5], abs=0.04)
