"""One command as a Processing algorithm."""

from __future__ import annotations

import html
import shlex
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingAlgorithm
from qgis.PyQt.QtCore import QThread

from . import results
from .arguments import flags, is_given
from .parameters import destination, parameter
from .process import output_of, run_command

_CONFIG_OUT = (
    "import sys; from forestmass.options.config import config_out; print(config_out(sys.argv[1]) or '')"
)
_HELP = (
    "Fill in only what you need. A field that is left empty takes the config's value, or else its default.",
    "The button in a field lists the project's layers, or a layer's columns. A field also takes a path, a URL "
    "or an address such as stac:sentinel-2. Put ; between several.",
    "Messages name a field by its flag: --mask-values is Mask values. Most are under Advanced Parameters.",
)


def _can_change(project: Any) -> bool:
    """qgis_process may have no project, and a model's steps may run wholly off the project's thread."""
    return project is not None and project.thread() == QThread.currentThread()


class Algorithm(QgsProcessingAlgorithm):
    """QGIS prepares it and loads its results on the main thread, where layers may be touched; it runs on another."""

    def __init__(self, form: dict[str, Any], python: dict[str, Any]) -> None:
        super().__init__()
        self.form, self.python = form, python

    def createInstance(self) -> Algorithm:
        return Algorithm(self.form, self.python)

    def name(self) -> str:
        return str(self.form["command"])

    def displayName(self) -> str:
        return str(self.form["title"])

    def shortHelpString(self) -> str:
        return "\n".join(map(html.escape, (self.form["help"], *_HELP)))

    def initAlgorithm(self, configuration: Any = None) -> None:
        for field in self.form["fields"]:
            self.addParameter(parameter(field))
        self.addParameter(destination(self.form["out"]))
        for output in results.definitions() if self.form["out"]["is_folder"] else ():
            self.addOutput(output)

    def preprocessParameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Keeps a hundred empty fields out of the log."""
        return {name: value for name, value in parameters.items() if is_given(value)}

    def checkParameterValues(self, parameters: dict[str, Any], context: Any) -> tuple[bool, str]:
        """The command checks the values: QGIS would refuse a folder or an address where it expects a layer."""
        unknown = [name for name in parameters if not self.parameterDefinition(name)]
        return not unknown, "".join(f"{name}: there is no such parameter. " for name in unknown)

    def prepareAlgorithm(self, parameters: dict[str, Any], context: Any, feedback: Any) -> bool:
        self.out = self._out(parameters, context)
        self.arguments = [self.name(), *flags(self.form["fields"], parameters, self.out, context, feedback)]
        if self.out and _can_change(context.project()):
            results.close_earlier(self.name(), self.out, context.project())
        return True

    def processAlgorithm(self, parameters: dict[str, Any], context: Any, feedback: Any) -> dict[str, Any]:
        feedback.pushCommandInfo(shlex.join(["forestmass", *self.arguments]))
        run_command(self.python, self.arguments, feedback)
        return results.outputs(self.out) if self.out else {}

    def postProcessAlgorithm(self, context: Any, feedback: Any) -> dict[str, Any]:
        if self.out and _can_change(context.project()):
            results.load(self.name(), self.out, context)
        return {}

    def _out(self, parameters: dict[str, Any], context: Any) -> Path | None:
        """Where the results go. A folder that is not given is the config's, or else a temporary one."""
        out = self.parameterAsFileOutput(parameters, "out", context) if parameters.get("out") else None
        if not out and self.form["out"]["from_config"] and parameters.get("config"):
            out = output_of(self.python, ["-c", _CONFIG_OUT, str(parameters["config"])])
        if not out and self.form["out"]["is_folder"]:
            out = self.parameterDefinition("out").generateTemporaryDestination()
        return Path(out).expanduser().absolute() if out else None
