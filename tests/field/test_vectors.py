import zipfile

import geopandas
import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import CRS

from forestmass.errors import InputError
from forestmass.field.datum import resolve_crs
from forestmass.field.vectors import Polygons, read_polygons, write_polygons
from forestmass.tables import layers, read_table

pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided")
SQUARES = [shapely.box(100, 22, 101, 23), shapely.box(101, 22, 103, 23)]
NAMES = ["思茅区", "宁洱县"]


def save(path, shapes=SQUARES, crs=4326, columns=None, **options):
    options |= {".kml": {"driver": "KML"}, ".fgb": {"SPATIAL_INDEX": "NO"}}.get(path.suffix, {})
    geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=crs).to_file(path, **options)
    return path


def read(path, **options):
    return read_polygons(path, crs_flag="--region-crs", **options)


def pack(archive, folder, inside):
    with zipfile.ZipFile(archive, "w") as packed:
        for file in folder.glob("a.*"):
            packed.write(file, inside + file.suffix)
    return archive


def assert_squares(polygons):
    assert shapely.area(polygons.geometry).tolist() == [1, 2]
    assert polygons.labels == NAMES
    assert polygons.crs.equals(4326, ignore_axis_order=True)


@pytest.mark.parametrize("suffix", [".shp", ".gpkg", ".geojson", ".kml", ".fgb"])
def test_formats(tmp_path, suffix):
    assert_squares(read(save(tmp_path / f"林 区{suffix}", columns={"name": NAMES})))


def test_kmz_with_folders(tmp_path):
    ring = "<LinearRing><coordinates>{}</coordinates></LinearRing>"
    ring = f"<Polygon><outerBoundaryIs>{ring}</outerBoundaryIs></Polygon>"
    folders = "".join(
        f"<Folder><name>{number}</name><Placemark><name>{name}</name>"
        + ring.format(" ".join(f"{x},{y},0" for x, y in square.exterior.coords))
        + "</Placemark></Folder>"
        for number, (name, square) in enumerate(zip(NAMES, SQUARES, strict=True))
    )
    (tmp_path / "a.kml").write_text(
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>', "utf-8"
    )
    assert_squares(read(pack(tmp_path / "b.kmz", tmp_path, "doc")))


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
@pytest.mark.parametrize("inside", [None, "边界/林区", "../escaped"])
def test_shapefile_with_no_code_page(tmp_path, encoding, inside):
    path = save(tmp_path / "a.shp", columns={"名称": NAMES}, encoding=encoding)
    path.with_suffix(".cpg").unlink()
    path = pack(tmp_path / "b.zip", tmp_path, inside) if inside else path
    assert_squares(read(path))
    assert read_table(path).columns() == {"名称": NAMES}
    assert not list(tmp_path.parent.glob("escaped*"))


def test_invalid_multipart_and_3d(tmp_path, caplog):
    bow_tie = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
    overlapping = shapely.MultiPolygon([shapely.box(0, 0, 2, 2), shapely.box(1, 1, 3, 3)])
    mixed = shapely.GeometryCollection([shapely.Point(0, 0), SQUARES[0]])
    shapes = [bow_tie, overlapping, shapely.force_3d(SQUARES[1], 900), None, mixed, shapely.Point(1, 1)]
    polygons = read(save(tmp_path / "a.geojson", shapes))
    assert shapely.area(polygons.geometry).tolist() == [2, 7, 2, 1]
    assert shapely.is_valid(polygons.geometry).all() and not shapely.has_z(polygons.geometry).any()
    assert polygons.labels == ["1", "2", "3", "5"]
    assert "2 of 6 features have no area" in caplog.text


def test_layers(tmp_path):
    path = save(tmp_path / "a.gpkg", columns={"name": NAMES}, layer="zones")
    save(path, [shapely.Point(100, 22)], layer="plots")
    assert_squares(read(path))
    assert len(read_table(path, sheet="plots")) == 1
    save(path, layer="more")
    with pytest.raises(InputError, match=r"several layers \(zones, more\)"):
        read(path)


@pytest.mark.parametrize("suffix", [".shp", ".gpkg"])
def test_no_crs(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}", crs=None)
    with pytest.raises(InputError, match=r"does not say what CRS.*--region-crs EPSG:4326"):
        read(path)
    assert read(path, crs="4490").crs.to_epsg() == 4490


def test_prefix_and_longitude_follow_the_crs(tmp_path):
    zone = save(tmp_path / "a.gpkg", [shapely.box(34_394_000, 2_520_000, 34_395_000, 2_521_000)], 4543)
    assert read(zone).geometry[0].bounds == (394_000, 2_520_000, 395_000, 2_521_000)
    assert read(save(tmp_path / "b.gpkg", [shapely.box(288, 44, 289, 45)])).geometry[0].bounds == (
        -72,
        44,
        -71,
        45,
    )


@pytest.mark.parametrize(
    ("shapes", "crs", "message"),
    [
        (
            [shapely.box(700_000, 2_520_000, 701_000, 2_521_000)],
            4326,
            "cannot be in WGS 84. Set --region-crs",
        ),
        (SQUARES, 32647, "look like degrees"),
        ([shapely.box(22, 100, 23, 101)], 4326, "swapped"),
        ([*SQUARES, shapely.box(100, 22, 101, 230)], 4326, "feature 3 has a vertex"),
        (SQUARES, 4610, "--datum-shift"),
        ([shapely.Point(100, 22)], 4326, "no polygons"),
        ([], 4326, "no features"),
    ],
)
def test_unusable_shapes(tmp_path, shapes, crs, message):
    with pytest.raises(InputError, match=message):
        read(save(tmp_path / "a.gpkg", shapes, crs))


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.geojson", "a.kml"])
def test_truncated(tmp_path, name):
    path = save(tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=r"cut short|cannot be read"):
        read(path)


def test_missing_index(tmp_path):
    save(tmp_path / "a.shp").with_suffix(".shx").unlink()
    with pytest.raises(InputError, match="shx is missing"):
        read(tmp_path / "a.shp")


def test_feature_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "MAX_FEATURES", 1)
    with pytest.raises(InputError, match="2 features, over the limit of 1"):
        read(save(tmp_path / "a.gpkg"))


def test_labels_from_a_field(tmp_path):
    path = save(tmp_path / "a.gpkg", columns={"name": NAMES, "Code": [7, 8], "gap": ["a", None]})
    assert read(path, field="code").labels == ["7", "8"]
    with pytest.raises(InputError, match=r"row 2, column 'gap'.*empty"):
        read(path, field="gap")


def test_writing(tmp_path):
    polygons = read(save(tmp_path / "a.gpkg"))
    write_polygons(
        tmp_path / "b.gpkg",
        polygons,
        {"name": NAMES, "total": np.array([1.5, np.nan]), "se": [None, 2.0], "fid": ["a", "a"]},
    )
    assert_squares(read(tmp_path / "b.gpkg"))
    written = geopandas.read_file(tmp_path / "b.gpkg")
    np.testing.assert_array_equal(written[["total", "se"]].to_numpy(), [[1.5, np.nan], [np.nan, 2]])


def test_a_dbf_alone_is_a_table(tmp_path):
    save(tmp_path / "a.shp", columns={"名称": NAMES}, encoding="gbk")
    assert read_table((tmp_path / "a.dbf").rename(tmp_path / "b.dbf")).text("名称") == NAMES


@pytest.mark.parametrize("code", ["EPSG:4610", "EPSG:2358"])
def test_written_polygons_keep_a_bound_datum_shift(tmp_path, code):
    crs = resolve_crs(code, "zones", "10,20,100")
    write_polygons(
        tmp_path / "z.gpkg", Polygons(tmp_path, np.array([shapely.box(0, 0, 1, 1)]), crs, ["a"]), {}
    )
    assert CRS(pyogrio.read_info(tmp_path / "z.gpkg")["crs"]).coordinate_operation.towgs84[:3] == [
        10,
        20,
        100,
    ]
