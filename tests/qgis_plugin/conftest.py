import os
import shutil
import subprocess
from pathlib import Path

import pytest

import forestmass

collect_ignore = ["in_qgis.py"]  # only QGIS's own Python can import it


@pytest.fixture(scope="session")
def qgis_process():
    """The program. Debian's script of that name passes it an option that it refuses."""
    found = shutil.which("qgis_process.bin") or shutil.which("qgis_process")
    return Path(found or pytest.skip("QGIS is absent"))


@pytest.fixture(scope="session")
def home(tmp_path_factory, qgis_process):
    """A folder with the sample, and a profile with the plugin."""
    folder = tmp_path_factory.mktemp("普洱 qgis")
    forestmass.init(folder / "sample", sample=True)
    forestmass.qgis(profile=folder / "profiles" / "default")
    return folder


@pytest.fixture(scope="session")
def call(home, qgis_process):
    """Runs one of QGIS's programs there, with no screen."""
    own = {"QGIS_CUSTOM_CONFIG_PATH": str(home), "QT_QPA_PLATFORM": "offscreen", "LC_ALL": "C.UTF-8"}
    own["PYTHONPATH"] = str(qgis_process.parents[1] / "share" / "qgis" / "python")

    def call(program, *arguments):
        path = {"PATH": f"{program.parent}{os.pathsep}{os.defpath}"}  # or QGIS takes our Python's modules
        return subprocess.run(
            [program, *arguments],
            cwd=home,
            env=os.environ | own | path,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )

    return call
