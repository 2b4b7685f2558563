"""The project's layers as files, which hold what QGIS shows of them."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeatureRequest,
    QgsMapLayer,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsVectorFileWriter,
)

SELECTED = " (selected features)"  # after a layer's name
# The command reads these itself, and finds the header of a table below its title, which QGIS does not.
_READ_AS_THEY_ARE = {"GPKG", "ESRI Shapefile", "GeoJSON", "CSV", "XLSX", "XLS", "ODS"}


def find_layer(value: Any, context: Any, *, open_files: bool = False) -> Any:
    """The layer that a value names, or None. A plain path is left to the command, unless `open_files` is set."""
    if isinstance(value, QgsProcessingFeatureSourceDefinition):
        value, open_files = value.source.staticValue(), True
    if not isinstance(value, str):
        return value if isinstance(value, QgsMapLayer) else None
    name, project = value.removesuffix(SELECTED), context.project()
    if project and len(project.mapLayersByName(name)) > 1:
        raise QgsProcessingException(
            f"{name}: several layers have this name. Choose one again, or rename it."
        )
    is_uri = "|" in name or (
        "://" in name and name.split(":")[0] in QgsProviderRegistry.instance().providerList()
    )
    layer = QgsProcessingUtils.mapLayerFromString(name, context, open_files or is_uri)
    if layer is not None and not layer.isValid():
        raise QgsProcessingException(f"{layer.name()}: QGIS cannot read this layer. Repair its data source.")
    return layer


def crs_text(crs: Any) -> str:
    """An EPSG code, or else WKT: the id of a user's own CRS means nothing outside QGIS."""
    return str(crs.authid() if crs.authid().startswith("EPSG:") else crs.toWkt(crs.WktVariant.WKT_PREFERRED))


def raster_file(layer: Any, folder: Path, feedback: Any) -> str:
    """A raster's own address, or a VRT in `folder` that adds the CRS that was assigned to it in QGIS."""
    provider = layer.dataProvider()
    if layer.providerType() != "gdal":
        raise QgsProcessingException(
            f"{layer.name()}: this layer is not a raster file. Export it as a GeoTIFF."
        )
    if any(provider.userNoDataValues(band + 1) for band in range(layer.bandCount())):
        raise QgsProcessingException(
            f"{layer.name()}: its additional no data value is known only to QGIS, and would be read as data. "
            "Remove it under Properties > Transparency, and give it as this input's nodata, under Advanced."
        )
    if layer.crs() == provider.crs() or not layer.crs().isValid():
        return str(layer.source())
    from osgeo import gdal

    feedback.pushInfo(f"{layer.name()}: its CRS is the one assigned in QGIS, {layer.crs().description()}")
    path = _new_file(folder, Path(layer.source()).stem, ".vrt")
    virtual = gdal.Translate("", layer.source(), format="VRT", outputSRS=crs_text(layer.crs()))
    text = virtual.GetMetadata("xml:VRT")[0].encode()
    if not path.exists() or path.read_bytes() != text:  # a run does not resume if a raster's time has changed
        path.write_bytes(text)
    return str(path)


def vector_file(layer: Any, value: Any, folder: Path, context: Any, *, takes_sheet: bool) -> tuple[str, str]:
    """A file and its sheet, if any: the layer's own, or else a copy in `folder` of the features that `value` means."""
    if isinstance(value, str) and value.endswith(SELECTED):
        value = QgsProcessingFeatureSourceDefinition(layer.id(), True)
    if not isinstance(value, QgsProcessingFeatureSourceDefinition):
        if own := _own_file(layer, takes_sheet):
            return own
        source = layer
    else:
        source = QgsProcessingUtils.variantToSource(value, context)
        source.setInvalidGeometryCheck(
            QgsFeatureRequest.InvalidGeometryCheck.GeometryNoCheck
        )  # we repair them
    row_numbers = layer.primaryKeyAttributes() if layer.storageType() == "GPKG" else []
    columns = [index for index in layer.attributeList() if index not in row_numbers]
    copy = source.materialize(QgsFeatureRequest().setSubsetOfAttributes(columns))
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.fileEncoding = "GPKG" if layer.isSpatial() else "CSV", "UTF-8"
    options.layerName, options.layerOptions = "features", ["FID=row_in_qgis"] * layer.isSpatial()
    path = _new_file(folder, layer.name(), f".{options.driverName.lower()}")
    error, message, *_ = QgsVectorFileWriter.writeAsVectorFormatV3(
        copy, str(path), context.transformContext(), options
    )
    if error != QgsVectorFileWriter.WriterError.NoError:
        raise QgsProcessingException(
            f"{layer.name()}: it could not be saved ({message}). Export it yourself."
        )
    return str(path), ""


def source_parts(layer: Any) -> dict[str, Any]:
    """The `path` of a layer's file, its `layerName` there, and so on."""
    return dict(QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source()))


def _own_file(layer: Any, takes_sheet: bool) -> tuple[str, str] | None:
    """The layer's file and sheet, if reading those gives just what QGIS shows."""
    provider, parts = layer.dataProvider(), source_parts(layer)
    is_changed = (
        layer.isModified() or layer.subsetString() or layer.fields().names() != provider.fields().names()
    )
    if is_changed or layer.crs() != provider.crs() or not Path(parts.get("path") or "").is_file():
        return None
    if layer.providerType() == "delimitedtext" and not layer.isSpatial():  # QGIS reads the id 1.10 as 1.1
        return parts["path"], ""
    if layer.providerType() != "ogr" or layer.storageType() not in _READ_AS_THEY_ARE:
        return None
    if {name for name, part in parts.items() if part} - {"path", "layerName"}:  # such as a type of geometry
        return None
    if len(QgsProviderRegistry.instance().providerMetadata("ogr").querySublayers(parts["path"])) == 1:
        return parts["path"], ""
    return (parts["path"], parts["layerName"]) if takes_sheet and parts.get("layerName") else None


def _new_file(folder: Path, name: str, suffix: str) -> Path:
    """Messages and the report show this name."""
    folder.mkdir(parents=True, exist_ok=True)
    return folder / (re.sub(r"[^\w -]+", "_", name)[:60] + suffix)
