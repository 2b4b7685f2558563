"""The first page, as a client reads it."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forestmass
import outputs
from forestmass.report.rounding import Rounded
from forestmass.report.words import Words
from report_page import HOSTILE, Page, numbers

SCALES = {"million": 1e6, "billion": 1e9, "万": 1e4, "亿": 1e8}


def amounts(text):
    found = re.findall(rf"(−?\d[\d,.]*)(?: ({'|'.join(SCALES)}))?", text)
    return [numbers(digits)[0] * SCALES.get(word, 1) for digits, word in found]


def reads_as(text, figures):
    exact = [figures[key] for key in ("total", "low", "high")]
    return amounts(text) == pytest.approx(exact, abs=1.001 * (exact[2] - exact[1]) / 20)


@pytest.mark.parametrize(
    ("total", "low", "high", "english", "chinese"),
    [
        (
            24_937_173,
            17.95e6,
            31.92e6,
            "25 million; 18 million to 32 million",
            "2,500 万; 1,800 万 ～ 3,200 万",
        ),
        (
            1.2345e9,
            1.19e9,
            1.28e9,
            "1.234 billion; 1.190 billion to 1.280 billion",
            "12.34 亿; 11.90 亿 ～ 12.80 亿",
        ),
        (-25_891, -51_121, -662, "−26,000; −51,000 to −700", "−2.6 万; −5.1 万 ～ −0.07 万"),
        (8.364, 0, 19.2, "8; 0 to 19", "8; 0 ～ 19"),
        (0, 0, 0, "0; 0 to 0", "0; 0 ～ 0"),
    ],
)
def test_rounding_by_hand(total, low, high, english, chinese):
    found = [Rounded({"total": total, "low": low, "high": high}, Words(each)) for each in ("en", "zh")]
    assert [f"{each.value}; {each.span}" for each in found] == [english, chinese]


@given(st.floats(-3, 11), st.floats(0.01, 5), st.sampled_from([1, -1]), st.sampled_from(["en", "zh"]))
def test_rounding_keeps_each_sign_and_never_raises_a_conservative_figure(power, margin, sign, language):
    total = sign * 10**power
    figures = {"total": total, "low": total - margin * abs(total), "high": total + margin * abs(total)}
    found = Rounded(figures, Words(language))
    assert reads_as(f"{found.value} {found.span}", figures)
    assert np.sign(amounts(found.span)).tolist() == np.sign([figures["low"], figures["high"]]).tolist()
    assert amounts(found.like(total, down=True))[0] <= total + 1e-12 * abs(total)


@pytest.mark.parametrize("run", ["english", "chinese"])
def test_it_has_the_rounded_result_and_the_zones_counts_the_warnings_and_names_no_flag(run, request):
    folder = request.getfixturevalue(run)
    page, summary = Page(folder), outputs.summary(folder)
    ((_, *cells),) = page.rows["result"]
    exact = summary["estimate"], summary["carbon"]["carbon_t"], summary["carbon"]["co2e_t"]
    assert all(reads_as(cell, figures) for cell, figures in zip(cells, exact, strict=True))
    zones = outputs.table(folder / "zones.csv").to_dict("records")
    for row, zone in zip(page.rows["front-zones"], zones, strict=True):
        assert row[0].strip() == zone["zone"] and reads_as(" ".join(row[2:4]), zone)
    assert numbers(page.text["caveats"])[:2] == [len(summary["warnings"]), len(summary["assumptions"])]
    assert "--" not in page.text["front"] and f"{summary['estimate']['total']:,.0f}" not in page.text["front"]


def test_each_name_marks_its_own_zone_and_covers_no_other(crowded):
    out, (whole, inner, thai, *stands), labels = crowded
    own = {"云南省普洱市思茅区万掌山\n国有林场": whole - inner - thai, "#2": inner, "#3": thai}
    own |= {f"Stand {k}": stand for k, stand in enumerate(stands)}
    assert labels.keys() >= set(list(own)[:8])  # those of the table; the last stands find no room
    assert all(own[text].contains(point) for text, (_, point) in labels.items())
    boxes = [box for box, _ in labels.values()]
    assert all(sum(box.intersects(boxes)) == 1 for box in boxes)
    assert Page(out).rows["front-zones"][2][0].strip() == "#3 เชียงใหม่"


def test_the_title_stays_text_and_the_allowance_and_the_zones_left_out_are_told(crowded):
    page = Page(crowded[0])
    assert page.text["front"].startswith(HOSTILE * 9 + " Biomass: a ready-made map")
    assert "allowance for what the data cannot test: plots that people" in page.text["caveats"]
    assert "8 zones with most forest, of 12" in page.text["front-zones"]
    assert reads_as(page.rows["result"][1][1], outputs.summary(crowded[0])["whole_tree"]["biomass_t"])


def test_the_conservative_figure_and_the_precision_are_told_in_front_and_explained(tmp_path):
    sample = Path(__file__).parents[2] / "sample_data"
    options = {"plots": sample / "plots.csv", "region": sample / "region.geojson", "precision": "15%"}
    summary = forestmass.run(**options, zones=sample / "zones.geojson", out=tmp_path)
    page, bound, precision = Page(tmp_path), summary["conservative"], summary["precision"]
    shown = amounts(re.search("is at least (.*?) t CO", page.text["caveats"])[1])
    for rounded, exact in zip(shown, (bound["total"], bound["co2e_t"]), strict=True):
        assert 0.9 * exact < rounded <= exact
    assert numbers(page.rows["conservative"][1][2:]) == [round(bound["total"]), round(bound["co2e_t"])]
    assert re.search("is not met: .* Without the allowances it would be met", page.text["caveats"])
    for row, of in zip(page.rows["precision"], (precision, precision["without_allowances"]), strict=True):
        assert 0 <= numbers(row[1])[0] - 100 * of["reached"] < 0.1
    assert "adds up to the result" in page.text["front-zones"]
    assert "compliance with no standard" in page.text["conservative"]
