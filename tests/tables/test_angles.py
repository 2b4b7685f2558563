import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forestmass.tables.cells import parse_angle

FORMS = [
    "{d}°{m}′{s}″{side}",
    "{d}° {m}' {s}\" {side}",
    "{side}{d}°{m}’{s}”",
    "{d}º{m}´{s}''{side}",
    "{d} {m} {s} {side}",
    "{d}:{m}:{s}{side}",
    "{d}-{m}-{s}{side}",
    "{d}d{m}'{s}\"{side}",
    "{d}度{m}分{s}秒{side}",
]


@pytest.mark.parametrize("form", FORMS)
@given(st.integers(0, 179), st.integers(0, 59), st.integers(0, 5999), st.sampled_from("NSEW"))
def test_degrees_minutes_seconds(form, d, m, hundredths, side):
    value, found = parse_angle(form.format(d=d, m=f"{m:02}", s=hundredths / 100, side=side))
    assert found == side
    assert value == pytest.approx(
        (d * 360_000 + m * 6000 + hundredths) / 360_000 * (-1 if side in "SW" else 1)
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("22°47′12″N", 22.786667),
        ("北纬22°47′12″", 22.786667),
        ("-0°30′", -0.5),
        ("22°47.2′", 22.786667),
        ("22°47′12,6″", 22.786833),
        ("71.5°W", -71.5),
        ("W71.5", -71.5),
        ("１００°３０′", 100.5),
        ("22˚30'", 22.5),
    ],
)
def test_known_angles(text, expected):
    assert parse_angle(text)[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "text", ["22°61′", "22°47′75″", "22.5°30′", "-22°N", "N22°S", "400°", "north", "2247′", ""]
)
def test_not_angles(text):
    assert parse_angle(text) is None


@given(st.text("0123456789°′″'\".,-: NSEW度分北", max_size=16) | st.text(max_size=8))
def test_any_text_gives_an_angle_or_none(text):
    angle = parse_angle(text)
    assert angle is None or (math.isfinite(angle[0]) and abs(angle[0]) < 362)
