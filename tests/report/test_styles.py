from xml.etree import ElementTree

import numpy as np
import rasterio
from hypothesis import given
from hypothesis import strategies as st

import outputs
from forestmass.options.commands import RunOptions
from forestmass.report.styles import DIVERGING, Ramp
from forestmass.workflow.publish import output_names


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


def test_each_ramp_spans_its_raster_in_round_steps(english):
    steps = {"biomass.tif": 50, "uncertainty.tif": 25, "interval_width.vrt": 20, "views.tif": 1}
    for name, step in steps.items():
        kind, labels = renderer((english / name).with_suffix(".qml"))
        values = outputs.band(english / name) / step
        ends = np.floor(np.nanmin(values)), np.ceil(np.nanmax(values))
        assert (kind, list(labels)) == ("singlebandpseudocolor", list(step * np.arange(ends[0], ends[1] + 1)))
    assert renderer(english / "biomass.qml")[1][100] == "100 t/ha"
    assert renderer(english / "uncertainty.qml")[1][100] == "≥ 100 t/ha"


def test_the_bounds_and_their_width_share_no_colour_with_the_map(english):
    colours = [
        item.get("color")
        for name in ("biomass", "uncertainty", "interval_width")
        for item in ElementTree.parse(english / f"{name}.qml").iter("item")
    ]
    assert len(set(colours)) == len(colours) > 9


@given(st.floats(-1e7, 1e7), st.floats(1e-3, 1e7))
def test_any_ramp_has_a_few_round_ticks_and_a_diverging_one_has_zero_in_the_middle(low, span):
    ticks = Ramp("").ticks(low, low + span)
    assert ticks[0] - 1e-6 * span <= low < low + span <= ticks[-1] + 1e-6 * span
    assert 3 <= len(ticks) <= 8
    assert {f"{step:.2e}"[:4] for step in np.diff(ticks)} <= {"1.00", "2.00", "2.50", "5.00"}
    ticks = Ramp("", colours=DIVERGING).ticks(low, low + span)
    assert ticks[len(ticks) // 2] == 0 == ticks[0] + ticks[-1]


def test_every_file_of_a_run_is_declared(english):
    written = {path.relative_to(english).as_posix() for path in english.rglob("*") if path.is_file()}
    assert {name for name in written if not name.startswith(".")} <= set(output_names(RunOptions()))
