"""`forestmass qgis`: installs and enables the plugin."""

import json
import logging
import os
import re
import shutil
import sys
from pathlib import Path

from platformdirs import user_data_path

from forestmass import __version__, qgis_plugin
from forestmass.commands.qgis_forms import forms
from forestmass.errors import InputError
from forestmass.options.commands import QgisOptions
from forestmass.options.entry import command

log = logging.getLogger(__name__)
PLUGIN = "forestmass_qgis"  # not forestmass, which would hide this package from QGIS's console
# The plugin clears QGIS's values of these, and puts back those that they have now, as in a conda environment.
_SEARCH_PATHS = (
    "PATH",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
    "PROJ_DATA",
    "PROJ_LIB",
    "GDAL_DATA",
    "GDAL_DRIVER_PATH",
)
_SETTINGS = f"{'qgis.org' if sys.platform == 'darwin' else 'QGIS'}/QGIS3.ini"
_METADATA = f"""\
[general]
name=forestmass
description=Forest biomass maps and regional totals with intervals
about=Installed by the command: forestmass qgis. Run that again after upgrading or moving forestmass.
version={__version__}
author=forestmass
qgisMinimumVersion=3.22
hasProcessingProvider=yes
"""


@command(QgisOptions)
def qgis(options: QgisOptions) -> Path:
    """Install the plugin in a QGIS profile, in place of any earlier version, and enable it. Returns its folder."""
    profile = Path(options.profile or _default_profile(_qgis_folder())).absolute()
    if profile.is_file():
        raise InputError(f"{profile}: this is a file. Give the folder of Settings > User Profiles in QGIS.")
    if (profile / "profiles").is_dir():
        profile = _default_profile(profile)
    folder = profile / "python" / "plugins" / PLUGIN
    environment = {name: os.environ[name] for name in _SEARCH_PATHS if name in os.environ}
    installed = {"python": {"path": sys.executable, "environment": environment}, "forms": forms()}
    if folder.exists():
        shutil.rmtree(folder)
    shutil.copytree(qgis_plugin.__path__[0], folder, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "forms.json").write_text(json.dumps(installed, indent=1), "utf-8")
    (folder / "metadata.txt").write_text(_METADATA, "utf-8")
    _enable(profile / _SETTINGS)
    log.info("Installed in %s\nRestart QGIS, and find forestmass under Processing > Toolbox.", folder)
    return folder


def _qgis_folder() -> Path:
    """The folder that holds QGIS's `profiles`."""
    usual = user_data_path("QGIS", appauthor=False, roaming=True) / "QGIS3"
    return Path(os.environ.get("QGIS_CUSTOM_CONFIG_PATH") or usual)


def _default_profile(folder: Path) -> Path:
    listing = folder / "profiles" / "profiles.ini"
    text = listing.read_text("utf-8", "replace") if listing.is_file() else ""
    found = re.search(r'(?m)^defaultProfile="?(.+?)"?$', text)
    name = re.sub(r"\\x([0-9a-f]{1,4})", lambda code: chr(int(code[1], 16)), found[1]) if found else "default"
    return listing.parent / name  # Qt writes a Chinese name as \x68ee\x6797


def _enable(settings: Path) -> None:
    """Set one key, and keep every other byte: Qt's files are not quite what configparser reads and writes."""
    text = settings.read_bytes() if settings.is_file() else b""
    newline = b"\r\n" if b"\r\n" in text else b"\n"
    key = f"{PLUGIN}=".encode()
    if not re.search(rb"(?m)^\[PythonPlugins\]\r?\n", text):
        text += newline * bool(text) + b"[PythonPlugins]" + newline
    text = re.sub(
        rb"(?m)^(\[PythonPlugins\]\r?\n)((?:(?!\[).*\n?)*)",
        lambda found: found[1] + key + b"true" + newline + re.sub(rb"(?m)^%b.*\n?" % key, b"", found[2]),
        text,
    )
    settings.parent.mkdir(exist_ok=True)
    (staged := settings.with_suffix(".new")).write_bytes(text)
    if settings.exists():
        shutil.copymode(settings, staged)  # it may hold passwords
    staged.replace(settings.resolve())
