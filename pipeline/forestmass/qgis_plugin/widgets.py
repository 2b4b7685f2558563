"""Widgets that can be left empty, and that take any text that the command does."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

from processing.gui.wrappers import DIALOG_MODELER, WidgetWrapper, dialogTypes
from qgis.core import (
    QgsApplication,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.gui import QgsGui
from qgis.PyQt.QtGui import QCursor
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QLineEdit, QMenu

from .arguments import SEPARATOR, as_text, is_given
from .layers import SELECTED, find_layer


class _Wrapper(WidgetWrapper):
    def createLabel(self) -> Any:
        label = super().createLabel()
        if label:
            label.setToolTip(self.parameterDefinition().toolTip())
        return label


class ChoiceWrapper(_Wrapper):
    """A choice or a switch. A tick box could not tell "no" from "as in the config"."""

    def createWidget(self, field: dict[str, Any]) -> Any:
        box = QComboBox()
        choices = {choice: choice for choice in field["choices"]} or {"Yes": True, "No": False}
        for text, value in {"": None, **choices}.items():
            box.addItem(text, value)
        return box

    def value(self) -> Any:
        return self.widget.currentData()

    def setValue(self, value: Any) -> None:
        self.widget.setCurrentIndex(self.widget.findData(value) if is_given(value) else 0)


class TextWrapper(_Wrapper):
    """A line of text, with a menu of layers or columns if it takes those."""

    def __new__(cls, parameter: Any, dialog: Any, *place: int, **more: Any) -> Any:
        if dialogTypes.get(type(dialog).__name__) != DIALOG_MODELER:
            return super().__new__(cls)
        # In a model, QGIS's own widget also offers the outputs of earlier steps.
        registry = QgsGui.processingGuiRegistry()
        widget = registry.createModelerParameterWidget(
            dialog.model, dialog.childId, parameter, dialog.context
        )
        widget.setDialog(dialog)
        return widget

    def createWidget(self, field: dict[str, Any]) -> Any:
        self.field, line = field, QLineEdit()
        line.setPlaceholderText(field["help"])
        if field["kind"] in ("layer", "column"):
            icon = QgsApplication.getThemeIcon(
                "/mActionAddLayer.svg" if field["layers"] else "/mIconFieldText.svg"
            )
            button = line.addAction(icon, QLineEdit.ActionPosition.TrailingPosition)
            button.triggered.connect(lambda: self.menu().exec(QCursor.pos()))
        return line

    def postInitialize(self, wrappers: list[Any]) -> None:
        if self.field["column_of"]:
            self.table = next(
                w for w in wrappers if w.parameterDefinition().name() == self.field["column_of"]
            )

    def value(self) -> str | None:
        return self.widget.text().strip() or None

    def setValue(self, value: Any) -> None:
        items = value if isinstance(value, list) else [value]
        self.widget.setText(f"{SEPARATOR} ".join(map(as_text, filter(is_given, items))))

    def menu(self) -> Any:
        """What may be chosen now."""
        menu = QMenu(self.widget)
        for text in self._layers() if self.field["layers"] else self._columns():
            menu.addAction(text.replace("&", "&&"), partial(self._choose, text))
        if self.field["layers"]:
            menu.addSeparator()
            menu.addAction("Files…", lambda: self._choose(*QFileDialog.getOpenFileNames(self.widget)[0]))
        if self.field["repeats"]:
            menu.addAction("Folder…", lambda: self._choose(QFileDialog.getExistingDirectory(self.widget)))
        if menu.isEmpty():
            menu.addAction(f"Type its name, or choose a layer for {self.field['column_of']}").setEnabled(
                False
            )
        return menu

    def _choose(self, *texts: str) -> None:
        if any(texts):
            self.setValue([self.value(), *texts] if self.field["repeats"] else texts[0])

    def _layers(self) -> list[str]:
        """The names of the project's layers that fit; or their ids, where a name would be ambiguous."""
        project, names = QgsProject.instance(), []
        for layer in filter(None, (node.layer() for node in project.layerTreeRoot().findLayers())):
            is_plain = len(project.mapLayersByName(layer.name())) == 1 and SEPARATOR not in layer.name()
            name = layer.name() if is_plain else layer.id()
            if isinstance(layer, QgsRasterLayer) and "raster" in self.field["layers"]:
                names += [name] * (layer.providerType() == "gdal")
            elif isinstance(layer, QgsVectorLayer) and self.field["layers"] != ["raster"]:
                names += [name, *[name + SELECTED] * bool(layer.selectedFeatureCount())]
        return names

    def _columns(self) -> list[str]:
        context = QgsProcessingContext()
        context.setProject(QgsProject.instance())
        with suppress(QgsProcessingException):  # the run will say what is wrong with it
            layer = find_layer(self.table.parameterValue(), context, open_files=True)
            return layer.fields().names() if isinstance(layer, QgsVectorLayer) else []
        return []
