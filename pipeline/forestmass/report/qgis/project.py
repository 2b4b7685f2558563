"""A QGIS project of files that lie beside it, and their .qml styles."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from pyproj import CRS

from forestmass.report.qgis.markup import as_bytes, node
from forestmass_tiles.grid import Grid

QGIS_VERSION = "3.22.0"  # the oldest that is tested; an older one warns of a newer project
_MARGIN = 0.03  # of the map's size, left free around it on opening
_PROVIDERS = {".gpkg": ("ogr", "Polygon"), ".csv": ("delimitedtext", "Point")}  # any other file is a raster


@dataclass(frozen=True)
class Layer:
    """A file, and how QGIS lists and draws it."""

    file: str
    title: str
    crs: CRS
    symbology: list[Element]
    ticked: bool = False

    @property
    def id(self) -> str:
        """Its name within the project. QGIS ignores a stored id of ten letters or fewer."""
        return f"forestmass_{Path(self.file).stem}"

    @property
    def source(self) -> str:
        """Where its provider finds it, from the project's folder."""
        if self.file.endswith(".csv"):
            return f"file:./{self.file}?type=csv&xField=lon&yField=lat&crs={self.crs.srs}"
        return f"./{self.file}"


def write_style(folder: Path, layer: Layer) -> None:
    """The .qml that QGIS applies when the layer's file is opened alone."""
    root = node(
        "qgis", *layer.symbology, version=QGIS_VERSION, styleCategories="Symbology|Labeling", labelsEnabled=1
    )
    (folder / layer.file).with_suffix(".qml").write_bytes(as_bytes(root))


def write_project(path: Path, title: str, parts: Sequence[tuple[str, Grid]], layers: Sequence[Layer]) -> None:
    """A .qgz with the first layer on top. The same arguments give the same bytes.

    It opens on the largest of the map's `parts`, and has a bookmark for each.
    """
    grid = max((part for _, part in parts), key=lambda part: part.width * part.height)
    crs, (west, south, east, north) = CRS(grid.crs), grid.bounds
    margin = _MARGIN * max(east - west, north - south)
    view = {"xmin": west - margin, "ymin": south - margin, "xmax": east + margin, "ymax": north + margin}
    tree = (
        node(
            "layer-tree-layer",
            id=layer.id,
            name=layer.title,
            checked="Qt::Checked" if layer.ticked else "Qt::Unchecked",
            expanded=int(layer.ticked),
        )
        for layer in layers
    )
    root = node(
        "qgis",
        node("title", title),
        node("projectCrs", _crs(crs)),
        node("layer-tree-group", *tree),
        node(
            "mapcanvas",
            node("extent", *(node(side, str(value)) for side, value in view.items())),
            node("destinationsrs", _crs(crs)),
            name="theMapCanvas",
        ),
        node("projectlayers", *map(_map_layer, layers)),
        node(
            "properties",
            node("SpatialRefSys", node("ProjectionsEnabled", "1", type="int")),
            node("Paths", node("Absolute", "false", type="bool")),
            node("Measure", node("Ellipsoid", "EPSG:7030", type="QString")),  # true areas, as in the tables
        ),
        node("ProjectViewSettings", node("DefaultViewExtent", _crs(crs), **view)),
        node("Bookmarks", *(_bookmark(at, *part, crs) for at, part in enumerate(parts))),
        projectname=title,
        version=QGIS_VERSION,
    )
    with ZipFile(path, "w") as archive:  # a ZipInfo has a fixed date
        archive.writestr(ZipInfo(f"{path.stem}.qgs"), as_bytes(root), ZIP_DEFLATED)


def _map_layer(layer: Layer) -> Element:
    provider, geometry = _PROVIDERS.get(Path(layer.file).suffix, ("gdal", None))
    return node(
        "maplayer",
        node("id", layer.id),
        node("datasource", layer.source),
        node("layername", layer.title),
        node("srs", _crs(layer.crs)),
        node("provider", provider),
        *layer.symbology,
        **({"type": "vector", "geometry": geometry, "labelsEnabled": 1} if geometry else {"type": "raster"}),
    )


def _bookmark(index: int, name: str, grid: Grid, crs: CRS) -> Element:
    extent = "POLYGON(({0} {1}, {2} {1}, {2} {3}, {0} {3}, {0} {1}))".format(*grid.bounds)
    return node("Bookmark", _crs(crs), id=f"part{index}", name=name, extent=extent)


def _crs(crs: CRS) -> Element:
    return node("spatialrefsys", node("wkt", crs.to_wkt()))
