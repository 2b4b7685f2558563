from xml.etree import ElementTree

import numpy as np
import rasterio

import outputs
from forestmass.options.commands import RunOptions
from forestmass.report.qgis import write_style
from forestmass.report.styles import DIVERGING, NamedClasses, Ramp
from forestmass.report.words import Words
from forestmass.workflow.publish import output_names
from report_page import HOSTILE


def renderer(path):
    """Its kind, and the label of each value."""
    found = ElementTree.parse(path).find("pipe/rasterrenderer")
    assert found.get("band") == "1"
    return found.get("type"), {float(e.get("value")): e.get("label") for e in found.iter() if e.get("value")}


def test_flags_are_named_and_only_those_in_use(english, chinese):
    flags = outputs.band(english / "flags.tif")
    in_use = np.unique(flags[np.isfinite(flags)]).tolist()
    kind, labels = renderer(english / "flags.qml")
    assert (kind, list(labels), labels[20]) == ("paletted", in_use, "Cloud")
    assert renderer(chinese / "flags.qml")[1][20] == "云"
    with rasterio.open(english / "flags.tif") as file:
        assert [int(tag[5:]) for tag in sorted(file.tags()) if tag.startswith("flag_")] == in_use
        assert file.tags()["flag_20"] == "cloud"


def test_each_ramp_spans_its_raster(english):
    for name in ("biomass", "uncertainty", "views"):
        (kind, labels), values = renderer(english / f"{name}.qml"), outputs.band(english / f"{name}.tif")
        assert kind == "singlebandpseudocolor"
        np.testing.assert_allclose([min(labels), max(labels)], [np.nanmin(values), np.nanmax(values)], 1e-5)


def test_a_diverging_ramp_has_zero_in_the_middle_and_names_stay_text(tmp_path):
    write_style(tmp_path / "a.qml", Ramp("change", "t/ha", DIVERGING), (-80, 20), Words("en"))
    assert list(renderer(tmp_path / "a.qml")[1]) == [-80, -40, 0, 40, 80]
    write_style(tmp_path / "b.qml", NamedClasses({3: (HOSTILE, "#000000")}), (3, 3), Words("en"))
    assert renderer(tmp_path / "b.qml") == ("paletted", {3: HOSTILE})


def test_every_file_of_a_run_is_declared(english):
    written = {path.relative_to(english).as_posix() for path in english.rglob("*") if path.is_file()}
    assert {name for name in written if not name.startswith(".")} <= set(output_names(RunOptions()))
