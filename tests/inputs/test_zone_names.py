"""What synthetic zones are called where no field is given."""

import geopandas
import pytest
import shapely

import forestmass
from forestmass import InputError
from outputs import table
from sample_data import landscape

HALVES = [shapely.box(*landscape.ORIGIN @ (left, 90), *landscape.ORIGIN @ (left + 45, 0)) for left in (0, 45)]


@pytest.fixture
def names(survey, tmp_path):
    def names(columns, **options):
        geopandas.GeoDataFrame(columns, geometry=HALVES, crs=landscape.CRS).to_file(tmp_path / "z.shp")
        forestmass.run(**survey, zones=tmp_path / "z.shp", map_only=True, out=tmp_path / "out", **options)
        return table(tmp_path / "out/zones.csv")["zone"].astype(str).tolist()

    return names


@pytest.mark.parametrize(
    "others",
    [
        {},
        {"Id": [0, 0]},
        {"id": [1, 2]},
        {"OBJECTID": [1, 2], "Shape_Area": [3.14159, 2.71828], "STATE": ["a", "a"]},
    ],
)
def test_the_one_column_that_tells_them_apart_names_them(names, others):
    assert names(others | {"DISTRICT": [7, 4]}) == ["7", "4"]


def test_several_columns_are_asked_about(names):
    columns = {"DISTRICT": [2, 1], "OFFICE": ["west", "east"]}
    with pytest.raises(InputError, match=r"--zone-field to one of: DISTRICT \(2, 1\); OFFICE \(west, east\)"):
        names(columns)
    assert names(columns, zone_field="OFFICE") == ["west", "east"]


def test_a_missing_name_is_asked_about(names):
    with pytest.raises(InputError, match="--zone-field"):
        names({"name": ["west", ""]})
