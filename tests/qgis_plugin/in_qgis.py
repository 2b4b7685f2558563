"""Run by QGIS's own Python, in a folder with the sample: uses the plugin on a project, and writes down what it saw."""

import json
import os
import shutil
import sys
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsField,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProject,
    QgsRasterLayer,
    QgsRasterRange,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QVariant

HOME = Path.cwd()
app = QgsApplication([], True)
app.initQgis()
sys.path += [f"{app.pkgDataPath()}/python/plugins", str(HOME / "profiles/default/python/plugins")]

import forestmass_qgis  # noqa: E402
import processing  # noqa: E402
from processing.gui.ParametersPanel import ParametersPanel  # noqa: E402
from qgis.PyQt.QtWidgets import QDialog  # noqa: E402

plugin = forestmass_qgis.classFactory(None)
plugin.initGui()
project, seen, kept = QgsProject.instance(), {}, []
os.environ |= {"PYTHONHOME": "/nowhere"}  # as QGIS on Windows sets it to its own Python


def opened(source, name, provider="ogr"):
    layer = QgsRasterLayer(source, name) if provider == "gdal" else QgsVectorLayer(source, name, provider)
    assert layer.isValid(), source
    return project.addMapLayer(layer)


def algorithm(name="run"):
    return app.processingRegistry().createAlgorithmById(f"forestmass:{name}")


def note_flags(case, **parameters):
    """The flags that these parameters become. Files that were saved for them are kept."""
    context, prepared = QgsProcessingContext(), algorithm()
    context.setProject(project)
    try:
        prepared.prepareAlgorithm(parameters | {"out": "unused"}, context, QgsProcessingFeedback())
    except QgsProcessingException as error:
        seen[case] = str(error)
        return
    seen[case] = dict(word[2:].split("=", 1) for word in prepared.arguments[1:])
    for name, value in seen[case].items():
        if os.path.isfile(value) and HOME not in Path(value).parents:  # noqa: PTH113
            seen[case][name] = shutil.copy(value, HOME / f"{case}{Path(value).suffix}")


def tree():
    return [
        [node.parent().name(), node.name(), node.isVisible(), node.layer().isValid()]
        for node in project.layerTreeRoot().findLayers()
    ]


def use_layers():
    zones = opened(f"{HOME}/sample/zones.geojson", "zones")
    note_flags("plain", zones=zones)
    zones.selectByIds([next(zones.getFeatures()).id()])
    note_flags("selected", zones="zones (selected features)")
    plots = opened(f"{HOME}/all.gpkg|layername=样地", "样地")
    note_flags("sublayer", plots=plots.id(), region=opened(f"{HOME}/all.gpkg|layername=边界", "边界").id())
    plots.selectByExpression("biomass > 150")
    note_flags("chosen", plots=QgsProcessingFeatureSourceDefinition(plots.id(), True))
    note_flags("scratch", plots=project.addMapLayer(plots.materialize(QgsFeatureRequest().setLimit(7))).id())
    plots.setSubsetString("biomass < 150")
    note_flags("filtered", plots=plots)
    plots.setSubsetString("")
    plots.addExpressionField("biomass * 2", QgsField("doubled", QVariant.Double))
    note_flags("computed", plots=plots)
    plots.removeExpressionField(plots.fields().indexOf("doubled"))
    plots.startEditing()
    plots.changeAttributeValue(1, plots.fields().indexOf("biomass"), 321.5)
    note_flags("edited", plots=plots)
    plots.rollBack()
    plots.setCrs(QgsCoordinateReferenceSystem("EPSG:4490"))
    dem = opened(f"{HOME}/sample/dem.tif", "高程", "gdal")
    note_flags(
        "named",
        imagery="gone; stac:landsat",
        layer="height=高程",
        design=1,
        crs=QgsCoordinateReferenceSystem("EPSG:4543"),
    )
    dem.setCrs(QgsCoordinateReferenceSystem("EPSG:32648"))
    note_flags("assigned", plots=plots, dem=[dem])
    dem.dataProvider().setUserNoDataValue(1, [QgsRasterRange(0, 0)])
    note_flags("nodata", dem=dem)
    opened(f"{HOME}/sample/truth.tif", "高程", "gdal")
    note_flags("ambiguous", dem="高程")
    text = f"{(HOME / 'sample/plots.csv').as_uri()}?type=csv&xField=lon&yField=lat&crs=EPSG:4490"
    note_flags("text", plots=opened(text, "text", "delimitedtext").id())
    note_flags(
        "bare text",
        trees=opened(f"{(HOME / 'sample/trees.csv').as_uri()}?type=csv", "trees", "delimitedtext"),
    )
    sheet = opened(f"{HOME}/调查.xlsx|layername=样地", "sheet")
    note_flags("sheet", plots=sheet.id())
    sheet.setSubsetString("biomass < 150")
    note_flags("filtered sheet", plots=sheet.id())


def use_forms():
    class AlgorithmDialog(QDialog):
        def messageBar(self):
            return None

    for name in ("plan", "assess", "change", "run"):
        dialog, shown = AlgorithmDialog(), algorithm(name)
        panel = ParametersPanel(dialog, shown)
        kept.extend(
            [dialog, shown, panel]
        )  # a panel follows the project's layers, and does not own its algorithm
        context, values = QgsProcessingContext(), panel.createProcessingParameters()
        shown.prepareAlgorithm(values, context, QgsProcessingFeedback())
        seen[f"untouched {name}"] = [word.partition("=")[0] for word in shown.arguments]
    panel.wrappers["zones"].menu().actions()[0].trigger()
    panel.setParameters({"zones": "zones", "scale": "0.0000275", "design": "random"})
    seen["columns"] = [action.text() for action in panel.wrappers["zone_field"].menu().actions()]
    note_flags("form", **panel.createProcessingParameters())


class Progress(QgsProcessingFeedback):
    def __init__(self):
        super().__init__()
        self.tiles = 0

    def setProgressText(self, line):
        if line.startswith("Tiles"):
            self.tiles = int(line.split()[-1])


def use_results():
    project.clear()
    project.layerTreeRoot().addGroup("empty")
    zones = opened(f"{HOME}/sample/zones.geojson", "zones")
    zones.setSubsetString("name IS NOT NULL")
    given = {"config": "sample/forestmass.toml", "zones": zones, "out": str(HOME / "结果")}
    slow, first, second = given | {"tile_size": 16, "workers": 1}, Progress(), Progress()
    first.progressChanged.connect(lambda share: share > 5 and first.cancel())
    try:
        processing.run("forestmass:run", slow, feedback=first)
    except QgsProcessingException as error:
        seen["cancelled"] = str(error), (HOME / "结果/summary.json").exists()
    processing.runAndLoadResults("forestmass:run", slow, feedback=second)
    seen["tiles"], seen["loaded"] = (first.tiles, second.tiles), tree()
    processing.runAndLoadResults("forestmass:run", given | {"hide_plots": True})
    seen["loaded again"] = tree()
    seen["groups"] = [group.name() for group in project.layerTreeRoot().findGroups()]
    seen["renderer"] = project.mapLayersByName("Biomass (t/ha)")[0].renderer().type()


use_layers()
use_forms()
use_results()
(HOME / "seen.json").write_text(json.dumps(seen, default=str), "utf-8")
os._exit(0)  # QGIS may crash as Python frees its objects
