"""Run by the Python of QGIS: prints as JSON what QGIS makes of projects and of single files."""

import json
import sys

from qgis.core import (
    QgsApplication,
    QgsLayerTreeLayer,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize

SIDE = 400


def drawn(layer, crs, extent):
    """The legend, and the colours and labels of the layer drawn alone."""
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setDestinationCrs(crs)
    settings.setExtent(extent)
    settings.setOutputSize(QSize(SIDE, SIDE))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    image, results, node = job.renderedImage(), job.takeLabelingResults(), QgsLayerTreeLayer(layer)
    colours = {image.pixelColor(x, y).name() for x in range(0, SIDE, 2) for y in range(0, SIDE, 2)}
    return {
        "name": layer.name(),
        "valid": layer.isValid() and not job.errors(),
        "legend": [entry.data(0) for entry in layer.legend().createLayerTreeModelLegendNodes(node)],
        "colours": sorted(colours - {"#ffffff"}),
        "labels": sorted(label.labelText for label in results.labelsWithinRect(settings.visibleExtent())),
    }


def opened(path):
    if not path.endswith(".qgz"):
        layer = (QgsVectorLayer if path.endswith(".gpkg") else QgsRasterLayer)(path)
        return drawn(layer, layer.crs(), layer.extent())
    project = QgsProject.instance()
    assert project.read(path), project.error()
    view = project.viewSettings().defaultViewExtent()
    return {
        "title": project.title(),
        "crs": project.crs().authid() or project.crs().description(),
        "view": [view.xMinimum(), view.yMinimum(), view.xMaximum(), view.yMaximum()],
        "bookmarks": [each.name() for each in project.bookmarkManager().bookmarks() if each.extent().area()],
        "layers": [
            {**drawn(node.layer(), project.crs(), view), "ticked": node.isVisible()}
            for node in project.layerTreeRoot().findLayers()
        ],
    }


application = QgsApplication([], True)
application.initQgis()
print(json.dumps([opened(path) for path in sys.argv[1:]]))
QgsProject.instance().clear()
application.exitQgis()
