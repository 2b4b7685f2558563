"""The plugin, and its group of algorithms in the Processing Toolbox."""

import json
from pathlib import Path

from qgis.core import QgsApplication, QgsProcessingProvider

from .algorithm import Algorithm


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "forestmass"

    def name(self) -> str:
        return "forestmass"

    def loadAlgorithms(self) -> None:
        installed = json.loads(Path(__file__).with_name("forms.json").read_bytes())
        for form in installed["forms"]:
            self.addAlgorithm(Algorithm(form, installed["python"]))


class Plugin:
    def initProcessing(self) -> None:
        self.provider = Provider()
        QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        QgsApplication.processingRegistry().removeProvider(self.provider)
