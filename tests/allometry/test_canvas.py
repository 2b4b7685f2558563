import sys
import warnings

import matplotlib
import pytest
from matplotlib.image import imread

from forestmass.report import canvas
from forestmass.report.canvas import drawing, log_scale, measured_against_predicted


def test_no_chinese_glyph_is_missing(tmp_path, caplog):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with drawing(tmp_path / "f.png") as (axes,):
            axes.barh(["思茅松", "雲南松", "Größe ρ"], [1, 2, 3], label="实测值")
            axes.set(title="普洱市生物量（t/hm²）", xlabel="胸径、树高")
            axes.legend()
    assert not caplog.records


def test_only_a_figure_with_chinese_asks_for_its_font(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pylopdf_fonts_zh_cn", None)
    canvas._chinese_font.cache_clear()
    with drawing(tmp_path / "f.png") as (axes,):
        axes.barh(["Größe ρ ≥ 5 m²"], [1])
    with pytest.raises(ImportError), drawing(tmp_path / "f.png") as (axes,):
        axes.barh(["思茅松"], [1])


def test_a_missing_glyph_would_be_noticed(tmp_path):
    with pytest.warns(UserWarning, match="missing from font"), drawing(tmp_path / "f.png") as (axes,):
        axes.set_title("\U00013000")


def test_dollar_signs_are_text_and_the_style_is_put_back(tmp_path):
    before = dict(matplotlib.rcParams.copy())
    with drawing(tmp_path / "f.png", (4, 2), columns=2, margins=(0.6, 0.5, 0.1, 0.3)) as (left, right):
        left.bar([r"$\frac$", "a$^$"], [1, 1000])
        log_scale(left, "y")
        measured_against_predicted(right, [1, 5], [2, 30], unit=r"$\x$")
    assert "10" in [label.get_text() for label in left.get_yticklabels()]
    assert right.get_xlim() == right.get_ylim()
    assert imread(tmp_path / "f.png").shape[:2] == (260, 520)
    assert dict(matplotlib.rcParams.copy()) == before
