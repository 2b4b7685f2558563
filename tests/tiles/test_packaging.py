"""What the distribution asks of the environment and of the process that it runs in."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Where the module has another name.
DISTRIBUTIONS = {"sklearn": "scikit-learn", "richdem": "richdem2", "PIL": "pillow"}


def imported_packages():
    for path in [*ROOT.glob("pipeline/**/*.py"), *ROOT.glob("tiles/**/*.py")]:
        if "qgis_plugin" in path.parts:  # it runs in QGIS's Python
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_the_declared_dependencies_are_those_that_the_source_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [
        line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines
    ]
    declared = {re.match(r"[\w-]+", line)[0] for line in [*project["dependencies"], *extras]}
    imported = set(imported_packages()) - sys.stdlib_module_names - {"forestmass", "forestmass_tiles"}
    assert {DISTRIBUTIONS.get(name, name.replace("_", "-")) for name in imported} == declared


@pytest.mark.skipif(sys.platform != "linux", reason="mallopt is glibc's")
def test_only_the_command_line_retunes_the_process(forest, tmp_path):
    code = f"""
import gc, sys
symbols = set()
sys.addaudithook(lambda event, arguments: event == "ctypes.dlsym" and symbols.add(arguments[1]))
settings = lambda: (gc.get_threshold(), sys.getswitchinterval())
usual = settings()
import forestmass.cli.main
forestmass.run(imagery={str(forest / "scenes")!r}, plots={str(forest / "plots.csv")!r}, all_land=True,
               map_only=True, out={str(tmp_path)!r})
assert "mallopt" not in symbols and settings() == usual
sys.argv[1:] = ["--version"]
try:
    forestmass.cli.main.main()
finally:
    assert "mallopt" in symbols and settings() != usual
"""
    subprocess.run([sys.executable, "-c", code], check=True)
