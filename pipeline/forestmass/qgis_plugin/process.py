"""Running the Python that forestmass is installed in."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from qgis.core import QgsProcessingException
from qgis.PyQt.QtCore import QProcess, QProcessEnvironment

# QGIS points these at its own Python and libraries.
_OF_QGIS = re.compile(r"PYTHON|PROJ_|GDAL_|GEOTIFF_|QT_|(DY)?LD_", re.IGNORECASE)
_PROGRESS = re.compile(r"(Tiles|Sheets): (\d+) of (\d+)")
_POLL_MS = 200


def run_command(python: dict[str, Any], arguments: list[str], feedback: Any) -> None:
    """Run `forestmass`, and pass on what it says. A refusal is raised in its own words."""
    process, errors = _started(python, ["-m", "forestmass", *arguments]), []
    for line in _lines(process, feedback):
        if progress := _PROGRESS.fullmatch(line):
            feedback.setProgressText(line)
            feedback.setProgress(100 * int(progress[2]) / int(progress[3]))
        elif line.startswith("Error: "):
            errors.append(line.removeprefix("Error: "))
        elif line.startswith("Warning: "):
            feedback.pushWarning(line)
        else:
            feedback.pushInfo(line)
    if process.exitStatus() == QProcess.ExitStatus.NormalExit and process.exitCode() == 0:
        return
    if feedback.isCanceled():
        raise QgsProcessingException("Cancelled. Run it again into the same folder to go on from here.")
    raise QgsProcessingException("\n".join(errors) or "forestmass stopped unexpectedly. See the lines above.")


def output_of(python: dict[str, Any], arguments: list[str]) -> str:
    """What a short program prints; nothing if it fails."""
    process = _started(python, arguments)
    process.waitForFinished(-1)
    return "" if process.exitCode() else "".join(_text(process.readAll()).splitlines()[-1:])


def _started(python: dict[str, Any], arguments: list[str]) -> Any:
    """QProcess uses no shell, and opens no console window on Windows."""
    environment = QProcessEnvironment.systemEnvironment()
    for name in filter(_OF_QGIS.match, environment.keys()):
        environment.remove(name)
    for name, value in python["environment"].items():
        environment.insert(name, value)
    process = QProcess()
    process.setProcessEnvironment(environment)
    process.setProcessChannelMode(QProcess.ProcessChannelMode.MergedChannels)
    process.start(python["path"], ["-P", "-X", "utf8", *arguments])
    if not process.waitForStarted(-1):
        raise QgsProcessingException(
            f"{python['path']} could not be started. If forestmass has moved, run `forestmass qgis` again."
        )
    return process


def _lines(process: Any, feedback: Any) -> Iterator[str]:
    while process.state() != QProcess.ProcessState.NotRunning:
        if feedback.isCanceled():
            process.kill()  # finished tiles are on disk, and outputs appear whole or not at all
        process.waitForReadyRead(_POLL_MS)
        while process.canReadLine():
            yield _text(process.readLine()).rstrip()
    yield from _text(process.readAll()).splitlines()


def _text(data: Any) -> str:
    return bytes(data).decode("utf-8", "replace")
