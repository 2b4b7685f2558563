"""A command's outputs: its figures for Processing, and its layers for the project."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingOutputFile,
    QgsProcessingOutputHtml,
    QgsProcessingOutputNumber,
    QgsProject,
    QgsVectorLayer,
)

from .layers import source_parts

_FIGURES = {
    "total": "Total, or its change",
    "low": "Lower end of the interval",
    "high": "Upper end of the interval",
    "mean": "Mean, or its change",
}
_FILES = {"report": "report.html", "project": "project.qgz"}
_RECORD = ".forestmass/written.json"  # a folder's outputs, each with the command that wrote it
_OUT, _RANK = "forestmass/out", "forestmass/rank"  # custom properties of our groups and layers
_waiting: list[Any] = []  # QGIS holds no Python reference to a post-processor


def definitions() -> list[Any]:
    """The outputs of a command that writes a folder."""
    figures = [QgsProcessingOutputNumber(name, label) for name, label in _FIGURES.items()]
    return [
        *figures,
        QgsProcessingOutputHtml("report", "Report"),
        QgsProcessingOutputFile("project", "QGIS project"),
    ]


def outputs(out: Path) -> dict[str, Any]:
    """Those of them that the run gave. A bare map has no estimate."""
    summary = _read(out / "summary.json")
    estimate = summary.get("estimate") or summary.get("change") or {}
    figures = {name: estimate[name] for name in _FIGURES if estimate.get(name) is not None}
    files = {name: str(out / file) for name, file in _FILES.items() if (out / file).is_file()}
    return {"out": str(out), **figures, **files}


def close_earlier(command: str, out: Path, project: Any) -> None:
    """Remove the layers of the files that the command will replace: Windows replaces no open file."""
    earlier = set(_written(command, out))
    for layer in list(project.mapLayers().values()):
        path = source_parts(layer).get("path")
        if (
            path
            and Path(path).resolve() in earlier
            and not (isinstance(layer, QgsVectorLayer) and layer.isModified())
        ):
            project.removeMapLayer(layer.id())
    group = _group(out, project)
    if group is not None and not group.children():
        group.parent().removeChildNode(group)


def load(command: str, out: Path, context: Any) -> None:
    """Have QGIS add the results to its project, as the folder's own project styles and orders them."""
    layers = _of_project(out / _FILES["project"]) if out.is_dir() else _of_plan(out)
    _waiting[:] = [each for each in _waiting if not each.is_done]
    for rank, (layer, is_shown) in enumerate(layers):
        layer.setCustomProperty(_RANK, rank)
        details = QgsProcessingContext.LayerDetails(layer.name(), context.project(), "out")
        details.forceName = True
        _waiting.append(_Placer(f"forestmass {command}: {out.stem}", out, is_shown))
        details.setPostProcessor(_waiting[-1])
        context.temporaryLayerStore().addMapLayer(layer)
        context.addLayerToLoadOnCompletion(layer.id(), details)


class _Placer(QgsProcessingLayerPostProcessorInterface):
    """Moves a loaded layer to its place in a group of the run's own."""

    def __init__(self, title: str, out: Path, is_shown: bool) -> None:
        super().__init__()
        self.title, self.out, self.is_shown, self.is_done = title, out, is_shown, False

    def postProcessLayer(self, layer: Any, context: Any, feedback: Any) -> None:
        root, group = context.project().layerTreeRoot(), _group(self.out, context.project())
        if group is None:
            group = root.insertGroup(0, self.title)
            group.setCustomProperty(_OUT, str(self.out))
        loaded, rank = root.findLayer(layer.id()), layer.customProperty(_RANK)
        # QGIS loads layers in any order, and may have put this one in the group already.
        is_below = [int(node.layer().customProperty(_RANK, -1)) > rank for node in group.findLayers()]
        node = group.insertLayer([*is_below, True].index(True), layer)
        node.setItemVisibilityChecked(self.is_shown)
        node.setExpanded(self.is_shown)
        loaded.parent().removeChildNode(loaded)
        self.is_done = True


def _group(out: Path, project: Any) -> Any:
    groups = project.layerTreeRoot().findGroups()
    return next((group for group in groups if group.customProperty(_OUT) == str(out)), None)


def _of_project(path: Path) -> list[tuple[Any, bool]]:
    project = QgsProject()
    nodes = project.layerTreeRoot().findLayers() if path.is_file() and project.read(str(path)) else []
    return [(node.layer().clone(), node.itemVisibilityChecked()) for node in nodes]


def _of_plan(out: Path) -> list[tuple[Any, bool]]:
    """The plots, and their reserves unticked."""
    files = [path for path in _written("plan", out) if path.suffix == out.suffix]
    uri = "{}?type=csv&xField=lon&yField=lat&crs=EPSG:4326"
    return [
        (
            QgsVectorLayer(uri.format(path.as_uri()), path.stem, "delimitedtext")
            if path.suffix == ".csv"
            else QgsVectorLayer(str(path), path.stem),
            path.name == out.name,
        )
        for path in files
    ]


def _written(command: str, out: Path) -> list[Path]:
    """The files that a command last wrote in the folder `out`, or as the file `out` and its reserves."""
    folder = out if out.is_dir() else out.parent
    names = [name for name, entry in _read(folder / _RECORD).items() if entry["command"] == command]
    own = (out.name, f"{out.stem}_reserves{out.suffix}")
    return [(folder / name).resolve() for name in names if out.is_dir() or name in own]


def _read(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}
