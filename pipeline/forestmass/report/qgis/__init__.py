"""What a map's folder holds for QGIS: a project, a style beside each layer, and the width of the interval."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pyproj import CRS

from forestmass.field.vectors import Polygons
from forestmass.mapping.tile import NODATA
from forestmass.model.pixels import PixelInterval
from forestmass.report.map_parts import parts_of, place_of
from forestmass.report.plot_list import PlotList
from forestmass.report.qgis.markup import as_bytes, node
from forestmass.report.qgis.project import Layer, write_project, write_style
from forestmass.report.qgis.symbology import plot_symbology, raster_symbology, zone_symbology
from forestmass.report.styles import DIVERGING, PURPLES, REDS, Ramp, Style
from forestmass.report.words import Words
from forestmass.report.zone_tables import Tables
from forestmass.site import Site
from forestmass_tiles.grid import LONLAT, Grid

PROJECT_FILE, WIDTH_FILE = "project.qgz", "interval_width.vrt"
QGIS_FILES = (PROJECT_FILE, WIDTH_FILE, "interval_width.qml", "zones.qml")
MAX_BANDED_ZONES = 40  # the bands along more edges than this would hide the map


@dataclass(frozen=True)
class RasterFile:
    """A published raster: its file's name, and the range of its first band."""

    file: str
    extremes: tuple[float, float]


def write_for_qgis(
    folder: Path,
    site: Site,
    rasters: Mapping[str, RasterFile],
    styles: Mapping[str, Style],
    words: Words,
    *,
    title: str | None,
    intervals: PixelInterval | None,
    tables: Tables,
    plots: PlotList | None,
) -> None:
    """Write the `QGIS_FILES` and the rasters' styles. The first of the `rasters` is the map."""
    crs, main = CRS(site.grid.crs), next(iter(rasters))
    ramp = styles[main]
    assert isinstance(ramp, Ramp)

    def raster_layer(raster: RasterFile, style: Style) -> Layer:
        name = words.titled(style.title, style.unit if isinstance(style, Ramp) else "")
        return Layer(raster.file, name, crs, raster_symbology(style, raster.extremes, words))

    layers = {name: raster_layer(raster, styles[name]) for name, raster in rasters.items()}
    for layer in layers.values():
        write_style(folder, layer)
    if intervals and "uncertainty" in rasters:
        _write_width(folder / WIDTH_FILE, rasters["uncertainty"].file, site.grid)
        low, high = intervals.bounds(np.linspace(*rasters[main].extremes))
        widths = RasterFile(WIDTH_FILE, (float((high - low).min()), float((high - low).max())))
        name = words("qgis.width", interval=words("page.interval", level=f"{100 * intervals.level:g}"))
        layers["uncertainty"] = raster_layer(widths, Ramp(name, ramp.unit, REDS))
        write_style(folder, layers["uncertainty"])
    # Rasters are opaque. The map comes last, so that ticking any other shows it.
    listed = [*(layer for name, layer in layers.items() if name != main), replace(layers[main], ticked=True)]
    if isinstance(zones := site.boundaries.zones, Polygons) and "zones" in tables:
        listed.insert(0, _zone_layer(folder, zones, tables, ramp, words))
    if plots:
        symbology = plot_symbology(plots.used, words)
        listed.insert(0, Layer("plots.csv", words("page.plots_title"), CRS(LONLAT), symbology, ticked=True))
    parts = [(place_of(part, words), part) for part in map(site.grid.crop, parts_of(site))]
    write_project(folder / PROJECT_FILE, title or words.heading(ramp.title), parts, listed)


def _zone_layer(folder: Path, zones: Polygons, tables: Tables, of_map: Ramp, words: Words) -> Layer:
    """The zones by their estimated mean, or else the map's. Opened alone, they are filled with their colour."""
    column = "mean" if "mean" in tables["zones"] else "map_mean"
    values = np.asarray(tables["zones"][column], float)[: len(zones.labels)]
    ramp = Ramp("", of_map.unit, DIVERGING if of_map.colours == DIVERGING else PURPLES)
    title = words("qgis.zones" if column == "mean" else "qgis.zones_of_map")
    layer = Layer("zones.gpkg", title, zones.crs, zone_symbology(ramp, column, values, words, filled=True))
    write_style(folder, layer)
    if len(values) > MAX_BANDED_ZONES:
        return layer
    return replace(layer, symbology=zone_symbology(ramp, column, values, words, filled=False), ticked=True)


def _write_width(path: Path, bounds_file: str, grid: Grid) -> None:
    """A VRT of band 2 less band 1, which GDAL works out as it is read. Its nodata is NaN, as NaN - NaN is too."""
    sources = (
        node(
            "ComplexSource",
            node("SourceFilename", bounds_file, relativeToVRT=1),
            node("SourceBand", band),
            node("NODATA", str(NODATA)),
        )
        for band in "21"
    )
    band = node(
        "VRTRasterBand",
        node("Description", "high - low"),
        node("NoDataValue", "nan"),
        node("PixelFunctionType", "diff"),
        *sources,
        band=1,
        dataType="Float32",
        subClass="VRTDerivedRasterBand",
    )
    place = (
        node("SRS", CRS(grid.crs).to_wkt()),
        node("GeoTransform", ",".join(map(str, grid.transform.to_gdal()))),
    )
    path.write_bytes(
        as_bytes(node("VRTDataset", *place, band, rasterXSize=grid.width, rasterYSize=grid.height))
    )
