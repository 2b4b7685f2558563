"""`forestmass qgis`, which needs no QGIS."""

import json
import sys

import pytest

import forestmass
from forestmass.cli.commands import options_class
from forestmass.options.marks import options_of

OTHERS = b"[UI]\r\nstate=@ByteArray(\\0\\xff%)\r\nRecent\\1\\title=\\x68ee \xc9\xad\r\n"


def settings(profile):
    return profile / ("qgis.org" if sys.platform == "darwin" else "QGIS") / "QGIS3.ini"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"", b"[PythonPlugins]\nforestmass_qgis=true\n"),
        (OTHERS, OTHERS + b"\r\n[PythonPlugins]\r\nforestmass_qgis=true\r\n"),
        (
            b"[PythonPlugins]\r\ndb=true\r\nforestmass_qgis=false\r\n\r\n" + OTHERS + b"forestmass_qgis=1",
            b"[PythonPlugins]\r\nforestmass_qgis=true\r\ndb=true\r\n\r\n" + OTHERS + b"forestmass_qgis=1",
        ),
    ],
)
def test_only_the_plugins_own_setting_changes(tmp_path, before, after):
    settings(tmp_path).parent.mkdir()
    settings(tmp_path).write_bytes(before)
    for _ in range(2):
        forestmass.qgis(profile=tmp_path)
        assert settings(tmp_path).read_bytes() == after


def test_installing_again_leaves_nothing_of_the_earlier_version(tmp_path):
    (stale := forestmass.qgis(profile=tmp_path) / "stale.py").touch()
    assert (forestmass.qgis(profile=tmp_path) / "metadata.txt").exists() and not stale.exists()


def test_the_default_is_the_profile_that_qgis_starts_with(tmp_path, monkeypatch):
    monkeypatch.setenv("QGIS_CUSTOM_CONFIG_PATH", str(tmp_path))
    assert forestmass.qgis().parents[2] == tmp_path / "profiles" / "default"
    (tmp_path / "profiles" / "profiles.ini").write_bytes(b"[core]\r\ndefaultProfile=\\x68ee\\x6797\r\n")
    assert (
        forestmass.qgis().parents[2]
        == forestmass.qgis(profile=tmp_path).parents[2]
        == tmp_path / "profiles" / "森林"
    )


def test_the_forms_have_every_key_of_their_commands(tmp_path):
    forms = json.loads((forestmass.qgis(profile=tmp_path) / "forms.json").read_bytes())["forms"]
    assert [form["command"] for form in forms] == ["run", "plan", "assess", "change"]
    for form in forms:
        names = [field["name"] for field in form["fields"]]
        assert sorted([*names, "out"]) == sorted(options_of(options_class(form["command"])))
        assert sum(not field["advanced"] for field in form["fields"]) <= 10
